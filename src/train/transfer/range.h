/* Finds out what range of pixels a foreign model was trained on, which its file does not say. */
#ifndef TRAIN_TRANSFER_RANGE_H
#define TRAIN_TRANSFER_RANGE_H

#include "train/env.h"
#include "train/transfer/body.h"

/* Tries the usual ranges on a sample of the training split, and takes the one whose features tell
 * the classes apart best. Tells the observer which. */
bool range_choose(const graph *body, const train_env *env, pixel_range *chosen, cnn_error *error);

#endif
