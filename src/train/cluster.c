/* What the ranks of a cluster do together: agree, share and sum. */
#include "train/cluster.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

bool cluster_leads(const cluster *peers)
{
    return !peers || peers->rank == 0;
}

int cluster_size(const cluster *peers)
{
    return peers ? peers->size : 1;
}

span cluster_shard(const cluster *peers, size_t count)
{
    return peers ? span_shard(count, 1, (size_t)peers->rank, (size_t)peers->size)
                 : (span){0, count};
}

void cluster_sum(const cluster *peers, float *values, size_t count)
{
    if (peers && count)
        peers->sum(peers->user, values, count);
}

void cluster_broadcast(const cluster *peers, void *data, size_t size)
{
    if (peers && size)
        peers->broadcast(peers->user, data, size, 0);
}

bool cluster_agree(const cluster *peers, bool succeeded, cnn_error *error)
{
    if (!peers)
        return succeeded;
    int culprit = peers->lowest(peers->user, succeeded ? peers->size : peers->rank);
    if (culprit == peers->size)
        return succeeded;
    peers->broadcast(peers->user, error, sizeof *error, culprit);
    if (culprit > 0 && error->status != CNN_ERROR_CANCELLED)
        error_prefix(error, "rank %d", culprit);
    return false;
}

enum {
    /* A bucket has 512 KB for each rank: long beside a network's latency, and short enough to stay
     * in cache while it is summed. */
    FLOATS_A_RANK = 1 << 17
};

/* The backward pass completes the gradients from the array's end to its start, and the thread
 * follows it in buckets. These are fixed, so every rank sums the same ones whatever its timing. */
struct exchange {
    const cluster *peers;
    float *gradients;
    size_t count;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    /* Under the lock. Both fall from `count` to 0 in a step. */
    size_t ready_from, summed_from;
    bool closing;
};

static void *follow(void *argument)
{
    exchange *traffic = argument;
    size_t bucket = (size_t)traffic->peers->size * FLOATS_A_RANK;
    pthread_mutex_lock(&traffic->lock);
    while (!traffic->closing) {
        size_t end = traffic->summed_from, begin = end - MIN(end, bucket);
        if (begin == end || begin < traffic->ready_from) {
            pthread_cond_wait(&traffic->changed, &traffic->lock);
            continue;
        }
        pthread_mutex_unlock(&traffic->lock);
        cluster_sum(traffic->peers, traffic->gradients + begin, end - begin);
        pthread_mutex_lock(&traffic->lock);
        traffic->summed_from = begin;
        pthread_cond_broadcast(&traffic->changed);
    }
    pthread_mutex_unlock(&traffic->lock);
    return NULL;
}

exchange *exchange_new(const cluster *peers, float *gradients, size_t count, cnn_error *error)
{
    exchange *traffic = memory_new(1, sizeof *traffic, error);
    if (!traffic)
        return NULL;
    *traffic = (exchange){.peers = peers,
                          .count = count,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .ready_from = count,
                          .summed_from = count};
    traffic->gradients = gradients;
    int code = pthread_create(&traffic->thread, NULL, follow, traffic);
    if (code == 0)
        return traffic;
    free(traffic);
    error_set(error, CNN_ERROR_MEMORY, "cannot start a thread: %s", strerror(code));
    return NULL;
}

void exchange_free(exchange *traffic)
{
    if (!traffic)
        return;
    pthread_mutex_lock(&traffic->lock);
    traffic->closing = true;
    pthread_cond_broadcast(&traffic->changed);
    pthread_mutex_unlock(&traffic->lock);
    pthread_join(traffic->thread, NULL);
    pthread_cond_destroy(&traffic->changed);
    pthread_mutex_destroy(&traffic->lock);
    free(traffic);
}

void exchange_offer(void *traffic, size_t begin, size_t end)
{
    (void)end;
    exchange *own = traffic;
    pthread_mutex_lock(&own->lock);
    own->ready_from = begin;
    pthread_cond_broadcast(&own->changed);
    pthread_mutex_unlock(&own->lock);
}

void exchange_finish(exchange *traffic)
{
    exchange_offer(traffic, 0, traffic->count);
    pthread_mutex_lock(&traffic->lock);
    while (traffic->summed_from > 0)
        pthread_cond_wait(&traffic->changed, &traffic->lock);
    traffic->ready_from = traffic->summed_from = traffic->count;
    pthread_mutex_unlock(&traffic->lock);
}
