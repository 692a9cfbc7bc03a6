/* The processes that train one model together. The caller supplies how they talk, so the library
 * does not depend on MPI. Every function here takes NULL for a process that trains alone. */
#ifndef TRAIN_CLUSTER_H
#define TRAIN_CLUSTER_H

#include "base/error.h"
#include "base/size.h"

#include <cnn/train.h>

/* A call of its functions that cannot be completed ends the whole job. */
typedef cnn_cluster cluster;

bool cluster_leads(const cluster *peers);
int cluster_size(const cluster *peers);

/* This rank's part of `count` items. */
span cluster_shard(const cluster *peers, size_t count);

void cluster_sum(const cluster *peers, float *values, size_t count);
/* Gives every rank the leader's bytes. */
void cluster_broadcast(const cluster *peers, void *data, size_t size);

/* Whether all ranks succeeded; if not, each gets the error of the first that failed. Work that can
 * fail on one rank alone must pass through this before the ranks next talk, or the others would
 * wait for ever. */
bool cluster_agree(const cluster *peers, bool succeeded, cnn_error *error);

/* Sums a step's gradients over the ranks, on a thread of its own, while the backward pass goes on.
 */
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
