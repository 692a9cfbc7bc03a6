/* TensorFlow's files: GraphDef (.pb and .pbtxt), SavedModel and TensorFlow 1 checkpoints. The
 * functions that take a path name it in their messages. */
#ifndef FORMATS_TENSORFLOW_TENSORFLOW_H
#define FORMATS_TENSORFLOW_TENSORFLOW_H

#include "base/buffer.h"
#include "formats/format.h"
#include "formats/listing/listing.h"
#include "formats/load_options.h"

/* The linked listing of a model in one of TensorFlow's four formats. A .pb or .pbtxt is listed as
 * it is. A SavedModel or checkpoint is listed as if frozen: its variables are constants, its
 * functions are inlined, and the inputs and outputs of its signature are marked. */
listing *tensorflow_list(const char *path, model_format format, cnn_error *error);

/* The same for a one-file model in memory, which must outlive the listing. */
listing *tensorflow_list_bytes(bytes contents, model_format format, cnn_error *error);

/* Translates what the outputs need, for inference and under the original names. The graph's inputs
 * and outputs start with those of `options`, in order, and graph_find knows them by the names
 * given there. It keeps no pointer to the listing, to which nodes and tensors may be added.
 * If ops are missing, the status is CNN_ERROR_UNSUPPORTED and the message names them all. */
graph *tensorflow_import(listing *list, const load_options *options, cnn_error *error);

/* A flag such as Keras's learning phase is decided when importing, whatever is fed later. The graph
 * then has a property of this prefix and the flag's name, whose value is "0" or "1". */
#define TENSORFLOW_ASSUMED_PREFIX "assumed:"

/* If the listing of the .pb or .pbtxt at `path` has variables and a checkpoint lies beside it, as
 * after training, gives them its values. */
bool tensorflow_restore_beside(listing *list, const char *path, const observer *watcher,
                               cnn_error *error);

/* Whether the importer has a translation for this op. */
bool tensorflow_knows_op(const char *op);

/* These two append a GraphDef. Float16 and int8 weights keep their size in the file; a graph with
 * quantised activations is refused. A name that TensorFlow would not accept is adjusted. */
bool tensorflow_encode(const graph *model, buffer *out, cnn_error *error);
/* Nodes and attributes that have `raw` bytes are copied from them. */
bool tensorflow_encode_listing(const listing *list, buffer *out, cnn_error *error);

/* Appends a saved_model.pb with the tag "serve" and the signature "serving_default". */
bool tensorflow_encode_saved_model(const graph *model, buffer *out, cnn_error *error);

#endif
