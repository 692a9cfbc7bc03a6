/* Winograd convolution in all three passes. The backward pass is the adjoint of the forward one, so
 * one transform of the output's gradient serves both the input's and the filter's. */
#include "ops/layers/winograd.h"

#include <string.h>

static double cost(const op_site *site, const geometry *sizes)
{
    winograd_plan plan;
    return site->compute.kernels->panel ? winograd_choose(site, sizes, &plan) : INFINITY;
}

static domain reserve_domain(winograd_plan *plan, size_t channels)
{
    const size_t short_row = 64; /* rows no longer than this reach enough cache sets as they are */
    domain result;
    result.tile_stride =
        channels > short_row ? layer_odd_stride(channels) : round_up(channels, MAX_LANES);
    result.position_stride = layer_odd_stride(plan->block * result.tile_stride);
    result.at =
        layer_reserve(&plan->block_floats, (uint64_t)plan->positions * result.position_stride);
    return result;
}

static filter_domain filter_domain_of(const kernel_table *kernels, size_t depth, size_t columns)
{
    packing layout = packing_of(kernels, depth, columns);
    return (filter_domain){layout, layer_odd_stride(layout.floats)};
}

static size_t lay_out_scratch(const op_site *site, winograd_plan *plan)
{
    uint64_t threads = (uint64_t)site->compute.threads, positions = plan->positions;
    size_t used = 0;
    if (!plan->transformed)
        layer_reserve(
            &used, positions * MAX(plan->filter.position_stride, plan->transposed.position_stride));
    plan->inputs = reserve_domain(plan, plan->sizes.in_channels);
    plan->outputs = reserve_domain(plan, plan->sizes.out_channels);
    plan->blocks_at = layer_reserve(&used, (plan->shared ? 1 : threads) * plan->block_floats);
    if (site->training) {
        layer_reserve(&plan->sum_floats, positions * plan->filter.position_stride);
        plan->bias_at = layer_reserve(&plan->sum_floats, plan->sizes.out_channels);
        plan->sums_at = layer_reserve(&used, (uint64_t)plan->parts * plan->sum_floats);
        plan->staging_floats = winograd_staging_floats(plan);
        plan->staging_at = layer_reserve(&used, threads * plan->staging_floats);
    }
    return used;
}

static void *prepare(const op_site *site, const geometry *sizes, op_plan *result, region *memory,
                     cnn_error *error)
{
    const kernel_table *kernels = site->compute.kernels;
    winograd_plan *plan = region_new(memory, 1, sizeof *plan, error);
    if (!plan)
        return NULL;
    winograd_choose(site, sizes, plan);
    plan->filter = filter_domain_of(kernels, sizes->in_channels, sizes->out_channels);
    plan->transposed = filter_domain_of(kernels, sizes->out_channels, sizes->in_channels);
    if (conv_constant_filter(site)) {
        float *values = region_new(memory, plan->filter.position_stride,
                                   plan->positions * sizeof(float), error);
        if (!values)
            return NULL;
        winograd_transform_filter(plan, kernels, conv_constant_filter(site), values, NULL);
        plan->transformed = values;
    }
    result->scratch_bytes = lay_out_scratch(site, plan) * sizeof(float);
    result->algorithm = region_format(memory, error, "winograd F(%d,%d)%s", plan->form.outputs,
                                      plan->form.taps, plan->shared ? " shared" : "");
    return result->algorithm ? plan : NULL;
}

/* A block of tiles on its way through a pass. Each stage below can be cut into `tasks`. */
typedef struct block {
    const op_call *call;
    const winograd_plan *plan;
    const kernel_table *kernels;
    bool backward;
    span tiles;
    float *memory;
    float *sums;     /* of the filter's and the bias's gradients */
    bool first_sums; /* which this block sets rather than adds to */
    size_t tasks;
} block;

static winograd_tiles tiles_of(const block *job, const domain *side, span tiles, span channels)
{
    const winograd_plan *plan = job->plan;
    return (winograd_tiles){.form = plan->form,
                            .tiles_down = plan->tiles_down,
                            .tiles_across = plan->tiles_across,
                            .first = job->tiles.begin + tiles.begin,
                            .count = tiles.end - tiles.begin,
                            .channel_begin = channels.begin,
                            .channel_end = channels.end,
                            .values = job->memory + side->at + tiles.begin * side->tile_stride,
                            .position_stride = side->position_stride,
                            .tile_stride = side->tile_stride};
}

/* One task's tiles; or, where there are fewer tiles than tasks, its channels of all of them. */
static winograd_tiles share_of(const block *job, const domain *side, size_t channels, size_t task)
{
    size_t count = job->tiles.end - job->tiles.begin;
    if (count < job->tasks)
        return tiles_of(job, side, (span){0, count},
                        span_share(channels, MAX_LANES, task, job->tasks));
    return tiles_of(job, side, span_share(count, 1, task, job->tasks), (span){0, channels});
}

