/* Makes a model's probabilities mean what they say, from its logits on the validation images. */
#ifndef TRAIN_TEMPERATURE_H
#define TRAIN_TEMPERATURE_H

#include "train/evaluate.h"

/* What the logits are divided by, and each tag's best threshold, with spaces between. */
#define PROPERTY_TEMPERATURE "temperature"
#define PROPERTY_THRESHOLDS "thresholds"

/* Sets those properties, where a checkpoint keeps them, and changes no weight. Does nothing if
 * `validation` has kept no logits, or too few. */
bool temperature_fit(graph *model, const evaluation *validation, const train_env *env,
                     cnn_error *error);

/* Takes them into the last layer, whose weights must be writable. A tag then applies from an output
 * of 0.5 on. Returns whether there was anything to take. */
bool temperature_fold(graph *model, const observer *watcher);

#endif
