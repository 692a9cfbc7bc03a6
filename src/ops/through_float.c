/* Runs a float op on quantised tensors: dequantises the inputs, and quantises the result if the
 * output has a scale. This serves every op that has no integer form. */
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/quantised.h"

enum {
    MOST_INPUTS = 5 /* batch norm's; joining ops never come here */
};

/* The site as the float op sees it. It points into itself. */
typedef struct float_site {
    op_site site;
    tensor inputs[MOST_INPUTS], output;
    const tensor *pointers[MOST_INPUTS];
} float_site;

typedef struct wrapper {
    float_site inner;
    op_plan plan;
    /* Where the floats are in the scratch memory, after the float op's own. */
    size_t input_offsets[MOST_INPUTS], output_offset;
} wrapper;

static tensor as_float(const tensor *item)
{
    return is_quantised(item) ? (tensor){item->name, DTYPE_F32, item->shape} : *item;
}

static void make_float_site(const op_site *site, const tensor *output, float_site *result)
{
    result->site = *site;
    result->site.inputs = result->pointers;
    result->output = as_float(output);
    result->site.output = &result->output;
    for (int i = 0; i < site->input_count; i++) {
        result->inputs[i] = as_float(site->inputs[i]);
        result->pointers[i] = &result->inputs[i];
    }
}

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    float_site inner;
    make_float_site(site, output, &inner);
    if (!op_of(site->node->op)->infer(&inner.site, &inner.output, error))
        return false;
    if (inner.output.type != DTYPE_F32)
        return FAIL(error, CNN_ERROR_INVALID, "it mixes quantised and %s inputs",
                    dtype_name(inner.output.type));
    output->shape = inner.output.shape;
    if (is_quantised(output))
        return output_is_quantised(output, error);
    output->type = DTYPE_F32;
    return true;
}

/* Constants are converted once, here. */
static bool dequantise_constants(const op_site *site, float_site *inner, region *memory,
                                 cnn_error *error)
{
    for (int i = 0; i < site->input_count; i++) {
        const tensor *input = site->inputs[i];
        if (!is_quantised(input) || !input->data)
            continue;
        float *values = region_new(memory, shape_elements(&input->shape), sizeof(float), error);
        if (!values)
            return false;
        tensor_to_floats(input, input->data, values, NULL);
        inner->inputs[i].data = values;
    }
    return true;
}

static bool reserve_floats(const tensor *item, op_plan *result, size_t *offset, cnn_error *error)
{
    return !is_quantised(item) || item->data ||
           plan_scratch(result, shape_elements(&item->shape), sizeof(float), offset, error);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    const op *real = op_of(site->node->op);
    wrapper *state = plan_state(result, sizeof *state, memory, error);
    if (!state)
        return false;
    make_float_site(site, site->output, &state->inner);
    state->inner.output.data = NULL;
    if (!dequantise_constants(site, &state->inner, memory, error) ||
        (real->prepare && !real->prepare(&state->inner.site, &state->plan, memory, error)))
        return false;
    result->algorithm = "through float";
    result->scratch_bytes = state->plan.scratch_bytes;
    for (int i = 0; i < site->input_count; i++)
        if (!reserve_floats(site->inputs[i], result, &state->input_offsets[i], error))
            return false;
    tensor output = *site->output;
    output.data = NULL;
    return reserve_floats(&output, result, &state->output_offset, error);
}

static void forward(const op_call *call)
{
    const wrapper *state = call->state;
    const op_site *site = call->site;
    const void *inputs[MOST_INPUTS];
    for (int i = 0; i < site->input_count; i++) {
        inputs[i] = is_quantised(site->inputs[i]) ? state->inner.inputs[i].data : call->inputs[i];
        if (is_quantised(site->inputs[i]) && !inputs[i]) {
            float *values = (float *)((char *)call->scratch + state->input_offsets[i]);
            tensor_to_floats(site->inputs[i], call->inputs[i], values, call->workers);
            inputs[i] = values;
        }
    }
    op_call inner = *call;
    inner.site = &state->inner.site;
    inner.state = state->plan.state;
    inner.inputs = inputs;
    if (is_quantised(site->output))
        inner.output = (char *)call->scratch + state->output_offset;
    op_of(site->node->op)->forward(&inner);
    if (is_quantised(site->output))
        tensor_from_floats(site->output, inner.output, call->output, call->workers);
}

const op op_through_float = {"quantised", 1, MOST_INPUTS, infer, NULL, prepare, forward};
