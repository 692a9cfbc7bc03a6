/* Takes a filter into Winograd's domain, packed for the GEMM, and its gradient back out. */
#include "ops/half/pairs.h"
#include "ops/layers/winograd.h"

/* A task handles some rows of one panel, at every position. Rounded rows come in pairs. */
enum {
    MOST_PIECE_ROWS = 16,
    FEWEST_PIECE_ROWS = 2
};

typedef struct piece {
    winograd_filters filters;
    size_t row, column, at;
} piece;

size_t winograd_piece_rows(const winograd_pass *pass, size_t threads)
{
    size_t rows = MOST_PIECE_ROWS;
    while (rows > FEWEST_PIECE_ROWS && pass->filter.panels * divide_up(pass->depth, rows) < threads)
        rows /= 2;
    return rows;
}

size_t winograd_filter_pieces(const winograd_pass *pass)
{
    return pass->filter.panels * divide_up(pass->depth, pass->piece_rows);
}

/* Pieces are numbered along whichever the slices divide, so that a thread tends to get its own. */
static piece piece_of(const winograd_plan *plan, const winograd_pass *side, size_t task,
                      bool by_rows, float *values)
{
    const packing *layout = &side->filter;
    size_t in_panel = divide_up(side->depth, side->piece_rows);
    size_t panel = by_rows ? task % layout->panels : task / in_panel;
    piece result = {.row = (by_rows ? task / layout->panels : task % in_panel) * side->piece_rows,
                    .column = panel * layout->width};
    result.at = result.row * layout->columns + result.column;
    result.filters =
        (winograd_filters){.form = plan->form,
                           .rows = MIN(side->piece_rows, side->depth - result.row),
                           .columns = MIN(layout->width, layout->columns - result.column),
                           .tap_stride = side->depth * layout->columns,
                           .filter_row = layout->columns,
                           .position_stride = side->position_stride,
                           .value_row = layout->width};
    size_t stored_row = layout->depth < side->depth ? result.row / 2 : result.row;
    result.filters.values = values + panel * layout->panel_stride + stored_row * layout->width;
    return result;
}

static size_t tap_floats(const winograd_plan *plan)
{
    return layer_odd_stride(MOST_PIECE_ROWS * plan->backward.filter.width);
}

size_t winograd_tap_buffer_floats(const winograd_plan *plan)
{
    return (size_t)plan->form.taps * (size_t)plan->form.taps * tap_floats(plan);
}

static void transform_piece(const winograd_plan *plan, const compute *target,
                            const winograd_filters *filters, const float *filter)
{
    if (plan->rounded)
        half_pairs_transform_filter(target, filters, filter);
    else
        target->kernels->winograd.filter(filters, filter);
}

void winograd_transform_piece(const winograd_plan *plan, const compute *target, const float *filter,
                              float *transformed, size_t index)
{
    piece part = piece_of(plan, &plan->forward, index, false, transformed);
    transform_piece(plan, target, &part.filters, filter + part.at);
}

void winograd_transpose_piece(const op_call *call, size_t index, int thread)
{
    const winograd_plan *plan = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    piece part = piece_of(plan, &plan->backward, index, false, call->scratch);
    winograd_filters *filters = &part.filters;
    size_t out = plan->sizes.out_channels;
    const float *filter = (const float *)call->inputs[1] + part.column * out + part.row;
    float *taps =
        (float *)call->scratch + plan->tap_buffer_at + (size_t)thread * plan->tap_buffer_floats;
    for (size_t tap = 0; tap < (size_t)plan->form.taps * (size_t)plan->form.taps; tap++)
        kernels->transpose(filter + tap * filters->tap_stride, out, filters->columns, filters->rows,
                           taps + tap * tap_floats(plan), filters->value_row);
    filters->tap_stride = tap_floats(plan);
    filters->filter_row = filters->value_row;
    transform_piece(plan, &call->site->compute, filters, taps);
}

static void gradient_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const winograd_plan *plan = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    piece part = piece_of(plan, &plan->sums, task, true, (float *)call->scratch + plan->sums_at);
    const winograd_filters *filters = &part.filters;
    for (size_t position = 0; position < plan->positions && !plan->staged; position++) {
        float *sum = filters->values + position * filters->position_stride;
        for (size_t other = 1; other < plan->parts; other++)
            kernels->add(sum, sum + other * plan->sum_floats, sum,
                         filters->rows * filters->value_row, NO_LIMITS);
    }
    kernels->winograd.filter_adjoint(filters, call->input_gradients[1] + part.at);
}

void winograd_finish_gradient(const op_call *call)
{
    const winograd_plan *plan = call->state;
    pool_run(call->workers, gradient_task, (void *)call, winograd_filter_pieces(&plan->sums));
}
