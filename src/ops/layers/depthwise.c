/* Depthwise convolution. With a multiplier, each input channel is first repeated that often. */
#include "ops/layers/depthwise.h"

#include "ops/layers/layer.h"

#include <string.h>

typedef struct depthwise_state {
    geometry sizes;
    size_t multiplier, tasks;
    /* Offsets for the backward pass. A part has sums of the filter's and the bias's gradients, and
     * a thread has room for one image's gradient, spread out and repeated. */
    size_t parts, part_floats, weights, sums_at, flipped_at;
    size_t threads_at, thread_floats, repeated_at;
} depthwise_state;

static unsigned fusions(const op_site *site)
{
    return FUSE_CLAMP | (site->training ? 0 : FUSE_SWISH);
}

/* The input's gradient is a convolution at stride 1 with the flipped filter, of the output's
 * gradient with zeros between its pixels. */
static depthwise_axis spread_axis(const sweep *axis)
{
    return (depthwise_axis){axis->out * axis->stride,
                            axis->in,
                            axis->taps,
                            1,
                            axis->dilation,
                            axis->before - (axis->taps - 1) * axis->dilation};
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    depthwise_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    geometry sizes = geometry_of(site);
    state->sizes = sizes;
    state->multiplier = sizes.out_channels / sizes.in_channels;
    state->tasks = layer_task_count(site, sizes.batch * sizes.down.out,
                                    sizes.down.taps * sizes.along.out * sizes.out_channels);
    size_t used = 0;
    if (state->multiplier > 1)
        layer_reserve(&used, (uint64_t)shape_elements(&site->inputs[0]->shape) * state->multiplier);
    if (site->training) {
        state->weights = shape_elements(&site->inputs[1]->shape);
        state->parts = layer_task_count(site, sizes.batch,
                                        sizes.down.out * sizes.along.out * sizes.out_channels);
        layer_reserve(&state->part_floats, (uint64_t)state->weights + sizes.out_channels);
        state->sums_at = layer_reserve(&used, (uint64_t)state->parts * state->part_floats);
        state->flipped_at = layer_reserve(&used, state->weights);
        uint64_t channels = sizes.out_channels;
        if (sizes.down.stride * sizes.along.stride > 1)
            layer_reserve(&state->thread_floats,
                          channels * spread_axis(&sizes.down).in * spread_axis(&sizes.along).in);
        if (state->multiplier > 1)
            state->repeated_at =
                layer_reserve(&state->thread_floats, channels * sizes.down.in * sizes.along.in);
        state->threads_at =
            layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    }
    result->keeps_input = true;
    result->keeps_output = site->fused != 0;
    result->state = state;
    result->scratch_bytes = used * sizeof(float);
    return true;
}

static depthwise_axis axis_of(const sweep *axis, span outputs)
{
    return (depthwise_axis){axis->in,       outputs.end - outputs.begin,
                            axis->taps,     axis->stride,
                            axis->dilation, sweep_input(axis, outputs.begin, 0)};
}

depthwise_block depthwise_block_of(const op_site *site, const geometry *sizes, span rows)
{
    size_t channels = sizes->out_channels;
    return (depthwise_block){.down = axis_of(&sizes->down, rows),
                             .along = axis_of(&sizes->along, (span){0, sizes->along.out}),
                             .channels = channels,
                             .x_pixel = channels,
                             .filter_pixel = channels,
                             .y_pixel = channels,
                             .clamp = layer_clamp(site),
                             .swish = site->swish};
}

static void forward_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const depthwise_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const float *x = state->multiplier > 1 ? call->scratch : call->inputs[0];
    span lines = span_shard(sizes->batch * sizes->down.out, 1, task, state->tasks);
    for (size_t line = lines.begin; line < lines.end;) {
        size_t image = line / sizes->down.out, row = line % sizes->down.out;
        span rows = {row, MIN(row + lines.end - line, sizes->down.out)};
        depthwise_block block = depthwise_block_of(call->site, sizes, rows);
        block.x = x + image * sizes->down.in * sizes->along.in * block.channels;
        block.filter = call->inputs[1];
        block.bias = layer_bias(call);
        block.y = (float *)call->output + line * sizes->along.out * block.channels;
        call->site->compute.kernels->depthwise(&block);
        line += block.down.out;
    }
}

static void repeat_channels(const op_call *call)
{
    const depthwise_state *state = call->state;
    const float *x = call->inputs[0];
    float *repeated = call->scratch;
    size_t count = state->multiplier > 1 ? shape_elements(&call->site->inputs[0]->shape) : 0;
    for (size_t i = 0; i < count; i++)
        for (size_t copy = 0; copy < state->multiplier; copy++)
            *repeated++ = x[i];
}

