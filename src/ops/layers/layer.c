/* Small things that the float layers share. */
#include "ops/layers/layer.h"

#include "ops/layers/geometry.h"

#include <string.h>

enum {
    TASKS_A_THREAD = 4,
    SMALLEST_TASK_FLOATS = 8192,
    MOST_SUM_FLOATS = 8 << 20 /* boards are short of memory */
};

bool layer_require_float(const op_site *site, tensor *output, cnn_error *error)
{
    for (int i = 0; i < site->input_count; i++)
        if (site->inputs[i]->type != DTYPE_F32)
            return FAIL(error, CNN_ERROR_UNSUPPORTED, "input %d is %s, and this op needs float32",
                        i, dtype_name(site->inputs[i]->type));
    output->type = DTYPE_F32;
    return true;
}

bool layer_infer_window(const op_site *site, tensor *output, cnn_error *error)
{
    return layer_require_float(site, output, error) && geometry_infer(site, output, error);
}

unsigned layer_fuses_clamp(const op_site *site)
{
    (void)site;
    return FUSE_CLAMP;
}

void layer_unfuse_gradient(const op_call *call, size_t begin, size_t end)
{
    const op_site *site = call->site;
    float *dy = call->output_gradient + begin;
    if (site->fused & FUSE_CLAMP)
        site->compute.kernels->clamp_gradient(dy, (const float *)call->output + begin, dy,
                                              end - begin, layer_clamp(site));
    float *residual = site->fused & FUSE_ADD ? call->input_gradients[site->input_count - 1] : NULL;
    if (residual && residual != call->output_gradient)
        memcpy(residual + begin, dy, (end - begin) * sizeof *dy);
}

size_t layer_reserve(size_t *used, uint64_t count)
{
    const size_t most = SIZE_MAX / 16;
    size_t offset = *used;
    *used = count < most ? MIN(offset + round_up((size_t)count, LINE_FLOATS), most) : most;
    return offset;
}

size_t layer_task_count(const op_site *site, size_t items, size_t item_floats)
{
    size_t threads = (size_t)site->compute.threads;
    uint64_t worthwhile = (uint64_t)items * item_floats / SMALLEST_TASK_FLOATS;
    size_t tasks = (size_t)MIN(worthwhile, MIN(items, threads > 1 ? threads * TASKS_A_THREAD : 1));
    return tasks > threads ? tasks - tasks % threads : MAX(tasks, 1);
}

size_t layer_grain(const op_site *site)
{
    return site->compute.cpu.uneven && site->compute.threads > 1 ? TASKS_A_THREAD : 1;
}

bool layer_affords_parts(size_t parts, uint64_t floats)
{
    return floats <= MOST_SUM_FLOATS / parts;
}

typedef struct sum_job {
    const kernel_table *kernels;
    const float *first;
    float *sum;
    size_t stride, parts, count, tasks;
} sum_job;

static void sum_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const sum_job *job = argument;
    span shard = span_shard(job->count, LINE_FLOATS, task, job->tasks);
    const float *first = job->first + shard.begin;
    float *sum = job->sum + shard.begin;
    size_t count = shard.end - shard.begin;
    job->kernels->add(first, job->parts > 1 ? first + job->stride : NULL, sum, count, NO_LIMITS);
    for (size_t part = 2; part < job->parts; part++)
        job->kernels->add(sum, first + part * job->stride, sum, count, NO_LIMITS);
}

void layer_sum_parts(const op_call *call, const float *first, size_t stride, size_t parts,
                     size_t count, float *sum)
{
    sum_job job = {.kernels = call->site->compute.kernels,
                   .first = first,
                   .stride = stride,
                   .parts = parts,
                   .count = count,
                   .tasks = layer_task_count(call->site, count, parts)};
    job.sum = sum;
    pool_run(call->workers, sum_task, &job, job.tasks);
}
