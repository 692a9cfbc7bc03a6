/* Questions about how a listing's nodes are connected. All take time in proportion to its size. */
#ifndef LISTING_WALK_H
#define LISTING_WALK_H

#include "formats/listing/listing.h"

/* A flag for each node, in `memory`: whether computing `outputs` needs it, through data or control
 * inputs, when the tensors `fed` are supplied from outside. */
bool *listing_needed(const listing *list, const int *outputs, int output_count, const int *fed,
                     int fed_count, region *memory, cnn_error *error);

/* All nodes, in `memory`, each after those that feed it. A cycle is broken at a loop's
 * NextIteration edge; if there is another kind, `*cyclic` is a node on it, else NO_NODE. */
int *listing_order(const listing *list, region *memory, int *cyclic, cnn_error *error);

/* If a TensorFlow listing declares no inputs, marks its placeholders, pictures first. If it
 * declares no outputs, marks the nodes whose values nothing reads, the likeliest first. That
 * describes the file, training nodes included; what inference runs is chosen by
 * tensorflow/import_outputs.c. */
bool listing_find_io(listing *list, cnn_error *error);

#endif
