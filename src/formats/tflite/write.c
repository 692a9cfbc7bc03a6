/* From a lowered graph to the tensors and operators of a .tflite file.
 * Functions that return an int give a tensor of the file, or NO_TENSOR with the error set. */
#include "formats/tflite/tflite.h"

#include "base/half.h"
#include "base/size.h"
#include "formats/tflite/export.h"
#include "formats/tflite/metadata.h"
#include "ops/op.h"
#include "passes/edit.h"

#include <math.h>
#include <stdlib.h>

/* What is known of one tensor of the graph. */
typedef struct exported {
    int index;          /* in the file, or NO_TENSOR before its first use */
    int uses;           /* by nodes, and as an output */
    const node *reader; /* one of the nodes that use it */
    /* Set where it is the DEQUANTISE of a constant. That is written when it is used, since
     * weights need another layout. */
    const tensor *compact;
} exported;

typedef struct exporter {
    const graph *model;
    exported *tensors;
    tflite_subgraph file;
    size_t tensor_room, operator_room;
    region memory;
    cnn_error *error;
} exporter;

static bool copy_ints(exporter *state, const int32_t *items, int count, tflite_ints *list)
{
    size_t size = (size_t)count * sizeof *items;
    *list = (tflite_ints){region_copy(&state->memory, items, size, state->error), count};
    return list->items != NULL;
}

static int add_tensor(exporter *state, const tensor *source)
{
    tflite_subgraph *file = &state->file;
    if (!source->name ||
        !memory_reserve(&file->tensors, &state->tensor_room, (size_t)file->tensor_count + 1,
                        sizeof *file->tensors, state->error))
        return NO_TENSOR;
    tflite_tensor *item = &file->tensors[file->tensor_count];
    *item = (tflite_tensor){.name = source->name,
                            .type = tflite_type_number(source->type),
                            .quantisation = source->quantisation};
    if (source->data)
        item->data = (bytes){source->data, tensor_bytes(source)};
    int32_t initial[MAX_RANK], open[MAX_RANK];
    int rank = source->shape.rank;
    for (int i = 0; i < rank; i++) {
        open[i] = (int32_t)source->shape.dims[i];
        initial[i] = open[i] == UNKNOWN ? 1 : open[i];
    }
    if (!copy_ints(state, initial, rank, &item->shape) ||
        (!shape_is_known(&source->shape) && !copy_ints(state, open, rank, &item->signature)))
        return NO_TENSOR;
    return file->tensor_count++;
}

/* A tensor with no counterpart in the graph, named after the one that it serves. */
static int add_helper(exporter *state, int owner, const char *role, tensor item)
{
    item.name = region_format(&state->memory, state->error, "%s/%s_%d",
                              state->model->tensors[owner].name, role, state->file.tensor_count);
    return add_tensor(state, &item);
}

/* `value` is copied. */
static int add_small_constant(exporter *state, int owner, const char *role, tensor item,
                              const void *value)
{
    item.data = region_copy(&state->memory, value, tensor_bytes(&item), state->error);
    return item.data ? add_helper(state, owner, role, item) : NO_TENSOR;
}

/* Returns `output`. */
static int add_operator(exporter *state, const export_rule *rule, const int32_t *inputs, int count,
                        int32_t output, const tflite_options *options)
{
    tflite_subgraph *file = &state->file;
    for (int i = 0; i < count; i++)
        if (inputs[i] == NO_TENSOR)
            return NO_TENSOR;
    tflite_operator item = {.code.builtin = rule->builtin, .options = *options};
    if (output == NO_TENSOR || !copy_ints(state, inputs, count, &item.inputs) ||
        !copy_ints(state, &output, 1, &item.outputs) ||
        !memory_reserve(&file->operators, &state->operator_room, (size_t)file->operator_count + 1,
                        sizeof item, state->error))
        return NO_TENSOR;
    item.code.version = tflite_operator_version(file, &item, rule->int8_version);
    file->operators[file->operator_count++] = item;
    return output;
}

static int add_dequantise(exporter *state, int32_t input, int32_t output)
{
    return add_operator(state, tflite_export_rule(OP_DEQUANTISE), &input, 1, output,
                        &(tflite_options){0});
}

static int export_tensor(exporter *state, int index)
{
    exported *item = &state->tensors[index];
    if (item->index != NO_TENSOR)
        return item->index;
    item->index = add_tensor(state, &state->model->tensors[index]);
    if (item->compact)
        item->index = add_dequantise(state, add_tensor(state, item->compact), item->index);
    return item->index;
}

