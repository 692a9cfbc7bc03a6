/* Reads a MetaGraphDef, which is a graph with its signatures, and picks one from a SavedModel. */
#ifndef FORMATS_TENSORFLOW_META_GRAPH_H
#define FORMATS_TENSORFLOW_META_GRAPH_H

#include "formats/listing/listing.h"

/* The one tagged "serve", or else the first. */
bool meta_graph_choose(bytes saved_model, bytes *meta_graph, cnn_error *error);

/* Fills and links the listing, inlines its functions, and marks the ends of the signature
 * "serving_default", or else of the first by name. */
bool meta_graph_decode(listing *list, bytes meta_graph, cnn_error *error);

/* Keeps only what the signature needs, if the graph came from functions. TensorFlow 2 stores the
 * model once for each signature, along with functions that save and restore it. */
bool meta_graph_trim(listing *list, cnn_error *error);

#endif
