/* Max and average pooling. */
#include "ops/layers/pool.h"

#include "ops/layers/layer.h"

#include <string.h>

typedef struct pool_state {
    geometry sizes;
    bool chooses; /* training keeps each maximum's cell, rather than the input and the output */
    size_t tasks;
} pool_state;

/* A 2x2 max-pool with stride 2 has kernels of its own. */
static bool halves(const geometry *sizes)
{
    const sweep *down = &sizes->down, *along = &sizes->along;
    return down->taps == 2 && down->stride == 2 && down->before == 0 && along->taps == 2 &&
           along->stride == 2 && along->before == 0;
}

static pool_sweep sweep_from(const geometry *sizes, size_t first_tap)
{
    const sweep *along = &sizes->along;
    return (pool_sweep){
        sizes->in_channels,     along->in, along->out, along->taps, along->stride, along->before,
        first_tap * along->taps};
}

void max_pool_rows(const kernel_table *kernels, const geometry *sizes, const affine *map,
                   const float *x, span rows, float *y, uint8_t *choices)
{
    for (size_t line = rows.begin; line < rows.end; line++) {
        size_t image = line / sizes->down.out, row = line % sizes->down.out;
        span taps = sweep_taps(&sizes->down, row);
        size_t top = image * sizes->down.in + sweep_input(&sizes->down, row, taps.begin);
        size_t at = line * sizes->along.out * sizes->in_channels, height = taps.end - taps.begin;
        const float *first = x + top * sizes->along.in * sizes->in_channels;
        uint8_t *chosen = choices ? choices + at : NULL;
        pool_sweep along = sweep_from(sizes, taps.begin);
        if (halves(sizes))
            kernels->pool_row(map, first, height, along.width, along.pooled_width, y + at, chosen);
        else
            kernels->max_pool(&along, map, first, height, y + at, chosen);
    }
}

void max_unpool_rows(const kernel_table *kernels, const geometry *sizes, const float *dy,
                     const uint8_t *choices, size_t row, float *pair)
{
    const sweep *down = &sizes->down;
    size_t channels = sizes->in_channels, line = sizes->along.in * channels;
    size_t pooled_line = sizes->along.out * channels, top = row % down->in;
    size_t height = MIN(2, down->in - top), image_at = row / down->in * down->out * pooled_line;
    if (halves(sizes) && top / 2 < down->out) {
        size_t at = image_at + top / 2 * pooled_line;
        kernels->unpool_row(dy + at, choices + at, height, sizes->along.in, sizes->along.out,
                            channels, pair);
        return;
    }
    for (size_t padded = top + down->before; height; height--, padded++, pair += line) {
        memset(pair, 0, line * sizeof *pair);
        size_t out = padded < down->taps ? 0 : (padded - down->taps) / down->stride + 1;
        for (; out < down->out && out * down->stride <= padded; out++) {
            pool_sweep along = sweep_from(sizes, padded - out * down->stride);
            size_t at = image_at + out * pooled_line;
            kernels->max_unpool(&along, dy + at, choices + at, pair);
        }
    }
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    pool_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    geometry sizes = geometry_of(site);
    bool maximum = site->node->op == OP_MAX_POOL;
    state->sizes = sizes;
    state->chooses =
        site->training && maximum && sizes.down.taps * sizes.along.taps <= POOL_MOST_CELLS;
    state->tasks = layer_task_count(site, sizes.batch * sizes.down.out,
                                    sizes.down.taps * sizes.along.in * sizes.in_channels);
    result->state = state;
    result->keeps_input = result->keeps_output = maximum && !state->chooses;
    if (state->chooses)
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
    float fraction = 1 / (float)(under.height * under.width);
    for (size_t c = 0; c < channels; c++)
        values[c] *= fraction;
}

static void average_line(const op_call *call, size_t line)
{
    const pool_state *state = call->state;
    const geometry *sizes = &state->sizes;
    const kernel_table *kernels = call->site->compute.kernels;
    size_t channels = sizes->in_channels, at = line * sizes->along.out * channels;
    const float *x = call->inputs[0];
    float *y = (float *)call->output + at;
    for (size_t column = 0; column < sizes->along.out; column++, y += channels) {
        cells under = cells_of(sizes, line, column);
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
    span lines = span_shard(state->sizes.batch * state->sizes.down.out, 1, task, state->tasks);
    const affine unchanged = {.channels = state->sizes.in_channels, .clamp = NO_LIMITS};
    if (call->site->node->op == OP_MAX_POOL)
        max_pool_rows(call->site->compute.kernels, &state->sizes, &unchanged, call->inputs[0],
                      lines, call->output, state->chooses ? call->saved : NULL);
    else
        for (size_t line = lines.begin; line < lines.end; line++)
            average_line(call, line);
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
    size_t top = image * sizes->down.in;
    float *dx = call->input_gradients[0];
    if (state->chooses) {
        for (size_t row = top; row < top + sizes->down.in; row += 2)
            max_unpool_rows(call->site->compute.kernels, sizes, call->output_gradient, call->saved,
                            row, dx + row * line);
        return;
    }
    memset(dx + top * line, 0, sizes->down.in * line * sizeof *dx);
    for (size_t row = 0; row < sizes->down.out; row++)
        backward_line(call, image * sizes->down.out + row);
}

static void backward(const op_call *call)
{
    if (call->input_gradients[0])
        pool_run(call->workers, backward_task, (void *)call,
                 ((const pool_state *)call->state)->sizes.batch);
}

static double flops(const node *item, const tensor *tensors)
{
    (void)tensors;
    return (double)item->attributes.window.size[0] * item->attributes.window.size[1];
}

#define POOL_OP(op_name)                                                                           \
    {                                                                                              \
        .name = (op_name), .min_inputs = 1, .max_inputs = 1, .infer = layer_infer_window,          \
        .prepare = prepare, .flops = flops, .forward = forward,                                    \
        .backward = FOR_TRAINING(backward), .traits = TRAIT_HAS_WINDOW                             \
    }

const op op_max_pool = POOL_OP("max_pool");
const op op_average_pool = POOL_OP("average_pool");