/* The shape of weights in the file: OHWI, 1HWO or OI. */
static shape weights_shape(op_kind kind, const shape *form)
{
    const int64_t *dims = form->dims;
    if (kind == OP_DEPTHWISE)
        return SHAPE(1, dims[0], dims[1], dims[2] * dims[3]);
    return kind == OP_CONV ? SHAPE(dims[3], dims[0], dims[1], dims[2]) : SHAPE(dims[1], dims[0]);
}

static int export_computed_weights(exporter *state, const node *item, tensor turned)
{
    int32_t values[4] = {turned.shape.rank - 1, 0, 1, 2};
    for (int i = 0; item->op == OP_DEPTHWISE && i < 4; i++)
        values[i] = (int32_t)turned.shape.dims[i];
    int32_t inputs[2] = {export_tensor(state, item->inputs[1])};
    tensor list = {.type = DTYPE_I32, .shape = SHAPE(turned.shape.rank)};
    inputs[1] = add_small_constant(state, item->output, "layout", list, values);
    return add_operator(
        state, tflite_export_rule(item->op == OP_DEPTHWISE ? OP_RESHAPE : OP_TRANSPOSE), inputs, 2,
        add_helper(state, item->output, "weights", turned), &(tflite_options){0});
}

/* Whether the scales go by output channel, as they have to. */
static bool has_channel_scales(op_kind kind, const tensor *weights)
{
    const shape *form = &weights->shape;
    int axis = weights->quantisation.axis;
    if (kind == OP_DEPTHWISE)
        return axis >= 2 && weights->quantisation.count == form->dims[2] * form->dims[3];
    return axis == form->rank - 1 && weights->quantisation.count == form->dims[axis];
}

static int export_weights(exporter *state, const node *item)
{
    const tensor *wide = &state->model->tensors[item->inputs[1]];
    const tensor *compact = state->tensors[item->inputs[1]].compact;
    const tensor *source = compact ? compact : wide;
    shape form = weights_shape(item->op, &wide->shape);
    tensor real = {.type = DTYPE_F32, .shape = form};
    if (!source->data ||
        (source->quantisation.count > 1 && !has_channel_scales(item->op, source))) {
        if (wide->type == DTYPE_F32)
            return export_computed_weights(state, item, real);
        error_set(state->error, CNN_ERROR_UNSUPPORTED,
                  "quantised weights must be constant, with scales that go by output channel");
        return NO_TENSOR;
    }
    tensor turned = *source;
    turned.shape = form;
    turned.quantisation.axis = item->op == OP_DEPTHWISE ? 3 : 0;
    int index = add_tensor(state, &turned);
    if (index != NO_TENSOR && item->op != OP_DEPTHWISE)
        state->file.tensors[index].transposed_rows = shape_product(&form, 1, form.rank);
    return compact ? add_dequantise(state, index, add_helper(state, item->output, "weights", real))
                   : index;
}

/* The XNNPACK delegate of TensorFlow 2.19 gives NaN for a float16 filter with a float32 bias. */
static int export_half_bias(exporter *state, int owner, tensor bias)
{
    size_t channels = shape_elements(&bias.shape);
    uint16_t *halves = region_new(&state->memory, channels, sizeof *halves, state->error);
    if (!halves)
        return NO_TENSOR;
    for (size_t i = 0; i < channels; i++) {
        float value = ((const float *)bias.data)[i];
        halves[i] = half_from_float(value);
        if (isinf(half_to_float(halves[i]))) {
            error_set(state->error, CNN_ERROR_UNSUPPORTED,
                      "its bias holds %g, which is too large for float16; use --weights f32",
                      (double)value);
            return NO_TENSOR;
        }
    }
    int stored = add_helper(state, owner, "bias_float16",
                            (tensor){.type = DTYPE_F16, .shape = bias.shape, .data = halves});
    bias.data = NULL;
    return add_dequantise(state, stored, add_helper(state, owner, "bias", bias));
}

