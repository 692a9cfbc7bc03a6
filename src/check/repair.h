/* Changes to a TensorFlow listing that let TensorFlow Mobile compute the same numbers. */
#ifndef CHECK_REPAIR_H
#define CHECK_REPAIR_H

#include "formats/listing/listing.h"

/* The three take a linked listing with inferred types, and leave it so. In this order: */

/* If some op has no uint8 kernel, carries the graph's uint8 values in int32, wrapping them round
 * at 256 where uint8 would. */
bool repair_uint8(listing *list, cnn_error *error);
/* Spells out int32 additions, comparisons and the like with ops that have int32 kernels. */
bool repair_int32(listing *list, cnn_error *error);
/* Drops newer attributes that are at their defaults, and replaces ops by older equivalents. */
bool repair_age(listing *list, cnn_error *error);

/* Whether they can help this node, which lacks a kernel for `type` or is too new an op. */
bool repair_fixes_type(const listing_node *item, listing_type type);
bool repair_fixes_op(const listing_node *item);
bool repair_carries_uint8(const char *op);

#endif
