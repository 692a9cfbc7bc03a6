/* Freezes a listing: gives its variables their values from a bundle. */
#ifndef FORMATS_TENSORFLOW_VARIABLES_H
#define FORMATS_TENSORFLOW_VARIABLES_H

#include "formats/listing/listing.h"

bool is_variable(const listing_node *item);
bool has_variables(const listing *list);

/* Makes a constant of each variable that the bundle at `prefix` has; the others stay. The listing
 * is linked before and after, and its functions have been inlined. */
bool variables_restore(listing *list, const char *prefix, cnn_error *error);

#endif
