/* Ops that change the type of elements: cast, quantise and dequantise. */
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/quantised.h"
#include "ops/walk.h"

static bool infer_cast(const op_site *site, tensor *output, cnn_error *error)
{
    int32_t type = site->node->attributes.type;
    if (type < 0 || type >= DTYPE_COUNT)
        return FAIL(error, CNN_ERROR_INVALID, "cannot cast to the unknown type %d", (int)type);
    if (output->type != (dtype)type)
        output->quantisation = (quantisation){0};
    output->type = (dtype)type;
    output->shape = site->inputs[0]->shape;
    return true;
}

static void cast_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    dtype from = call->site->inputs[0]->type, to = call->site->output->type;
    bool integers = !dtype_is_real(from) && !dtype_is_real(to);
    for (size_t i = run->index; i < run->index + run->count; i++) {
        if (integers)
            element_set_wrapped(to, call->output, i, element_integer(from, call->inputs[0], i));
        else
            element_set_real(to, call->output, i, element_real(from, call->inputs[0], i));
    }
}

static void forward_cast(const op_call *call)
{
    walk_flat(shape_elements(&call->site->output->shape), call->workers, cast_run, call);
}

static bool infer_quantise(const op_site *site, tensor *output, cnn_error *error)
{
    const tensor *input = site->inputs[0];
    if (!dtype_is_real(input->type) && input->quantisation.count != 1)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the input must be real, or quantised with one scale, but it is %s",
                    dtype_name(input->type));
    output->shape = input->shape;
    return output_is_quantised(output, error);
}

static void quantise_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const tensor *input = call->site->inputs[0], *output = call->site->output;
    for (size_t i = run->index; i < run->index + run->count; i++) {
        double value = element_real(input->type, call->inputs[0], i);
        if (is_quantised(input))
            value = (value - input->quantisation.zero_points[0]) * input->quantisation.scales[0];
        element_set_wrapped(output->type, call->output, i, quantised_value(output, value));
    }
}

static void forward_quantise(const op_call *call)
{
    walk_flat(shape_elements(&call->site->output->shape), call->workers, quantise_run, call);
}

static bool infer_dequantise(const op_site *site, tensor *output, cnn_error *error)
{
    const tensor *input = site->inputs[0];
    if (!dtype_is_real(input->type) && !is_quantised(input))
        return FAIL(error, CNN_ERROR_INVALID, "the %s input has no scale and zero point",
                    dtype_name(input->type));
    output->type = DTYPE_F32;
    output->quantisation = (quantisation){0};
    output->shape = input->shape;
    return true;
}

static void forward_dequantise(const op_call *call)
{
    tensor_to_floats(call->site->inputs[0], call->inputs[0], call->output, call->workers);
}

const op op_cast = {"cast", 1, 1, infer_cast, .forward = forward_cast, .traits = TRAIT_ANY_TYPE};
const op op_quantise = {
    "quantise", 1, 1, infer_quantise, .forward = forward_quantise, .traits = TRAIT_ANY_TYPE};
const op op_dequantise = {
    "dequantise", 1, 1, infer_dequantise, .forward = forward_dequantise, .traits = TRAIT_ANY_TYPE};
