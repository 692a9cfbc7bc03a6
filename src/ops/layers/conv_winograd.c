/* Winograd convolution in all three passes. The backward pass is the adjoint of the forward one, so
 * one transform of the output's gradient serves both the input's and the filter's. */
#include "ops/layers/winograd.h"

#include "ops/half/pairs.h"

#include <string.h>

static domain reserve_domain(const winograd_plan *plan, size_t channels, size_t *used)
{
    const size_t short_row = 64; /* rows no longer than this reach enough cache sets as they are */
    domain result;
    result.tile_stride =
        channels > short_row ? layer_odd_stride(channels) : round_up(channels, LINE_FLOATS);
    result.position_stride =
        layer_odd_stride((plan->staged ? plan->tiles : plan->block) * result.tile_stride);
    result.at = layer_reserve(used, (uint64_t)plan->positions * result.position_stride);
    return result;
}

static winograd_pass lay_out_filter(const compute *target, size_t from, size_t to, bool paired)
{
    packing filter = packing_of(target->kernels, paired ? divide_up(from, 2) : from, to);
    winograd_pass pass = {from, filter, layer_odd_stride(filter.floats)};
    pass.piece_rows = winograd_piece_rows(&pass, (size_t)target->threads);
    return pass;
}

static winograd_pass plan_pass(const compute *target, winograd_plan *plan, size_t from, size_t to)
{
    winograd_pass pass = lay_out_filter(target, from, to, plan->rounded);
    size_t used = 0, slice = divide_up(pass.filter.panels, plan->slices) * pass.filter.width;
    pass.from = reserve_domain(plan, from, &used);
    pass.to = reserve_domain(plan, plan->staged ? to : slice, &used);
    plan->domain_floats = MAX(plan->domain_floats, used);
    return pass;
}

static size_t lay_out_scratch(const op_site *site, winograd_plan *plan)
{
    uint64_t threads = (uint64_t)site->compute.threads, positions = plan->positions;
    size_t used = 0, in = plan->sizes.in_channels, out = plan->sizes.out_channels;
    layer_reserve(&plan->block_floats, plan->staged ? 0 : plan->domain_floats);
    if (plan->rounded)
        plan->pairs_at =
            layer_reserve(&plan->block_floats, half_pairs_floats(plan->block, in, out));
    if (!plan->transformed)
        layer_reserve(
            &used, positions * MAX(plan->forward.position_stride, plan->backward.position_stride));
    plan->shared_at = layer_reserve(&used, plan->staged ? plan->domain_floats : 0);
    plan->blocks_at = layer_reserve(&used, threads * plan->block_floats);
    if (site->training) {
        plan->sums = lay_out_filter(&site->compute, in, out, false);
        layer_reserve(&plan->sum_floats, positions * plan->sums.position_stride);
        plan->sums_at =
            layer_reserve(&used, (uint64_t)(plan->staged ? 1 : plan->parts) * plan->sum_floats);
        layer_reserve(&plan->bias_floats, out);
        plan->biases_at =
            layer_reserve(&used, (uint64_t)MAX(plan->parts, plan->stage_parts) * plan->bias_floats);
        plan->tap_buffer_floats = winograd_tap_buffer_floats(plan);
        plan->tap_buffer_at = layer_reserve(&used, threads * plan->tap_buffer_floats);
    }
    return used;
}

/* A task is about a block, and each thread gets as many. */
static size_t forward_parts(const winograd_plan *plan)
{
    return plan->staged ? plan->stage_parts
                        : round_up(divide_up(plan->tiles, plan->block), plan->shares);
}

