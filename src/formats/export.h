/* Writes a graph in any format, with its labels and preprocessing. */
#ifndef FORMATS_EXPORT_H
#define FORMATS_EXPORT_H

#include "base/progress.h"
#include "formats/sniff.h"
#include "graph/graph.h"

/* Zeros write float32 weights to a .cnn, with the shapes and names as they are. */
typedef struct export_options {
    model_format format;      /* one of the first four */
    dtype weights;            /* DTYPE_F32, DTYPE_F16 or DTYPE_I8; activations stay as they are */
    int64_t batch;            /* 0 leaves it; UNKNOWN opens it */
    const shape *input_shape; /* another form for the first input, or NULL */
    const char *const *input_names, *const *output_names; /* for the first so many */
    int input_name_count, output_name_count;
    const observer *watcher;
} export_options;

/* The two steps below in one. `source` is not changed. Messages name the path. */
bool model_export(const graph *source, const char *path, const export_options *options,
                  cnn_error *error);

/* A copy for inference, with the batch, input shape, names and weights asked for. It shares
 * constants with `source`, which must outlive it. */
graph *export_prepare(const graph *source, const export_options *options, cnn_error *error);

/* Writes the graph as it is, and the files beside it (sidecar.h) unless the format is ours. */
bool export_write(graph *model, const char *path, model_format format, const observer *watcher,
                  cnn_error *error);

#endif
