/* Takes the head off a trained classifier, which leaves its body. */
#ifndef TRAIN_TRANSFER_BODY_H
#define TRAIN_TRANSFER_BODY_H

#include "graph/graph.h"

/* Cuts the model down, in place, to a float graph from [?, height, width, channels] to features
 * [?, n], with batch norm folded in. Its preprocessing gets that size, and stays unknown if the
 * model does not state its pixel range. */
bool body_extract(graph *model, cnn_error *error);

/* Fails if the body's layers fit no other size. */
bool body_resize(graph *body, int height, int width, cnn_error *error);

#endif