static void *prepare(const op_site *site, const geometry *sizes, const conv_estimate *chosen,
                     op_plan *result, region *memory, cnn_error *error)
{
    winograd_plan *plan = region_new(memory, 1, sizeof *plan, error);
    if (!plan)
        return NULL;
    *plan = winograd_arrange(site, sizes, chosen);
    plan->forward = plan_pass(&site->compute, plan, sizes->in_channels, sizes->out_channels);
    if (site->training)
        plan->backward = plan_pass(&site->compute, plan, sizes->out_channels, sizes->in_channels);
    if (conv_constant_filter(site)) {
        float *values = region_new(memory, plan->forward.position_stride,
                                   plan->positions * sizeof(float), error);
        if (!values)
            return NULL;
        for (size_t i = 0; i < winograd_filter_pieces(&plan->forward); i++)
            winograd_transform_piece(plan, &site->compute, conv_constant_filter(site), values, i);
        plan->transformed = values;
    }
    result->can_accumulate = true;
    if (site->training &&
        (plan->slices == 1 || plan->staged)) { /* else several threads meet each pixel */
        result->output_parts = forward_parts(plan);
        result->input_parts = plan->parts;
    }
    result->scratch_bytes = lay_out_scratch(site, plan) * sizeof(float);
    result->algorithm = region_format(memory, error, "winograd F(%d,%d)%s%s", plan->form.outputs,
                                      plan->form.taps, plan->rounded ? " bf16" : "",
                                      plan->staged       ? " staged"
                                      : plan->slices > 1 ? " sliced"
                                                         : "");
    return result->algorithm ? plan : NULL;
}

/* A block of tiles on its way through a pass. */
typedef struct block {
    const op_call *call;
    const winograd_plan *plan;
    const winograd_pass *pass;
    const kernel_table *kernels;
    span tiles, slice;
    size_t part;
    int thread;
    affine map;          /* of the batch norm before it */
    const float *filter; /* the slice's panels at the first position */
    float *memory, *pairs;
    float *sums;     /* of the filter's gradient; NULL in the forward pass */
    bool first_sums; /* which this block sets rather than adds to */
} block;

static float *values_at(const block *job, const domain *side, size_t position)
{
    size_t within =
        job->tiles.begin * side->tile_stride + (side == &job->pass->to ? job->slice.begin : 0);
    return job->memory + side->at + position * side->position_stride +
           (job->plan->staged ? within : 0);
}

static winograd_tiles tiles_of(const block *job, const domain *side)
{
    span channels = side == &job->pass->to ? job->slice : (span){0, job->pass->depth};
    return (winograd_tiles){.form = job->plan->form,
                            .tiles_down = job->plan->tiles_down,
                            .tiles_across = job->plan->tiles_across,
                            .first = job->tiles.begin,
                            .count = job->tiles.end - job->tiles.begin,
                            .channel_begin = channels.begin,
                            .channel_end = channels.end,
                            .values = values_at(job, side, 0),
                            .position_stride = side->position_stride,
                            .tile_stride = side->tile_stride};
}

static winograd_image image_of(const block *job)
{
    const geometry *sizes = &job->plan->sizes;
    return (winograd_image){sizes->down.in,       sizes->along.in,
                            sizes->in_channels,   sizes->down.before,
                            sizes->along.before,  job->call->norm_before ? &job->map : NULL,
                            job->call->accumulate};
}

/* The first pixel of a row of tiles, in a batch of images of this size that lie `above` rows
 * higher. An image's first row of tiles takes all above it, and its last all below. */
static size_t first_pixel(const winograd_plan *plan, size_t tile_row, size_t height, size_t width,
                          size_t above)
{
    size_t top = tile_row % plan->tiles_down * (size_t)plan->form.outputs;
    return (tile_row / plan->tiles_down * height + MIN(top - MIN(top, above), height)) * width;
}

static void report_outputs(const block *job)
{
    const winograd_plan *plan = job->plan;
    size_t side = (size_t)plan->form.outputs, height = plan->sizes.down.out,
           width = plan->sizes.along.out;
    span pending = {0};
    for (size_t tile = job->tiles.begin, count; tile < job->tiles.end; tile += count) {
        size_t row = tile / plan->tiles_across, column = tile % plan->tiles_across;
        count = MIN(job->tiles.end - tile, plan->tiles_across - column);
        size_t end = first_pixel(plan, row + 1, height, width, 0);
        for (size_t at = first_pixel(plan, row, height, width, 0); at < end; at += width) {
            if (pending.end != at + column * side) {
                batch_norm_add_moments(job->call->norm_after, job->part, pending);
                pending.begin = at + column * side;
            }
            pending.end = at + MIN((column + count) * side, width);
        }
    }
    batch_norm_add_moments(job->call->norm_after, job->part, pending);
}

