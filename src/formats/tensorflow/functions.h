/* Inlines the functions of a GraphDef's library, in which TensorFlow 2 keeps a model's nodes. */
#ifndef FORMATS_TENSORFLOW_FUNCTIONS_H
#define FORMATS_TENSORFLOW_FUNCTIONS_H

#include "formats/listing/listing.h"

/* Adds the body of every call under the call's name, as in "call/node", and makes the call an
 * identity of the results. An If becomes Switch and Merge nodes around both of its branches. The
 * listing is linked afterwards, and keeps its inputs and outputs. */
bool functions_inline(listing *list, cnn_error *error);

#endif
