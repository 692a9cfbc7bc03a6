/* Convolution for a first layer: few input channels and no input gradient. Bands of rows are read
 * straight from a small padded copy, with no matrix of patches. */
#include "ops/layers/conv.h"

#include <string.h>

enum {
    MOST_CHANNELS = 4,
    MOST_TAPS = 11,
    BAND_FLOATS = 16384
};

typedef struct direct_state {
    geometry sizes;
    direct_band band;
    size_t band_rows, bands; /* output rows of a band, an even number; and bands of an image */
    size_t copy_floats;
    size_t parts, sums_at, sum_floats, bias_at;
} direct_state;

static bool suits(const sweep *axis)
{
    return axis->dilation == 1 && axis->taps <= MOST_TAPS && axis->stride <= MOST_TAPS;
}

static conv_estimate estimate(const op_site *site, const geometry *sizes)
{
    if (!site->compute.kernels->panel || sizes->in_channels > MOST_CHANNELS || sizes->groups > 1 ||
        !suits(&sizes->down) || !suits(&sizes->along) ||
        (site->training && site->needs_input_gradient))
        return (conv_estimate){INFINITY};
    double pixels = (double)sizes->batch * (double)sizes->down.out * (double)sizes->along.out;
    double depth = (double)(sizes->down.taps * sizes->along.taps * sizes->in_channels);
    /* The others pad so few channels to a whole vector, which their own models count too kindly. */
    const double advantage = 2;
    double product = conv_product_cycles(site->compute.kernels, pixels, depth, sizes->out_channels);
    return (conv_estimate){conv_passes(site) / advantage * product};
}

/* The input positions under an even number of outputs. */
static size_t reach(const sweep *axis, size_t outputs)
{
    return (round_up(outputs, 2) - 1) * axis->stride + axis->taps;
}

static void *prepare(const op_site *site, const geometry *sizes, const conv_estimate *chosen,
                     op_plan *result, region *memory, cnn_error *error)
{
    (void)chosen;
    size_t run = sizes->along.taps * sizes->in_channels, taps = sizes->down.taps * run;
    direct_state *state = region_new(memory, 1, sizeof *state, error);
    uint32_t *offsets = state ? region_new(memory, taps, sizeof *offsets, error) : NULL;
    if (!offsets)
        return NULL;
    size_t row_stride = reach(&sizes->along, sizes->along.out) * sizes->in_channels;
    for (size_t tap = 0; tap < taps; tap++)
        offsets[tap] = (uint32_t)(tap / run * row_stride + tap % run);
    state->sizes = *sizes;
    state->band = (direct_band){.row_stride = row_stride,
                                .step_down = sizes->down.stride * row_stride,
                                .step_along = sizes->along.stride * sizes->in_channels,
                                .filter_rows = sizes->down.taps,
                                .run = run,
                                .offsets = offsets};

    size_t threads = (size_t)site->compute.threads;
    size_t bands = divide_up(sizes->down.out * sizes->along.out * sizes->out_channels,
                             site->fused & FUSE_POOL ? 2 * BAND_FLOATS : BAND_FLOATS);
    bands = MAX(bands, divide_up(threads, MAX(sizes->batch, 1)));
    state->band_rows = round_up(divide_up(sizes->down.out, bands), 2);
    state->bands = divide_up(sizes->down.out, state->band_rows);
    layer_reserve(&state->copy_floats,
                  (uint64_t)reach(&sizes->down, state->band_rows) * row_stride + MAX_LANES);

    size_t used = 0;
    layer_reserve(&used, (uint64_t)threads * state->copy_floats);
    state->parts = layer_task_count(site, sizes->batch * state->bands, BAND_FLOATS);
    if (site->training) {
        layer_reserve(&state->sum_floats, (uint64_t)sizes->out_channels * sizes->down.taps *
                                              direct_run_room(&state->band));
        state->bias_at = layer_reserve(&state->sum_floats, sizes->out_channels);
        state->sums_at = layer_reserve(&used, (uint64_t)state->parts * state->sum_floats);
    }
    result->algorithm = "direct";
    result->output_parts = state->parts;
    result->scratch_bytes = used * sizeof(float);
    return state;
}

static direct_band copy_band(const op_call *call, size_t index, int thread)
{
    const direct_state *state = call->state;
    const geometry *sizes = &state->sizes;
    direct_band band = state->band;
    float *copy = (float *)call->scratch + (size_t)thread * state->copy_floats;
    memset(copy, 0, state->copy_floats * sizeof *copy);

    size_t image = index / state->bands, top = index % state->bands * state->band_rows;
    size_t line = sizes->along.in * sizes->in_channels;
    size_t left = MIN(sizes->along.before * sizes->in_channels, band.row_stride);
    for (size_t i = 0; i < reach(&sizes->down, state->band_rows); i++) {
        size_t row = sweep_input(&sizes->down, top, i);
        if (row < sizes->down.in)
            memcpy(copy + i * band.row_stride + left,
                   (const float *)call->inputs[0] + (image * sizes->down.in + row) * line,
                   MIN(line, band.row_stride - left) * sizeof *copy);
    }
    band.x = copy;
    band.filter = call->inputs[1];
    return band;
}

