/* Softmax over the last axis. It has no backward pass: the loss works from the logits. */
#include "ops/layers/layer.h"

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    output->shape = site->inputs[0]->shape;
    if (output->shape.rank < 1)
        return FAIL(error, CNN_ERROR_INVALID, "the input is a scalar, with no axis of classes");
    return layer_require_float(site, output, error);
}

static void forward(const op_call *call)
{
    const shape *form = &call->site->output->shape;
    size_t classes = (size_t)form->dims[form->rank - 1], count = shape_elements(form);
    for (size_t at = 0; at < count; at += classes)
        call->site->compute.kernels->softmax((const float *)call->inputs[0] + at,
                                             (float *)call->output + at, classes);
}

const op op_softmax = {
    .name = "softmax", .min_inputs = 1, .max_inputs = 1, .infer = infer, .forward = forward};
