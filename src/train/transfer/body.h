/* A trained classifier without its head is a body, of which a new classifier can be made. */
#ifndef TRAIN_TRANSFER_BODY_H
#define TRAIN_TRANSFER_BODY_H

#include "base/parse.h"
#include "graph/graph.h"

/* Cuts the model down, in place, to a float graph from [?, height, width, channels] to features
 * [?, n], with batch norm folded in. Its preprocessing gets that size, and stays unknown if the
 * model does not state its pixel range. */
bool body_extract(graph *model, cnn_error *error);

/* Puts the mean of each residual block's output in front of the features, since early blocks see
 * the textures that tell many subjects apart. That makes the features several times wider,
 * which only a small set can afford, and needs; so nothing is done for many pictures or classes. */
bool body_tap_blocks(graph *body, size_t pictures, int classes, cnn_error *error);

/* The range of pixels that the body states, or else that from 0 to 1. */
pixel_range body_range(const graph *body);

/* A classifier with the input and outputs of net_build's, whose last layer is all zeros. It shares
 * nothing with the body, and has neither labels nor properties. */
graph *body_complete(const graph *body, const pixel_range *range, int classes, cnn_error *error);

#endif
