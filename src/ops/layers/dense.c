/* The dense layer. Its weights are large beside its batch, so each pass reads them once, where they
 * lie, and the backward pass updates a strip of them while its gradient is in cache. With 16-bit
 * products, constant weights are packed once instead, and the layer runs as a 1x1 convolution. */
#include "ops/half/dense.h"
#include "ops/half/forward.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/operands.h"

#include <string.h>

enum {
    MOST_GEMV_ROWS = 2,
    SMALL_PRODUCT = 32768, /* multiply-adds that are not worth dividing */
    MOST_BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 512,
    FEWEST_BLOCK_COLUMNS = 128,
    FEWEST_PART_DEPTH = 32,
    PACKED_COLUMNS = 32, /* every panel's width and every unit of depth divides this */
    STRIP_FLOATS = 6144, /* of gradient that is made and applied at once */
    CHUNK_TILES = 2,
};

typedef struct dense_state {
    size_t rows, in, out;
    /* Forward, a task takes a range of columns and a part of the depth. */
    size_t column_blocks, depth_parts, block_columns, block_depth;
    size_t partials_at, partial_floats, threads_at, thread_floats;
    size_t finish_tasks;
    /* Backward, tasks first pack ranges of the gradient's columns, and then each takes a chunk of
     * the weights' rows. */
    size_t pack_tasks;
    packing gradient, transposed;
    size_t transposed_at, chunk, strip;
    /* At most one of these is set, for 16-bit products. */
    const half_forward *convolution;
    const half_dense *half;
    size_t half_at; /* in a thread's memory */
} dense_state;

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    return layer_require_float(site, output, error) && output_dense_shape(site, output, error);
}

static bool takes_gemv(const dense_state *state)
{
    return state->rows <= MOST_GEMV_ROWS && !state->half;
}

static void plan_forward(const op_site *site, dense_state *state, size_t *used)
{
    const kernel_table *kernels = site->compute.kernels;
    size_t threads = (size_t)site->compute.threads;
    bool vector = takes_gemv(state);
    bool small = (uint64_t)state->rows * state->in * state->out < SMALL_PRODUCT;
    size_t tasks = threads * layer_grain(site);
    /* The depth is divided first, so that a thread reads the rows that it updates. But each part of
     * it has sums of its own, so the columns are divided too where those would outweigh that. */
    size_t cheap_parts = MAX(state->in / 4 / state->rows, 1);
    size_t blocks = MIN(divide_up(tasks, cheap_parts), state->out / FEWEST_BLOCK_COLUMNS);
    while (blocks > 1 && tasks % blocks)
        blocks--;
    state->column_blocks = vector ? 1 : MAX(divide_up(state->out, BLOCK_COLUMNS), blocks);
    state->block_columns = round_up(divide_up(state->out, state->column_blocks), LINE_FLOATS);
    size_t packed_floats = compute_second_cache_floats(&site->compute) / 4;
    size_t packed_depth = packed_floats / MIN(state->block_columns, BLOCK_COLUMNS);
    state->block_depth = MIN(packed_depth, MOST_BLOCK_DEPTH);
    size_t deepest = small ? 1 : divide_up(state->in, MAX(state->rows / 2, FEWEST_PART_DEPTH));
    size_t shares = divide_up(tasks, state->column_blocks);
    bool uneven = tasks % state->column_blocks != 0;
    state->depth_parts =
        MIN(threads <= cheap_parts || uneven ? MAX(threads, shares) : shares, deepest);
    state->finish_tasks = layer_task_count(site, state->rows, state->depth_parts * state->out);
    layer_reserve(&state->partial_floats, (uint64_t)state->rows * state->out);
    state->partials_at =
        layer_reserve(used, (uint64_t)(state->depth_parts - 1) * state->partial_floats);
    if (!vector && !state->half && kernels->panel)
        layer_reserve(&state->thread_floats,
                      packing_of(kernels, state->block_depth, state->block_columns).floats);
}

/* Whole tiles of rows, and few enough that every thread gets some. */
static size_t strip_rows(const op_site *site, const dense_state *state, size_t tile)
{
    size_t rows = MIN(STRIP_FLOATS / state->out, state->in / (size_t)site->compute.threads);
    return MAX(rows / tile, 1) * tile;
}

