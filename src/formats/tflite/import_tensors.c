/* Makes the graph's tensors and nodes for the operator that is being read. */
#include "formats/tflite/importer.h"

#include "base/size.h"
#include "formats/tflite/transpose.h"

static dtype type_of(const tflite_tensor *source)
{
    return tflite_type_of(source->type)->ours;
}

/* Old converters left ranges on float tensors too; they mean nothing. */
static bool is_quantised(const tflite_tensor *source)
{
    bool is_bias = source->type == TFLITE_INT32 && source->data.size > 0;
    return source->quantisation.count > 0 &&
           (source->type == TFLITE_INT8 || source->type == TFLITE_UINT8 || is_bias);
}

static int copy_quantisation(importer *state, int index, const tflite_tensor *source)
{
    if (index == NO_TENSOR || !is_quantised(source))
        return index;
    quantisation mapping = source->quantisation;
    size_t count = (size_t)mapping.count;
    region *memory = &state->model->memory;
    mapping.scales = region_copy(memory, mapping.scales, count * sizeof(float), state->error);
    mapping.zero_points =
        region_copy(memory, mapping.zero_points, count * sizeof(int32_t), state->error);
    if (!mapping.scales || !mapping.zero_points)
        return NO_TENSOR;
    mapping.axis = count > 1 ? mapping.axis : 0;
    state->model->tensors[index].type = type_of(source);
    state->model->tensors[index].quantisation = mapping;
    return index;
}

/* Borrows the file's data where it is aligned. */
static int add_constant(importer *state, const tflite_tensor *source, shape form)
{
    dtype type = type_of(source);
    const uint8_t *data = source->data.data;
    bool borrow = data && (uintptr_t)data % dtype_size(type) == 0;
    int index =
        borrow ? graph_add_tensor(state->model, source->name, type, form, state->error)
               : graph_add_constant(state->model, source->name, type, form, data, state->error);
    if (borrow && index != NO_TENSOR)
        state->model->tensors[index].data = data;
    return copy_quantisation(state, index, source);
}

int import_tensor(importer *state, int32_t index)
{
    imported *item = &state->tensors[index];
    const tflite_tensor *stated = &state->subgraph->tensors[index];
    if (item->value != NO_TENSOR)
        return item->value;
    if (item->source && item->source != stated) {
        imported *compact = &state->tensors[item->source - state->subgraph->tensors];
        if (compact->value == NO_TENSOR)
            compact->value = add_constant(state, item->source, tflite_initial_shape(item->source));
        item->value = graph_add_node(state->model, OP_DEQUANTISE, stated->name, &compact->value, 1,
                                     NULL, state->error);
        return item->value;
    }
    shape form = tflite_initial_shape(stated);
    if (stated->data.size == 0 && shape_elements(&form) > 0)
        return IMPORT_FAIL(state, CNN_ERROR_UNSUPPORTED, "'%s' is a variable", stated->name);
    item->value = add_constant(state, stated, form);
    return item->value;
}

int import_feed(importer *state, int32_t index)
{
    const tflite_tensor *stated = &state->subgraph->tensors[index];
    int input = graph_add_input(state->model, stated->name, type_of(stated),
                                tflite_open_shape(stated), state->error);
    state->tensors[index].source = NULL;
    state->tensors[index].value = copy_quantisation(state, input, stated);
    return state->tensors[index].value;
}

const tflite_tensor *import_stated(const importer *state, int which)
{
    return tflite_tensor_at(state->subgraph, state->current->inputs, which);
}

int import_input(importer *state, int which)
{
    if (!import_stated(state, which))
        return IMPORT_FAIL(state, CNN_ERROR_INVALID, "input %d is missing", which);
    return import_tensor(state, state->current->inputs.items[which]);
}

int import_real(importer *state, int which)
{
    int x = import_input(state, which);
    if (x == NO_TENSOR || !is_quantised(import_stated(state, which)))
        return x;
    return build_unary(state->build, OP_DEQUANTISE, x);
}