static winograd_image image_of(const geometry *sizes)
{
    return (winograd_image){sizes->down.in, sizes->along.in, sizes->in_channels, sizes->down.before,
                            sizes->along.before};
}

static void enter_stage(void *argument, size_t task, int thread)
{
    (void)thread;
    const block *job = argument;
    const geometry *sizes = &job->plan->sizes;
    winograd_image image = image_of(sizes);
    winograd_tiles tiles = share_of(job, &job->plan->inputs, sizes->in_channels, task);
    job->kernels->winograd.input(&tiles, &image, job->call->inputs[0]);
    if (job->backward) {
        conv_result result = conv_result_of(job->call, sizes, true);
        tiles = share_of(job, &job->plan->outputs, sizes->out_channels, task);
        job->kernels->winograd.output_adjoint(&tiles, &result);
    }
}

static const float *filter_at(const block *job, const filter_domain *side, size_t position)
{
    const float *filter = job->plan->transformed ? job->plan->transformed : job->call->scratch;
    return filter + position * side->position_stride;
}

/* What the products of the next position will read. */
static void look_past(const block *job, size_t position, lookahead *soon)
{
    const winograd_plan *plan = job->plan;
    const filter_domain *side = job->backward ? &plan->transposed : &plan->filter;
    size_t next = (position + 1) % plan->positions, count = job->tiles.end - job->tiles.begin;
    lookahead_add(soon, filter_at(job, side, next), 1, side->layout.floats, 0);
    if (job->backward)
        lookahead_add(soon, job->sums + next * plan->filter.position_stride, 1,
                      plan->filter.layout.floats, 0);
    const domain *sides[] = {&plan->inputs, &plan->outputs};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        lookahead_add(soon, job->memory + sides[i]->at + next * sides[i]->position_stride, 1,
                      count * sides[i]->tile_stride, 0);
}

static void multiply_position(const block *job, size_t position, const domain *from,
                              const filter_domain *side, const domain *to, lookahead *soon)
{
    gemm_block product = {.rows = job->tiles.end - job->tiles.begin,
                          .a = job->memory + from->at + position * from->position_stride,
                          .a_row = from->tile_stride,
                          .a_depth = 1,
                          .c = job->memory + to->at + position * to->position_stride,
                          .c_row = to->tile_stride,
                          .soon = soon};
    use_packed(&product, &side->layout, filter_at(job, side, position));
    matmul(job->kernels, &product);
}

static void sum_position(const block *job, size_t position, lookahead *soon)
{
    const winograd_plan *plan = job->plan;
    gemm_block product = {
        .rows = plan->sizes.in_channels,
        .columns = plan->sizes.out_channels,
        .depth = job->tiles.end - job->tiles.begin,
        .a = job->memory + plan->inputs.at + position * plan->inputs.position_stride,
        .a_row = 1,
        .a_depth = plan->inputs.tile_stride,
        .b = job->memory + plan->outputs.at + position * plan->outputs.position_stride,
        .b_depth = plan->outputs.tile_stride,
        .c = job->sums + position * plan->filter.position_stride,
        .c_row = plan->filter.layout.width,
        .c_panel = plan->filter.layout.panel_stride,
        .accumulate = !job->first_sums,
        .soon = soon};
    job->kernels->gemm(&product);

    /* At the point 1, in both directions, the transform of a tile is its plain sum. */
    if (position == (size_t)winograd_span(plan->form) + 1) {
        float *bias = job->sums + plan->bias_at;
        if (job->first_sums)
            memset(bias, 0, product.columns * sizeof *bias);
        job->kernels->column_sums(product.b, product.b_depth, product.depth, product.columns, bias);
    }
}

static void multiply_stage(void *argument, size_t task, int thread)
{
    (void)thread;
    const block *job = argument;
    const winograd_plan *plan = job->plan;
    span positions = span_share(plan->positions, 1, task, job->tasks);
    for (size_t position = positions.begin; position < positions.end; position++) {
        lookahead soon = {0};
        look_past(job, position, &soon);
        if (!job->backward) {
            multiply_position(job, position, &plan->inputs, &plan->filter, &plan->outputs, &soon);
            continue;
        }
        sum_position(job, position, &soon);
        if (job->call->input_gradients[0]) /* the inputs give way to their gradients */
            multiply_position(job, position, &plan->outputs, &plan->transposed, &plan->inputs,
                              &soon);
    }
}