static void plan_backward(const op_site *site, dense_state *state, size_t *used)
{
    const kernel_table *kernels = site->compute.kernels;
    size_t tile = kernels->panel ? kernels->tile_rows : 64;
    state->gradient = packing_of(kernels, state->rows, state->out);
    state->transposed = packing_of(kernels, state->out, state->rows);
    state->strip = strip_rows(site, state, tile);
    state->chunk = round_up(CHUNK_TILES * tile, state->strip);
    layer_reserve(used, state->gradient.floats);
    state->transposed_at = layer_reserve(used, state->transposed.floats);
    size_t floats = 0;
    layer_reserve(&floats, MAX((uint64_t)state->strip * state->out,
                               (uint64_t)state->chunk * round_up(state->rows, MAX_LANES)));
    state->thread_floats = MAX(state->thread_floats, floats);
}

/* A thread's memory starts with a strip of the weights' gradient, as it does in float32. */
static void plan_half(const op_site *site, dense_state *state, half_dense *half, size_t *used)
{
    state->strip = strip_rows(site, state, HALF_DENSE_TILE);
    state->chunk = state->strip;
    *half = half_dense_plan(site, state->rows, state->block_columns, state->chunk);
    layer_reserve(used, half->shared_floats);
    layer_reserve(&state->thread_floats, (uint64_t)state->strip * state->out);
    state->half_at = layer_reserve(&state->thread_floats, half->thread_floats);
}

static bool prepare_convolution(const op_site *site, dense_state *state, const geometry *sizes,
                                op_plan *result, region *memory, cnn_error *error)
{
    half_forward *plan = region_new(memory, 1, sizeof *plan, error);
    if (!plan || !half_forward_plan(site, sizes, plan, memory, error))
        return false;
    state->convolution = plan;
    *result =
        (op_plan){.state = state,
                  .algorithm = site->compute.precision == PRECISION_F16 ? "gemm f16" : "gemm bf16",
                  .scratch_bytes = plan->scratch_floats * sizeof(float)};
    return true;
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    dense_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    state->in = (size_t)site->inputs[1]->shape.dims[0];
    state->out = (size_t)site->inputs[1]->shape.dims[1];
    state->rows = shape_elements(&site->inputs[0]->shape) / state->in;

    half_dense *half = NULL;
    if (half_dense_pays(site, state->rows, state->in, state->out)) {
        const sweep point = {.in = 1, .out = 1, .taps = 1, .stride = 1, .dilation = 1};
        const geometry sizes = {state->rows, state->in, state->out, 1, point, point};
        half_grid grid;
        if (conv_constant_filter(site) && half_grid_plan(site, &sizes, &grid))
            return prepare_convolution(site, state, &sizes, result, memory, error);
        if (half_is_training(site) &&
            !(state->half = half = region_new(memory, 1, sizeof *half, error)))
            return false;
    }
    size_t forward_floats = 0, backward_floats = 0;
    plan_forward(site, state, &forward_floats);
    if (half)
        plan_half(site, state, half, &backward_floats);
    else if (site->training)
        plan_backward(site, state, &backward_floats);
    /* A back end that packs for itself has all the columns in one panel. */
    size_t ranges = site->compute.kernels->panel ? divide_up(state->out, PACKED_COLUMNS) : 1;
    state->pack_tasks = layer_task_count(site, ranges, 4 * state->rows * PACKED_COLUMNS);
    size_t used = MAX(forward_floats, backward_floats);
    state->threads_at =
        layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    *result = (op_plan){.state = state,
                        .algorithm = takes_gemv(state) ? "gemv"
                                     : half            ? "gemm bf16"
                                                       : "gemm",
                        .scratch_bytes = used * sizeof(float),
                        .keeps_input = true,
                        .keeps_output = site->fused != 0,
                        .updates_weights = true};
    return true;
}

static float *thread_memory(const op_call *call, int thread)
{
    const dense_state *state = call->state;
    return (float *)call->scratch + state->threads_at + (size_t)thread * state->thread_floats;
}

/* The first part of the depth is summed in the output itself. */
static float *partial_sums(const op_call *call, size_t part)
{
    const dense_state *state = call->state;
    return part ? (float *)call->scratch + state->partials_at + (part - 1) * state->partial_floats
                : call->output;
}