/* The file's [1, h, w, in * multiplier] has the order of our [h, w, in, multiplier]. */
static int depthwise_weights(importer *state, const tflite_tensor *source, shape form)
{
    const tflite_tensor *x = import_stated(state, 0);
    int64_t channels = form.dims[3];
    /* LiteRT goes by the input's shape, and converters have written wrong multipliers. */
    int64_t in = x->shape.count == 4 ? x->shape.items[3]
                                     : channels / MAX(state->current->options.depth_multiplier, 1);
    if (form.dims[0] != 1 || in < 1 || channels % in != 0)
        return IMPORT_FAIL(state, CNN_ERROR_INVALID, "a filter of shape %s does not fit the input",
                           shape_format(&form).text);
    int index = add_constant(state, source, SHAPE(form.dims[1], form.dims[2], in, channels / in));
    if (index != NO_TENSOR && source->quantisation.count > 1)
        state->model->tensors[index].quantisation.axis = channels == in ? 2 : 3;
    return index;
}

/* The file has the output channels first, and we have them last. */
static int transposed_weights(importer *state, const tflite_tensor *source, shape form)
{
    shape turned = form;
    for (int i = 0; i < form.rank; i++)
        turned.dims[i] = form.dims[(i + 1) % form.rank];
    dtype type = type_of(source);
    int index = graph_add_constant(state->model, source->name, type, turned, NULL, state->error);
    if (copy_quantisation(state, index, source) == NO_TENSOR)
        return NO_TENSOR;
    tensor *item = &state->model->tensors[index];
    transpose_matrix((void *)item->data, source->data.data, (size_t)form.dims[0],
                     shape_product(&form, 1, form.rank), dtype_size(type));
    if (item->quantisation.count > 1)
        item->quantisation.axis = form.rank - 1;
    return index;
}

static int constant_weights(importer *state, const tflite_tensor *source, int32_t builtin)
{
    shape form = tflite_initial_shape(source);
    int rank = builtin == BUILTIN_CONV_2D || builtin == BUILTIN_DEPTHWISE_CONV_2D ? 4 : 2;
    int channel_axis = builtin == BUILTIN_DEPTHWISE_CONV_2D ? 3 : 0;
    if (form.rank != rank)
        return IMPORT_FAIL(state, CNN_ERROR_INVALID, "the weights have rank %d, not %d", form.rank,
                           rank);
    if (source->quantisation.count > 1 && source->quantisation.axis != channel_axis)
        return IMPORT_FAIL(state, CNN_ERROR_UNSUPPORTED,
                           "the scales of the weights do not go by output channel");
    return builtin == BUILTIN_DEPTHWISE_CONV_2D ? depthwise_weights(state, source, form)
                                                : transposed_weights(state, source, form);
}

static int computed_weights(importer *state, int32_t builtin)
{
    if (builtin == BUILTIN_DEPTHWISE_CONV_2D || is_quantised(import_stated(state, 1)))
        return IMPORT_FAIL(state, CNN_ERROR_UNSUPPORTED, "the weights are not constant");
    int x = import_input(state, 1);
    return builtin == BUILTIN_CONV_2D ? build_transpose(state->build, x, (int32_t[]){1, 2, 3, 0}, 4)
                                      : build_transpose(state->build, x, (int32_t[]){1, 0}, 2);
}

int import_weights(importer *state)
{
    int32_t builtin = state->current->code.builtin;
    imported *item = &state->tensors[state->current->inputs.items[1]];
    if (!item->source)
        return computed_weights(state, builtin);
    if (item->weights == NO_TENSOR || item->weights_builtin != builtin) {
        item->weights = constant_weights(state, item->source, builtin);
        item->weights_builtin = builtin;
    }
    if (import_stated(state, 0)->type == TFLITE_FLOAT32 && item->source->type != TFLITE_FLOAT32)
        return build_unary(state->build, OP_DEQUANTISE, item->weights);
    return item->weights;
}

