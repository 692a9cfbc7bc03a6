/* Gives a trained model its prototypes (graph/prototypes.h). */
#ifndef TRAIN_SUMMARISE_H
#define TRAIN_SUMMARISE_H

#include "train/transfer/features.h"

/* `stored` has what the last layer reads, or is NULL. A model with too few training pictures, or
 * with too many features, gets none. */
bool summarise_features(graph *model, const feature_set *stored, const train_env *env,
                        cnn_error *error);

#endif
