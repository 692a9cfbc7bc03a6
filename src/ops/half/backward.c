/* A task copies a band of the output's gradient to the grid, takes it through the transposed filter
 * for the input's gradient, and makes the operands of the filter's gradient.
 *
 * A small filter's gradient is summed there and then, by each part of the bands for itself. The
 * sums of a large one would not stay in the cache, so a *round* of bands keeps its operands, and
 * then each task takes one block of the sums through all of them. */
#include "ops/half/backward.h"

#include "ops/half/filter_gradient.h"
#include "ops/half/forward.h"
#include "ops/layers/conv.h"

#include <string.h>

enum {
    TRANSPOSE_COST = 4, /* of a float, against copying it */
    BLOCK_CHANNELS = 128,
    PACK_CHANNELS = 64 /* the input channels of a tap that are packed at once */
};

struct half_backward {
    const half_grid *grid;
    /* The input's gradient has a pass for each position of the stride. */
    band_pass *passes;
    size_t pass_count;
    span *tap_depths; /* the place of each tap in a panel of the transposed filter */
    size_t filter_panel;
    size_t lead; /* the values of the gradient's copy that come before a band's own */

    filter_gradient filter;
    bool in_rounds;
    size_t parts; /* each has its sums of the bias; in rounds, each is one band of a round */
    size_t channel_blocks, panel_blocks, sum_stride;
    /* Offsets into the scratch memory, in floats. It starts with the transposed filter, and a
     * thread's memory with its copy of a band. */
    size_t parts_at, part_floats, bias_at, threads_at, thread_floats, band_at, two_rows_at,
        operands_at;
    size_t blocks_at, block_floats; /* only with several rounds */
};

/* The cell that gets a tap's gradient lies this many cells after the output's. */
static size_t tap_shift(const half_grid *grid, size_t row, size_t column)
{
    const sweep *down = &grid->sizes.down, *along = &grid->sizes.along;
    return row * down->dilation / down->stride * grid->along.cells +
           column * along->dilation / along->stride;
}

/* Adds the runs of the taps that reach one position of the stride, and returns the depth after
 * them. A run of several taps starts at the last, whose output lies furthest back. */
static size_t add_runs(half_backward *plan, size_t phase_down, size_t phase_along, size_t *runs,
                       band_pass *pass, size_t depth)
{
    const half_grid *grid = plan->grid;
    const grid_operand *operand = &grid->gradient;
    const sweep *down = &grid->sizes.down, *along = &grid->sizes.along;
    for (size_t tap = 0; tap < down->taps * along->taps; tap += operand->run_taps) {
        size_t row = tap / along->taps, column = tap % along->taps;
        if (row * down->dilation % down->stride != phase_down ||
            column * along->dilation % along->stride != phase_along)
            continue;
        size_t last = operand->run_taps - 1;
        runs[pass->run_count++] = plan->lead - tap_shift(grid, row, column + last) * operand->pixel;
        for (size_t i = 0; i <= last; i++)
            plan->tap_depths[tap + last - i] =
                (span){depth + i * operand->pixel,
                       depth + (i == last ? operand->run_depth : (i + 1) * operand->pixel)};
        depth += operand->run_depth;
    }
    return depth;
}

