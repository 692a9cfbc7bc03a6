/* Measures the range of a graph's activations. */
#ifndef PASSES_CALIBRATE_H
#define PASSES_CALIBRATE_H

#include "passes/narrow.h"
#include "passes/quantise.h"

/* For a graph with one float input: the range that each float tensor should be quantised over, in
 * `memory`. Also stores the type of every computed tensor in the graph. */
range *calibrate(graph *model, const calibration *samples, region *memory, cnn_error *error);

#endif