/* Those of the rows of tiles that start in this block. */
static void request_output_gradients(const block *job)
{
    const winograd_plan *plan = job->plan;
    size_t height = plan->sizes.down.out, width = plan->sizes.along.out,
           across = plan->tiles_across;
    span pixels = {first_pixel(plan, divide_up(job->tiles.begin, across), height, width, 0),
                   first_pixel(plan, divide_up(job->tiles.end, across), height, width, 0)};
    batch_norm_write_gradient(job->call->norm_after, pixels, job->thread);
}

/* A row of tiles that ends in this block completes the inputs above the next one's. */
static void report_input_gradients(const block *job)
{
    const winograd_plan *plan = job->plan;
    const sweep *down = &plan->sizes.down;
    size_t width = plan->sizes.along.in, across = plan->tiles_across;
    span pixels = {first_pixel(plan, job->tiles.begin / across, down->in, width, down->before),
                   first_pixel(plan, job->tiles.end / across, down->in, width, down->before)};
    batch_norm_add_gradient_sums(job->call->norm_before, job->part, pixels);
}

static float *sums_at(const block *job, size_t position)
{
    const winograd_pass *sums = &job->plan->sums;
    return job->sums + position * sums->position_stride + job->slice.begin * sums->filter.width;
}

/* So few tiles wait for a stored filter, which comes from memory. It is then read once in its
 * order and fetched just one panel ahead, since two whole positions may not fit the second cache.
 */
static bool streams_filter(const block *job)
{
    const size_t most_tiles = 24, count = job->tiles.end - job->tiles.begin;
    return conv_constant_filter(job->call->site) && !job->plan->rounded && job->kernels->panel &&
           count > job->kernels->tile_rows && count <= most_tiles;
}

/* What the products of the next position will touch. */
static void look_past(const block *job, size_t position, lookahead *soon)
{
    const winograd_pass *pass = job->pass;
    const packing *sums = &job->plan->sums.filter;
    size_t next = (position + 1) % job->plan->positions, count = job->tiles.end - job->tiles.begin;
    size_t channels = job->slice.end - job->slice.begin;
    size_t floats = channels * pass->filter.depth;
    size_t ahead = streams_filter(job) ? MIN(pass->filter.panel_stride, floats) : floats;
    lookahead_add(soon, job->filter + position * pass->position_stride + ahead, 1, floats - ahead,
                  0);
    lookahead_add(soon, job->filter + next * pass->position_stride, 1, ahead, 0);
    if (job->sums)
        lookahead_add(soon, sums_at(job, next), sums->panels, channels * sums->width,
                      sums->panel_stride);
    lookahead_add(soon, values_at(job, &pass->from, next), 1, count * pass->from.tile_stride, 0);
    lookahead_add(soon, values_at(job, &pass->to, next), 1, count * pass->to.tile_stride, 0);
}

static void multiply_position(const block *job, size_t position, lookahead *soon)
{
    const winograd_pass *pass = job->pass;
    gemm_block product = {.rows = job->tiles.end - job->tiles.begin,
                          .a = values_at(job, &pass->from, position),
                          .a_row = pass->from.tile_stride,
                          .a_depth = 1,
                          .c = values_at(job, &pass->to, position),
                          .c_row = pass->to.tile_stride,
                          .soon = soon};
    use_packed(&product, &pass->filter, job->filter + position * pass->position_stride);
    product.columns = job->slice.end - job->slice.begin;
    product.depth = pass->depth;
    if (job->plan->rounded)
        half_pairs_multiply(&job->call->site->compute, &product, job->pairs);
    else if (streams_filter(job))
        job->kernels->gemm(&product);
    else
        matmul(&job->call->site->compute, &product);
}

static void sum_position(const block *job, size_t position, lookahead *soon)
{
    const winograd_plan *plan = job->plan;
    gemm_block product = {.rows = job->slice.end - job->slice.begin,
                          .columns = plan->sizes.out_channels,
                          .depth = job->tiles.end - job->tiles.begin,
                          .a = values_at(job, &job->pass->to, position),
                          .a_row = 1,
                          .a_depth = job->pass->to.tile_stride,
                          .b = values_at(job, &job->pass->from, position),
                          .b_depth = job->pass->from.tile_stride,
                          .c = sums_at(job, position),
                          .c_row = plan->sums.filter.width,
                          .c_panel = plan->sums.filter.panel_stride,
                          .accumulate = !job->first_sums,
                          .soon = soon};
    if (plan->rounded)
        half_pairs_sum(&job->call->site->compute, &product, job->pairs);
    else
        job->kernels->gemm(&product);
}