static bool plan_input_gradient(half_backward *plan, region *memory, cnn_error *error)
{
    const half_grid *grid = plan->grid;
    const sweep *down = &grid->sizes.down, *along = &grid->sizes.along;
    size_t taps = down->taps * along->taps, depth = 0;
    plan->pass_count = down->stride * along->stride;
    plan->passes = region_new(memory, plan->pass_count, sizeof *plan->passes, error);
    plan->tap_depths = region_new(memory, taps, sizeof *plan->tap_depths, error);
    size_t *runs = region_new(memory, taps, sizeof *runs, error);
    if (!plan->passes || !plan->tap_depths || !runs)
        return false;
    plan->lead = round_up(tap_shift(grid, down->taps - 1, along->taps - 1) * grid->gradient.pixel,
                          HALF_LINE);
    for (size_t i = 0; i < plan->pass_count; i++) {
        size_t phase_down = i / along->stride, phase_along = i % along->stride;
        span rows = half_grid_inside(down, phase_down),
             columns = half_grid_inside(along, phase_along);
        band_pass *pass = &plan->passes[i];
        *pass = (band_pass){.rows = rows,
                            .columns = columns,
                            .first_pixel = sweep_input(down, rows.begin, 0) * along->in +
                                           phase_down * along->in +
                                           sweep_input(along, columns.begin, 0) + phase_along,
                            .image_step = down->in * along->in,
                            .row_step = down->stride * along->in,
                            .column_step = along->stride,
                            .runs = runs,
                            .run_depth = grid->gradient.run_depth,
                            .cell = grid->gradient.pixel,
                            .filter_at = depth * HALF_PANEL};
        depth = add_runs(plan, phase_down, phase_along, runs, pass, depth);
        runs += pass->run_count;
    }
    plan->filter_panel = half_odd_stride(depth * HALF_PANEL);
    return true;
}

/* Returns the floats of a block of sums. */
static size_t divide_sums(const op_site *site, half_backward *plan)
{
    const half_grid *grid = plan->grid;
    size_t tasks = (size_t)site->compute.threads * layer_grain(site), panels = plan->filter.panels;
    size_t channels = round_up(grid->sizes.out_channels, HALF_PANEL);
    size_t room = compute_second_cache_floats(&site->compute) / 3;
    uint64_t weights = (uint64_t)channels * panels * HALF_PANEL;
    uint64_t operands = (uint64_t)grid->bands * plan->filter.operand_values;
    plan->parts = MIN(tasks, grid->bands);
    plan->in_rounds = grid->slices > 1 || weights > room || 4 * weights * plan->parts > operands;
    plan->channel_blocks = plan->panel_blocks = 1;
    if (plan->in_rounds) {
        /* A round holds four times the bytes of the filter's gradient, or two second caches. */
        size_t fitting = (size_t)(MAX(8 * weights, 12 * room) / plan->filter.operand_values);
        plan->parts = MIN(MAX(fitting / tasks, 1) * tasks, grid->bands);
        plan->channel_blocks = divide_up(channels, BLOCK_CHANNELS);
        channels = MIN(round_up(divide_up(channels, plan->channel_blocks), HALF_LINE), channels);
        size_t pairs = divide_up(panels, 2),
               blocks = divide_up(panels * HALF_PANEL, room / channels);
        while (blocks * plan->channel_blocks % tasks && blocks < pairs)
            blocks++;
        plan->panel_blocks = MIN(blocks, pairs);
        panels = 2 * divide_up(pairs, plan->panel_blocks);
    }
    plan->sum_stride = layer_odd_stride(panels * HALF_PANEL);
    return channels * plan->sum_stride;
}

