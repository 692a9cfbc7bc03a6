/* Fits the fixed filters of a net's `whiten` layer to the training images. */
#ifndef TRAIN_WHITENING_H
#define TRAIN_WHITENING_H

#include "datasets/dataset.h"
#include "graph/net.h"

/* `model` was built from `request`. A model without such a layer stays as it is. */
void whitening_fit(graph *model, const net_request *request, const dataset *data);

#endif
