/* Teaches a trained model how sure to be: it calibrates the probabilities, and learns which
 * pictures are unlike those that it was trained on. */
#ifndef TRAIN_CONFIDENCE_H
#define TRAIN_CONFIDENCE_H

#include "train/evaluate.h"
#include "train/features.h"

/* What the logits are divided by, and each tag's best threshold, with spaces between. */
#define PROPERTY_TEMPERATURE "temperature"
#define PROPERTY_THRESHOLDS "thresholds"

/* Sets those properties, where a checkpoint keeps them, and changes no weight. Does nothing if
 * `validation` has kept no logits, or too few. */
bool confidence_fit_temperature(graph *model, const evaluation *validation, const train_env *env,
                                cnn_error *error);

/* Takes them into the last layer, whose weights must be writable. A tag then applies from an output
 * of 0.5 on. Returns whether there was anything to take. */
bool confidence_fold_temperature(graph *model, const observer *watcher);

/* Gives the model its prototypes (graph/prototypes.h). `stored` has what the last layer reads, or
 * is NULL. A model with too few training pictures, or with too many features, gets none. */
bool confidence_fit_prototypes(graph *model, const feature_set *stored, const train_env *env,
                               cnn_error *error);

#endif
