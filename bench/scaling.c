/* Estimates how a training step scales, on a machine of any size. The step is planned for many
 * threads, but the linker sends pool_run here, where its tasks run on one and are timed. They are
 * then dealt out as the pool would deal them, and the library's clock is set back by the time that
 * this would have saved, so its own reports give each layer's estimate. docs/performance.md says
 * what the estimate leaves out.
 *
 *   scaling [--layers] [NET BATCH [THREADS...]] */
#include "base/denormals.h"
#include "base/size.h"
#include "train/step_benchmark.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 4, /* each time is the shortest of so many, after one more to warm up */
    MOST_TASKS = 1 << 18,
    MOST_BARRIERS = 1 << 12,
    MOST_LAYERS = 1 << 10
};

/* An assumption: handing out a job and learning of its end take a few trips between cores each. */
#define BARRIER_SECONDS 2e-6

typedef struct step_times {
    double seconds; /* of the estimate */
    double work;    /* of all tasks */
    double serial;  /* outside jobs, or in a job of one task */
    size_t barriers, tasks[MOST_BARRIERS];
    double layers[MOST_LAYERS];
} step_times;

/* One net, planned for one number of threads. */
typedef struct trial {
    int threads;
    step_benchmark *training;
    step_times best;
    double task_seconds[MOST_TASKS]; /* the shortest so far, in the order of a step */
} trial;

static trial *running;
static step_times current;
static double saved_seconds, job_seconds;
static size_t tasks_seen;

double __real_machine_seconds(void);
double __wrap_machine_seconds(void);
void __wrap_pool_run(pool *workers, pool_task *run, void *job, size_t count);

double __wrap_machine_seconds(void)
{
    return __real_machine_seconds() - saved_seconds;
}

/* Whichever thread is free first takes the next task of its own run, or else the last of another's.
 */
static double deal_out(const double *seconds, size_t count, int threads)
{
    span runs[MAX_THREADS];
    double busy[MAX_THREADS] = {0}, longest = 0;
    for (int i = 0; i < threads; i++)
        runs[i] = span_shard(count, 1, (size_t)i, (size_t)threads);
    for (size_t left = count; left; left--) {
        int idle = 0;
        for (int i = 1; i < threads; i++)
            idle = busy[i] < busy[idle] ? i : idle;
        int from = idle;
        while (runs[from].begin == runs[from].end)
            from = (from + 1) % threads;
        busy[idle] += seconds[from == idle ? runs[from].begin++ : --runs[from].end];
        longest = MAX(longest, busy[idle]);
    }
    return longest;
}

void __wrap_pool_run(pool *workers, pool_task *run, void *job, size_t count)
{
    (void)workers;
    if (tasks_seen + count > MOST_TASKS || current.barriers == MOST_BARRIERS) {
        fputs("a step has too many tasks\n", stderr);
        exit(EXIT_FAILURE);
    }
    uintptr_t mode = denormals_flush();
    double *seconds = running->task_seconds + tasks_seen, start = __real_machine_seconds(),
           work = 0;
    double before = start;
    for (size_t task = 0; task < count; task++) {
        run(job, task, 0);
        double after = __real_machine_seconds();
        seconds[task] = seconds[task] > 0 ? MIN(seconds[task], after - before) : after - before;
        work += seconds[task];
        before = after;
    }
    denormals_restore(mode);
    tasks_seen += count;
    bool is_barrier = count > 1 && running->threads > 1;
    double estimate =
        is_barrier ? deal_out(seconds, count, running->threads) + BARRIER_SECONDS : work;
    if (is_barrier)
        current.tasks[current.barriers++] = count;
    current.work += count > 1 ? work : 0;
    job_seconds += count > 1 ? estimate : 0;
    saved_seconds += __real_machine_seconds() - start - estimate;
}

static bool time_step(trial *subject, cnn_error *error)
{
    running = subject;
    const learner *trainer = step_benchmark_learner(subject->training);
    int layers = MIN(learner_step_count(trainer), MOST_LAYERS);
    current = (step_times){0};
    tasks_seen = 0;
    job_seconds = 0;
    for (int i = 0; i < layers; i++)
        current.layers[i] = -learner_step_report(trainer, i).seconds;
    double start = __wrap_machine_seconds();
    bool ok = step_benchmark_step(subject->training, error);
    current.seconds = __wrap_machine_seconds() - start;
    current.serial = current.seconds - job_seconds;
    for (int i = 0; i < layers; i++)
        current.layers[i] += learner_step_report(trainer, i).seconds;
    if (current.seconds < subject->best.seconds)
        subject->best = current;
    return ok;
}

