/* The general convolution. The patches of a cache-sized block of output pixels are copied into the
 * rows of a matrix, which is multiplied by the packed filter. */
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

#include <string.h>

enum {
    FEWEST_PIXELS = 48,
    MOST_PIXELS = 192,
    SMALL_FILTER_FLOATS = 16384
};

/* Sizes are those of one group. */
typedef struct im2col_state {
    geometry sizes;
    size_t in, out, depth, pixels;
    bool pointwise; /* the input is its own matrix of patches */
    size_t block, blocks, column_parts, patch_row;
    packing filter, transposed;
    const float *packed; /* NULL if the filter is packed in each call */
    size_t part_unit;    /* the pixels that must lie in one part of the backward pass */
    size_t parts;        /* of the batch, each with its own sums of gradients */
    /* Offsets into the scratch memory, which starts with the packed filter. */
    size_t threads_at, thread_floats, packed_gradient_at, sums_at, sum_floats;
} im2col_state;

static conv_estimate estimate(const op_site *site, const geometry *sizes)
{
    const kernel_table *kernels = site->compute.kernels;
    double pixels = (double)sizes->batch * (double)sizes->down.out * (double)sizes->along.out;
    double depth =
        (double)sizes->down.taps * (double)sizes->along.taps * (double)sizes->in_channels;
    double copy = depth / (double)kernels->lanes * 1.5 + 25 * (double)sizes->down.taps;
    if (geometry_is_pointwise(sizes))
        copy = 0;
    double product =
        conv_product_cycles(kernels, pixels, depth, sizes->out_channels / sizes->groups);
    return (conv_estimate){conv_passes(site) * (product + pixels * copy)};
}

typedef struct pack_job {
    const im2col_state *state;
    const kernel_table *kernels;
    const float *filter;
    float *packed;
    bool transposed;
} pack_job;

static void pack_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const pack_job *job = argument;
    const packing *layout = job->transposed ? &job->state->transposed : &job->state->filter;
    size_t group = task / layout->panels, panel = task % layout->panels;
    (job->transposed ? pack_transposed : pack_panels)(
        job->kernels, layout, (span){panel, panel + 1}, job->filter + group * job->state->out,
        job->state->sizes.out_channels, job->packed + group * layout->floats);
}

static void pack_filter(pack_job job, pool *workers)
{
    const packing *layout = job.transposed ? &job.state->transposed : &job.state->filter;
    pool_run(workers, pack_task, &job, job.state->sizes.groups * layout->panels);
}

static void divide_work(const op_site *site, im2col_state *state)
{
    size_t threads = (size_t)site->compute.threads, tile = site->compute.kernels->tile_rows;
    size_t room = compute_second_cache_floats(&site->compute) * 3 / 10;
    size_t block = MIN(MAX(room / state->depth, FEWEST_PIXELS), MOST_PIXELS);
    /* Each block reads the whole filter, which may cost more than patches that leave the cache. */
    if (state->filter.floats > 2 * room)
        block = MOST_PIXELS;
    state->block = round_up(MIN(block, MAX(state->pixels, 1)), tile);
    state->blocks = divide_up(state->pixels, state->block);
    /* With few pixels, threads share out the filter rather than each read all of it. */
    state->column_parts = 1;
    if (state->pixels < FEWEST_PIXELS * threads && state->out > state->pixels)
        state->column_parts = MIN(threads * layer_grain(site), state->filter.panels);
    else
        state->blocks = MIN(round_up(state->blocks, threads), divide_up(state->pixels, tile));
}

/* Neighbouring patches add to the same input gradients, which keeps an image together. So does a
 * batch norm, which a 1x1 convolution therefore works for only if the images go round evenly. */
static bool keeps_images_whole(const op_site *site, const im2col_state *state)
{
    return !state->pointwise || state->sizes.batch % (size_t)site->compute.threads == 0;
}

static size_t count_parts(const op_site *site, const im2col_state *state)
{
    size_t threads = (size_t)site->compute.threads, parts = threads * layer_grain(site);
    /* Clearing and adding a part's sums takes as long as the products of some pixels. */
    while (parts > threads && (state->pixels / parts < FEWEST_PIXELS ||
                               !layer_affords_parts(parts, state->sum_floats)))
        parts -= threads;
    size_t units = state->pixels ? divide_up(state->pixels, state->part_unit) : 1;
    return MIN(parts, units);
}

