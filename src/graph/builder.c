/* Adds nodes and constants to a graph. */
#include "graph/builder.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_EXPONENT = 16,
    MOST_COPIES = 16 /* in a tile; layers that upsample make 2 to 8 */
};

int build_fail(graph_builder *build, cnn_status status, const char *format, ...)
{
    if (!build->failed) {
        va_list arguments;
        va_start(arguments, format);
        build->error->status = status;
        (void)vsnprintf(build->error->message, sizeof build->error->message, format, arguments);
        va_end(arguments);
    }
    build->failed = true;
    return NO_TENSOR;
}

static int checked(graph_builder *build, int index)
{
    build->failed |= index == NO_TENSOR;
    return index;
}

/* NULL after a failure. A step's number saves a search for a name that is free. */
static const char *name_of(graph_builder *build, const char *part)
{
    graph *model = build->model;
    if (build->failed)
        return NULL;
    return part ? region_format(&model->memory, build->error, "%s%s", build->scope, part)
                : region_format(&model->memory, build->error, "%s/step_%d", build->scope,
                                model->tensor_count);
}

/* Replaces the last node by its result. */
static bool fold_last(graph_builder *build)
{
    graph *model = build->model;
    const node *item = &model->nodes[--model->node_count];
    if (item->op != OP_IDENTITY)
        return build->fold(item, model->tensors, &build->allowance, &model->memory, build->error);
    tensor *result = &model->tensors[item->output], source = model->tensors[item->inputs[0]];
    *result = (tensor){result->name, source.type, source.shape, .data = source.data};
    return true;
}

int build_named(graph_builder *build, const char *part, op_kind kind, const int *inputs, int count,
                const attributes *settings)
{
    const char *name = name_of(build, part);
    int result =
        name ? graph_add_node(build->model, kind, name, inputs, count, settings, build->error)
             : NO_TENSOR;
    bool folds = build->fold && result != NO_TENSOR;
    for (int i = 0; folds && i < count; i++)
        folds = build->model->tensors[inputs[i]].data != NULL;
    return checked(build, !folds || fold_last(build) ? result : NO_TENSOR);
}

int build_node(graph_builder *build, op_kind kind, const int *inputs, int count,
               const attributes *settings)
{
    return build_named(build, NULL, kind, inputs, count, settings);
}

int build_unary(graph_builder *build, op_kind kind, int x)
{
    return build_node(build, kind, &x, 1, NULL);
}

int build_binary(graph_builder *build, op_kind kind, int a, int b)
{
    return build_node(build, kind, (int[]){a, b}, 2, NULL);
}

int build_with_real(graph_builder *build, op_kind kind, int x, float value)
{
    return build_binary(build, kind, x, build_scalar(build, DTYPE_F32, value));
}

int build_cast(graph_builder *build, int x, dtype type)
{
    return build_node(build, OP_CAST, &x, 1, &(attributes){.type = type});
}

int build_transpose(graph_builder *build, int x, const int32_t *order, int rank)
{
    return build_binary(build, OP_TRANSPOSE, x, build_integers(build, order, rank));
}

int build_tile(graph_builder *build, int x, int multiples)
{
    if (multiples == NO_TENSOR)
        return checked(build, NO_TENSOR);
    const tensor counts = build->model->tensors[multiples];
    if (!counts.data || shape_elements(&counts.shape) > MAX_RANK)
        return build_fail(build, CNN_ERROR_UNSUPPORTED, "the multiples must be a constant list");
    for (size_t axis = 0; axis < shape_elements(&counts.shape); axis++) {
        int64_t count = element_integer(counts.type, counts.data, axis);
        if (count < 1 || count > MOST_COPIES)
            return build_fail(build, CNN_ERROR_UNSUPPORTED, "a multiple must be from 1 to %d",
                              MOST_COPIES);
        int copies[MOST_COPIES];
        for (int i = 0; i < count; i++)
            copies[i] = x;
        if (count > 1)
            x = build_node(build, OP_CONCAT, copies, (int)count,
                           &(attributes){.axis = (int32_t)axis});
    }
    return x;
}

int build_line(graph_builder *build, int x, float scale, float shift)
{
    x = scale == 1 ? x : build_with_real(build, OP_MULTIPLY, x, scale);
    return shift == 0 ? x : build_with_real(build, OP_ADD, x, shift);
}

int build_polynomial(graph_builder *build, int x, const float *coefficients, size_t count)
{
    int sum = build_line(build, x, coefficients[0], coefficients[1]);
    for (size_t i = 2; i < count; i++)
        sum = build_line(build, build_binary(build, OP_MULTIPLY, x, sum), 1, coefficients[i]);
    return sum;
}

