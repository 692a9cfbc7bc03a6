/* How much memory a run needs, and whether it fits. */
#ifndef TRAIN_BUDGET_H
#define TRAIN_BUDGET_H

#include "graph/graph.h"
#include "train/env.h"
#include "train/settings.h"

/* Estimates what the run adds to the memory that is in use. Fails if that is above `available`, and
 * names a batch that fits. */
bool budget_check(const graph *model, const train_settings *settings, uint32_t batch,
                  const train_env *env, uint64_t available, uint64_t *needed, cnn_error *error);

/* The bytes of the model's constants, and an estimate of those that running it takes. */
uint64_t budget_weight_bytes(const graph *model);
uint64_t budget_inference_bytes(const graph *model, uint32_t batch);

#endif
