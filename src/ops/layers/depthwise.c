/* Depthwise convolution. With a multiplier, each input channel is first repeated that often. */
#include "ops/layers/geometry.h"
#include "ops/layers/layer.h"

typedef struct depthwise_state {
    geometry sizes;
    size_t multiplier, tasks;
} depthwise_state;

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    return layer_require_float(site, output, error) && geometry_infer(site, output, error);
}

static unsigned fusions(const op_site *site)
{
    (void)site;
    return FUSE_CLAMP;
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
    result->state = state;
    result->scratch_bytes = used * sizeof(float);
    return true;
}

static void forward_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const depthwise_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const float *x = state->multiplier > 1 ? call->scratch : call->inputs[0];
    size_t channels = sizes->out_channels, in_line = sizes->along.in * channels;
    depthwise_row row = {.x_row = sizes->down.dilation * in_line,
                         .bias = layer_bias(call),
                         .filter_width = sizes->along.taps,
                         .channels = channels,
                         .width = sizes->along.in,
                         .out_width = sizes->along.out,
                         .stride = sizes->along.stride,
                         .dilation = sizes->along.dilation,
                         .pad_left = sizes->along.before,
                         .clamp = layer_clamp(call->site)};
    span lines = span_share(sizes->batch * sizes->down.out, 1, task, state->tasks);
    for (size_t line = lines.begin; line < lines.end; line++) {
        size_t image = line / sizes->down.out, out = line % sizes->down.out;
        span taps = sweep_taps(&sizes->down, out);
        row.filter_rows = taps.end - taps.begin;
        size_t top = row.filter_rows ? sweep_input(&sizes->down, out, taps.begin) : 0;
        row.x = x + (image * sizes->down.in + top) * in_line;
        row.filter = (const float *)call->inputs[1] + taps.begin * sizes->along.taps * channels;
        row.y = (float *)call->output + line * sizes->along.out * channels;
        call->site->compute.kernels->depthwise(&row);
    }
}

static void forward(const op_call *call)
{
    const depthwise_state *state = call->state;
    if (state->multiplier > 1) {
        const float *x = call->inputs[0];
        float *repeated = call->scratch;
        for (size_t i = 0, count = shape_elements(&call->site->inputs[0]->shape); i < count; i++)
            for (size_t copy = 0; copy < state->multiplier; copy++)
                *repeated++ = x[i];
    }
    pool_run(call->workers, forward_task, (void *)call, state->tasks);
}

const op op_depthwise = {.name = "depthwise",
                         .min_inputs = 2,
                         .max_inputs = 3,
                         .infer = infer,
                         .fusions = fusions,
                         .prepare = prepare,
                         .forward = forward,
                         .last_parameter = 2};