int build_reduction(graph_builder *build, op_kind kind, int x, const int32_t *axes, int count,
                    bool keep_dims)
{
    return build_node(build, kind, (int[]){x, build_integers(build, axes, count)}, 2,
                      &(attributes){.keep_dims = keep_dims});
}

int build_reshape(graph_builder *build, int x, const shape *form)
{
    int32_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < form->rank; axis++)
        dims[axis] = (int32_t)form->dims[axis];
    return build_binary(build, OP_RESHAPE, x, build_integers(build, dims, form->rank));
}

int build_clip(graph_builder *build, int x, float low, float high)
{
    if (low == 0 && (high == 6 || high >= FLT_MAX))
        return build_unary(build, high == 6 ? OP_RELU6 : OP_RELU, x);
    return build_node(build, OP_CLIP, &x, 1,
                      &(attributes){.alpha = fminf(low, high), .beta = high});
}

int build_scaled_elu(graph_builder *build, int x, float alpha, float scale)
{
    x = build_unary(build, OP_ELU, x);
    if (alpha != 1)
        x = build_node(build, OP_LEAKY_RELU, &x, 1, &(attributes){.alpha = alpha});
    return build_line(build, x, scale, 0);
}

int build_selu(graph_builder *build, int x)
{
    return build_scaled_elu(build, x, 1.6732632423543772F, 1.0507009873554805F);
}

/* relu(x) + log(1 + exp(-|x|)), which cannot overflow. */
int build_softplus(graph_builder *build, int x)
{
    int tail = build_unary(build, OP_NEGATE, build_unary(build, OP_ABS, x));
    tail = build_unary(build, OP_LOG, build_line(build, build_unary(build, OP_EXP, tail), 1, 1));
    return build_binary(build, OP_ADD, build_unary(build, OP_RELU, x), tail);
}

int build_softsign(graph_builder *build, int x)
{
    return build_binary(build, OP_DIVIDE, x,
                        build_line(build, build_unary(build, OP_ABS, x), 1, 1));
}

int build_mish(graph_builder *build, int x)
{
    return build_binary(build, OP_MULTIPLY, x,
                        build_unary(build, OP_TANH, build_softplus(build, x)));
}

int build_log_softmax(graph_builder *build, int x)
{
    const attributes keep = {.keep_dims = true};
    int last = build_integers(build, (int32_t[]){-1}, 1);
    x = build_binary(build, OP_SUBTRACT, x,
                     build_node(build, OP_REDUCE_MAX, (int[]){x, last}, 2, &keep));
    int sum = build_node(build, OP_SUM, (int[]){build_unary(build, OP_EXP, x), last}, 2, &keep);
    return build_binary(build, OP_SUBTRACT, x, build_unary(build, OP_LOG, sum));
}

int build_power(graph_builder *build, int x, double exponent)
{
    if (exponent == 0.5)
        return build_unary(build, OP_SQRT, x);
    if (exponent != floor(exponent))
        return build_unary(build, OP_EXP,
                           build_line(build, build_unary(build, OP_LOG, x), (float)exponent, 0));
    if (exponent == 0 || fabs(exponent) > MOST_EXPONENT)
        return build_fail(build, CNN_ERROR_UNSUPPORTED, "the exponent %g is not supported",
                          exponent);
    int power = x;
    for (int i = 1; i < (int)fabs(exponent); i++)
        power = build_binary(build, OP_MULTIPLY, power, x);
    return exponent > 0 ? power
                        : build_binary(build, OP_DIVIDE, build_scalar(build, DTYPE_F32, 1), power);
}

int build_constant(graph_builder *build, const char *part, dtype type, shape form, const void *data)
{
    const char *name = name_of(build, part);
    return checked(build,
                   name ? graph_add_constant(build->model, name, type, form, data, build->error)
                        : NO_TENSOR);
}

int build_scalar(graph_builder *build, dtype type, double value)
{
    int index = build_constant(build, NULL, type, (shape){0}, NULL);
    if (index != NO_TENSOR)
        element_set_real(type, build_data(build, index), 0, value);
    return index;
}

int build_integers(graph_builder *build, const int32_t *values, int count)
{
    return build_constant(build, NULL, DTYPE_I32, SHAPE(count), values);
}

int build_standardised(graph_builder *build, int x, const int32_t *axes, int count, float epsilon)
{
    x = build_binary(build, OP_SUBTRACT, x, build_reduction(build, OP_MEAN, x, axes, count, true));
    int variance =
        build_reduction(build, OP_MEAN, build_unary(build, OP_SQUARE, x), axes, count, true);
    variance = build_line(build, variance, 1, epsilon);
    return build_binary(build, OP_MULTIPLY, x, build_unary(build, OP_RSQRT, variance));
}
