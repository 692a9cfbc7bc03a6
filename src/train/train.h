/* A whole training run: from a data set and a net to a model, its checkpoints and its report. */
#ifndef TRAIN_TRAIN_H
#define TRAIN_TRAIN_H

#include "train/job.h"

/* Returns the model, with its labels and preprocessing. A cancelled run leaves a checkpoint and
 * fails with CNN_ERROR_CANCELLED. No failure touches the file at `out`. */
graph *train(const train_job *job, train_outcome *outcome, cnn_error *error);

#endif
