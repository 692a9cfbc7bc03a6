/* Packs the filter, and takes each band of the input through it. */
#include "ops/half/forward.h"

#include "ops/layers/conv.h"

enum {
    PACK_DEPTH = 64 /* the rows of the filter that are packed at once */
};

size_t half_reserve(size_t *used, uint64_t count)
{
    return layer_reserve(used, count / 2 + count % 2);
}

typedef struct pack_job {
    const half_forward *plan;
    const half_kernels *kernels;
    const float *filter;
    uint16_t *packed;
    size_t pieces, tasks; /* a piece is PACK_DEPTH rows of one run */
} pack_job;

static void pack_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const pack_job *job = argument;
    const half_grid *grid = &job->plan->grid;
    size_t channels = grid->sizes.out_channels, depth = grid->input.run_depth;
    size_t rows = grid->input.run_taps * grid->sizes.in_channels;
    size_t run_pieces = divide_up(depth, PACK_DEPTH);
    span pieces = span_shard(job->pieces, 1, task, job->tasks);
    for (size_t piece = pieces.begin; piece < pieces.end; piece++) {
        size_t run = piece / run_pieces, first = piece % run_pieces * PACK_DEPTH;
        half_source from = {job->filter + (run * rows + first) * channels, channels,
                            MIN(rows - first, PACK_DEPTH), channels};
        job->kernels->pack(&from, job->packed + (run * depth + first) * HALF_PANEL,
                           job->plan->filter_panel, MIN(depth - first, PACK_DEPTH));
    }
}

static void pack_filter(const op_site *site, pack_job job, pool *workers)
{
    const half_grid *grid = &job.plan->grid;
    job.kernels = site->compute.half;
    job.pieces = grid->run_count * divide_up(grid->input.run_depth, PACK_DEPTH);
    job.tasks = layer_task_count(site, job.pieces,
                                 MIN(grid->input.run_depth, PACK_DEPTH) * grid->sizes.out_channels);
    pool_run(workers, pack_task, &job, job.tasks);
}

static band_pass pass_of(const op_site *site, const half_grid *grid, const size_t *runs)
{
    size_t height = grid->sizes.down.out, width = grid->sizes.along.out;
    size_t result_height = grid->pooled ? (size_t)site->output->shape.dims[1] : height;
    size_t result_width = grid->pooled ? (size_t)site->output->shape.dims[2] : width;
    return (band_pass){.rows = {0, MIN(height, result_height << grid->pooled)},
                       .columns = {0, MIN(width, result_width << grid->pooled)},
                       .image_step = result_height * result_width,
                       .row_step = result_width,
                       .column_step = 1,
                       .runs = runs,
                       .run_count = grid->run_count,
                       .run_depth = grid->input.run_depth,
                       .cell = grid->cell,
                       .pooled = grid->pooled};
}

bool half_forward_plan(const op_site *site, const geometry *sizes, half_forward *plan,
                       region *memory, cnn_error *error)
{
    *plan = (half_forward){0};
    const half_grid *grid = &plan->grid;
    half_grid_plan(site, sizes, &plan->grid);
    size_t *runs = region_new(memory, grid->run_count, sizeof *runs, error);
    if (!runs)
        return false;
    for (size_t run = 0; run < grid->run_count; run++)
        runs[run] = half_grid_run(grid, run);
    plan->pass = pass_of(site, grid, runs);

    size_t panels = divide_up(sizes->out_channels, HALF_PANEL);
    plan->filter_panel = half_odd_stride(grid->run_count * grid->input.run_depth * HALF_PANEL);
    if (conv_constant_filter(site)) {
        uint16_t *packed = region_new(memory, panels, plan->filter_panel * sizeof *packed, error);
        if (!packed)
            return false;
        pack_filter(site, (pack_job){plan, .filter = conv_constant_filter(site), packed}, NULL);
        plan->packed = packed;
    } else {
        half_reserve(&plan->scratch_floats, (uint64_t)panels * plan->filter_panel);
    }
    half_reserve(&plan->thread_floats, (uint64_t)grid->down.phases * grid->plane);
    plan->band_at = layer_reserve(&plan->thread_floats, half_band_floats(&site->compute, grid));
    plan->threads_at =
        layer_reserve(&plan->scratch_floats, (uint64_t)site->compute.threads * plan->thread_floats);
    return true;
}

typedef struct forward_job {
    const half_forward *plan;
    const op_call *call;
} forward_job;

static void forward_task(void *argument, size_t task, int thread)
{
    const forward_job *shared = argument;
    const half_forward *plan = shared->plan;
    const half_grid *grid = &plan->grid;
    const op_call *call = shared->call;
    size_t band = task % grid->bands;
    float *memory =
        (float *)call->scratch + plan->threads_at + (size_t)thread * plan->thread_floats;
    conv_result result = conv_result_of(call, &grid->sizes, false);
    band_job job = {
        .target = &call->site->compute,
        .grid = grid,
        .pass = &plan->pass,
        .lines = half_grid_band(grid, band),
        .channels = half_grid_slice(grid, result.channels, task / grid->bands),
        .copy = (uint16_t *)memory,
        .filter = plan->packed ? plan->packed : call->scratch,
        .filter_panel = plan->filter_panel,
        .result = {.stride = result.channels,
                   .bias = result.bias,
                   .residual = result.residual,
                   .clamp = result.clamp,
                   .swish = call->site->swish,
                   .values = result.values,
                   .choices = result.choices},
        .later = half_grid_input_under(grid, call->inputs[0], half_grid_band(grid, band + 1)),
        .memory = memory + plan->band_at};
    half_grid_copy_input(grid, call, job.lines, 0, (uint16_t *)memory);
    half_band_run(&job);
    if (call->norm_after)
        batch_norm_add_moments(call->norm_after, band,
                               (span){half_grid_result_pixel(grid, &result, job.lines.begin),
                                      half_grid_result_pixel(grid, &result, job.lines.end)});
}

void half_forward_run(const half_forward *plan, const op_call *call)
{
    if (!plan->packed)
        pack_filter(call->site, (pack_job){plan, .filter = call->inputs[1], call->scratch},
                    call->workers);
    pool_run(call->workers, forward_task, &(forward_job){plan, call},
             plan->grid.bands * plan->grid.slices);
}
