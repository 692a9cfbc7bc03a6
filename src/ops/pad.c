/* Surrounds a tensor with a constant. */
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/quantised.h"
#include "ops/walk.h"

typedef struct pad_state {
    walk inside;   /* over the input; operand 0 is the output */
    int64_t value; /* room for one element of any type */
} pad_state;

static bool read_amounts(const op_site *site, integer_list *amounts, cnn_error *error)
{
    const shape *from = &site->inputs[0]->shape;
    if (!operand_integers(site->inputs[1], "padding", amounts, error))
        return false;
    if (amounts->count != 2 * from->rank)
        return FAIL(error, CNN_ERROR_INVALID, "padding %s takes %d amounts, not %d",
                    shape_format(from).text, 2 * from->rank, amounts->count);
    for (int i = 0; i < amounts->count; i++)
        if (amounts->values[i] < 0 || amounts->values[i] > MAX_ELEMENTS)
            return FAIL(error, CNN_ERROR_INVALID, "cannot pad by %lld",
                        (long long)amounts->values[i]);
    return true;
}

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    integer_list amounts;
    if (!read_amounts(site, &amounts, error))
        return false;
    output->shape = site->inputs[0]->shape;
    for (int i = 0; i < amounts.count; i++)
        output->shape.dims[i / 2] += amounts.values[i];
    return output_inherits(site->inputs[0], output, error);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    const tensor *output = site->output;
    integer_list amounts;
    pad_state *state = plan_state(result, sizeof *state, memory, error);
    if (!state || !read_amounts(site, &amounts, error))
        return false;
    state->inside = walk_over(&site->inputs[0]->shape);
    walk_strides(&output->shape, state->inside.strides[0]);
    for (int i = 0; i < amounts.count; i += 2)
        state->inside.starts[0] += (size_t)amounts.values[i] * state->inside.strides[0][i / 2];
    float value = site->node->attributes.alpha;
    element_set_real(output->type, &state->value, 0,
                     is_quantised(output) ? quantised_value(output, value) : value);
    return true;
}

static void fill_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const pad_state *state = call->state;
    size_t size = dtype_size(call->site->output->type);
    elements_fill((char *)call->output + run->index * size, run->count, &state->value, size);
}

static void forward(const op_call *call)
{
    const pad_state *state = call->state;
    const tensor *output = call->site->output;
    walk_flat(shape_elements(&output->shape), call->workers, fill_run, call);
    walk_scatter(&state->inside, call->workers, call->inputs[0], call->output,
                 dtype_size(output->type));
}

static void backward(const op_call *call)
{
    const pad_state *state = call->state;
    if (call->input_gradients[0])
        walk_gather(&state->inside, call->workers, call->output_gradient, call->input_gradients[0],
                    sizeof(float));
}

const op op_pad = {"pad",
                   2,
                   2,
                   infer,
                   .prepare = prepare,
                   .forward = forward,
                   .backward = backward,
                   .traits = TRAIT_MOVES_DATA | TRAIT_ANY_TYPE};