static void forward(const op_call *call)
{
    repeat_channels(call);
    pool_run(call->workers, forward_task, (void *)call,
             ((const depthwise_state *)call->state)->tasks);
}

static void write_input_gradient(const op_call *call, const float *dy, float *dx, int thread)
{
    const depthwise_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = sizes->out_channels;
    float *memory =
        (float *)call->scratch + state->threads_at + (size_t)thread * state->thread_floats;
    depthwise_block block = {spread_axis(&sizes->down),
                             spread_axis(&sizes->along),
                             channels,
                             dy,
                             (const float *)call->scratch + state->flipped_at,
                             .y = state->multiplier > 1 ? memory + state->repeated_at : dx,
                             channels,
                             channels,
                             channels,
                             NO_LIMITS};
    if (sizes->down.stride * sizes->along.stride > 1) { /* backward has zeroed the gaps */
        for (size_t row = 0; row < sizes->down.out; row++)
            kernels->copy(dy + row * sizes->along.out * channels, channels, sizes->along.out,
                          channels, memory + row * sizes->down.stride * block.along.in * channels,
                          sizes->along.stride * channels);
        block.x = memory;
    }
    kernels->depthwise(&block);
    size_t count =
        state->multiplier > 1 ? sizes->down.in * sizes->along.in * sizes->in_channels : 0;
    for (size_t i = 0; i < count; i++) {
        dx[i] = 0;
        for (size_t copy = 0; copy < state->multiplier; copy++)
            dx[i] += *block.y++;
    }
}

/* A part is made of whole images. */
static void backward_task(void *argument, size_t part, int thread)
{
    const op_call *call = argument;
    const depthwise_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = sizes->out_channels, pixels = sizes->down.out * sizes->along.out;
    size_t in_pixels = sizes->down.in * sizes->along.in;
    const float *x = state->multiplier > 1 ? call->scratch : call->inputs[0];
    float *sums = (float *)call->scratch + state->sums_at + part * state->part_floats;
    memset(sums, 0, state->part_floats * sizeof *sums);
    span images = span_shard(sizes->batch, 1, part, state->parts);
    for (size_t image = images.begin; image < images.end; image++) {
        size_t at = image * pixels * channels;
        layer_unfuse_gradient(call, at, at + pixels * channels);
        depthwise_block block = depthwise_block_of(call->site, sizes, (span){0, sizes->down.out});
        block.x = x + image * in_pixels * channels;
        block.y = call->output_gradient + at;
        if (layer_bias_gradient(call))
            kernels->column_sums(block.y, channels, pixels, channels, sums + state->weights);
        kernels->depthwise_filter_gradient(&block, sums);
        if (call->input_gradients[0])
            write_input_gradient(call, block.y,
                                 call->input_gradients[0] + image * in_pixels * sizes->in_channels,
                                 thread);
    }
}

static void clear_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const depthwise_state *state = call->state;
    memset((float *)call->scratch + state->threads_at + task * state->thread_floats, 0,
           state->thread_floats * sizeof(float));
}

static void backward(const op_call *call)
{
    const depthwise_state *state = call->state;
    size_t channels = state->sizes.out_channels;
    float *scratch = call->scratch;
    repeat_channels(call);
    for (size_t at = 0; at < state->weights; at += channels)
        memcpy(scratch + state->flipped_at + state->weights - channels - at,
               (const float *)call->inputs[1] + at, channels * sizeof *scratch);
    if (state->thread_floats)
        pool_run(call->workers, clear_task, (void *)call, (size_t)call->site->compute.threads);
    pool_run(call->workers, backward_task, (void *)call, state->parts);
    const float *sums = scratch + state->sums_at;
    if (call->input_gradients[1])
        layer_sum_parts(call, sums, state->part_floats, state->parts, state->weights,
                        call->input_gradients[1]);
    if (layer_bias_gradient(call))
        layer_sum_parts(call, sums + state->weights, state->part_floats, state->parts, channels,
                        layer_bias_gradient(call));
}

static double flops(const node *item, const tensor *tensors)
{
    return 2 * shape_volume(&tensors[item->inputs[item->input_count > 1]].shape, 2);
}

const op op_depthwise = {.name = "depthwise",
                         .min_inputs = 2,
                         .max_inputs = 3,
                         .infer = layer_infer_window,
                         .fusions = fusions,
                         .prepare = prepare,
                         .forward = forward,
                         .backward = FOR_TRAINING(backward),
                         .last_parameter = 2,
                         .traits = TRAIT_HAS_WEIGHTS | TRAIT_HAS_WINDOW,
                         .flops = flops};
