/* Rewrites a graph into nodes that TensorFlow Lite has: decomposes the others, turns explicit
 * padding into PAD, and converts values where an operator cannot take them as they are.
 * Functions that return an int give a tensor, or NO_TENSOR with the error set. */
#include "formats/tflite/export.h"

#include "base/size.h"
#include "formats/targets/lowering.h"
#include "ops/op.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <float.h>
#include <stdlib.h>

/* The node in hand, on its way to being appended again. */
typedef struct site {
    lowering *work;
    graph_builder *build;
    int *dequantised; /* for each original tensor, its float form or NO_TENSOR */
    node item;
} site;

static const tensor *tensor_at(const site *state, int index)
{
    return &state->build->model->tensors[index];
}

/* Gives a new tensor the type and quantisation of another. */
static int typed_like(site *state, int index, int other)
{
    if (index != NO_TENSOR) {
        state->build->model->tensors[index].type = tensor_at(state, other)->type;
        state->build->model->tensors[index].quantisation = tensor_at(state, other)->quantisation;
    }
    return index;
}

/* There is no operator that only copies, so a reshape stands in. */
static bool lower_identity(site *state, shape form)
{
    int32_t dims[MAX_RANK];
    int open = 0, x = state->item.inputs[0];
    for (int i = 0; i < form.rank; i++) {
        dims[i] = (int32_t)form.dims[i];
        open += form.dims[i] == UNKNOWN;
    }
    int target = open > 1
                     ? build_node(state->build, OP_SHAPE, &x, 1, &(attributes){.type = DTYPE_I32})
                     : build_constant(state->build, NULL, DTYPE_I32, SHAPE(form.rank), dims);
    return lowering_append_binary(state->work, OP_RESHAPE, x, target, state->item.output);
}

/* Takes SAME padding, or none, where that does what the explicit padding does. */
static void simplify_padding(site *state, shape form)
{
    window *frame = &state->item.attributes.window;
    bool is_none = true, is_same = true;
    for (int i = 0; i < 2; i++) {
        int64_t length = form.dims[i + 1], stride = frame->stride[i], reach = frame->size[i];
        if (op_has(state->item.op, TRAIT_HAS_WEIGHTS))
            reach =
                (tensor_at(state, state->item.inputs[1])->shape.dims[i] - 1) * frame->dilation[i] +
                1;
        int64_t total = stride == 1 ? reach - 1 : MAX(reach - 1 - (length - 1) % stride, 0);
        is_none = is_none && frame->before[i] == 0 && frame->after[i] == 0;
        is_same = is_same && (stride == 1 || length != UNKNOWN) && frame->before[i] == total / 2 &&
                  frame->after[i] == total - total / 2;
    }
    if (is_none || is_same)
        frame->padding = is_none ? PADDING_VALID : PADDING_SAME;
}

/* The fraction of a window at `position` of axis `i` that lies inside the picture. */
static double fraction_inside(const window *frame, int i, int64_t position, int64_t length)
{
    int64_t begin = position * frame->stride[i] - frame->before[i];
    int64_t cells = MIN(begin + frame->size[i], length) - MAX(begin, 0);
    return (double)MAX(cells, 1) / frame->size[i];
}

/* After PAD an average counts the padded cells, so it is scaled back up near the edges. */
static bool lower_padded_average(site *state, shape form, shape result)
{
    if (form.dims[1] == UNKNOWN || form.dims[2] == UNKNOWN)
        return FAIL(state->build->error, CNN_ERROR_UNSUPPORTED,
                    "it needs a fixed size; give --input-shape");
    int factors = build_constant(state->build, NULL, DTYPE_F32,
                                 SHAPE(1, result.dims[1], result.dims[2], 1), NULL);
    if (factors == NO_TENSOR)
        return false;
    const window *frame = &state->item.attributes.window;
    float *factor = (float *)tensor_at(state, factors)->data;
    for (int64_t row = 0; row < result.dims[1]; row++)
        for (int64_t column = 0; column < result.dims[2]; column++)
            *factor++ = (float)(1 / (fraction_inside(frame, 0, row, form.dims[1]) *
                                     fraction_inside(frame, 1, column, form.dims[2])));
    int average =
        build_node(state->build, OP_AVERAGE_POOL, state->item.inputs, 1, &state->item.attributes);
    return lowering_append_binary(state->work, OP_MULTIPLY, average, factors, state->item.output);
}

