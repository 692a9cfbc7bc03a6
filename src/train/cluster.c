/* What the ranks of a cluster do together. */
#include "train/cluster.h"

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
