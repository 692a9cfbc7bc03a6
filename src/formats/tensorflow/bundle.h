/* Reads a tensor bundle: the .index and .data-* files of a checkpoint or of a SavedModel. */
#ifndef FORMATS_TENSORFLOW_BUNDLE_H
#define FORMATS_TENSORFLOW_BUNDLE_H

#include "formats/listing/listing.h"

typedef struct bundle bundle;

/* `prefix` is the path without ".index". Messages name the files. */
bundle *bundle_open(const char *prefix, cnn_error *error);
void bundle_close(bundle *store);

/* Whether there is a tensor of numbers under this key. */
bool bundle_has(const bundle *store, bytes key);

/* Copies such a tensor into `memory`. `slice` is empty for all of it, or picks a part in the words
 * of a RestoreV2 node: "4 3 0,2:-" is the first two rows of a 4 by 3 tensor. */
const listing_value *bundle_read(bundle *store, bytes key, bytes slice, region *memory,
                                 cnn_error *error);

#endif
