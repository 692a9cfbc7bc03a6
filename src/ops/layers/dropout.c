/* Dropout. The mask is a function of the seed, the step, the node and the sample, so the backward
 * pass draws it again and nothing is stored. */
#include "base/random.h"
#include "ops/layers/layer.h"

#include <string.h>

enum {
    DRAW_BITS = 16,
    DRAWS_A_NUMBER = 4
};

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    float fraction = site->node->attributes.alpha;
    if (!(fraction >= 0 && fraction < 1))
        return FAIL(error, CNN_ERROR_INVALID, "the dropped share must be from 0 to below 1, not %g",
                    fraction);
    output->shape = site->inputs[0]->shape;
    return layer_require_float(site, output, error);
}

typedef struct mask_job {
    const op_call *call;
    const float *from;
    float *to;
    size_t sample_floats;
} mask_job;

static void mask_task(void *argument, size_t sample, int thread)
{
    (void)thread;
    const mask_job *job = argument;
    const op_call *call = job->call;
    const node *item = call->site->node;
    rng stream = rng_keyed(call->seed, RANDOM_DROPOUT, call->step,
                           (uint64_t)item->output << 32 | (call->first_sample + sample));
    uint32_t threshold = (uint32_t)(item->attributes.alpha * (1 << DRAW_BITS));
    const float factors[2] = {0, 1 / (1 - item->attributes.alpha)};
    size_t first = sample * job->sample_floats;
    uint64_t bits = 0;
    for (size_t i = 0; i < job->sample_floats; i++) {
        bits = i % DRAWS_A_NUMBER ? bits >> DRAW_BITS : rng_next(&stream);
        job->to[first + i] = job->from[first + i] * factors[(uint16_t)bits >= threshold];
    }
}

static void apply_mask(const op_call *call, const float *from, float *to)
{
    const shape *form = &call->site->output->shape;
    size_t samples = form->rank ? (size_t)form->dims[0] : 1;
    mask_job job = {.call = call, .from = from, .sample_floats = shape_elements(form) / samples};
    job.to = to;
    pool_run(call->workers, mask_task, &job, samples);
}

static void forward(const op_call *call)
{
    if (call->site->training)
        apply_mask(call, call->inputs[0], call->output);
    else
        memcpy(call->output, call->inputs[0], tensor_bytes(call->site->output));
}

static void backward(const op_call *call)
{
    if (call->input_gradients[0])
        apply_mask(call, call->output_gradient, call->input_gradients[0]);
}

static double flops(const node *item, const tensor *tensors)
{
    (void)item, (void)tensors;
    return 0;
}

const op op_dropout = {.name = "dropout",
                       .min_inputs = 1,
                       .max_inputs = 1,
                       .infer = infer,
                       .flops = flops,
                       .forward = forward,
                       .backward = FOR_TRAINING(backward)};
