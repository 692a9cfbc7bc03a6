/* What is known of a graph's tensors once the feeds have shapes. Private to the runtime. */
#ifndef RUNTIME_ANALYSIS_H
#define RUNTIME_ANALYSIS_H

#include "ops/op.h"
#include "runtime/request.h"

typedef struct analysis {
    const graph *model;
    region *memory;
    /* The arrays are indexed as the graph's tensors are. */
    tensor *tensors;
    tensor **dequantised; /* the float32 form of a constant, once a float node has read it */
    bool *fed;
} analysis;

/* Infers the nodes that the fetches need, or all if there are none. Those that depend only on
 * constants and shapes are computed, unless they have more than `fold_limit` elements. */
bool analysis_run(analysis *facts, const graph *model, const plan_request *request,
                  size_t fold_limit, region *memory, cnn_error *error);

/* Marks the fetches and all that they are computed from, stopping at feeds and at tensors whose
 * data is known. */
bool *analysis_needed(const analysis *facts, const plan_request *request, cnn_error *error);

/* Input `which` as the node reads it: float16 and quantised weights of a float node are widened. */
tensor *analysis_input(const analysis *facts, const node *item, int which, cnn_error *error);

/* The site of an unfused node outside training, without its compute. `inputs` has a spare entry. */
bool analysis_site(const analysis *facts, const node *item, op_site *site, cnn_error *error);

/* Whether the site's output is just the bytes of its first input. */
bool site_is_view(const op_site *site);

/* Puts the node's name and op before the message, and returns false. */
bool site_failed(const op_site *site, cnn_error *error);

#endif