static bool lower_padding(site *state, shape form, shape result)
{
    node *item = &state->item;
    window *frame = &item->attributes.window;
    int32_t amounts[4][2] = {
        {0, 0}, {frame->before[0], frame->after[0]}, {frame->before[1], frame->after[1]}, {0, 0}};
    int inputs[] = {item->inputs[0],
                    build_constant(state->build, NULL, DTYPE_I32, SHAPE(4, 2), amounts)};
    attributes fill = {.alpha = item->op == OP_MAX_POOL ? -FLT_MAX : 0};
    item->inputs[0] =
        typed_like(state, build_node(state->build, OP_PAD, inputs, 2, &fill), inputs[0]);
    frame->padding = PADDING_VALID;
    return item->op == OP_AVERAGE_POOL ? lower_padded_average(state, form, result)
                                       : lowering_append(state->work, &state->item);
}

static bool has_explicit_padding(const node *item)
{
    return op_has(item->op, TRAIT_HAS_WINDOW) &&
           item->attributes.window.padding == PADDING_EXPLICIT;
}

/* `form` and `result` are the shapes of the node's first input and of its output. */
static bool lower_op(site *state, shape form, shape result)
{
    op_kind kind = state->item.op;
    if (op_is_composite(kind))
        return lowering_decompose(state->work, &state->item, form);
    if (kind == OP_IDENTITY || kind == OP_DROPOUT)
        return lower_identity(state, result);
    return has_explicit_padding(&state->item) ? lower_padding(state, form, result)
                                              : lowering_append(state->work, &state->item);
}

static bool has_scale(const tensor *item, float scale, int32_t zero_point)
{
    const quantisation *given = &item->quantisation;
    return given->count == 1 && given->scales[0] == scale && given->zero_points[0] == zero_point;
}

static bool has_integer_kernel(const site *state, const export_rule *rule)
{
    const node *item = &state->item;
    const tensor *output = tensor_at(state, item->output);
    if (rule->integer == INTEGER_NONE || output->quantisation.count != 1 ||
        (output->type != DTYPE_I8 && output->type != DTYPE_U8) ||
        (item->op == OP_AVERAGE_POOL && has_explicit_padding(item)))
        return false;
    bool is_layer = op_has(item->op, TRAIT_HAS_WEIGHTS);
    for (int i = 0; i < MIN(item->input_count, rule->value_inputs); i++) {
        const tensor *input = tensor_at(state, item->inputs[i]);
        int most_scales = is_layer && i == 1 && input->type == DTYPE_I8 ? INT32_MAX : 1;
        bool fits = is_layer && i == 2
                        ? input->type == DTYPE_I32
                        : input->type == output->type && input->quantisation.count >= 1 &&
                              input->quantisation.count <= most_scales;
        if (!fits)
            return false;
    }
    int32_t lowest = output->type == DTYPE_I8 ? INT8_MIN : 0;
    if (rule->integer == INTEGER_UNIT)
        return has_scale(output, 0x1p-8F, lowest);
    return rule->integer != INTEGER_SIGNED || has_scale(output, 0x1p-7F, lowest - INT8_MIN);
}

static int requantised(site *state, int x)
{
    const quantisation *wanted = &tensor_at(state, state->item.output)->quantisation;
    if (has_scale(tensor_at(state, x), wanted->scales[0], wanted->zero_points[0]))
        return x;
    return typed_like(state, build_unary(state->build, OP_QUANTISE, x), state->item.output);
}

static int dequantised(site *state, int x)
{
    const tensor *item = tensor_at(state, x);
    if (item->quantisation.count == 0 && item->type != DTYPE_F16)
        return x;
    if (state->dequantised[x] != NO_TENSOR)
        return state->dequantised[x];
    /* DEQUANTIZE takes no int32, so a bias is converted now. */
    bool is_bias = item->data && item->type == DTYPE_I32;
    int wide = build_unary(state->build, OP_DEQUANTISE, x);
    if (wide == NO_TENSOR)
        return NO_TENSOR;
    graph *model = state->build->model;
    model->tensors[wide].shape = model->tensors[x].shape;
    if (is_bias && !infer_value(&model->nodes[--model->node_count], model->tensors, NULL,
                                &model->memory, state->build->error))
        return NO_TENSOR;
    return state->dequantised[x] = wide;
}

