/* Quantisation to int8 by the TensorFlow Lite specification. This pass and quantise_weights
 * optimise the graph first, and follow the rules of passes.h. */
#ifndef PASSES_QUANTISE_H
#define PASSES_QUANTISE_H

#include "base/pool.h"
#include "base/progress.h"
#include "graph/graph.h"
#include "ops/compute.h"
#include "passes/quantise_constants.h"

/* Typical inputs, from which the range of every activation is measured. */
typedef struct calibration {
    shape shape; /* of one batch */
    size_t batch_count;
    /* Writes batch number `index`. Where data runs short, repeat a sample: do not leave zeros. */
    bool (*fill)(void *user, size_t index, float *batch, cnn_error *error);
    void *user;
    compute compute;
    pool *workers;           /* may be NULL */
    const observer *watcher; /* may be NULL */
} calibration;

/* Quantises the weights, biases (int32) and activations (int8) of a graph with one float input.
 * `boundary` is the type of the input and of the real-valued outputs: DTYPE_F32, DTYPE_I8 or
 * DTYPE_U8. A node with no integer form stays float, between OP_DEQUANTISE and OP_QUANTISE. The
 * tensor before a ReLU has the quantisation of the one after it, so a writer can fuse the two. */
bool quantise_fully(graph *model, const calibration *samples, dtype boundary, cnn_error *error);

#endif
