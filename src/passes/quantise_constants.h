/* Makes the int8 forms of float constants. */
#ifndef PASSES_QUANTISE_CONSTANTS_H
#define PASSES_QUANTISE_CONSTANTS_H

#include "graph/graph.h"

/* The real numbers that a tensor has to cover. */
typedef struct range {
    float low, high;
} range;

/* Widens the range to hold the values. False if one is not finite. */
bool range_include(range *limits, const float *values, size_t count);

/* A scale and zero point, in the graph's memory. */
bool quantisation_new(graph *model, float scale, int32_t zero_point, quantisation *result,
                      cnn_error *error);
/* Those with which int8 covers the range, and has a value for exactly 0. */
bool quantisation_for(graph *model, range limits, quantisation *result, cnn_error *error);

/* Replaces the weights and bias of a node_is_float_layer by int8 and int32 ones, for an input and
 * an output with the given scales. */
bool quantise_layer_weights(graph *model, node *layer, float input_scale, float output_scale,
                            cnn_error *error);

/* Stores the filters and dense weights as `type`, behind an OP_DEQUANTISE. Biases and activations
 * stay float. DTYPE_F16 refuses a weight beyond its range. DTYPE_I8 is symmetric, within 127 of
 * zero, with a scale for each output channel, and leaves out tensors too small to be worth it. */
bool quantise_weights(graph *model, dtype type, cnn_error *error);

/* Adds an int8 copy of a float constant. `mapping` may be NULL, to fit one to the values. */
int quantise_constant(graph *model, int index, const quantisation *mapping, cnn_error *error);

#endif
