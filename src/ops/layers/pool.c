/* Max and average pooling. */
#include "ops/layers/geometry.h"
#include "ops/layers/layer.h"

#include <string.h>

typedef struct pool_state {
    geometry sizes;
    bool halves;  /* a 2x2 max-pool with stride 2, which has kernels of its own */
    size_t tasks; /* of the forward pass, over output rows */
} pool_state;

static bool is_halving(const sweep *axis)
{
    return axis->taps == 2 && axis->stride == 2 && axis->before == 0;
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    pool_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    geometry sizes = geometry_of(site);
    bool maximum = site->node->op == OP_MAX_POOL;
    state->sizes = sizes;
    state->halves = maximum && is_halving(&sizes.down) && is_halving(&sizes.along);
    state->tasks = layer_task_count(site, sizes.batch * sizes.down.out,
                                    sizes.down.taps * sizes.along.in * sizes.in_channels);
    result->state = state;
    result->keeps_input = result->keeps_output = maximum && !state->halves;
    if (site->training && state->halves)
        result->saved_bytes = shape_elements(&site->output->shape);
    return true;
}

/* The cells of one output's window that lie on the image. */
typedef struct cells {
    size_t corner, row_stride, height, width;
} cells;

static cells cells_of(const geometry *sizes, size_t line, size_t column)
{
    size_t image = line / sizes->down.out, row = line % sizes->down.out;
    span rows = sweep_taps(&sizes->down, row), columns = sweep_taps(&sizes->along, column);
    size_t top = image * sizes->down.in + sweep_input(&sizes->down, row, rows.begin);
    size_t left = sweep_input(&sizes->along, column, columns.begin);
    return (cells){(top * sizes->along.in + left) * sizes->in_channels,
                   sizes->along.in * sizes->in_channels, rows.end - rows.begin,
                   columns.end - columns.begin};
}

static void divide_by_count(float *values, size_t channels, cells under)
{
    float share = 1 / (float)(under.height * under.width);
    for (size_t c = 0; c < channels; c++)
        values[c] *= share;
}

static void forward_line(const op_call *call, size_t line)
{
    const pool_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = sizes->in_channels, at = line * sizes->along.out * channels;
    const float *x = call->inputs[0];
    float *y = (float *)call->output + at;
    if (state->halves) {
        cells first = cells_of(sizes, line, 0);
        kernels->pool_row(&(affine){.channels = channels, .clamp = NO_LIMITS}, x + first.corner,
                          first.height, sizes->along.in, sizes->along.out, y,
                          call->site->training ? (uint8_t *)call->saved + at : NULL);
        return;
    }
    for (size_t column = 0; column < sizes->along.out; column++, y += channels) {
        cells under = cells_of(sizes, line, column);
        if (call->site->node->op == OP_MAX_POOL) {
            kernels->window_max(x + under.corner, under.row_stride, under.height, under.width,
                                channels, y);
            continue;
        }
        memset(y, 0, channels * sizeof *y);
        for (size_t i = 0; i < under.height; i++)
            kernels->column_sums(x + under.corner + i * under.row_stride, channels, under.width,
                                 channels, y);
        divide_by_count(y, channels, under);
    }
}

static void forward_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const pool_state *state = call->state;
    span lines = span_share(state->sizes.batch * state->sizes.down.out, 1, task, state->tasks);
    for (size_t line = lines.begin; line < lines.end; line++)
        forward_line(call, line);
}

static void forward(const op_call *call)
{
    pool_run(call->workers, forward_task, (void *)call, ((const pool_state *)call->state)->tasks);
}

/* The first cell that holds the maximum takes the gradient, which is then used up. */
static void route_to_maximum(const float *x, const float *y, float *dy, float *dx, size_t channels)
{
    for (size_t c = 0; c < channels; c++) {
        float taken = dy[c] * (float)(x[c] == y[c]);
        dx[c] += taken;
        dy[c] -= taken;
    }
}

static void backward_line(const op_call *call, size_t line)
{
    const pool_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = sizes->in_channels, at = line * sizes->along.out * channels;
    float *dx = call->input_gradients[0];
    if (state->halves) {
        cells first = cells_of(sizes, line, 0);
        kernels->unpool_row(call->output_gradient + at, (const uint8_t *)call->saved + at,
                            first.height, sizes->along.in, sizes->along.out, channels,
                            dx + first.corner);
        return;
    }
    bool maximum = call->site->node->op == OP_MAX_POOL;
    for (size_t column = 0; column < sizes->along.out; column++, at += channels) {
        cells under = cells_of(sizes, line, column);
        float *dy = call->output_gradient + at;
        if (!maximum)
            divide_by_count(dy, channels, under);
        for (size_t cell = 0; cell < under.height * under.width; cell++) {
            size_t in = under.corner + cell / under.width * under.row_stride +
                        cell % under.width * channels;
            if (maximum)
                route_to_maximum((const float *)call->inputs[0] + in,
                                 (const float *)call->output + at, dy, dx + in, channels);
            else
                kernels->add(dx + in, dy, dx + in, channels, NO_LIMITS);
        }
    }
}

/* A task is an image, since windows may overlap. */
static void backward_task(void *argument, size_t image, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const pool_state *state = call->state;
    const geometry *sizes = &state->sizes;
    size_t line = sizes->along.in * sizes->in_channels;
    size_t written = state->halves ? MIN(2 * sizes->down.out, sizes->down.in) : 0;
    memset(call->input_gradients[0] + (image * sizes->down.in + written) * line, 0,
           (sizes->down.in - written) * line * sizeof(float));
    for (size_t row = 0; row < sizes->down.out; row++)
        backward_line(call, image * sizes->down.out + row);
}

static void backward(const op_call *call)
{
    if (call->input_gradients[0])
        pool_run(call->workers, backward_task, (void *)call,
                 ((const pool_state *)call->state)->sizes.batch);
}

#define POOL_OP(op_name)                                                                           \
    {                                                                                              \
        .name = (op_name), .min_inputs = 1, .max_inputs = 1, .infer = layer_infer_window,          \
        .prepare = prepare, .forward = forward, .backward = FOR_TRAINING(backward)                 \
    }

const op op_max_pool = POOL_OP("max_pool");
const op op_average_pool = POOL_OP("average_pool");