static size_t lay_out_scratch(const op_site *site, im2col_state *state)
{
    size_t used = 0, groups = state->sizes.groups;
    if (!state->packed)
        layer_reserve(&used,
                      (uint64_t)groups * MAX(state->filter.floats, state->transposed.floats));
    if (!state->pointwise)
        layer_reserve(&state->thread_floats, (uint64_t)state->block * state->patch_row);
    if (site->training) {
        state->packed_gradient_at =
            layer_reserve(&state->thread_floats,
                          packing_of(site->compute.kernels, state->block, state->out).floats);
        layer_reserve(&state->sum_floats, ((uint64_t)state->depth + 1) * state->sizes.out_channels);
        state->part_unit =
            keeps_images_whole(site, state) ? state->sizes.down.out * state->sizes.along.out : 1;
        state->parts = count_parts(site, state);
        state->sums_at = layer_reserve(&used, (uint64_t)state->parts * state->sum_floats);
    }
    state->threads_at =
        layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    return used;
}

static void *prepare(const op_site *site, const geometry *sizes, const conv_estimate *chosen,
                     op_plan *result, region *memory, cnn_error *error)
{
    (void)chosen;
    const kernel_table *kernels = site->compute.kernels;
    im2col_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return NULL;
    state->sizes = *sizes;
    state->in = sizes->in_channels / sizes->groups;
    state->out = sizes->out_channels / sizes->groups;
    state->depth = sizes->down.taps * sizes->along.taps * state->in;
    state->pixels = sizes->batch * sizes->down.out * sizes->along.out;
    state->pointwise = geometry_is_pointwise(sizes);
    state->patch_row = state->pointwise ? sizes->in_channels : layer_odd_stride(state->depth);
    state->filter = packing_of(kernels, state->depth, state->out);
    state->transposed = packing_of(kernels, state->out, state->depth);
    if (conv_constant_filter(site)) {
        float *packed =
            region_new(memory, sizes->groups, state->filter.floats * sizeof(float), error);
        if (!packed)
            return NULL;
        pack_filter((pack_job){state, kernels, conv_constant_filter(site), packed, false}, NULL);
        state->packed = packed;
    }
    divide_work(site, state);
    result->can_accumulate = true;
    if (state->column_parts == 1 && keeps_images_whole(site, state))
        result->output_parts = state->blocks;
    result->algorithm = state->pointwise ? "pointwise" : "im2col";
    result->scratch_bytes = lay_out_scratch(site, state) * sizeof(float);
    return state;
}

/* Neighbouring output pixels of one row, and the part of their windows that lies on the image. */
typedef struct patch_run {
    span rows, columns;
    size_t count;
    size_t corner; /* the index of the input under the first one's first tap */
} patch_run;

/* Copies patches from `x` into `matrix`; or, if `dx` is given, adds them from `matrix` to that. */
static void move_run(const im2col_state *state, const kernel_table *kernels, const patch_run *at,
                     const float *x, float *dx, float *matrix)
{
    const geometry *sizes = &state->sizes;
    size_t image_row = sizes->down.dilation * sizes->along.in * sizes->in_channels;
    size_t tap_step = sizes->along.dilation * sizes->in_channels;
    size_t pixel_step = sizes->along.stride * sizes->in_channels;
    size_t rows = at->rows.end - at->rows.begin, taps = at->columns.end - at->columns.begin;
    if (!dx && rows * taps * state->in < state->depth)
        memset(matrix, 0, at->count * state->patch_row * sizeof *matrix);
    size_t run = tap_step == state->in ? taps : 1; /* taps that lie side by side */
    for (size_t i = 0; i < rows; i++) {
        for (size_t tap = 0; tap < taps; tap += run) {
            size_t first = (at->rows.begin + i) * sizes->along.taps + at->columns.begin + tap;
            size_t input = at->corner + i * image_row + tap * tap_step;
            float *cells = matrix + first * state->in;
            if (dx)
                kernels->add_rows(cells, state->patch_row, at->count, run * state->in, dx + input,
                                  pixel_step);
            else
                kernels->copy(x + input, pixel_step, at->count, run * state->in, cells,
                              state->patch_row);
        }
    }
}

