/* Standardisation of each image by its own mean and deviation. */
#include "ops/layers/layer.h"

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    output->shape = site->inputs[0]->shape;
    if (output->shape.rank < 2)
        return FAIL(error, CNN_ERROR_INVALID, "the input %s is not a batch of images",
                    shape_format(&output->shape).text);
    return layer_require_float(site, output, error);
}

static void image_task(void *argument, size_t image, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const shape *form = &call->site->output->shape;
    size_t count = shape_product(form, 1, form->rank);
    const float *x = (const float *)call->inputs[0] + image * count;
    float *y = (float *)call->output + image * count;

    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        double away = (double)x[i] - x[0];
        sum += away;
        squares += away * away;
    }
    double away = sum / (double)count;
    double deviation = sqrt(fmax(squares / (double)count - away * away, 0));
    double least = call->site->node->attributes.alpha / sqrt((double)count);
    float mean = (float)(x[0] + away), factor = (float)(1 / fmax(deviation, least));
    for (size_t i = 0; i < count; i++)
        y[i] = (x[i] - mean) * factor;
}

static void forward(const op_call *call)
{
    pool_run(call->workers, image_task, (void *)call, (size_t)call->site->output->shape.dims[0]);
}

const op op_standardise = {
    .name = "standardise", .min_inputs = 1, .max_inputs = 1, .infer = infer, .forward = forward};