static size_t lay_out_scratch(const op_site *site, half_backward *plan, size_t sum_floats)
{
    const half_grid *grid = plan->grid;
    size_t used = 0;
    half_reserve(&used,
                 (uint64_t)divide_up(grid->sizes.in_channels, HALF_PANEL) * plan->filter_panel);

    uint64_t cells = (uint64_t)grid->band_lines * grid->along.cells + HALF_LINE;
    half_reserve(&plan->thread_floats, MAX(plan->lead + cells * grid->gradient.pixel + HALF_LINE,
                                           (uint64_t)grid->down.phases * grid->plane));
    plan->band_at = layer_reserve(&plan->thread_floats, half_band_floats(&site->compute, grid));
    plan->two_rows_at = layer_reserve(&plan->thread_floats, (uint64_t)2 * grid->sizes.along.out *
                                                                grid->sizes.out_channels);
    /* In rounds, a part holds operands; else it holds sums, and a thread holds the operands. */
    if (plan->in_rounds) {
        half_reserve(&plan->part_floats, plan->filter.operand_values);
        if (plan->parts < grid->bands)
            layer_reserve(&plan->block_floats, sum_floats);
        else
            plan->thread_floats = MAX(plan->thread_floats, sum_floats);
        plan->blocks_at = layer_reserve(&used, (uint64_t)plan->channel_blocks * plan->panel_blocks *
                                                   plan->block_floats);
    } else {
        layer_reserve(&plan->part_floats, sum_floats);
        plan->operands_at = half_reserve(&plan->thread_floats, plan->filter.operand_values);
    }
    plan->bias_at = layer_reserve(&plan->part_floats, grid->sizes.out_channels);
    plan->parts_at = layer_reserve(&used, (uint64_t)plan->parts * plan->part_floats);
    plan->threads_at = layer_reserve(&used, (uint64_t)site->compute.threads * plan->thread_floats);
    return used;
}

const half_backward *half_backward_plan(const op_site *site, const half_grid *grid,
                                        size_t *scratch_floats, region *memory, cnn_error *error)
{
    half_backward *plan = region_new(memory, 1, sizeof *plan, error);
    if (!plan)
        return NULL;
    plan->grid = grid;
    if ((site->needs_input_gradient && !plan_input_gradient(plan, memory, error)) ||
        !filter_gradient_plan(site, grid, &plan->filter, memory, error))
        return NULL;
    *scratch_floats = lay_out_scratch(site, plan, divide_sums(site, plan));
    return plan;
}

typedef struct backward_job {
    const half_backward *plan;
    const op_call *call;
    conv_result result;
    size_t tasks; /* of the jobs that share out pieces of the filter */
    span round;   /* its bands */
} backward_job;

static float *part_memory(const backward_job *job, size_t part)
{
    return (float *)job->call->scratch + job->plan->parts_at + part * job->plan->part_floats;
}

static float *thread_memory(const backward_job *job, int thread)
{
    const half_backward *plan = job->plan;
    return (float *)job->call->scratch + plan->threads_at + (size_t)thread * plan->thread_floats;
}

static size_t filter_pieces(const geometry *sizes)
{
    return sizes->down.taps * sizes->along.taps * divide_up(sizes->in_channels, PACK_CHANNELS);
}

static void pack_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const backward_job *job = argument;
    const half_backward *plan = job->plan;
    const geometry *sizes = &plan->grid->sizes;
    size_t in = sizes->in_channels, out = sizes->out_channels;
    size_t taps = sizes->down.taps * sizes->along.taps;
    span pieces = span_shard(filter_pieces(sizes), 1, task, job->tasks);
    for (size_t piece = pieces.begin; piece < pieces.end; piece++) {
        size_t tap = piece % taps, first = piece / taps * PACK_CHANNELS;
        span depth = plan->tap_depths[tap];
        half_source from = {(const float *)job->call->inputs[1] + (tap * in + first) * out, out,
                            MIN(in - first, PACK_CHANNELS), out};
        uint16_t *panel = (uint16_t *)job->call->scratch + first / HALF_PANEL * plan->filter_panel;
        job->call->site->compute.half->pack_transposed(&from, panel + depth.begin * HALF_PANEL,
                                                       plan->filter_panel, depth.end - depth.begin);
    }
}

static size_t result_index(const backward_job *job, size_t line)
{
    return half_grid_result_pixel(job->plan->grid, &job->result, line) * job->result.channels;
}

/* A batch norm works out its input's gradient two rows at a time, in this thread's cache, and that
 * never reaches memory in float32. The lines of a band come in order, starting with `is_first`. */
