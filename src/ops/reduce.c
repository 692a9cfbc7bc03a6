/* Mean, sum, product and maximum over some axes. */
#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/walk.h"

#include <string.h>

enum {
    COLUMN_BLOCK = 256, /* the channels of one task */
    ROW_BLOCK = 256     /* summed on their own, so that rounding errors stay small */
};

bool reduction_of(const op_site *site, reduction *result, shape *form, cnn_error *error)
{
    const shape *from = &site->inputs[0]->shape;
    bool chosen[MAX_RANK];
    if (!operand_axes(site->inputs[1], from->rank, chosen, error))
        return false;
    *result = (reduction){walk_over(from), .outer = 1, .terms = 1, .inner = 1, .adjacent = true};
    *form = (shape){0};
    shape kept = *from;
    for (int axis = 0; axis < from->rank; axis++) {
        size_t length = (size_t)from->dims[axis];
        if (chosen[axis]) {
            result->adjacent = result->adjacent && (result->inner == 1 || length == 1);
            result->terms *= length;
            kept.dims[axis] = 1;
        } else if (result->terms == 1) {
            result->outer *= length;
        } else {
            result->inner *= length;
        }
        if (!chosen[axis] || site->node->attributes.keep_dims)
            form->dims[form->rank++] = kept.dims[axis];
    }
    walk_broadcast(&result->path, 0, &kept);
    return true;
}

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    reduction layout;
    output->type = site->inputs[0]->type;
    output->quantisation = (quantisation){0};
    return reduction_of(site, &layout, &output->shape, error);
}

static bool is_sum(op_kind kind)
{
    return kind == OP_MEAN || kind == OP_SUM;
}

/* Global pooling and its like, for which there is a kernel. */
static bool is_column_sum(const op_site *site, const reduction *layout)
{
    return site->output->type == DTYPE_F32 && layout->adjacent && layout->inner > 1 &&
           is_sum(site->node->op);
}

/* The running result for one element of the output. */
typedef union total {
    double real;
    int64_t integer;
} total;

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    shape form;
    size_t offset;
    result->keeps_input = result->keeps_output = site->training && !is_sum(site->node->op);
    reduction *layout = plan_state(result, sizeof *layout, memory, error);
    return layout && reduction_of(site, layout, &form, error) &&
           (is_column_sum(site, layout) ||
            plan_scratch(result, shape_elements(&form), sizeof(total), &offset, error));
}

static float divisor(const op_call *call)
{
    const reduction *layout = call->state;
    return call->site->node->op == OP_MEAN ? (float)layout->terms : 1;
}

static void column_task(void *job, size_t task, int thread)
{
    (void)thread;
    const op_call *call = job;
    const reduction *layout = call->state;
    size_t blocks = divide_up(layout->inner, COLUMN_BLOCK);
    size_t outer = task / blocks, first = task % blocks * COLUMN_BLOCK;
    size_t columns = MIN(layout->inner - first, (size_t)COLUMN_BLOCK);
    const float *x = (const float *)call->inputs[0] + outer * layout->terms * layout->inner + first;
    const kernel_table *kernels = call->site->compute.kernels;
    float sums[COLUMN_BLOCK] = {0}, part[COLUMN_BLOCK];
    for (size_t row = 0; row < layout->terms; row += ROW_BLOCK) {
        memset(part, 0, columns * sizeof(float));
        kernels->column_sums(x + row * layout->inner, layout->inner,
                             MIN(layout->terms - row, (size_t)ROW_BLOCK), columns, part);
        kernels->add(sums, part, sums, columns, NO_LIMITS);
    }
    float *y = (float *)call->output + outer * layout->inner + first, fraction = 1 / divisor(call);
    for (size_t i = 0; i < columns; i++)
        y[i] = sums[i] * fraction;
}

static op_kind combining_op(op_kind kind)
{
    return kind == OP_PRODUCT ? OP_MULTIPLY : kind == OP_REDUCE_MAX ? OP_MAXIMUM : OP_ADD;
}

static void accumulate_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    dtype type = call->site->output->type;
    op_kind kind = combining_op(call->site->node->op);
    total *result = (total *)call->scratch + run->offsets[0];
    for (size_t i = run->index; i < run->index + run->count; i++, result += run->steps[0]) {
        if (dtype_is_real(type))
            result->real = binary_real(kind, result->real, element_real(type, call->inputs[0], i));
        else
            result->integer =
                binary_integer(kind, result->integer, element_integer(type, call->inputs[0], i));
    }
}

static total empty_total(op_kind kind, dtype type)
{
    if (dtype_is_real(type))
        return (total){.real = kind == OP_REDUCE_MAX ? -INFINITY : (double)(kind == OP_PRODUCT)};
    return (total){.integer = kind == OP_REDUCE_MAX ? INT64_MIN : kind == OP_PRODUCT};
}

static void forward(const op_call *call)
{
    const reduction *layout = call->state;
    if (is_column_sum(call->site, layout)) {
        pool_run(call->workers, column_task, (void *)call,
                 layout->outer * divide_up(layout->inner, COLUMN_BLOCK));
        return;
    }
    op_kind kind = call->site->node->op;
    dtype type = call->site->output->type;
    size_t count = shape_elements(&call->site->output->shape);
    total *totals = call->scratch;
    for (size_t i = 0; i < count; i++)
        totals[i] = empty_total(kind, type);
    walk_visit(&layout->path, NULL, accumulate_run, call);
    int64_t terms = kind == OP_MEAN ? (int64_t)layout->terms : 1;
    for (size_t i = 0; i < count; i++) {
        if (dtype_is_real(type))
            element_set_real(type, call->output, i, totals[i].real / (double)terms);
        else
            element_set_wrapped(type, call->output, i,
                                binary_integer(OP_DIVIDE, totals[i].integer, terms));
    }
}

/* A maximum's gradient goes to the first element that reached it, and is then spent. A product's
 * factor of 0 gets no gradient. */
static void select_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const float *x = call->inputs[0], *y = call->output;
    float *dx = call->input_gradients[0], *dy = call->output_gradient;
    for (size_t i = run->index, at = run->offsets[0]; i < run->index + run->count;
         i++, at += run->steps[0]) {
        if (call->site->node->op == OP_PRODUCT) {
            dx[i] = x[i] != 0 ? dy[at] * y[at] / x[i] : 0;
        } else {
            dx[i] = x[i] == y[at] ? dy[at] : 0;
            dy[at] -= dx[i];
        }
    }
}

static void backward(const op_call *call)
{
    const reduction *layout = call->state;
    if (!call->input_gradients[0])
        return;
    if (!is_sum(call->site->node->op)) {
        walk_visit(&layout->path, NULL, select_run, call);
        return;
    }
    size_t count = shape_elements(&call->site->output->shape);
    float fraction = 1 / divisor(call);
    for (size_t i = 0; i < count; i++)
        call->output_gradient[i] *= fraction;
    walk_gather(&layout->path, call->workers, call->output_gradient, call->input_gradients[0],
                sizeof(float));
}

#define REDUCTION(name) name, 2, 2, infer, NULL, prepare, forward, backward, .traits = TRAIT_REDUCES
const op op_mean = {REDUCTION("mean")};
const op op_sum = {REDUCTION("sum")};
const op op_product = {REDUCTION("product")};
const op op_reduce_max = {REDUCTION("reduce_max")};