static int ascending(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static void print_layers(const learner *trainer, const step_times *alone, const step_times *many)
{
    for (int i = 0; i < MIN(learner_step_count(trainer), MOST_LAYERS); i++) {
        step_report layer = learner_step_report(trainer, i);
        printf("    %-14s %-30s %9.3f ms %5.1f%% %5.1fx\n", layer.name, layer.algorithm,
               many->layers[i] * 1e3, 100 * many->layers[i] / many->seconds,
               alone->layers[i] / many->layers[i]);
    }
}

static void print_row(const char *name, int batch, int threads, const step_times *alone,
                      step_times *many)
{
    qsort(many->tasks, many->barriers, sizeof *many->tasks, ascending);
    printf("| `%s`, %d | %d | %.2f%% | %zu | %zu, %zu, %zu | %.2f | %.1f |\n", name, batch, threads,
           100 * many->serial / alone->seconds, many->barriers, many->tasks[0],
           many->tasks[many->barriers / 2], many->tasks[MAX(many->barriers, 1) - 1],
           (many->work + many->serial) / alone->seconds, alone->seconds / many->seconds);
    fflush(stdout);
}

static bool start_trial(trial *subject, const char *name, int batch, int threads, cnn_error *error)
{
    compute machine;
    if (!compute_select(&machine, NULL, NULL, 1, error) ||
        !compute_select_precision(&machine, NULL, true, error))
        return false;
    machine.threads = subject->threads = threads;
    running = subject;
    current.barriers = tasks_seen = 0;
    subject->training = step_benchmark_new(name, batch, &machine, NULL, error);
    bool ok = subject->training && time_step(subject, error);
    memset(subject->task_seconds, 0, sizeof subject->task_seconds);
    subject->best.seconds = INFINITY;
    return ok;
}

/* The two plans' steps are interleaved, so that a change in the machine's speed affects both. */
static bool measure(const char *name, int batch, int threads, bool by_layer, cnn_error *error)
{
    static trial alone, many;
    alone.training = many.training = NULL;
    bool ok = start_trial(&alone, name, batch, 1, error) &&
              start_trial(&many, name, batch, threads, error);
    for (int step = 0; ok && step < STEPS; step++)
        ok = time_step(&alone, error) && time_step(&many, error);
    if (ok)
        print_row(name, batch, threads, &alone.best, &many.best);
    if (ok && by_layer)
        print_layers(step_benchmark_learner(many.training), &alone.best, &many.best);
    step_benchmark_free(alone.training);
    step_benchmark_free(many.training);
    return ok;
}

static bool measure_net(const char *name, int batch, bool by_layer, char *const *counts,
                        cnn_error *error)
{
    for (; *counts; counts++) {
        long threads = strtol(*counts, NULL, 10);
        if (threads < 2 || threads > MAX_THREADS)
            return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is not a number of threads from 2 to %d",
                        *counts, MAX_THREADS);
        if (!measure(name, batch, (int)threads, by_layer, error))
            return false;
    }
    return true;
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        int batch;
    } nets[] = {{"mnist", 30},   {"mnist", 128},   {"vgg-small", 8},
                {"resnet8", 64}, {"vgg-mini", 32}, {"resnet18", 16}};
    static char *const usual_threads[] = {"8", "16", "64", NULL};
    bool by_layer = count > 1 && strcmp(words[1], "--layers") == 0, ok = true;
    words += 1 + by_layer;
    count -= 1 + by_layer;
    if (count == 1) {
        fputs("usage: scaling [--layers] [NET BATCH [THREADS...]]\n", stderr);
        return EXIT_FAILURE;
    }
    cnn_error error;
    puts("| net, batch | threads | serial | barriers | tasks | work | speed-up |\n"
         "|---|--:|--:|--:|--:|--:|--:|");
    if (count)
        ok = measure_net(words[0], (int)strtol(words[1], NULL, 10), by_layer,
                         count > 2 ? words + 2 : usual_threads, &error);
    for (size_t i = 0; ok && !count && i < COUNT_OF(nets); i++)
        ok = measure_net(nets[i].name, nets[i].batch, by_layer, usual_threads, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