static const float *line_gradient(const backward_job *job, size_t line, bool is_first, int thread)
{
    const conv_result *result = &job->result;
    if (!job->call->norm_after)
        return result->gradient + result_index(job, line);
    const half_grid *grid = job->plan->grid;
    float *two_rows = thread_memory(job, thread) + job->plan->two_rows_at;
    size_t row = line % grid->down.cells, odd = row % 2;
    if (is_first || !odd) {
        size_t first = half_grid_result_pixel(grid, result, line - odd);
        size_t pixels = MIN(result->height - (row - odd), 2) * result->width;
        batch_norm_copy_gradient(job->call->norm_after, (span){first, first + pixels}, thread,
                                 two_rows);
    }
    return two_rows + odd * result->width * result->channels;
}

/* Returns the cells of the line that it has set. */
static size_t copy_gradient_line(const backward_job *job, size_t line, const float *gradient,
                                 float *bias_sums, uint16_t *to)
{
    const half_grid *grid = job->plan->grid;
    const conv_result *result = &job->result;
    size_t at = result_index(job, line);
    half_pixels run = {.count = grid->pooled ? MIN(result->width, 2 * result->pooled_width)
                                             : result->width,
                       .channels = result->channels,
                       .stride = result->channels,
                       .clamp = result->clamp,
                       .values = result->values ? result->values + at : NULL,
                       .choices = result->choices ? result->choices + at : NULL,
                       .gradient = gradient};
    run.bias_gradient = bias_sums;
    job->call->site->compute.half->read_gradient(&run, line % grid->down.cells % 2, to,
                                                 grid->gradient.pixel, grid->gradient.width);
    return run.count;
}

/* The band's own lines start at `lead`, and only they count for the bias. Every cell without an
 * output is zero. */
static void copy_gradient(const backward_job *job, span lines, float *bias_sums, int thread)
{
    const half_grid *grid = job->plan->grid;
    const conv_result *result = &job->result;
    size_t pixel = grid->gradient.pixel, line_values = grid->along.cells * pixel;
    size_t halo = job->plan->lead ? MIN(grid->down.halo, lines.begin) : 0;
    size_t rows = grid->pooled ? MIN(result->height, 2 * result->pooled_height) : result->height;
    uint16_t *set = (uint16_t *)thread_memory(job, thread), *own = set + job->plan->lead;
    uint16_t *to = own - halo * line_values;
    for (size_t line = lines.begin - halo; line < lines.end; line++, to += line_values) {
        if (line % grid->down.cells >= rows)
            continue;
        const float *gradient = line_gradient(job, line, line + halo == lines.begin, thread);
        memset(set, 0, (size_t)(to - set) * sizeof *set);
        set = to + pixel * copy_gradient_line(job, line, gradient,
                                              line >= lines.begin ? bias_sums : NULL, to);
    }
    uint16_t *end = own + filter_gradient_cells(grid, lines) * pixel + HALF_LINE;
    memset(set, 0, (size_t)(end - set) * sizeof *set);
}

static void input_gradient(const backward_job *job, span lines, size_t slice, float *memory)
{
    const half_backward *plan = job->plan;
    const half_grid *grid = plan->grid;
    float *dx = job->call->input_gradients[0];
    half_soon x = half_grid_input_under(grid, job->call->inputs[0], lines);
    band_job band = {.target = &job->call->site->compute,
                     .grid = grid,
                     .lines = lines,
                     .channels = half_grid_slice(grid, grid->sizes.in_channels, slice),
                     .copy = (uint16_t *)memory,
                     .filter = job->call->scratch,
                     .filter_panel = plan->filter_panel,
                     .result = {.stride = grid->sizes.in_channels,
                                .residual = job->call->accumulate ? dx : NULL,
                                .clamp = NO_LIMITS,
                                .values = dx}};
    band.memory = memory + plan->band_at;
    for (size_t i = 0; i < plan->pass_count; i++) {
        band.pass = &plan->passes[i];
        band.later = half_soon_share(x, i, plan->pass_count);
        if (band.pass->run_count || !job->call->accumulate)
            half_band_run(&band);
    }
}