/* Neighbouring tiles add to the same input gradients, so tasks divide the block at the borders of
 * images where it has enough of those, and else by channels. */
static winograd_tiles disjoint_share(const block *job, size_t task)
{
    const winograd_plan *plan = job->plan;
    size_t image = plan->tiles_down * plan->tiles_across, channels = plan->sizes.in_channels;
    size_t count = job->tiles.end - job->tiles.begin, skipped = job->tiles.begin % image;
    if (count / image < job->tasks)
        return tiles_of(job, &plan->inputs, (span){0, count},
                        span_share(channels, MAX_LANES, task, job->tasks));
    span share = span_share(skipped + count, image, task, job->tasks);
    share = (span){MAX(share.begin, skipped) - skipped, MAX(share.end, skipped) - skipped};
    return tiles_of(job, &plan->inputs, share, (span){0, channels});
}

static void leave_stage(void *argument, size_t task, int thread)
{
    (void)thread;
    const block *job = argument;
    const geometry *sizes = &job->plan->sizes;
    if (!job->backward) {
        conv_result result = conv_result_of(job->call, sizes, false);
        winograd_tiles tiles = share_of(job, &job->plan->outputs, sizes->out_channels, task);
        job->kernels->winograd.output(&tiles, &result);
    } else if (job->call->input_gradients[0]) {
        winograd_image image = image_of(sizes);
        winograd_tiles tiles = disjoint_share(job, task);
        job->kernels->winograd.input_adjoint(&tiles, &image, job->call->input_gradients[0]);
    }
}

/* Takes `tiles` through all the stages, in blocks of even size. */
static void run_blocks(const op_call *call, bool backward, span tiles, size_t part, int thread)
{
    const winograd_plan *plan = call->state;
    float *scratch = call->scratch;
    block job = {.call = call,
                 .plan = plan,
                 .kernels = call->site->compute.kernels,
                 .backward = backward,
                 .memory = scratch + plan->blocks_at + (size_t)thread * plan->block_floats,
                 .sums = scratch + plan->sums_at + part * plan->sum_floats};
    pool *workers = plan->shared ? call->workers : NULL;
    size_t threads = (size_t)pool_threads(workers);
    size_t count = tiles.end - tiles.begin, blocks = divide_up(count, plan->block);
    for (size_t index = 0; index < blocks; index++) {
        span share = span_share(count, job.kernels->tile_rows, index, blocks);
        job.tiles = (span){tiles.begin + share.begin, tiles.begin + share.end};
        job.first_sums = index == 0;
        job.tasks = threads;
        pool_run(workers, enter_stage, &job, job.tasks);
        job.tasks = threads > 1 ? plan->positions : 1;
        pool_run(workers, multiply_stage, &job, job.tasks);
        job.tasks = threads;
        pool_run(workers, leave_stage, &job, job.tasks);
    }
}

static size_t forward_tasks(const op_call *call)
{
    const winograd_plan *plan = call->state;
    return round_up(divide_up(plan->tiles, plan->block), (size_t)call->site->compute.threads);
}

static void forward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const winograd_plan *plan = call->state;
    size_t unit = call->site->compute.kernels->tile_rows;
    run_blocks(call, false, span_share(plan->tiles, unit, task, forward_tasks(call)), 0, thread);
}

static void forward(const op_call *call)
{
    const winograd_plan *plan = call->state;
    if (!plan->transformed)
        winograd_transform_filter(plan, call->site->compute.kernels, call->inputs[1], call->scratch,
                                  call->workers);
    if (plan->shared)
        run_blocks(call, false, (span){0, plan->tiles}, 0, 0);
    else
        pool_run(call->workers, forward_task, (void *)call, forward_tasks(call));
}

static void backward_task(void *argument, size_t part, int thread)
{
    const op_call *call = argument;
    const winograd_plan *plan = call->state;
    size_t image = plan->tiles_down * plan->tiles_across;
    run_blocks(call, true, span_share(plan->tiles, image, part, plan->parts), part, thread);
}

static void backward(const op_call *call)
{
    const winograd_plan *plan = call->state;
    if (call->input_gradients[0])
        winograd_transpose_filter(call);
    if (plan->shared)
        backward_task((void *)call, 0, 0);
    else
        pool_run(call->workers, backward_task, (void *)call, plan->parts);
    if (call->input_gradients[1])
        winograd_finish_gradient(call);
    if (layer_bias_gradient(call))
        layer_sum_parts(call, (float *)call->scratch + plan->sums_at + plan->bias_at,
                        plan->sum_floats, plan->parts, plan->sizes.out_channels,
                        layer_bias_gradient(call));
}

const conv_algorithm conv_winograd = {CONV_WINOGRAD, true, cost, prepare, forward, backward};
