/* How much memory a run needs, and whether it fits. */
#ifndef TRAIN_BUDGET_H
#define TRAIN_BUDGET_H

#include "graph/graph.h"
#include "ops/compute.h"
#include "train/settings.h"

/* Estimates the run's peak. Fails if that is above `available`, and names a batch that fits. */
bool budget_check(const graph *model, const train_settings *settings, uint32_t batch,
                  const compute *machine, uint64_t available, uint64_t *needed, cnn_error *error);

#endif
