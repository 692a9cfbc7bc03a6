/* A dense layer's weight gradient is the product of two factors: its input, and the gradient of its
 * output. At a small batch they are far smaller than the product, so processes that share a batch
 * exchange the factors, and each multiplies them while it updates. Private to the runtime. */
#ifndef RUNTIME_FACTORS_H
#define RUNTIME_FACTORS_H

#include "base/size.h"
#include "runtime/schedule.h"

typedef struct factors factors;

/* The floats of both factors for the whole batch, or 0 if the step's gradient is better kept whole.
 * This process has `own_batch` of the samples, which does not change the result. */
size_t factors_size(const step *current, size_t own_batch, size_t whole_batch);

/* Plans the update, and enters its scratch memory into the arena, after the backward pass. */
factors *factors_plan(schedule *order, const step *current, size_t whole_batch, cnn_error *error);

/* After the step's backward call: fills `values` with its samples' rows and with zeros for the
 * others', so that the sum over the processes has them all. */
void factors_store(const factors *pair, const op_call *call, float *values);

/* Updates the weights from the summed `values`. */
void factors_apply(const factors *pair, const execution *run, pool *workers, float *values,
                   const weight_update *update);

#endif
