/* Rewrites a graph into nodes that TensorFlow Lite has: spells out the others, turns explicit
 * padding into PAD, and converts values where an operator cannot take them as they are.
 * Functions that return an int give a tensor, or NO_TENSOR with the error set. */
#include "formats/tflite/export.h"

#include "base/size.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <float.h>
#include <math.h>

typedef struct lowering {
    graph *model;
    region *scratch;
    int *widened; /* for each original tensor, its float form or NO_TENSOR */
    cnn_error *error;
    node item; /* the node in hand, on its way to being appended again */
} lowering;

static const tensor *tensor_at(const lowering *state, int index)
{
    return &state->model->tensors[index];
}

static const char *helper_name(lowering *state)
{
    return region_format(state->scratch, state->error, "%s/step_%d",
                         tensor_at(state, state->item.output)->name, state->model->tensor_count);
}

static int constant(lowering *state, dtype type, shape form, const void *data)
{
    const char *name = helper_name(state);
    return name ? graph_add_constant(state->model, name, type, form, data, state->error)
                : NO_TENSOR;
}

static int scalar(lowering *state, float value)
{
    return constant(state, DTYPE_F32, (shape){0}, &value);
}

static int step(lowering *state, op_kind op, const int *inputs, int count,
                const attributes *settings)
{
    const char *name = helper_name(state);
    return name ? graph_add_node(state->model, op, name, inputs, count, settings, state->error)
                : NO_TENSOR;
}

static int unary(lowering *state, op_kind op, int x)
{
    return step(state, op, &x, 1, NULL);
}

static int binary(lowering *state, op_kind op, int a, int b)
{
    return step(state, op, (int[]){a, b}, 2, NULL);
}

/* Gives a new tensor the type and quantisation of another. */
static int typed_like(lowering *state, int index, int other)
{
    if (index != NO_TENSOR) {
        state->model->tensors[index].type = tensor_at(state, other)->type;
        state->model->tensors[index].quantisation = tensor_at(state, other)->quantisation;
    }
    return index;
}

static bool append(lowering *state)
{
    for (int i = 0; i < state->item.input_count; i++)
        if (state->item.inputs[i] == NO_TENSOR)
            return false;
    return graph_append_node(state->model, &state->item, state->error);
}

/* Makes the output of the node in hand with another op. */
static bool replace(lowering *state, op_kind op, int a, int b)
{
    int inputs[] = {a, b};
    node item = {.op = op, .input_count = 2, .inputs = inputs, .output = state->item.output};
    return a != NO_TENSOR && b != NO_TENSOR && graph_append_node(state->model, &item, state->error);
}

static bool lower_batch_norm(lowering *state)
{
    const int *in = state->item.inputs;
    int variance = binary(state, OP_ADD, in[4], scalar(state, state->item.attributes.alpha));
    int factor = binary(state, OP_MULTIPLY, in[1], unary(state, OP_RSQRT, variance));
    int shift = binary(state, OP_SUBTRACT, in[2], binary(state, OP_MULTIPLY, in[3], factor));
    return replace(state, OP_ADD, binary(state, OP_MULTIPLY, in[0], factor), shift);
}

static bool require_fixed(lowering *state, int64_t length)
{
    return length != UNKNOWN ||
           FAIL(state->error, CNN_ERROR_UNSUPPORTED, "it needs a fixed size; give --input-shape");
}

static bool lower_standardise(lowering *state, shape form)
{
    int32_t list[MAX_RANK];
    double elements = 1;
    for (int i = 1; i < form.rank; i++) {
        if (!require_fixed(state, form.dims[i]))
            return false;
        list[i - 1] = i;
        elements *= (double)form.dims[i];
    }
    const attributes keep = {.keep_dims = true};
    int x = state->item.inputs[0];
    int axes = constant(state, DTYPE_I32, SHAPE(MAX(form.rank - 1, 0)), list);
    int centred = binary(state, OP_SUBTRACT, x, step(state, OP_MEAN, (int[]){x, axes}, 2, &keep));
    int variance = step(state, OP_MEAN, (int[]){unary(state, OP_SQUARE, centred), axes}, 2, &keep);
    int least = scalar(state, (float)(state->item.attributes.alpha / sqrt(elements)));
    return replace(state, OP_DIVIDE, centred,
                   binary(state, OP_MAXIMUM, unary(state, OP_SQRT, variance), least));
}