/* The first slice of a band also takes the bias and the transposing, and the last the pairing. */
static void take_band(const backward_job *job, span lines, size_t slice, size_t part,
                      uint16_t *operands, int thread)
{
    const half_backward *plan = job->plan;
    const op_call *call = job->call;
    float *memory = thread_memory(job, thread), *bias_sums = part_memory(job, part) + plan->bias_at;
    uint16_t *copy = (uint16_t *)memory;
    if (slice == 0 || call->input_gradients[0])
        copy_gradient(job, lines, slice == 0 && layer_bias_gradient(call) ? bias_sums : NULL,
                      thread);
    if (slice == 0 && call->input_gradients[1])
        filter_gradient_transpose(&plan->filter, lines, copy + plan->lead, operands);
    if (call->input_gradients[0])
        input_gradient(job, lines, slice, memory);
    if (call->norm_before)
        batch_norm_add_gradient_sums(call->norm_before, part,
                                     half_grid_input_pixels(plan->grid, lines));
    if (slice + 1 == plan->grid->slices && call->input_gradients[1])
        filter_gradient_pair(&plan->filter, lines, call, copy, operands);
}

static filter_sums part_sums(const backward_job *job, size_t part)
{
    return (filter_sums){{0, job->result.channels},
                         {0, job->plan->filter.panels},
                         part_memory(job, part),
                         job->plan->sum_stride};
}

static void part_task(void *argument, size_t part, int thread)
{
    const backward_job *job = argument;
    const half_backward *plan = job->plan;
    const conv_result *result = &job->result;
    const op_call *norm = job->call->norm_after;
    /* The gradient is read beside this: a clamp's result, or that of a batch norm's output. */
    const float *beside =
        norm && !(norm->site->fused & FUSE_POOL) ? norm->output_gradient : result->values;
    uint16_t *operands = (uint16_t *)(thread_memory(job, thread) + plan->operands_at);
    filter_sums sums = part_sums(job, part);
    span bands = span_shard(plan->grid->bands, 1, part, plan->parts);
    for (size_t band = bands.begin; band < bands.end; band++) {
        span lines = half_grid_band(plan->grid, band);
        take_band(job, lines, 0, part, operands, thread);
        if (!job->call->input_gradients[1])
            continue;
        size_t at = result_index(job, lines.end);
        size_t bytes =
            (result_index(job, half_grid_band(plan->grid, band + 1).end) - at) * sizeof(float);
        half_soon soon[2] = {
            {(norm ? (const float *)norm->inputs[0] : result->gradient) + at, bytes}};
        if (beside)
            soon[1] = (half_soon){beside + at, bytes};
        filter_gradient_sum(&plan->filter, lines, operands, &sums, band > bands.begin, soon);
    }
}

static void store_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const backward_job *job = argument;
    filter_sums sums = part_sums(job, 0);
    sums.panels = span_shard(job->plan->filter.panels, 1, task, job->tasks);
    sums.values += sums.panels.begin * HALF_PANEL;
    filter_gradient_store(&job->plan->filter, &sums, job->call->input_gradients[1]);
}

static void run_in_parts(backward_job *job)
{
    const half_backward *plan = job->plan;
    const op_call *call = job->call;
    pool_run(call->workers, part_task, job, plan->parts);
    if (!call->input_gradients[1])
        return;
    float *sums = part_memory(job, 0);
    if (plan->parts > 1)
        layer_sum_parts(call, sums, plan->part_floats, plan->parts, plan->bias_at, sums);
    job->tasks = layer_task_count(call->site, plan->filter.panels,
                                  TRANSPOSE_COST * HALF_PANEL * job->result.channels);
    pool_run(call->workers, store_task, job, job->tasks);
}

