/* Shape inference: the type and shape of every tensor, and the values of small computed ones. */
#ifndef RUNTIME_INFER_H
#define RUNTIME_INFER_H

#include "runtime/request.h"

enum {
    SMALL_TENSOR = 1024, /* elements: enough for any shape, padding or permutation */
    /* Trial sizes for open dimensions. They still differ after the five halvings of most nets. */
    FIRST_SIDE = 224,
    SECOND_SIDE = 352,
};

/* A copy of the graph's tensors, in `memory`, for the given feeds. Nodes that the fetches need get
 * their output's type and shape; with no fetches, all nodes do. Small tensors that depend only on
 * constants and shapes also get their data. */
tensor *infer_tensors(const graph *model, const plan_request *request, region *memory,
                      cnn_error *error);

/* Stores the type and shape of every tensor in the graph. Open dimensions of inputs are tried at
 * two sizes, and what varies with them is UNKNOWN. Fails if an input's rank is unknown, or if an
 * open dimension other than the first cannot take just any size. */
bool infer_graph(graph *model, cnn_error *error);

/* A few bytes of a file can describe a huge constant, so working constants out has an allowance:
 * a byte of result costs 1, and so does a FLOP. It grows with the bytes that are really stored. */
#define FOLD_ALLOWANCE 0x1p29
#define FOLD_ALLOWANCE_PER_BYTE 32.0

/* Takes `cost` from the allowance, or fails with CNN_ERROR_UNSUPPORTED. */
bool allowance_spend(double *allowance, double cost, cnn_error *error);

/* Runs one node with the plain kernels. `tensors` is indexed as the node's graph is, and has data
 * for the node's inputs; the output gets its type, shape and data, in `memory`. The
 * allowance may be NULL. */
bool infer_value(const node *item, tensor *tensors, double *allowance, region *memory,
                 cnn_error *error);

/* One step of infer_tensors, for a graph that is still being built. */
bool infer_step(const node *item, tensor *tensors, region *memory, cnn_error *error);

/* Forward FLOPs of a node whose tensors have shapes; an UNKNOWN dimension counts as 1. */
double infer_flops(const node *item, const tensor *tensors);

#endif
