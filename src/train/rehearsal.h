/* The real training step, from drawing and augmenting a batch to the update, on made-up pictures:
 * for timing. */
#ifndef TRAIN_REHEARSAL_H
#define TRAIN_REHEARSAL_H

#include "runtime/learner.h"

typedef struct rehearsal rehearsal;

/* `net_name` is a built-in name or a file. The net has its own input size and classes, and is
 * trained by the default recipe. `workers` is borrowed. */
rehearsal *rehearsal_new(const char *net_name, int batch, const compute *machine, pool *workers,
                         cnn_error *error);
void rehearsal_free(rehearsal *trial);

/* One batch. Fails only if the loss is no longer finite. */
bool rehearsal_step(rehearsal *trial, cnn_error *error);

/* For its step reports. */
const learner *rehearsal_learner(const rehearsal *trial);

#endif