/* Narrows the whole result to one band, and returns the index of its first value. */
static size_t narrow(const direct_state *state, size_t index, conv_result *result)
{
    size_t image = index / state->bands, top = index % state->bands * state->band_rows;
    size_t pixel = (image * result->height + top) * result->width;
    result->height = MIN(state->band_rows, result->height - top);
    if (result->pooled_width) {
        pixel = (image * result->pooled_height + top / 2) * result->pooled_width;
        result->pooled_height = MIN(state->band_rows / 2, result->pooled_height - top / 2);
    }
    size_t at = pixel * result->channels;
    result->values = result->values ? result->values + at : NULL;
    result->choices = result->choices ? result->choices + at : NULL;
    result->residual = result->residual ? result->residual + at : NULL;
    result->gradient = result->gradient ? result->gradient + at : NULL;
    return at;
}

static span pixels_of(const conv_result *band, size_t at)
{
    return (span){at / band->channels, at / band->channels + band->height * band->width};
}

static void forward_task(void *argument, size_t part, int thread)
{
    const op_call *call = argument;
    const direct_state *state = call->state;
    span shard = span_shard(state->sizes.batch * state->bands, 1, part, state->parts);
    for (size_t index = shard.begin; index < shard.end; index++) {
        direct_band band = copy_band(call, index, thread);
        conv_result result = conv_result_of(call, &state->sizes, false);
        size_t at = narrow(state, index, &result);
        call->site->compute.kernels->direct(&band, &result);
        layer_swish(call->site, result.values, result.height * result.width * result.channels);
        if (call->norm_after)
            batch_norm_add_moments(call->norm_after, part, pixels_of(&result, at));
    }
}

static void forward(const op_call *call)
{
    const direct_state *state = call->state;
    pool_run(call->workers, forward_task, (void *)call, state->parts);
}

/* Without a pool, a filter row's gradient is a product of the copy's row and the output's. */
static void add_dense_gradient(const op_call *call, const direct_band *band,
                               const conv_result *result, size_t at, float *sums)
{
    const direct_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = result->channels, line = result->width * channels;
    for (size_t row = 0; row < result->height; row++, at += line) {
        const float *dy = call->output_gradient + at;
        layer_unfuse_gradient(call, at, at + line);
        if (layer_bias_gradient(call))
            kernels->column_sums(dy, channels, result->width, channels, sums + state->bias_at);
        for (size_t i = 0; i < band->filter_rows; i++)
            kernels->gemm(&(gemm_block){.rows = band->run,
                                        .columns = channels,
                                        .depth = result->width,
                                        .a = band->x + row * band->step_down + i * band->row_stride,
                                        .a_row = 1,
                                        .a_depth = band->step_along,
                                        .b = dy,
                                        .b_depth = channels,
                                        .c = sums + i * band->run * channels,
                                        .c_row = channels,
                                        .accumulate = true});
    }
}

static void backward_task(void *argument, size_t part, int thread)
{
    const op_call *call = argument;
    const direct_state *state = call->state;
    float *sums = (float *)call->scratch + state->sums_at + part * state->sum_floats;
    memset(sums, 0, state->sum_floats * sizeof *sums);
    span shard = span_shard(state->sizes.batch * state->bands, 1, part, state->parts);
    for (size_t index = shard.begin; index < shard.end; index++) {
        direct_band band = copy_band(call, index, thread);
        conv_result result = conv_result_of(call, &state->sizes, true);
        size_t at = narrow(state, index, &result);
        result.bias_gradient = sums + state->bias_at;
        if (call->norm_after)
            batch_norm_write_gradient(call->norm_after, pixels_of(&result, at), thread);
        if (result.pooled_width)
            call->site->compute.kernels->direct_pooled_gradient(&band, &result, sums);
        else
            add_dense_gradient(call, &band, &result, at, sums);
    }
}

static void backward(const op_call *call)
{
    const direct_state *state = call->state;
    const direct_band *band = &state->band;
    pool_run(call->workers, backward_task, (void *)call, state->parts);
    float *sums = (float *)call->scratch + state->sums_at;
    layer_sum_parts(call, sums, state->sum_floats, state->parts, state->sum_floats, sums);

    size_t channels = state->sizes.out_channels, room = direct_run_room(band);
    for (size_t i = 0; call->input_gradients[1] && i < band->filter_rows; i++) {
        size_t at = i * band->run * channels;
        float *row = call->input_gradients[1] + at;
        if (call->site->fused & FUSE_POOL)
            call->site->compute.kernels->transpose(sums + i * room, band->filter_rows * room,
                                                   channels, band->run, row, channels);
        else
            memcpy(row, sums + at, band->run * channels * sizeof *row);
    }
    if (layer_bias_gradient(call))
        memcpy(layer_bias_gradient(call), sums + state->bias_at, channels * sizeof *sums);
}

const conv_algorithm conv_direct = {
    CONV_DIRECT, true, estimate, prepare, forward, FOR_TRAINING(backward), .swishes = true};