/* CONV_2D needs a bias, and an integer one states the product of the two other scales. */
static int export_bias(exporter *state, const node *item)
{
    const tensor *all = state->model->tensors;
    const quantisation *x = &all[item->inputs[0]].quantisation;
    const quantisation *weights = &all[item->inputs[1]].quantisation;
    const tensor *compact = state->tensors[item->inputs[1]].compact;
    bool is_half = compact && compact->type == DTYPE_F16;
    if (is_half && item->input_count > 2 && is_float_constant(&all[item->inputs[2]]))
        return export_half_bias(state, item->output, all[item->inputs[2]]);
    if (item->input_count > 2 && (x->count == 0 || all[item->inputs[2]].quantisation.count > 0))
        return export_tensor(state, item->inputs[2]);

    const shape *result = &all[item->output].shape;
    tensor bias = {.type = x->count > 0 ? DTYPE_I32 : DTYPE_F32,
                   .shape = SHAPE(result->dims[result->rank - 1])};
    size_t channels = shape_elements(&bias.shape);
    const int32_t *zeros = region_new(&state->memory, channels, sizeof *zeros, state->error);
    float *scales = region_new(&state->memory, channels, sizeof *scales, state->error);
    if (!zeros || !scales)
        return NO_TENSOR;
    bias.data = item->input_count > 2 ? all[item->inputs[2]].data : zeros;
    if (x->count > 0) {
        for (int i = 0; i < weights->count; i++)
            scales[i] = x->scales[0] * weights->scales[i];
        bias.quantisation = (quantisation){weights->count, 0, scales, zeros};
    }
    return is_half && x->count == 0 ? export_half_bias(state, item->output, bias)
                                    : add_helper(state, item->output, "bias", bias);
}

static int export_pad_value(exporter *state, const node *item)
{
    const tensor *x = &state->model->tensors[item->inputs[0]];
    double value = item->attributes.alpha, stored;
    if (x->quantisation.count > 0)
        value = round(value / x->quantisation.scales[0]) + x->quantisation.zero_points[0];
    element_set_real(x->type, &stored, 0, value);
    tensor fill = {.type = x->type, .quantisation = x->quantisation};
    return add_small_constant(state, item->output, "value", fill, &stored);
}

static tflite_options options_of(const graph *model, const node *item)
{
    const attributes *from = &item->attributes;
    const tensor *x = &model->tensors[item->inputs[0]], *y = &model->tensors[item->output];
    tflite_options options = {
        .padding = from->window.padding == PADDING_SAME ? TFLITE_SAME : TFLITE_VALID,
        .keep_dims = item->op == OP_DENSE ? x->shape.rank != 2 : from->keep_dims != 0,
        .axis = from->axis < 0 ? from->axis + y->shape.rank : from->axis,
        .count = item->input_count,
        .radius = from->radius,
        .input_type = tflite_type_number(x->type),
        .output_type = tflite_type_number(y->type),
        .begin_mask = from->begin_mask,
        .end_mask = from->end_mask,
        .ellipsis_mask = from->ellipsis_mask,
        .new_axis_mask = from->new_axis_mask,
        .shrink_mask = from->shrink_mask,
        .align_corners = from->align_corners != 0,
        .half_pixel_centers = from->half_pixel_centers != 0,
        .alpha = from->alpha,
        .beta = item->op == OP_SOFTMAX ? 1 : from->beta,
        .bias = from->bias,
    };
    for (int i = 0; i < 2; i++) {
        options.size[i] = from->window.size[i];
        options.stride[i] = from->window.stride[i];
        options.dilation[i] = MAX(from->window.dilation[i], 1);
    }
    if (item->op == OP_DEPTHWISE)
        options.depth_multiplier = (int32_t)model->tensors[item->inputs[1]].shape.dims[3];
    return options;
}

/* Fills `inputs`, which has room for two more than the node has. Returns their number. */
static int export_inputs(exporter *state, const node *item, int32_t *inputs, export_rule *rule,
                         tflite_options *options)
{
    inputs[0] = export_tensor(state, item->inputs[0]);
    if (op_has(item->op, TRAIT_HAS_WEIGHTS)) {
        inputs[1] = export_weights(state, item);
        inputs[2] = inputs[1] == NO_TENSOR ? NO_TENSOR : export_bias(state, item);
        return 3;
    }
    int count = item->input_count;
    if (item->op == OP_SQUEEZE && count > 1) {
        const tensor *axes = &state->model->tensors[item->inputs[1]];
        options->dims = (tflite_ints){axes->data, (int)shape_elements(&axes->shape)};
        if (!axes->data) {
            error_set(state->error, CNN_ERROR_UNSUPPORTED, "the axes must be constant");
            inputs[0] = NO_TENSOR;
        }
        return 1;
    }
    for (int i = 1; i < count; i++)
        inputs[i] = export_tensor(state, item->inputs[i]);
    if (item->op == OP_RESHAPE && state->model->tensors[item->inputs[1]].data) {
        const tensor *sizes = &state->model->tensors[item->inputs[1]];
        options->dims = (tflite_ints){sizes->data, (int)shape_elements(&sizes->shape)};
    }
    if (item->op == OP_ARG_MAX || item->op == OP_EXPAND_DIMS)
        inputs[count++] = add_small_constant(state, item->output, "axis",
                                             (tensor){.type = DTYPE_I32}, &item->attributes.axis);
    if (item->op == OP_PAD && item->attributes.alpha != 0) {
        rule->builtin = BUILTIN_PADV2;
        inputs[count++] = export_pad_value(state, item);
    }
    return count;
}

