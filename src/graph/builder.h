/* Adds nodes and constants to a graph, for every reader and for our own nets.
 *
 * The functions return a tensor's index. After a failure, or given NO_TENSOR, they return NO_TENSOR
 * and leave the first error alone, so a run of calls needs one check at its end. */
#ifndef GRAPH_BUILDER_H
#define GRAPH_BUILDER_H

#include "graph/graph.h"

typedef struct graph_builder {
    graph *model;
    cnn_error *error;
    /* The layer in hand. A tensor is called by this and its `part`, or else "SCOPE/step_N". */
    const char *scope;
    bool failed;
    /* If set, a node whose inputs are all constants becomes a constant: see infer_value. */
    bool (*fold)(const node *item, tensor *tensors, double *allowance, region *memory,
                 cnn_error *error);
    double allowance;
} graph_builder;

int build_fail(graph_builder *build, cnn_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* `part` and `settings` may be NULL. */
int build_named(graph_builder *build, const char *part, op_kind kind, const int *inputs, int count,
                const attributes *settings);
int build_node(graph_builder *build, op_kind kind, const int *inputs, int count,
               const attributes *settings);
int build_unary(graph_builder *build, op_kind kind, int x);
int build_binary(graph_builder *build, op_kind kind, int a, int b);
/* x `kind` a float32 constant. */
int build_with_real(graph_builder *build, op_kind kind, int x, float value);
int build_cast(graph_builder *build, int x, dtype type);
int build_transpose(graph_builder *build, int x, const int32_t *order, int rank);
/* Repeats x along each axis, as often as the constant `multiples` says. */
int build_tile(graph_builder *build, int x, int multiples);

/* x * scale + shift, without whichever of them changes nothing. */
int build_line(graph_builder *build, int x, float scale, float shift);
/* Of at least two coefficients, from the highest power down. */
int build_polynomial(graph_builder *build, int x, const float *coefficients, size_t count);
int build_reduction(graph_builder *build, op_kind kind, int x, const int32_t *axes, int count,
                    bool keep_dims);
int build_reshape(graph_builder *build, int x, const shape *form);

/* The functions on float32 that files name, and that are made of several ops or a choice of one. */
int build_clip(graph_builder *build, int x, float low, float high);
/* scale * (x > 0 ? x : alpha * (e^x - 1)) */
int build_scaled_elu(graph_builder *build, int x, float alpha, float scale);
int build_selu(graph_builder *build, int x);
int build_softplus(graph_builder *build, int x);
int build_softsign(graph_builder *build, int x);
int build_mish(graph_builder *build, int x);
int build_log_softmax(graph_builder *build, int x);
/* A fractional exponent needs a positive x. */
int build_power(graph_builder *build, int x, double exponent);

/* Copies `data`. If that is NULL the constant is zeros, which build_data lets the caller fill. */
int build_constant(graph_builder *build, const char *part, dtype type, shape form,
                   const void *data);
int build_scalar(graph_builder *build, dtype type, double value);
int build_integers(graph_builder *build, const int32_t *values, int count);

static inline void *build_data(const graph_builder *build, int index)
{
    return (void *)build->model->tensors[index].data;
}

/* Subtracts the mean over the axes, and divides by the deviation. */
int build_standardised(graph_builder *build, int x, const int32_t *axes, int count, float epsilon);

#endif
