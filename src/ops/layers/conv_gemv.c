/* A 1x1 convolution of a single pixel, as in squeeze-and-excite. All its time goes into reading the
 * filter, which a vector product does fastest, and without a packed copy. */
#include "ops/layers/conv.h"

#include <string.h>

enum {
    TASK_WEIGHTS = 32768 /* fewer are not worth a thread */
};

static conv_estimate estimate(const op_site *site, const geometry *sizes)
{
    bool applies = !site->training && sizes->groups == 1 && geometry_is_pointwise(sizes) &&
                   sizes->batch * sizes->down.out * sizes->along.out == 1;
    return (conv_estimate){applies ? 0 : INFINITY};
}

static void *prepare(const op_site *site, const geometry *sizes, const conv_estimate *chosen,
                     op_plan *result, region *memory, cnn_error *error)
{
    (void)site, (void)chosen;
    result->algorithm = "gemv";
    return region_copy(memory, sizes, sizeof *sizes, error);
}

static size_t count_tasks(const op_call *call)
{
    const geometry *sizes = call->state;
    size_t worthwhile = divide_up(sizes->in_channels * sizes->out_channels, TASK_WEIGHTS);
    return MIN(worthwhile, (size_t)call->site->compute.threads);
}

static void forward_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const geometry *sizes = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    span shard = span_shard(sizes->out_channels, LINE_FLOATS, task, count_tasks(call));
    size_t count = shard.end - shard.begin;
    const float *bias = layer_bias(call), *residual = layer_residual(call);
    float *y = (float *)call->output + shard.begin;
    /* The residual may lie where the result goes, so it comes first. */
    if (residual)
        kernels->add(residual + shard.begin, NULL, y, count, NO_LIMITS);
    else
        memset(y, 0, count * sizeof *y);
    kernels->gemv(call->inputs[0], (const float *)call->inputs[1] + shard.begin,
                  sizes->out_channels, sizes->in_channels, count, y);
    kernels->add(y, bias ? bias + shard.begin : NULL, y, count, layer_clamp(call->site));
    layer_swish(call->site, y, count);
}

static void forward(const op_call *call)
{
    pool_run(call->workers, forward_task, (void *)call, count_tasks(call));
}

const conv_algorithm conv_gemv = {CONV_AUTO, false, estimate, prepare, forward, .swishes = true};
