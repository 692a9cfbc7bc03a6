/* A cluster over MPI. A call that fails ends the job, which is MPI's default. */
#include "cli/ranks.h"

#include "base/machine.h"

#include <mpi.h>
#include <time.h>

enum {
    LARGEST_MESSAGE = 1 << 28, /* bytes; MPI counts in ints */
    LARGEST_PIECE = 1 << 18,   /* floats */
    FEW_FLOATS = 1 << 12,      /* for these, the number of rounds matters more than their size */
};

#define SPIN_SECONDS 10e-6
#define LONGEST_NAP_SECONDS 1e-3

/* MPI's own wait spins, which would take a core from the backward pass. Each test moves the
 * operation on. Naps grow with the wait, since each waking costs that pass some microseconds. */
static void wait_for(MPI_Request *request)
{
    double start = machine_seconds();
    for (int done = 0; MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) {
        double waited = machine_seconds() - start;
        double nap = MIN(waited / 2, LONGEST_NAP_SECONDS);
        if (waited > SPIN_SECONDS)
            nanosleep(&(struct timespec){0, (long)(nap * 1e9)}, NULL);
    }
}

/* Sends one piece to the next rank, and receives another from the one before. */
static void pass_on(const cnn_cluster *ranks, const float *values, span sent, float *into,
                    span received)
{
    MPI_Request sending, receiving;
    MPI_Irecv(into, (int)(received.end - received.begin), MPI_FLOAT,
              (ranks->rank + ranks->size - 1) % ranks->size, 0, MPI_COMM_WORLD, &receiving);
    MPI_Isend(values + sent.begin, (int)(sent.end - sent.begin), MPI_FLOAT,
              (ranks->rank + 1) % ranks->size, 0, MPI_COMM_WORLD, &sending);
    wait_for(&receiving);
    wait_for(&sending);
}

/* Each piece goes round the ring once to be summed and once to be handed out, so a rank sends
 * under twice the array however many there are. Open MPI's non-blocking sum in place uses a tree,
 * whose root sends and receives all of it at each level. */
static void sum_round_ring(const cnn_cluster *ranks, float *values, size_t count)
{
    static float incoming[LARGEST_PIECE];
    size_t size = (size_t)ranks->size, first = (size_t)ranks->rank + 2 * size;
    for (size_t round = 0; round < 2 * (size - 1); round++) {
        span sent = span_shard(count, 1, (first - round) % size, size);
        span received = span_shard(count, 1, (first - round - 1) % size, size);
        bool summing = round < size - 1;
        pass_on(ranks, values, sent, summing ? incoming : values + received.begin, received);
        if (summing)
            MPI_Reduce_local(incoming, values + received.begin,
                             (int)(received.end - received.begin), MPI_FLOAT, MPI_SUM);
    }
}

static void sum(void *user, float *values, size_t count)
{
    const cnn_cluster *ranks = user;
    if (count <= FEW_FLOATS) {
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                       &request);
        wait_for(&request);
        return;
    }
    size_t lap = (size_t)ranks->size * LARGEST_PIECE;
    for (size_t at = 0; at < count; at += lap)
        sum_round_ring(ranks, values + at, MIN(count - at, lap));
}

static int lowest(void *user, int value)
{
    (void)user;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    wait_for(&request);
    return value;
}

static void broadcast(void *user, void *data, size_t size, int from_rank)
{
    (void)user;
    for (size_t at = 0; at < size; at += LARGEST_MESSAGE) {
        MPI_Request request;
        MPI_Ibcast((char *)data + at, (int)MIN(size - at, LARGEST_MESSAGE), MPI_BYTE, from_rank,
                   MPI_COMM_WORLD, &request);
        wait_for(&request);
    }
}

bool ranks_join(cnn_cluster *ranks, cnn_error *error)
{
    *ranks = (cnn_cluster){.size = 1, .machine_size = 1};
    /* Starting MPI takes a while, and a process alone has no use for it. */
    if (ranks_launched() == 0)
        return true;
    int support;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &support);
    *ranks = (cnn_cluster){.sum = sum, .lowest = lowest, .broadcast = broadcast, .user = ranks};
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks->size);
    MPI_Comm neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
    MPI_Comm_rank(neighbours, &ranks->machine_rank);
    MPI_Comm_size(neighbours, &ranks->machine_size);
    MPI_Comm_free(&neighbours);
    if (support >= MPI_THREAD_SERIALIZED && ranks->size >= ranks_launched())
        return true;
    MPI_Finalize();
    return FAIL(error, CNN_ERROR_UNSUPPORTED,
                support < MPI_THREAD_SERIALIZED
                    ? "this MPI library cannot be called from a second thread"
                    : "the launcher belongs to another MPI library than cnn was built with");
}

void ranks_leave(const cnn_cluster *ranks)
{
    if (ranks->sum)
        MPI_Finalize();
}
