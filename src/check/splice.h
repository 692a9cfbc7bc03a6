/* Builds the few nodes that take the place of one. A failure is remembered, so calls nest. */
#ifndef CHECK_SPLICE_H
#define CHECK_SPLICE_H

#include "formats/listing/edit.h"

typedef struct splice {
    listing *list;
    const char *scope; /* new nodes are named "scope/Op" */
    cnn_error *error;
    bool failed;
} splice;

/* Each appends a node and returns its name. `second` may be NULL. */
const char *splice_op(splice *work, const char *op, listing_type type, const char *first,
                      const char *second);
const char *splice_cast(splice *work, const char *input, listing_type from, listing_type to);
/* An int32 scalar. Inside a loop it has to run in the loop's frame, as the node `beside` does. */
const char *splice_constant(splice *work, int32_t value, const char *beside);

/* Puts the node that was appended last in the place of node `index`, with that one's name and
 * control inputs. */
bool splice_finish(splice *work, int index);

#endif