static void forward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const dense_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t part = task / state->column_blocks;
    span depth = span_shard(state->in, 1, part, state->depth_parts);
    span columns =
        span_shard(state->out, LINE_FLOATS, task % state->column_blocks, state->column_blocks);
    const float *x = call->inputs[0], *weights = (const float *)call->inputs[1] + columns.begin;
    float *sums = partial_sums(call, part) + columns.begin;

    if (takes_gemv(state)) {
        memset(sums, 0, state->rows * state->out * sizeof *sums);
        for (size_t row = 0; row < state->rows; row++)
            kernels->gemv(x + row * state->in + depth.begin, weights + depth.begin * state->out,
                          state->out, depth.end - depth.begin, state->out, sums + row * state->out);
        return;
    }
    gemm_block product = {.rows = state->rows,
                          .columns = columns.end - columns.begin,
                          .depth = depth.end - depth.begin,
                          .a = x + depth.begin,
                          .a_row = state->in,
                          .a_depth = 1,
                          .b = weights + depth.begin * state->out,
                          .b_depth = state->out,
                          .c = sums,
                          .c_row = state->out};
    float *memory = thread_memory(call, thread);
    if (state->half)
        half_dense_multiply(state->half, &product, memory + state->half_at);
    else
        matmul_in_slabs(&call->site->compute, &product, state->block_depth, memory);
}

static void finish_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const dense_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    span rows = span_shard(state->rows, 1, task, state->finish_tasks);
    size_t at = rows.begin * state->out, count = rows.end * state->out - at;
    float *y = (float *)call->output + at;
    for (size_t part = 1; part < state->depth_parts; part++)
        kernels->add(y, partial_sums(call, part) + at, y, count, NO_LIMITS);
    for (size_t row = rows.begin; row < rows.end; row++, y += state->out)
        kernels->add(y, layer_bias(call), y, state->out, layer_clamp(call->site));
}

static void forward(const op_call *call)
{
    const dense_state *state = call->state;
    if (state->convolution) {
        half_forward_run(state->convolution, call);
        return;
    }
    pool_run(call->workers, forward_task, (void *)call, state->column_blocks * state->depth_parts);
    pool_run(call->workers, finish_task, (void *)call, state->finish_tasks);
}

/* The batch is the vector here, so that the weights need no transposing. */
static void input_gradient(const op_call *call, span inputs, float *staged, lookahead *soon)
{
    const dense_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    gemm_block product = {.rows = inputs.end - inputs.begin,
                          .a = (const float *)call->inputs[1] + inputs.begin * state->out,
                          .a_row = state->out,
                          .a_depth = 1,
                          .c = staged,
                          .c_row = round_up(state->rows, MAX_LANES),
                          .soon = soon};
    use_packed(&product, &state->transposed, (float *)call->scratch + state->transposed_at);
    if (kernels->panel)
        product.columns = round_up(product.columns, kernels->lanes);
    matmul(&call->site->compute, &product);
    kernels->transpose(staged, product.c_row, product.rows, state->rows,
                       call->input_gradients[0] + inputs.begin, state->in);
}

/* Updates `count` weights from `at` on. */
static void apply_update(const op_call *call, const float *gradient, size_t at, size_t count)
{
    const weight_update *update = call->update;
    call->site->compute.kernels->update(
        &update->rule, gradient, update->weights + at, update->first_moments + at,
        update->rule.adam ? update->second_moments + at : NULL, count);
}

/* A chunk is one strip here. Its two products fetch its moments, and the next chunk's weights. */
static void half_backward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const dense_state *state = call->state;
    const weight_update *update = call->update;
    span inputs = {task * state->chunk, MIN((task + 1) * state->chunk, state->in)};
    float *staged = thread_memory(call, thread), *memory = staged + state->half_at;
    size_t at = inputs.begin * state->out, count = inputs.end * state->out - at;
    half_soon first = {0}, later[2] = {{0}};
    later[1] = (half_soon){(const float *)call->inputs[1] + at + count,
                           MIN(count, (state->in - inputs.end) * state->out) * sizeof(float)};
    if (update)
        first = (half_soon){update->first_moments + at, count * sizeof(float)};
    if (update && update->rule.adam)
        later[0] = (half_soon){update->second_moments + at, count * sizeof(float)};
    if (call->input_gradients[0])
        half_dense_input_gradient(state->half, call, inputs, first, memory);
    if (update || call->input_gradients[1])
        half_dense_weight_gradient(state->half, call, inputs, later,
                                   update ? staged : call->input_gradients[1] + at, memory);
    if (update)
        apply_update(call, staged, at, count);
}

