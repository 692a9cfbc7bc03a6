/* Sums a step's gradients over the ranks, on a thread of its own, while the backward pass goes on.
 */
#ifndef TRAIN_EXCHANGE_H
#define TRAIN_EXCHANGE_H

#include "train/cluster.h"

typedef struct exchange exchange;

/* The array is borrowed, and is summed in place. */
exchange *exchange_new(const cluster *peers, float *gradients, size_t count, cnn_error *error);
/* Only between steps. Harmless on NULL. */
void exchange_free(exchange *traffic);

/* A gradients_ready: all from `begin` on are complete. From the first call of a step until
 * exchange_finish returns, nothing else may use the cluster. */
void exchange_offer(void *traffic, size_t begin, size_t end);
/* Waits until the whole array is summed. */
void exchange_finish(exchange *traffic);

#endif
