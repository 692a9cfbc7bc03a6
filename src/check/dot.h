/* Draws a listing in Graphviz's DOT language. */
#ifndef CHECK_DOT_H
#define CHECK_DOT_H

#include "base/buffer.h"
#include "formats/listing/listing.h"

/* `shown` has a flag for each node. */
bool dot_write(const listing *list, const bool *shown, buffer *out, cnn_error *error);

#endif