static void backward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const dense_state *state = call->state;
    const weight_update *update = call->update;
    span inputs = {task * state->chunk, MIN((task + 1) * state->chunk, state->in)};
    float *staged = thread_memory(call, thread);
    /* This chunk's moments, then the next chunk's weights. */
    lookahead soon = {0};
    size_t first = inputs.begin * state->out, count = inputs.end * state->out - first;
    if (update)
        lookahead_add(&soon, update->first_moments + first, 1, count, 0);
    if (update && update->rule.adam)
        lookahead_add(&soon, update->second_moments + first, 1, count, 0);
    lookahead_add(&soon, (const float *)call->inputs[1] + first + count, inputs.end < state->in,
                  count, 0);
    if (call->input_gradients[0])
        input_gradient(call, inputs, staged, &soon);
    if (!update && !call->input_gradients[1])
        return;
    for (size_t k = inputs.begin; k < inputs.end; k += state->strip) {
        size_t at = k * state->out;
        gemm_block product = {.rows = MIN(state->strip, inputs.end - k),
                              .a = (const float *)call->inputs[0] + k,
                              .a_row = 1,
                              .a_depth = state->in,
                              .c = update ? staged : call->input_gradients[1] + at,
                              .c_row = state->out,
                              .soon = &soon};
        use_packed(&product, &state->gradient, call->scratch);
        matmul(&call->site->compute, &product);
        if (update)
            apply_update(call, staged, at, product.rows * state->out);
    }
}

/* Some columns of the output's gradient are whole panels of its first packing, and a part of the
 * depth of its second. */
static void pack_gradient(const op_call *call, span columns)
{
    const dense_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    const float *dy = call->output_gradient;
    size_t width = state->gradient.width;
    pack_panels(kernels, &state->gradient,
                (span){columns.begin / width, divide_up(columns.end, width)}, dy, state->out,
                call->scratch);
    if (!call->input_gradients[0])
        return;
    packing layout = state->transposed;
    layout.depth = columns.end - columns.begin;
    float *packed = (float *)call->scratch + state->transposed_at + columns.begin * layout.width;
    memset(packed + (layout.panels - 1) * layout.panel_stride, 0,
           layout.depth * layout.width * sizeof *packed);
    pack_transposed(kernels, &layout, all_panels(&layout), dy + columns.begin, state->out, packed);
}

static void pack_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const dense_state *state = call->state;
    span columns = span_shard(state->out, PACKED_COLUMNS, task, state->pack_tasks);
    size_t count = columns.end - columns.begin;
    for (size_t at = 0; at < state->rows * state->out; at += state->out)
        layer_unfuse_gradient(call, at + columns.begin, at + columns.end);
    float *bias = layer_bias_gradient(call);
    if (bias) {
        memset(bias + columns.begin, 0, count * sizeof *bias);
        call->site->compute.kernels->column_sums(call->output_gradient + columns.begin, state->out,
                                                 state->rows, count, bias + columns.begin);
    }
    if (state->half)
        half_dense_pack_gradient(state->half, call, columns);
    else
        pack_gradient(call, columns);
}

static void backward(const op_call *call)
{
    const dense_state *state = call->state;
    pool_run(call->workers, pack_task, (void *)call, state->pack_tasks);
    pool_run(call->workers, state->half ? half_backward_task : backward_task, (void *)call,
             divide_up(state->in, state->chunk));
}

static double flops(const node *item, const tensor *tensors)
{
    return 2 * shape_volume(&tensors[item->inputs[item->input_count > 1]].shape, 1);
}

const op op_dense = {.name = "dense",
                     .min_inputs = 2,
                     .max_inputs = 3,
                     .infer = infer,
                     .fusions = layer_fuses_clamp,
                     .prepare = prepare,
                     .forward = forward,
                     .backward = FOR_TRAINING(backward),
                     .last_parameter = 2,
                     .traits = TRAIT_HAS_WEIGHTS,
                     .flops = flops};
