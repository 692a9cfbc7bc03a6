/* The parts of a run that are peculiar to fine-tuning. Its first epoch fits the new last layer to
 * features; the later ones are ordinary epochs of the layers that are not frozen. */
#ifndef TRAIN_TRANSFER_TRANSFER_H
#define TRAIN_TRANSFER_TRANSFER_H

#include "train/run.h"

/* Whether the run's model started from another. */
bool is_fine_tuning(const run *state);
/* Whether the layers before the last are trained on approval. */
bool is_on_approval(const run *state);

/* Makes the run's model from job->from, chooses its settings and loads the data. */
bool transfer_start(run *state, cnn_error *error);

/* Before the trainer starts, whether afresh or resumed: finds room for the features. */
bool transfer_reserve(run *state, cnn_error *error);
/* Computes those that the epochs still to come will use. */
bool transfer_compute_features(run *state, cnn_error *error);

/* The first epoch's training. */
bool transfer_fit_head(run *state, epoch_result *result, cnn_error *error);
/* After that epoch was assessed. */
bool transfer_judge_head(run *state, epoch_result *result, cnn_error *error);

/* Whether a later epoch with this validation score should replace the best so far. */
bool transfer_approves(const run *state, score validation);

/* Tells the observer which weights were kept, and why. */
void transfer_conclude(const run *state);

#endif
