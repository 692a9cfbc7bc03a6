/* The thread pool. A job is over when its tasks are done, not when every thread has seen it, so a
 * worker that is asleep or has lost its core holds nobody up. */
#include "base/pool.h"

#include "base/denormals.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/size.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

/* Waking a sleeper costs more than the gaps within a training step last. */
#define SPIN_SECONDS 200e-6

/* What is left of one thread's run of tasks: the first in the low half, the end in the high. */
typedef struct member {
    alignas(CACHE_LINE) _Atomic uint64_t remaining;
    pthread_t thread;
    pool *owner;
} member;

struct pool {
    /* Written before the runs are published, and read only by whoever holds a task. */
    pool_task *run;
    void *job;

    int threads, started;
    atomic_bool stopping;
    atomic_size_t generation;
    alignas(CACHE_LINE) atomic_size_t unfinished;
    alignas(CACHE_LINE) atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    member members[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Returns once `(*counter == value) == equal`. */
static void await(pool *workers, atomic_size_t *counter, size_t value, bool equal)
{
    double deadline = 0;
    for (unsigned spin = 1; (atomic_load(counter) == value) != equal; spin++) {
        relax();
        if (spin % 128)
            continue;
        double now = machine_seconds();
        if (deadline == 0)
            deadline = now + SPIN_SECONDS;
        if (now < deadline)
            continue;
        pthread_mutex_lock(&workers->mutex);
        atomic_fetch_add(&workers->sleepers, 1);
        while ((atomic_load(counter) == value) != equal)
            pthread_cond_wait(&workers->changed, &workers->mutex);
        atomic_fetch_sub(&workers->sleepers, 1);
        pthread_mutex_unlock(&workers->mutex);
    }
}

static void wake(pool *workers)
{
    if (atomic_load(&workers->sleepers)) {
        pthread_mutex_lock(&workers->mutex);
        pthread_cond_broadcast(&workers->changed);
        pthread_mutex_unlock(&workers->mutex);
    }
}

/* The owner of a run takes from its front, and the others from its back. */
static bool claim(member *from, bool front, size_t *task)
{
    uint64_t seen = atomic_load(&from->remaining);
    for (;;) {
        uint32_t first = (uint32_t)seen, end = (uint32_t)(seen >> 32);
        if (first >= end)
            return false;
        *task = front ? first : end - 1;
        uint64_t rest = front ? seen + 1 : seen - ((uint64_t)1 << 32);
        if (atomic_compare_exchange_weak(&from->remaining, &seen, rest))
            return true;
    }
}

/* A thread reports each run as it leaves it, so that the job need not wait while that thread looks
 * through all the others. */
static void take_tasks(pool *workers, int thread)
{
    for (int i = 0; i < workers->threads; i++) {
        size_t done = 0, task;
        for (; claim(&workers->members[(thread + i) % workers->threads], i == 0, &task); done++)
            workers->run(workers->job, task, thread);
        if (done && atomic_fetch_sub(&workers->unfinished, done) == done) {
            if (thread != 0)
                wake(workers);
            return;
        }
    }
}

static void *work(void *argument)
{
    member *self = argument;
    pool *workers = self->owner;
    denormals_flush();
    for (size_t seen = 0;;) {
        await(workers, &workers->generation, seen, false);
        seen = atomic_load(&workers->generation);
        if (atomic_load(&workers->stopping))
            return NULL;
        take_tasks(workers, (int)(self - workers->members));
    }
}

int pool_default_threads(int requested)
{
    int cores = requested == 1 ? 1 : machine_cores();
    cores = MIN(cores, MAX_THREADS);
    return requested > 0 ? MIN(requested, cores) : cores;
}

pool *pool_new(int threads, cnn_error *error)
{
    if (threads < 1 || threads > MAX_THREADS) {
        error_set(error, CNN_ERROR_ARGUMENT, "the thread count must be from 1 to %d", MAX_THREADS);
        return NULL;
    }
    pool *workers = block_new(sizeof *workers + (size_t)threads * sizeof(member), error);
    if (!workers)
        return NULL;
    workers->threads = threads;
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->changed, NULL);

    /* Workers inherit a full mask, so that signals go to the program's own threads. */
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = 0;
    for (int i = 1; i < threads && !code; i++) {
        workers->members[i].owner = workers;
        code = pthread_create(&workers->members[i].thread, NULL, work, &workers->members[i]);
        workers->started += !code;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!code)
        return workers;
    pool_free(workers);
    error_set(error, CNN_ERROR_MEMORY, "cannot start %d threads: %s", threads, strerror(code));
    return NULL;
}

void pool_free(pool *workers)
{
    if (!workers)
        return;
    atomic_store(&workers->stopping, true);
    atomic_fetch_add(&workers->generation, 1);
    wake(workers);
    for (int i = 1; i <= workers->started; i++)
        pthread_join(workers->members[i].thread, NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->mutex);
    block_free(workers);
}

int pool_threads(const pool *workers)
{
    return workers ? workers->threads : 1;
}

void pool_run(pool *workers, pool_task *run, void *job, size_t count)
{
    uintptr_t mode = denormals_flush();
    if (pool_threads(workers) == 1 || count <= 1) {
        for (size_t task = 0; task < count; task++)
            run(job, task, 0);
    } else {
        workers->run = run;
        workers->job = job;
        atomic_store(&workers->unfinished, count);
        for (int i = 0; i < workers->threads; i++) {
            span shard = span_shard(count, 1, (size_t)i, (size_t)workers->threads);
            /* A stronger order would wait for each thread's cache line in turn. */
            atomic_store_explicit(&workers->members[i].remaining,
                                  (uint64_t)shard.end << 32 | shard.begin, memory_order_release);
        }
        atomic_fetch_add(&workers->generation, 1);
        wake(workers);
        take_tasks(workers, 0);
        await(workers, &workers->unfinished, 0, true);
    }
    denormals_restore(mode);
}
