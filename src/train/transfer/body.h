/* Takes the head off a trained classifier, and gives the body that is left a new one. */
#ifndef TRAIN_TRANSFER_BODY_H
#define TRAIN_TRANSFER_BODY_H

#include "graph/graph.h"

/* Cuts the model down, in place, to a float graph from [?, height, width, channels] to features
 * [?, n], with batch norm folded in. Its preprocessing gets that size, and stays unknown if the
 * model does not state its pixel range. */
bool body_extract(graph *model, cnn_error *error);

/* Fails if the body's layers fit no other size. */
bool body_resize(graph *body, int height, int width, cnn_error *error);

/* What the body takes: (pixel - mean) / deviation, for pixels from 0 to 255. */
typedef struct pixel_range {
    float mean[3], deviation[3];
} pixel_range;

/* A classifier with the ends of net_build's, whose last layer is all zeros. It shares nothing with
 * the body, and has neither labels nor properties. */
graph *body_complete(const graph *body, const pixel_range *range, int classes, cnn_error *error);

#endif