/* The ReLU or ReLU6 that alone reads the node's result and can become part of it, or NULL. */
static const node *activation_after(const exporter *state, const node *item)
{
    const exported *result = &state->tensors[item->output];
    const node *next = result->reader;
    const tensor *all = state->model->tensors;
    if (!tflite_export_rule(item->op)->fuses || result->uses != 1 || !next ||
        (next->op != OP_RELU && next->op != OP_RELU6))
        return NULL;
    return all[next->output].type == all[item->output].type ? next : NULL;
}

static bool export_node(exporter *state, const node *item)
{
    const tensor *x = &state->model->tensors[item->inputs[0]];
    if (state->tensors[item->output].index != NO_TENSOR)
        return true; /* it was fused */
    if (item->op == OP_DEQUANTISE && x->data) {
        state->tensors[item->output].compact = x;
        return true;
    }
    export_rule rule = *tflite_export_rule(item->op);
    if (!rule.value_inputs)
        return FAIL(state->error, CNN_ERROR_UNSUPPORTED,
                    "'%s' (%s) has no operator in TensorFlow Lite",
                    state->model->tensors[item->output].name, op_of(item->op)->name);
    tflite_options options = options_of(state->model, item);
    int32_t *inputs =
        region_new(&state->memory, (size_t)item->input_count + 2, sizeof *inputs, state->error);
    if (!inputs)
        return false;
    int count = export_inputs(state, item, inputs, &rule, &options);
    const node *activation = activation_after(state, item);
    if (activation)
        options.activation = activation->op == OP_RELU ? FUSED_RELU : FUSED_RELU6;
    int output = export_tensor(state, activation ? activation->output : item->output);
    return add_operator(state, &rule, inputs, count, output, &options) != NO_TENSOR;
}

static bool export_io(exporter *state, const int *ends, int count, tflite_ints *list)
{
    int32_t *items = region_new(&state->memory, (size_t)count, sizeof *items, state->error);
    *list = (tflite_ints){items, count};
    for (int i = 0; items && i < count; i++) {
        items[i] = export_tensor(state, ends[i]);
        if (items[i] == NO_TENSOR)
            return false;
    }
    return items != NULL;
}

static bool survey(exporter *state)
{
    const graph *model = state->model;
    state->tensors =
        region_new(&state->memory, (size_t)model->tensor_count, sizeof(exported), state->error);
    if (!state->tensors)
        return false;
    for (int i = 0; i < model->tensor_count; i++)
        state->tensors[i].index = NO_TENSOR;
    for (int i = 0; i < model->output_count; i++)
        state->tensors[model->outputs[i]].uses++;
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        if (model->tensors[item->output].shape.rank == UNKNOWN)
            return FAIL(state->error, CNN_ERROR_UNSUPPORTED,
                        "the rank of '%s' depends on the input's size; give --input-shape",
                        model->tensors[item->output].name);
        for (int j = 0; j < item->input_count; j++) {
            state->tensors[item->inputs[j]].uses++;
            state->tensors[item->inputs[j]].reader = item;
        }
    }
    return true;
}

static bool export_graph(exporter *state)
{
    const graph *model = state->model;
    if (!survey(state) || !export_io(state, model->inputs, model->input_count, &state->file.inputs))
        return false;
    for (int i = 0; i < model->node_count; i++)
        if (!export_node(state, &model->nodes[i]))
            return FAIL_IN(state->error, "node '%s'", model->tensors[model->nodes[i].output].name);
    return export_io(state, model->outputs, model->output_count, &state->file.outputs);
}

static bool write_file(const graph *model, bool with_metadata, buffer *out, cnn_error *error)
{
    graph *lowered = graph_copy(model, false, error);
    exporter state = {.model = lowered, .error = error};
    buffer metadata = {0};
    bool ok = lowered && tflite_lower(lowered, error) && export_graph(&state) &&
              (!with_metadata || tflite_metadata_encode(lowered, &metadata, error)) &&
              tflite_encode(&state.file, (bytes){metadata.data, metadata.size}, out, error) &&
              (metadata.size == 0 || tflite_metadata_append_labels(lowered, out, error));
    buffer_free(&metadata);
    free(state.file.tensors);
    free(state.file.operators);
    region_free(&state.memory);
    graph_free(lowered);
    return ok;
}

bool tflite_write(const graph *model, buffer *out, cnn_error *error)
{
    return write_file(model, false, out, error);
}

bool tflite_write_with_metadata(const graph *model, buffer *out, cnn_error *error)
{
    return write_file(model, true, out, error);
}
