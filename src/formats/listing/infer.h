/* Types and partial shapes for the tensors of a TensorFlow listing, whose file stores few. */
#ifndef LISTING_INFER_H
#define LISTING_INFER_H

#include "formats/listing/listing.h"

/* Works out what TensorFlow does when it imports the graph, for the ops in the *_rules.c files; the
 * results of other ops get a type from their attributes and an unknown shape. Adds the faults
 * "cycle", and "dangling_input" for an output that an op does not have. Other formats are left
 * alone. */
bool listing_infer(listing *list, cnn_error *error);

#endif
