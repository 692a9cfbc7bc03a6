/* A pool of threads that run the numbered tasks of one job at a time. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/error.h"

#include <stddef.h>

enum {
    MAX_THREADS = 256
};

typedef struct pool pool;

/* `thread` is below pool_threads() and picks scratch memory. Which thread gets which task varies
 * from run to run, so results must depend on `task` alone. */
typedef void pool_task(void *job, size_t task, int thread);

/* The threads to use when `requested` are asked for: never more than the cores that this process
 * may use, and all of them for 0. */
int pool_default_threads(int requested);

/* Exactly `threads`, counting the caller. */
pool *pool_new(int threads, cnn_error *error);
void pool_free(pool *workers);

/* A NULL pool is the caller alone. */
int pool_threads(const pool *workers);

/* Runs tasks 0 to count - 1, with denormals flushed to zero, and returns when all are done. Each
 * thread starts on its own run of neighbouring tasks, so that it meets the same data in job after
 * job, and then takes what slower threads have left. Tasks must not call pool_run on this pool. */
void pool_run(pool *workers, pool_task *run, void *job, size_t count);

#endif
