/* Local response normalisation: x / (bias + alpha * the sum of squares of nearby channels)^beta. */
#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/walk.h"

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    const tensor *input = site->inputs[0];
    if (input->type != DTYPE_F32)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the input must be float32, not %s",
                    dtype_name(input->type));
    if (input->shape.rank == 0)
        return FAIL(error, CNN_ERROR_INVALID, "the input has no channels");
    if (site->node->attributes.radius < 0)
        return FAIL(error, CNN_ERROR_INVALID, "the radius is negative");
    output->type = DTYPE_F32;
    output->shape = input->shape;
    return true;
}

static void normalise_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const attributes *settings = &call->site->node->attributes;
    const shape *form = &call->site->output->shape;
    size_t channels = (size_t)form->dims[form->rank - 1], radius = (size_t)settings->radius;
    for (size_t i = run->index; i < run->index + run->count; i++) {
        size_t channel = i % channels, end = MIN(channel + radius + 1, channels);
        const float *pixel = (const float *)call->inputs[0] + (i - channel);
        float squares = 0;
        for (size_t k = channel - MIN(channel, radius); k < end; k++)
            squares += pixel[k] * pixel[k];
        ((float *)call->output)[i] =
            pixel[channel] * powf(settings->bias + settings->alpha * squares, -settings->beta);
    }
}

static void forward(const op_call *call)
{
    walk_flat(shape_elements(&call->site->output->shape), call->workers, normalise_run, call);
}

const op op_lrn = {"lrn", 1, 1, infer, .forward = forward};
