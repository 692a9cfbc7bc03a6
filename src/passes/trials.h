/* Finds out what does not depend on the open dimensions of the inputs, by inferring shapes at two
 * very different sizes. */
#ifndef PASSES_TRIALS_H
#define PASSES_TRIALS_H

#include "graph/graph.h"

/* Copies of the graph's tensors, as infer_tensors gives them. */
typedef struct trials {
    const tensor *small, *large;
} trials;

/* Infers the fetches, with an open batch at `batch`, or at two sizes if that is UNKNOWN. If the
 * graph does not take those sizes, both lists are NULL: only a lack of memory is a failure. */
bool trials_run(const graph *model, const int *fetches, int fetch_count, int64_t batch,
                trials *result, region *memory, cnn_error *error);

/* The tensor's shape, with UNKNOWN wherever the trials disagree. */
shape trials_shape(const trials *tried, int index);
/* Whether both trials computed the tensor, with the same result. */
bool trials_agree(const trials *tried, int index);

int shape_open_count(const shape *form);

#endif