static void move_patches(const im2col_state *state, const kernel_table *kernels, span pixels,
                         const float *x, float *dx, float *matrix)
{
    const sweep *down = &state->sizes.down, *along = &state->sizes.along;
    size_t line = pixels.begin / along->out, column = pixels.begin % along->out;
    size_t image = line / down->out, row = line % down->out;
    for (size_t left = pixels.end - pixels.begin; left;) {
        patch_run at = {sweep_taps(down, row), sweep_taps(along, column), 1};
        bool whole = at.columns.end - at.columns.begin == along->taps;
        while (whole && at.count < MIN(left, along->out - column) &&
               sweep_input(along, column + at.count, along->taps - 1) < along->in)
            at.count++;
        size_t top = image * down->in + sweep_input(down, row, at.rows.begin);
        at.corner = (top * along->in + sweep_input(along, column, at.columns.begin)) *
                    state->sizes.in_channels;
        move_run(state, kernels, &at, x, dx, matrix);
        matrix += at.count * state->patch_row;
        left -= at.count;
        column += at.count;
        if (column == along->out) {
            column = 0;
            row = row + 1 < down->out ? row + 1 : 0;
            image += row == 0;
        }
    }
}

static float *thread_memory(const op_call *call, int thread)
{
    const im2col_state *state = call->state;
    return (float *)call->scratch + state->threads_at + (size_t)thread * state->thread_floats;
}

static const float *patch_matrix(const op_call *call, span pixels, size_t group, int thread)
{
    const im2col_state *state = call->state;
    const float *x = (const float *)call->inputs[0] + group * state->in;
    if (state->pointwise)
        return x + pixels.begin * state->patch_row;
    move_patches(state, call->site->compute.kernels, pixels, x, NULL, thread_memory(call, thread));
    return thread_memory(call, thread);
}

static void forward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const im2col_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    span pixels =
        span_shard(state->pixels, kernels->tile_rows, task % state->blocks, state->blocks);
    span columns =
        span_shard(state->out, state->filter.width, task / state->blocks, state->column_parts);
    const float *packed = state->packed ? state->packed : call->scratch;
    const float *bias = layer_bias(call), *residual = layer_residual(call);
    limits clamp = layer_clamp(call->site);
    /* Beside a small filter, it is the next block's input and output that miss the cache. */
    lookahead soon = {0};
    size_t ahead = MIN(pixels.end - pixels.begin, state->pixels - pixels.end);
    if (state->pointwise && state->filter.floats <= SMALL_FILTER_FLOATS) {
        size_t in = state->sizes.in_channels, out = state->sizes.out_channels;
        lookahead_add(&soon, (const float *)call->inputs[0] + pixels.end * in, 1, ahead * in, 0);
        lookahead_add(&soon, (const float *)call->output + pixels.end * out, 1, ahead * out, 0);
    }
    for (size_t group = 0; group < state->sizes.groups; group++) {
        size_t channel = group * state->out + columns.begin;
        size_t at = pixels.begin * state->sizes.out_channels + channel;
        gemm_block product = {.rows = pixels.end - pixels.begin,
                              .a = patch_matrix(call, pixels, group, thread),
                              .a_row = state->patch_row,
                              .a_depth = 1,
                              .c = (float *)call->output + at,
                              .c_row = state->sizes.out_channels,
                              .bias = bias ? bias + channel : NULL,
                              .residual = residual ? residual + at : NULL,
                              .clamp = call->site->fused & FUSE_CLAMP ? &clamp : NULL,
                              .soon = soon.count ? &soon : NULL};
        use_packed(&product, &state->filter,
                   packed + group * state->filter.floats + columns.begin * state->depth);
        product.columns = columns.end - columns.begin;
        matmul(&call->site->compute, &product);
        size_t together = product.columns == product.c_row ? product.rows : 1;
        for (size_t row = 0; call->site->swish && row < product.rows; row += together)
            layer_swish(call->site, product.c + row * product.c_row, together * product.columns);
    }
    if (call->norm_after)
        batch_norm_add_moments(call->norm_after, task, pixels);
}