/* A pass has three stages: into the transformed domain, the products, and out again. */
static void transform_inputs(const block *job)
{
    winograd_tiles inputs = tiles_of(job, job->sums ? &job->pass->to : &job->pass->from);
    winograd_image image = image_of(job);
    job->kernels->winograd.input(&inputs, &image, job->call->inputs[0]);
}

static void transform_output_gradients(const block *job)
{
    winograd_tiles outputs = tiles_of(job, &job->pass->from);
    conv_result result = conv_result_of(job->call, &job->plan->sizes, true);
    if (job->slice.begin == 0) { /* every slice transforms all the outputs' gradients */
        result.bias_gradient =
            (float *)job->call->scratch + job->plan->biases_at + job->part * job->plan->bias_floats;
        if (job->first_sums)
            memset(result.bias_gradient, 0, result.channels * sizeof *result.bias_gradient);
    }
    if (job->call->norm_after)
        request_output_gradients(job);
    job->kernels->winograd.output_adjoint(&outputs, &result);
}

static void enter_domain(const block *job)
{
    if (WITH_TRAINING && job->sums)
        transform_output_gradients(job);
    transform_inputs(job);
}

static void run_products(const block *job, size_t position)
{
    lookahead soon = {0};
    look_past(job, position, &soon);
    if (WITH_TRAINING && job->sums)
        sum_position(job, position, &soon);
    /* In the backward pass, the inputs give way to their gradients. */
    if (!job->sums || job->call->input_gradients[0])
        multiply_position(job, position, &soon);
}

static void leave_domain(const block *job)
{
    winograd_tiles results = tiles_of(job, &job->pass->to);
    if (!job->sums) {
        conv_result result = conv_result_of(job->call, &job->plan->sizes, false);
        job->kernels->winograd.output(&results, &result);
        if (job->call->norm_after)
            report_outputs(job);
    } else if (WITH_TRAINING && job->call->input_gradients[0]) {
        winograd_image image = image_of(job);
        job->kernels->winograd.input_adjoint(&results, &image, job->call->input_gradients[0]);
        if (job->call->norm_before)
            report_input_gradients(job);
    }
}

typedef struct pass_job {
    const op_call *call;
    bool backward;
} pass_job;

/* A block of all tiles and channels, for the task to narrow down. */
static block start_block(const pass_job *shared, size_t part, int thread)
{
    const op_call *call = shared->call;
    const winograd_plan *plan = call->state;
    const winograd_pass *pass = shared->backward ? &plan->backward : &plan->forward;
    float *scratch = call->scratch,
          *own = scratch + plan->blocks_at + (size_t)thread * plan->block_floats;
    block job = {.call = call,
                 .plan = plan,
                 .pass = pass,
                 .kernels = call->site->compute.kernels,
                 .tiles = {0, plan->tiles},
                 .slice = {0, pass->filter.columns},
                 .part = part,
                 .thread = thread,
                 .filter = plan->transformed ? plan->transformed : scratch,
                 .memory = plan->staged ? scratch + plan->shared_at : own,
                 .pairs = own + plan->pairs_at,
                 .first_sums = true};
    if (shared->backward)
        job.sums = scratch + plan->sums_at + (plan->staged ? 0 : part * plan->sum_floats);
    if (call->norm_before)
        job.map = batch_norm_map(call->norm_before);
    return job;
}

/* Takes one slice of the job's tiles through `positions`, in blocks of even size. */
static void run_blocks(block job, size_t slice, span positions)
{
    const winograd_plan *plan = job.plan;
    job.slice = span_shard(job.pass->filter.columns, job.pass->filter.width, slice, plan->slices);
    job.filter += job.slice.begin * job.pass->filter.depth;
    span tiles = job.tiles;
    size_t count = tiles.end - tiles.begin, blocks = divide_up(count, plan->block);
    for (size_t index = 0; index < blocks; index++) {
        span shard = span_shard(count, job.kernels->tile_rows, index, blocks);
        job.tiles = (span){tiles.begin + shard.begin, tiles.begin + shard.end};
        job.first_sums = index == 0;
        if (!plan->staged)
            enter_domain(&job);
        for (size_t position = positions.begin; position < positions.end; position++)
            run_products(&job, position);
        if (!plan->staged)
            leave_domain(&job);
    }
}

