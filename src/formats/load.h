/* Loads a model of any format, with the labels and preprocessing that lie beside it. */
#ifndef FORMATS_LOAD_H
#define FORMATS_LOAD_H

#include "formats/load_options.h"
#include "formats/sniff.h"

/* The graph is as stored: call pass_optimise before planning it. `format` may be NULL. Messages
 * name the path. */
graph *model_load(const char *path, const load_options *options, model_format *format,
                  cnn_error *error);

/* The same for a one-file model in memory, at any alignment. The graph keeps no pointer to it. */
graph *model_load_bytes(bytes contents, const load_options *options, cnn_error *error);

#endif
