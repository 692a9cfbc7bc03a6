/* TensorFlow Lite (LiteRT) files: to a listing, to a graph, and from a graph. Messages do not name
 * the file; the caller adds that. */
#ifndef FORMATS_TFLITE_TFLITE_H
#define FORMATS_TFLITE_TFLITE_H

#include "base/buffer.h"
#include "graph/graph.h"

struct listing;
struct load_options;

/* Whether the file carries the identifier of a .tflite. */
bool tflite_recognise(bytes file);

/* Fails only if the file's structure is damaged; faults of the model are left for `check` to name.
 * The listing points into `file`, which must outlive it; `path` is not needed. */
struct listing *tflite_list(bytes file, const char *path, cnn_error *error);

/* The first subgraph, with the labels and pixel range of the metadata. Constants point into
 * `file`, which must outlive the graph: store its mapping in the graph's `file`. Weights that are
 * float16, or int8 among float activations, stay so, behind OP_DEQUANTISE. */
graph *tflite_read(bytes file, cnn_error *error);
/* The same for a caller that will cut the graph at the inputs and outputs of `ends`. What lies
 * beyond them need not be readable, and may be left out. */
graph *tflite_read_for(bytes file, const struct load_options *ends, cnn_error *error);

/* Appends the file to the empty buffer `out`. It holds what the outputs need, as built-in
 * operators, and the signature "serving_default". The graph decides the rest:
 * - An UNKNOWN dimension of an input, such as the batch, stays open and starts as 1.
 * - Weights keep their type: float32, or a float16 or int8 constant behind OP_DEQUANTISE.
 * - Quantised tensors give integer operators.
 * Fold batch norm first for a faster model; what is left of it becomes MUL and ADD. */
bool tflite_write(const graph *model, buffer *out, cnn_error *error);
/* The same, with the graph's labels and preprocessing, if it has any, as TensorFlow Lite metadata.
 */
bool tflite_write_with_metadata(const graph *model, buffer *out, cnn_error *error);

#endif