static size_t part_count(const winograd_plan *plan, bool backward)
{
    return backward ? plan->parts : forward_parts(plan);
}

/* A backward part is made of whole images, since neighbouring tiles add to the same gradients. */
static span tiles_of_part(const block *job)
{
    const winograd_plan *plan = job->plan;
    if (job->sums)
        return span_shard(plan->tiles, plan->tiles_down * plan->tiles_across, job->part,
                          plan->parts);
    size_t parts = forward_parts(plan), rows = job->kernels->tile_rows;
    if (plan->staged)
        return span_shard(plan->tiles, plan->tiles_across, job->part, parts);
    return span_shard(plan->tiles, plan->tiles < parts * rows ? 1 : rows, job->part, parts);
}

static void whole_pass_task(void *argument, size_t task, int thread)
{
    const pass_job *shared = argument;
    const winograd_plan *plan = shared->call->state;
    size_t parts = part_count(plan, shared->backward);
    block job = start_block(shared, task % parts, thread);
    job.tiles = tiles_of_part(&job);
    run_blocks(job, task / parts, (span){0, plan->positions});
}

static void products_task(void *argument, size_t task, int thread)
{
    block job = start_block(argument, 0, thread);
    size_t position = task % job.plan->positions;
    run_blocks(job, task / job.plan->positions, (span){position, position + 1});
}

static void leave_task(void *argument, size_t task, int thread)
{
    block job = start_block(argument, task, thread);
    job.tiles = tiles_of_part(&job);
    leave_domain(&job);
}

static size_t pieces_due(const pass_job *shared)
{
    const winograd_plan *plan = shared->call->state;
    if (shared->backward)
        return shared->call->input_gradients[0] ? winograd_filter_pieces(&plan->backward) : 0;
    return plan->transformed ? 0 : winograd_filter_pieces(&plan->forward);
}

/* What must precede the products: the filter's transform, and in a staged plan the tiles'. */
static void opening_task(void *argument, size_t task, int thread)
{
    const pass_job *shared = argument;
    const op_call *call = shared->call;
    const winograd_plan *plan = call->state;
    size_t pieces = pieces_due(shared);
    if (task >= pieces) {
        block job = start_block(shared, task - pieces, thread);
        job.tiles = span_shard(plan->tiles, plan->tiles_across, job.part, plan->stage_parts);
        enter_domain(&job);
    } else if (WITH_TRAINING && shared->backward) {
        winograd_transpose_piece(call, task, thread);
    } else {
        winograd_transform_piece(plan, &call->site->compute, call->inputs[1], call->scratch, task);
    }
}

static void run_pass(const op_call *call, bool backward)
{
    const winograd_plan *plan = call->state;
    pass_job job = {call, backward};
    pool_run(call->workers, opening_task, &job, pieces_due(&job) + plan->stage_parts);
    if (!plan->staged) {
        pool_run(call->workers, whole_pass_task, &job, plan->slices * part_count(plan, backward));
        return;
    }
    pool_run(call->workers, products_task, &job, plan->slices * plan->positions);
    pool_run(call->workers, leave_task, &job, part_count(plan, backward));
}

static void forward(const op_call *call)
{
    run_pass(call, false);
}

static void backward(const op_call *call)
{
    const winograd_plan *plan = call->state;
    run_pass(call, true);
    if (call->input_gradients[1])
        winograd_finish_gradient(call);
    if (layer_bias_gradient(call))
        layer_sum_parts(call, (float *)call->scratch + plan->biases_at, plan->bias_floats,
                        plan->staged ? plan->stage_parts : plan->parts, plan->sizes.out_channels,
                        layer_bias_gradient(call));
}

const conv_algorithm conv_winograd = {CONV_WINOGRAD, true,    winograd_estimate,
                                      prepare,       forward, FOR_TRAINING(backward)};