/* There is no operator that only copies, so a reshape stands in. */
static bool lower_identity(lowering *state, shape form)
{
    int32_t dims[MAX_RANK];
    int open = 0, x = state->item.inputs[0];
    for (int i = 0; i < form.rank; i++) {
        dims[i] = (int32_t)form.dims[i];
        open += form.dims[i] == UNKNOWN;
    }
    int target = open > 1 ? step(state, OP_SHAPE, &x, 1, &(attributes){.type = DTYPE_I32})
                          : constant(state, DTYPE_I32, SHAPE(form.rank), dims);
    return replace(state, OP_RESHAPE, x, target);
}

/* Takes SAME padding, or none, where that does what the explicit padding does. */
static void simplify_padding(lowering *state, shape form)
{
    window *frame = &state->item.attributes.window;
    bool is_pool = state->item.op == OP_MAX_POOL || state->item.op == OP_AVERAGE_POOL;
    bool is_none = true, is_same = true;
    for (int i = 0; i < 2; i++) {
        int64_t length = form.dims[i + 1], stride = frame->stride[i], reach = frame->size[i];
        if (!is_pool)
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

/* The share of a window at `position` of axis `i` that lies inside the picture. */
static double share_inside(const window *frame, int i, int64_t position, int64_t length)
{
    int64_t begin = position * frame->stride[i] - frame->before[i];
    int64_t cells = MIN(begin + frame->size[i], length) - MAX(begin, 0);
    return (double)MAX(cells, 1) / frame->size[i];
}

/* After PAD an average counts the padded cells, so it is scaled back up near the edges. */
static bool lower_padded_average(lowering *state, shape form, shape result)
{
    if (!require_fixed(state, form.dims[1]) || !require_fixed(state, form.dims[2]))
        return false;
    int factors = constant(state, DTYPE_F32, SHAPE(1, result.dims[1], result.dims[2], 1), NULL);
    if (factors == NO_TENSOR)
        return false;
    const window *frame = &state->item.attributes.window;
    float *factor = (float *)tensor_at(state, factors)->data;
    for (int64_t row = 0; row < result.dims[1]; row++)
        for (int64_t column = 0; column < result.dims[2]; column++)
            *factor++ = (float)(1 / (share_inside(frame, 0, row, form.dims[1]) *
                                     share_inside(frame, 1, column, form.dims[2])));
    int average = step(state, OP_AVERAGE_POOL, state->item.inputs, 1, &state->item.attributes);
    return replace(state, OP_MULTIPLY, average, factors);
}

static bool lower_padding(lowering *state, shape form, shape result)
{
    node *item = &state->item;
    window *frame = &item->attributes.window;
    int32_t amounts[4][2] = {
        {0, 0}, {frame->before[0], frame->after[0]}, {frame->before[1], frame->after[1]}, {0, 0}};
    int inputs[] = {item->inputs[0], constant(state, DTYPE_I32, SHAPE(4, 2), amounts)};
    attributes fill = {.alpha = item->op == OP_MAX_POOL ? -FLT_MAX : 0};
    item->inputs[0] = typed_like(state, step(state, OP_PAD, inputs, 2, &fill), inputs[0]);
    frame->padding = PADDING_VALID;
    return item->op == OP_AVERAGE_POOL ? lower_padded_average(state, form, result) : append(state);
}

static bool has_explicit_padding(const node *item)
{
    return item->op <= OP_AVERAGE_POOL && item->op != OP_DENSE &&
           item->attributes.window.padding == PADDING_EXPLICIT;
}

/* `form` and `result` are the shapes of the node's first input and of its output. */
static bool lower_op(lowering *state, shape form, shape result)
{
    op_kind op = state->item.op;
    if (op == OP_BATCH_NORM)
        return lower_batch_norm(state);
    if (op == OP_STANDARDISE)
        return lower_standardise(state, form);
    if (op == OP_IDENTITY || op == OP_DROPOUT)
        return lower_identity(state, result);
    return has_explicit_padding(&state->item) ? lower_padding(state, form, result) : append(state);
}

static bool has_steps(const tensor *item, float scale, int32_t zero_point)
{
    const quantisation *steps = &item->quantisation;
    return steps->count == 1 && steps->scales[0] == scale && steps->zero_points[0] == zero_point;
}

static bool has_integer_kernel(const lowering *state, const export_rule *rule)
{
    const node *item = &state->item;
    const tensor *output = tensor_at(state, item->output);
    if (rule->integer == INTEGER_NONE || output->quantisation.count != 1 ||
        (output->type != DTYPE_I8 && output->type != DTYPE_U8) ||
        (item->op == OP_AVERAGE_POOL && has_explicit_padding(item)))
        return false;
    bool is_layer = item->op <= OP_DENSE;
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
        return has_steps(output, 0x1p-8F, lowest);
    return rule->integer != INTEGER_SIGNED || has_steps(output, 0x1p-7F, lowest - INT8_MIN);
}

static int requantised(lowering *state, int x)
{
    const quantisation *wanted = &tensor_at(state, state->item.output)->quantisation;
    if (has_steps(tensor_at(state, x), wanted->scales[0], wanted->zero_points[0]))
        return x;
    return typed_like(state, unary(state, OP_QUANTISE, x), state->item.output);
}

static int widened(lowering *state, int x)
{
    const tensor *item = tensor_at(state, x);
    if (item->quantisation.count == 0 && item->type != DTYPE_F16)
        return x;
    if (state->widened[x] != NO_TENSOR)
        return state->widened[x];
    /* DEQUANTIZE takes no int32, so a bias is converted now. */
    bool is_bias = item->data && item->type == DTYPE_I32;
    int wide = unary(state, OP_DEQUANTISE, x);
    if (wide == NO_TENSOR)
        return NO_TENSOR;
    graph *model = state->model;
    model->tensors[wide].shape = model->tensors[x].shape;
    if (is_bias && !infer_value(&model->nodes[--model->node_count], model->tensors, NULL,
                                &model->memory, state->error))
        return NO_TENSOR;
    return state->widened[x] = wide;
}

/* Axes and sizes have to be int32. */
static int narrowed(lowering *state, int x)
{
    tensor item = *tensor_at(state, x);
    if (item.type != DTYPE_I64)
        return x;
    if (!item.data)
        return step(state, OP_CAST, &x, 1, &(attributes){.type = DTYPE_I32});
    int index = constant(state, DTYPE_I32, item.shape, NULL);
    for (size_t i = 0; index != NO_TENSOR && i < shape_elements(&item.shape); i++)
        element_set_real(DTYPE_I32, (void *)tensor_at(state, index)->data, i,
                         element_real(item.type, item.data, i));
    return index;
}

static bool convert_inputs(lowering *state, const export_rule *rule, bool in_float)
{
    node *item = &state->item;
    for (int i = 0; i < item->input_count; i++) {
        if (i >= rule->value_inputs)
            item->inputs[i] = narrowed(state, item->inputs[i]);
        else if (in_float)
            item->inputs[i] = widened(state, item->inputs[i]);
        else if (rule->integer == INTEGER_SAME)
            item->inputs[i] = requantised(state, item->inputs[i]);
        if (item->inputs[i] == NO_TENSOR)
            return false;
    }
    return true;
}

static bool lower_node(lowering *state)
{
    node *item = &state->item;
    const tensor *x = tensor_at(state, item->inputs[0]);
    shape form = x->shape, result = tensor_at(state, item->output)->shape;
    if (x->type == DTYPE_F64 && item->op != OP_CAST)
        return FAIL(state->error, CNN_ERROR_UNSUPPORTED, "LiteRT cannot compute in float64");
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

    const char *name = helper_name(state);
    int real =
        name ? graph_add_tensor(state->model, name, DTYPE_F32, result, state->error) : NO_TENSOR;
    item->output = real;
    if (real == NO_TENSOR || !lower_op(state, form, result))
        return false;
    node back = {.op = OP_QUANTISE, .input_count = 1, .inputs = &real, .output = output};
    return graph_append_node(state->model, &back, state->error);
}

static bool lower_nodes(graph *model, region *scratch, cnn_error *error)
{
    int count = model->node_count;
    node *nodes = region_copy(scratch, model->nodes, (size_t)count * sizeof *nodes, error);
    lowering state = {model, scratch, NULL, error};
    state.widened = region_new(scratch, (size_t)model->tensor_count, sizeof(int), error);
    if (!nodes || !state.widened)
        return false;
    for (int i = 0; i < model->tensor_count; i++)
        state.widened[i] = NO_TENSOR;

    model->node_count = 0;
    for (int i = 0; i < count; i++) {
        state.item = nodes[i];
        if (!lower_node(&state))
            return FAIL_IN(error, "node '%s'", model->tensors[nodes[i].output].name);
    }
    return true;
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
    region scratch = {0};
    bool ok = pass_drop_identities(model, error) && pass_prune(model, error) &&
              infer_graph(model, error) && lower_nodes(model, &scratch, error) &&
              infer_graph(model, error);
    region_free(&scratch);
    return ok;
}
