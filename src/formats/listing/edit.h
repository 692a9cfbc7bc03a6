/* Changing a TensorFlow listing. Nodes are connected by name, so after a round of changes call
 * listing_relink; until then tensors and their indices describe the graph as it was. */
#ifndef LISTING_EDIT_H
#define LISTING_EDIT_H

#include "formats/listing/listing.h"

/* Links and infers again. The inputs and outputs are forgotten. */
bool listing_relink(listing *list, cnn_error *error);

/* "base/suffix", with a number if that is taken. */
const char *listing_fresh_name(listing *list, const char *base, const char *suffix,
                               cnn_error *error);

/* Appends a node with up to two inputs, which may be NULL. Returns its index, or NO_NODE. */
int listing_append(listing *list, const char *name, const char *op, const char *first,
                   const char *second, cnn_error *error);

/* These add the attribute or replace it. */
bool listing_set_attribute(listing *list, int node_index, listing_attribute attribute,
                           cnn_error *error);
bool listing_set_type(listing *list, int node_index, const char *name, listing_type type,
                      cnn_error *error);
void listing_drop_attribute(listing_node *item, int position);

/* Makes the tensors `inputs` placeholders and removes the nodes that `outputs` do not need, then
 * relinks. An input that is not the only output in use of its node gets a new name, which is
 * stored in `input_names`; the others keep theirs. `first_shape` may be NULL. */
bool listing_cut(listing *list, const int *inputs, int input_count, const int *outputs,
                 int output_count, const shape *first_shape, const char **input_names,
                 cnn_error *error);

#endif