static void forward(const op_call *call)
{
    const im2col_state *state = call->state;
    if (!state->packed)
        pack_filter(
            (pack_job){state, call->site->compute.kernels, call->inputs[1], call->scratch, false},
            call->workers);
    pool_run(call->workers, forward_task, (void *)call, state->blocks * state->column_parts);
}

static void backward_block(const op_call *call, span pixels, size_t group, float *sums, int thread)
{
    const im2col_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t count = pixels.end - pixels.begin, channels = state->sizes.out_channels;
    const float *dy = call->output_gradient + pixels.begin * channels + group * state->out;

    packing layout = packing_of(kernels, count, state->out);
    float *packed = thread_memory(call, thread) + state->packed_gradient_at;
    pack_panels(kernels, &layout, all_panels(&layout), dy, channels, packed);
    gemm_block filter = {.rows = state->depth,
                         .a = patch_matrix(call, pixels, group, thread),
                         .a_row = 1,
                         .a_depth = state->patch_row,
                         .c_row = channels,
                         .accumulate = true};
    filter.c = sums + group * state->out;
    use_packed(&filter, &layout, packed);
    matmul(&call->site->compute, &filter);

    if (!call->input_gradients[0])
        return;
    float *dx = call->input_gradients[0] + group * state->in;
    gemm_block input = {.rows = count,
                        .a = dy,
                        .a_row = channels,
                        .a_depth = 1,
                        .c = state->pointwise ? dx + pixels.begin * state->patch_row
                                              : thread_memory(call, thread),
                        .c_row = state->patch_row,
                        .accumulate = state->pointwise && call->accumulate};
    use_packed(&input, &state->transposed,
               (float *)call->scratch + group * state->transposed.floats);
    matmul(&call->site->compute, &input);
    if (!state->pointwise)
        move_patches(state, kernels, pixels, NULL, dx, input.c);
}

static void backward_task(void *argument, size_t part, int thread)
{
    const op_call *call = argument;
    const im2col_state *state = call->state;
    const geometry *sizes = &state->sizes;
    size_t channels = sizes->out_channels, image_pixels = sizes->down.out * sizes->along.out;
    size_t image_floats = sizes->down.in * sizes->along.in * sizes->in_channels;
    float *sums = (float *)call->scratch + state->sums_at + part * state->sum_floats;
    memset(sums, 0, state->sum_floats * sizeof *sums);

    span shard = span_shard(state->pixels, state->part_unit, part, state->parts);
    size_t cleared = shard.begin / image_pixels;
    for (size_t first = shard.begin; first < shard.end; first += state->block) {
        span pixels = {first, MIN(first + state->block, shard.end)};
        float *dx = state->pointwise || call->accumulate ? NULL : call->input_gradients[0];
        for (; dx && cleared * image_pixels < pixels.end; cleared++)
            memset(dx + cleared * image_floats, 0, image_floats * sizeof *dx);
        if (call->norm_after)
            batch_norm_write_gradient(call->norm_after, pixels, thread);
        layer_unfuse_gradient(call, first * channels, pixels.end * channels);
        if (layer_bias_gradient(call))
            call->site->compute.kernels->column_sums(call->output_gradient + first * channels,
                                                     channels, pixels.end - first, channels,
                                                     sums + state->depth * channels);
        for (size_t group = 0; group < sizes->groups; group++)
            backward_block(call, pixels, group, sums, thread);
    }
}

static void backward(const op_call *call)
{
    const im2col_state *state = call->state;
    if (call->input_gradients[0])
        pack_filter(
            (pack_job){state, call->site->compute.kernels, call->inputs[1], call->scratch, true},
            call->workers);
    pool_run(call->workers, backward_task, (void *)call, state->parts);

    const float *sums = (float *)call->scratch + state->sums_at;
    size_t channels = state->sizes.out_channels, weights = state->depth * channels;
    if (call->input_gradients[1])
        layer_sum_parts(call, sums, state->sum_floats, state->parts, weights,
                        call->input_gradients[1]);
    if (layer_bias_gradient(call))
        layer_sum_parts(call, sums + weights, state->sum_floats, state->parts, channels,
                        layer_bias_gradient(call));
}

const conv_algorithm conv_im2col = {CONV_IM2COL,     false,
                                    estimate,        prepare,
                                    forward,         FOR_TRAINING(backward),
                                    .swishes = true, .adds_in_training = true};
