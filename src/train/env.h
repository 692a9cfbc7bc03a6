/* What every pass of a run over its data works with. All of it is borrowed. */
#ifndef TRAIN_ENV_H
#define TRAIN_ENV_H

#include "datasets/dataset.h"
#include "ops/compute.h"
#include "train/cluster.h"

typedef struct train_env {
    const dataset *data;
    const compute *machine;
    pool *workers;
    const cluster *peers;    /* or NULL */
    const observer *watcher; /* or NULL */
    const float *log_priors; /* as in a criterion, for training with --balance; or NULL */
} train_env;

#endif