/* Axes and sizes have to be int32. */
static int quantised_form(site *state, int x)
{
    tensor item = *tensor_at(state, x);
    if (item.type != DTYPE_I64)
        return x;
    if (!item.data)
        return build_node(state->build, OP_CAST, &x, 1, &(attributes){.type = DTYPE_I32});
    int index = build_constant(state->build, NULL, DTYPE_I32, item.shape, NULL);
    for (size_t i = 0; index != NO_TENSOR && i < shape_elements(&item.shape); i++)
        element_set_real(DTYPE_I32, (void *)tensor_at(state, index)->data, i,
                         element_real(item.type, item.data, i));
    return index;
}

static bool convert_inputs(site *state, const export_rule *rule, bool in_float)
{
    node *item = &state->item;
    for (int i = 0; i < item->input_count; i++) {
        if (i >= rule->value_inputs)
            item->inputs[i] = quantised_form(state, item->inputs[i]);
        else if (in_float)
            item->inputs[i] = dequantised(state, item->inputs[i]);
        else if (rule->integer == INTEGER_SAME)
            item->inputs[i] = requantised(state, item->inputs[i]);
        if (item->inputs[i] == NO_TENSOR)
            return false;
    }
    return true;
}

static bool lower_node(site *state)
{
    node *item = &state->item;
    const tensor *x = tensor_at(state, item->inputs[0]);
    shape form = x->shape, result = tensor_at(state, item->output)->shape;
    if (x->type == DTYPE_F64 && item->op != OP_CAST)
        return FAIL(state->build->error, CNN_ERROR_UNSUPPORTED, "LiteRT cannot compute in float64");
    if (item->op == OP_DEQUANTISE && x->type == DTYPE_F32)
        item->op = OP_IDENTITY;
    if (has_explicit_padding(item))
        simplify_padding(state, form);

    const export_rule *rule = tflite_export_rule(item->op);
    bool in_float = rule->integer != INTEGER_AS_IS && !has_integer_kernel(state, rule);
    if (!convert_inputs(state, rule, in_float))
        return false;
    int output = item->output;
    if (!in_float || tensor_at(state, output)->quantisation.count == 0)
        return lower_op(state, form, result);

    graph *model = state->build->model;
    const char *name = state->build->scope =
        region_format(&model->memory, state->build->error, "%s/step_%d", state->build->scope,
                      model->tensor_count);
    int real =
        name ? graph_add_tensor(model, name, DTYPE_F32, result, state->build->error) : NO_TENSOR;
    item->output = real;
    if (real == NO_TENSOR || !lower_op(state, form, result))
        return false;
    node back = {.op = OP_QUANTISE, .input_count = 1, .inputs = &real, .output = output};
    return lowering_append(state->work, &back);
}

static bool lower_step(lowering *work, node *item)
{
    return lower_node(&(site){work, &work->build, work->user, *item});
}

static bool lower_nodes(graph *model, cnn_error *error)
{
    int *dequantised = memory_new((size_t)model->tensor_count, sizeof *dequantised, error);
    for (int i = 0; dequantised && i < model->tensor_count; i++)
        dequantised[i] = NO_TENSOR;
    bool ok = dequantised && lowering_walk(model, lower_step, dequantised, error);
    free(dequantised);
    return ok;
}

bool tflite_lower(graph *model, cnn_error *error)
{
    for (int i = 0; i < model->input_count; i++) {
        const tensor *input = &model->tensors[model->inputs[i]];
        if (input->shape.rank == UNKNOWN)
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "a .tflite file needs the shape of the input '%s'; give --input-shape",
                        input->name);
    }
    return pass_drop_identities(model, error) && pass_prune(model, error) &&
           infer_graph(model, error) && lower_nodes(model, error) && infer_graph(model, error);
}