static void round_band_task(void *argument, size_t task, int thread)
{
    const backward_job *job = argument;
    size_t count = job->round.end - job->round.begin, part = task % count;
    take_band(job, half_grid_band(job->plan->grid, job->round.begin + part), task / count, part,
              (uint16_t *)part_memory(job, part), thread);
}

static void round_block_task(void *argument, size_t task, int thread)
{
    const backward_job *job = argument;
    const half_backward *plan = job->plan;
    const filter_gradient *filter = &plan->filter;
    filter_sums sums = {
        span_shard(job->result.channels, HALF_LINE, task % plan->channel_blocks,
                   plan->channel_blocks),
        span_shard(filter->panels, 2, task / plan->channel_blocks, plan->panel_blocks),
        thread_memory(job, thread), plan->sum_stride};
    /* Between rounds, the blocks of sums wait in memory of their own. */
    float *kept = (float *)job->call->scratch + plan->blocks_at + task * plan->block_floats;
    sums.values = plan->block_floats ? kept : sums.values;
    for (size_t band = job->round.begin; band < job->round.end; band++) {
        size_t part = band - job->round.begin;
        half_soon soon[2] = {{0}};
        if (band + 1 < job->round.end)
            filter_gradient_reads(filter, (uint16_t *)part_memory(job, part + 1), &sums, soon);
        else if (task + 1 < plan->channel_blocks * plan->panel_blocks)
            soon[0] = (half_soon){kept + plan->block_floats, plan->block_floats * sizeof *kept};
        filter_gradient_sum(filter, half_grid_band(plan->grid, band),
                            (uint16_t *)part_memory(job, part), &sums, band > 0, soon);
    }
    if (job->round.end == plan->grid->bands)
        filter_gradient_store(filter, &sums, job->call->input_gradients[1]);
}

static void run_in_rounds(backward_job *job)
{
    const half_backward *plan = job->plan;
    const half_grid *grid = plan->grid;
    for (size_t first = 0; first < grid->bands; first += plan->parts) {
        job->round = (span){first, MIN(first + plan->parts, grid->bands)};
        pool_run(job->call->workers, round_band_task, job, (job->round.end - first) * grid->slices);
        if (job->call->input_gradients[1])
            pool_run(job->call->workers, round_block_task, job,
                     plan->channel_blocks * plan->panel_blocks);
    }
}

size_t half_backward_parts(const half_backward *plan)
{
    return plan->parts;
}

/* Bands read their neighbours' lines too, so this cannot be left to them. */
static void unfuse_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const backward_job *job = argument;
    span shard =
        span_shard(shape_elements(&job->call->site->output->shape), LINE_FLOATS, task, job->tasks);
    layer_unfuse_gradient(job->call, shard.begin, shard.end);
}

void half_backward_run(const half_backward *plan, const op_call *call)
{
    const geometry *sizes = &plan->grid->sizes;
    backward_job job = {plan, call, conv_result_of(call, sizes, true)};
    if (call->site->fused & FUSE_ADD) {
        job.tasks = layer_task_count(call->site, shape_elements(&call->site->output->shape), 1);
        pool_run(call->workers, unfuse_task, &job, job.tasks);
    }
    if (call->input_gradients[0]) {
        job.tasks = layer_task_count(call->site, filter_pieces(sizes),
                                     TRANSPOSE_COST * MIN(sizes->in_channels, PACK_CHANNELS) *
                                         sizes->out_channels);
        pool_run(call->workers, pack_task, &job, job.tasks);
    }
    for (size_t part = 0; layer_bias_gradient(call) && part < plan->parts; part++)
        memset(part_memory(&job, part) + plan->bias_at, 0, sizes->out_channels * sizeof(float));
    (plan->in_rounds ? run_in_rounds : run_in_parts)(&job);
    if (layer_bias_gradient(call))
        layer_sum_parts(call, part_memory(&job, 0) + plan->bias_at, plan->part_floats, plan->parts,
                        sizes->out_channels, layer_bias_gradient(call));
}