const int64_t *import_integers(importer *state, int which, int *count)
{
    const tflite_tensor *source = import_stated(state, which);
    if (source->data.size == 0 || source->data.size > TFLITE_MAX_ITEMS ||
        (source->type != TFLITE_INT32 && source->type != TFLITE_INT64)) {
        error_set(state->error, CNN_ERROR_UNSUPPORTED, "'%s' is not a constant list of integers",
                  source->name);
        return NULL;
    }
    size_t size = dtype_size(type_of(source));
    *count = (int)(source->data.size / size);
    int64_t *values = region_new(state->scratch, (size_t)*count, sizeof *values, state->error);
    for (int i = 0; values && i < *count; i++) {
        const uint8_t *at = source->data.data + (size_t)i * size;
        int64_t value = size == sizeof value ? (int64_t)load_u64(at) : (int32_t)load_u32(at);
        values[i] = MAX(MIN(value, INT32_MAX), INT32_MIN);
    }
    return values;
}

static const tflite_tensor *stated_output(const importer *state)
{
    return tflite_tensor_at(state->subgraph, state->current->outputs, state->output);
}

int import_vector(importer *state, const int64_t *values, int count)
{
    int index = build_constant(state->build, NULL, DTYPE_I32, SHAPE(count), NULL);
    for (int i = 0; index != NO_TENSOR && i < count; i++)
        element_set_real(DTYPE_I32, build_data(state->build, index), (size_t)i, (double)values[i]);
    return index;
}

int import_reshaped(importer *state, int x, const int64_t *dims, int rank)
{
    int index = build_binary(state->build, OP_RESHAPE, x, import_vector(state, dims, rank));
    if (index != NO_TENSOR) {
        tensor *tensors = state->model->tensors;
        tensors[index].type = tensors[x].type;
        tensors[index].quantisation = tensors[x].quantisation;
    }
    return index;
}

static int add_output(importer *state, op_kind op, const int *inputs, int count,
                      const attributes *settings)
{
    const tflite_tensor *stated = stated_output(state);
    int index = build_named(state->build, "", op, inputs, count, settings);
    if (index != NO_TENSOR)
        state->model->tensors[index].type = type_of(stated);
    return copy_quantisation(state, index, stated);
}

static int add_real_output(importer *state, op_kind op, const int *inputs, int count,
                           const attributes *settings)
{
    if (!is_quantised(stated_output(state)))
        return add_output(state, op, inputs, count, settings);
    int real = build_node(state->build, op, inputs, count, settings);
    return add_output(state, OP_QUANTISE, &real, 1, NULL);
}

int import_result(importer *state, op_kind op, const int *inputs, int count,
                  const attributes *settings)
{
    int32_t activation = state->current->options.activation;
    if (activation == FUSED_NONE)
        return add_output(state, op, inputs, count, settings);

    /* Quantised, the activation only clamps, so the same steps serve before and after it. */
    const tflite_tensor *stated = stated_output(state);
    int x = copy_quantisation(state, build_node(state->build, op, inputs, count, settings), stated);
    if (activation == FUSED_RELU || activation == FUSED_RELU6)
        return add_output(state, activation == FUSED_RELU ? OP_RELU : OP_RELU6, &x, 1, NULL);
    /* LiteRT's kernels ignore the other codes, tanh among them, and converters never write them. */
    if (activation != FUSED_RELU_N1_TO_1)
        return IMPORT_FAIL(state, CNN_ERROR_UNSUPPORTED, "fused activation %d is not supported",
                           activation);
    if (is_quantised(stated))
        x = build_unary(state->build, OP_DEQUANTISE, x);
    x = build_with_real(state->build, OP_MAXIMUM, x, -1);
    return add_real_output(state, OP_MINIMUM, (int[]){x, build_scalar(state->build, DTYPE_F32, 1)},
                           2, NULL);
}

int import_real_result(importer *state, op_kind op, const int *inputs, int count,
                       const attributes *settings)
{
    if (!is_quantised(stated_output(state)))
        return import_result(state, op, inputs, count, settings);
    int real = build_node(state->build, op, inputs, count, settings);
    return import_result(state, OP_QUANTISE, &real, 1, NULL);
}
