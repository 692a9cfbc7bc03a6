/* What a caller can ask of any reader. */
#ifndef FORMATS_LOAD_OPTIONS_H
#define FORMATS_LOAD_OPTIONS_H

#include "base/progress.h"
#include "graph/graph.h"

/* The placeholders of a TensorFlow graph that inference does not need, with spaces between. */
#define UNUSED_INPUTS_PROPERTY "unused_inputs"

/* What training left in a TensorFlow graph, on the way to its outputs. Start from {0}. */
typedef struct training_leftovers {
    char live_dropout[256]; /* the random node of a dropout that is switched on, or "" */
    int unused_averages;    /* the variables whose moving averages were passed over */
} training_leftovers;

/* Start from {0}, or pass NULL. */
typedef struct load_options {
    /* Tensors that the caller will feed and fetch. The model is cut to end at `outputs`, and to
     * start at `inputs` and whichever of its own inputs are still needed. */
    const char *const *inputs, *const *outputs;
    int input_count, output_count;
    const shape *input_shape; /* for a first input whose shape the file leaves open, or NULL */
    const observer *watcher;
    bool averaged; /* take the moving averages that a TensorFlow checkpoint has of its weights */
    training_leftovers *leftovers; /* if set, is filled in, and the watcher is not told of them */
    const struct net *design;      /* the net that a safetensors file has the weights of, or NULL */
} load_options;

/* The failure of `averaged` for a model that has no averages. */
static inline bool refuse_averaged(cnn_error *error)
{
    return FAIL(error, CNN_ERROR_ARGUMENT,
                "it has no moving averages of its weights, as some TensorFlow 1 checkpoints do; "
                "leave out --averaged");
}

#endif
