/* Translates each of our ops into ONNX's, in the layout that its input is in wherever it can. */
#include "formats/onnx/exporter.h"

#include "base/size.h"
#include "formats/resize_places.h"
#include "ops/operands.h"
#include "ops/quantised.h"

enum {
    RELU6_LIMIT = 6
};

/* Filters go from [h, w, in, out] to [out, in, h, w]. */
static const int64_t FILTER_ORDER[4] = {3, 2, 0, 1};

/* A node of ours, as its translation sees it. */
typedef struct source {
    onnx_exporter *writer;
    onnx_builder *build;
    const node *node;
    const attributes *settings;
    const char *op; /* from the table */
    const tensor *input, *output;
    /* Of the operands and the result. It starts as that of input 0. */
    onnx_layout layout;
} source;

static const tensor *input_of(const source *from, int which)
{
    return &from->writer->model->tensors[from->node->inputs[which]];
}

static const onnx_tensor *known_of(const source *from, int which)
{
    return &from->writer->tensors[from->node->inputs[which]];
}

static onnx_value *operand(const source *from, int which)
{
    return onnx_read(from->writer, from->node->inputs[which], from->layout);
}

static onnx_value *plain_operand(const source *from, int which)
{
    return onnx_read(from->writer, from->node->inputs[which], ONNX_PLAIN);
}

static onnx_value *real(const source *from, double value)
{
    return onnx_scalar(from->build, "constant", DTYPE_F32, value);
}

static integer_list integers_of(const source *from, int which)
{
    integer_list list = {0};
    cnn_error unused;
    if (!operand_integers(input_of(from, which), "", &list, &unused))
        onnx_refuse(from->build, "its settings are computed, and must be constant; give --batch 1");
    return list;
}

/* Where an axis of a tensor of ours, which may be negative, lies in the layout. */
static int64_t axis_in_layout(const source *from, int64_t axis, int rank)
{
    axis += axis < 0 ? rank : 0;
    return from->layout == ONNX_PLAIN ? axis : ONNX_TO_CHANNELS_LAST[axis];
}

static void set_window(const source *from, const int64_t *size, bool dilates)
{
    const window *frame = &from->settings->window;
    int64_t strides[2], dilations[2], pads[4] = {0};
    for (int i = 0; i < 2; i++) {
        strides[i] = frame->stride[i];
        dilations[i] = dilates ? frame->dilation[i] : 1;
        int64_t reach =
            (from->output->shape.dims[i + 1] - 1) * strides[i] + (size[i] - 1) * dilations[i] + 1;
        int64_t overhang = MAX(reach - from->input->shape.dims[i + 1], 0);
        if (frame->padding != PADDING_VALID) {
            pads[i] = frame->padding == PADDING_SAME ? overhang / 2 : frame->before[i];
            pads[i + 2] = frame->padding == PADDING_SAME ? overhang - pads[i] : frame->after[i];
        }
    }
    onnx_set_integers(from->build, "kernel_shape", size, 2);
    onnx_set_integers(from->build, "strides", strides, 2);
    onnx_set_integers(from->build, "pads", pads, 4);
    if (dilates)
        onnx_set_integers(from->build, "dilations", dilations, 2);
}

/* An int32 bias is in units of the input's scale times the weights', whatever it states. */
static onnx_value *bias_of(const source *from)
{
    const quantisation *mapping = &input_of(from, 1)->quantisation;
    if (!known_of(from, 2)->constant)
        return plain_operand(from, 2);
    tensor bias = *known_of(from, 2)->constant;
    if (bias.type == DTYPE_I32 && mapping->count && is_quantised(from->input)) {
        float *scales = onnx_allocate(from->build, (size_t)mapping->count, sizeof *scales);
        const int32_t *zeros = onnx_allocate(from->build, (size_t)mapping->count, sizeof *zeros);
        if (!scales || !zeros)
            return NULL;
        for (int i = 0; i < mapping->count; i++)
            scales[i] = from->input->quantisation.scales[0] * mapping->scales[i];
        bias.quantisation = (quantisation){mapping->count, 0, scales, zeros};
    }
    shape form = SHAPE((int64_t)shape_elements(&bias.shape));
    return onnx_rearrange(from->writer, &bias, "bias", form, NULL, form);
}

/* Input 1, read as [h, w, in, out], in the order [out, in, h, w] and with the shape `form`. */
static onnx_value *weights_of(const source *from, shape view, shape form)
{
    const tensor *constant = known_of(from, 1)->constant;
    if (constant)
        return onnx_rearrange(from->writer, constant, "weights", view, FILTER_ORDER, form);
    onnx_value *weights = onnx_reshape(from->writer, plain_operand(from, 1), &view);
    return onnx_reshape(from->writer, onnx_transpose(from->writer, weights, FILTER_ORDER, 4),
                        &form);
}

static onnx_value *add_layer(const source *from, onnx_value *x, shape view, shape form)
{
    onnx_value *inputs[3] = {x, weights_of(from, view, form)};
    if (from->node->input_count > 2)
        inputs[2] = bias_of(from);
    return onnx_node(from->build, from->op, inputs, from->node->input_count);
}

static onnx_value *write_convolution(source *from)
{
    from->layout = ONNX_CHANNELS_FIRST;
    const int64_t *dims = input_of(from, 1)->shape.dims;
    int64_t depth = from->node->op == OP_DEPTHWISE ? 1 : dims[2];
    int64_t outputs = from->output->shape.dims[3];
    onnx_value *y = add_layer(from, operand(from, 0), SHAPE(dims[0], dims[1], depth, outputs),
                              SHAPE(outputs, depth, dims[0], dims[1]));
    set_window(from, dims, true);
    onnx_set_integer(from->build, "group", from->input->shape.dims[3] / MAX(depth, 1));
    return y;
}

static onnx_value *write_dense(source *from)
{
    from->layout = ONNX_PLAIN;
    const int64_t *dims = input_of(from, 1)->shape.dims;
    const shape *image = known_of(from, 0)->flattened_image;
    shape view = image ? SHAPE(image->dims[1], image->dims[2], image->dims[3], dims[1])
                       : SHAPE(1, 1, dims[0], dims[1]);
    bool is_matrix = from->input->shape.rank == 2;
    onnx_value *x = operand(from, 0);
    if (!is_matrix)
        x = onnx_round_like(from->writer, from->node->inputs[0],
                            onnx_reshape(from->writer, x, &SHAPE(UNKNOWN, dims[0])));
    onnx_value *y = add_layer(from, x, view, SHAPE(dims[1], dims[0]));
    onnx_set_integer(from->build, "transB", 1);
    return is_matrix
               ? y
               : onnx_reshape(from->writer, onnx_round_like(from->writer, from->node->output, y),
                              &from->output->shape);
}

static onnx_value *write_pool(source *from)
{
    from->layout = ONNX_CHANNELS_FIRST;
    const int32_t *size = from->settings->window.size;
    onnx_value *y = ONNX_NODE(from->build, from->op, operand(from, 0));
    set_window(from, (int64_t[]){size[0], size[1]}, false);
    return y;
}

static onnx_value *write_softmax(source *from)
{
    onnx_value *y = ONNX_NODE(from->build, from->op, operand(from, 0));
    onnx_set_integer(from->build, "axis", axis_in_layout(from, -1, from->input->shape.rank));
    return y;
}

static onnx_value *reduce(const source *from, const char *name, onnx_value *x,
                          const integer_list *axes, bool keep_dims)
{
    onnx_value *y;
    if (from->node->op == OP_SUM) {
        y = ONNX_NODE(from->build, name, x,
                      onnx_integers(from->build, "axes", axes->values, axes->count));
    } else {
        y = onnx_node(from->build, name, &x, 1);
        onnx_set_integers(from->build, "axes", axes->values, axes->count);
    }
    onnx_set_integer(from->build, "keepdims", keep_dims);
    return y;
}

static onnx_value *write_lrn(source *from)
{
    if (from->input->shape.rank != 4) {
        onnx_refuse(from->build, "ONNX normalises the responses only of images");
        return NULL;
    }
    from->layout = ONNX_CHANNELS_FIRST;
    int64_t size = 2 * (int64_t)from->settings->radius + 1;
    onnx_value *y = ONNX_NODE(from->build, from->op, operand(from, 0));
    onnx_set_integer(from->build, "size", size);
    /* ONNX takes the mean of the squares, and we take their sum. */
    onnx_set_real(from->build, "alpha", from->settings->alpha * (float)size);
    onnx_set_real(from->build, "beta", from->settings->beta);
    onnx_set_real(from->build, "bias", from->settings->bias);
    return y;
}

static onnx_value *as_index_type(const source *from, onnx_value *y)
{
    return from->output->type == DTYPE_I64 ? y : onnx_cast(from->writer, y, from->output->type);
}

static onnx_value *write_arg_max(source *from)
{
    from->layout = ONNX_PLAIN;
    onnx_value *y = ONNX_NODE(from->build, from->op, operand(from, 0));
    onnx_set_integer(from->build, "axis",
                     axis_in_layout(from, from->settings->axis, from->input->shape.rank));
    onnx_set_integer(from->build, "keepdims", 0);
    return as_index_type(from, y);
}

static onnx_value *write_shape(source *from)
{
    from->layout = ONNX_PLAIN;
    return as_index_type(from, ONNX_NODE(from->build, from->op, operand(from, 0)));
}

/* Quantising and dequantising happen where a tensor is defined and read. */
static onnx_value *write_nothing(source *from)
{
    onnx_value *x = operand(from, 0);
    bool is_other_real = dtype_is_real(from->input->type) && from->input->type != DTYPE_F32;
    return is_other_real && from->input->type != from->output->type
               ? onnx_cast(from->writer, x, DTYPE_F32)
               : x;
}

static onnx_value *write_unary(source *from)
{
    onnx_value *y = ONNX_NODE(from->build, from->op, operand(from, 0));
    if (from->node->op == OP_LEAKY_RELU)
        onnx_set_real(from->build, "alpha", from->settings->alpha);
    return y;
}

/* Whether the node's input and output are quantised alike, to a range that does its clamping. */
static bool range_clamps(const source *from, double limit)
{
    const tensor *x = from->input, *y = from->output;
    return is_quantised(x) && is_quantised(y) && x->type == y->type &&
           *x->quantisation.scales == *y->quantisation.scales &&
           *x->quantisation.zero_points == *y->quantisation.zero_points &&
           quantised_value(y, 0) == quantised_value(y, -INFINITY) &&
           quantised_value(y, limit) == quantised_value(y, INFINITY);
}

static onnx_value *write_clamp(source *from)
{
    bool is_relu = from->node->op == OP_RELU;
    if (known_of(from, 0)->exact && range_clamps(from, is_relu ? INFINITY : (double)RELU6_LIMIT))
        return known_of(from, 0)->exact;
    if (is_relu)
        return write_unary(from);
    onnx_value *x = operand(from, 0), *low = real(from, 0);
    return ONNX_NODE(from->build, from->op, x, low, real(from, RELU6_LIMIT));
}

static onnx_value *write_hard_swish(source *from)
{
    onnx_value *x = operand(from, 0), *gate = onnx_node(from->build, "HardSigmoid", &x, 1);
    onnx_set_real(from->build, "alpha", 1.0F / RELU6_LIMIT);
    onnx_set_real(from->build, "beta", 0.5F);
    return ONNX_NODE(from->build, "Mul", x, gate);
}

static onnx_value *write_square(source *from)
{
    onnx_value *x = operand(from, 0);
    return ONNX_NODE(from->build, "Mul", x, x);
}

static onnx_value *write_rsqrt(source *from)
{
    return ONNX_NODE(from->build, "Reciprocal", write_unary(from));
}

/* Channels come first if they do in any operand, and all others can follow. */
static void choose_common_layout(source *from)
{
    bool wanted = false, possible = from->output->shape.rank == 4 && from->node->op != OP_PACK;
    for (int i = 0; i < from->node->input_count; i++) {
        wanted |= known_of(from, i)->layout == ONNX_CHANNELS_FIRST;
        possible &= known_of(from, i)->constant || input_of(from, i)->shape.rank == 4;
    }
    from->layout = wanted && possible ? ONNX_CHANNELS_FIRST : ONNX_PLAIN;
}

static onnx_value *write_binary(source *from)
{
    choose_common_layout(from);
    onnx_value *a = operand(from, 0), *b = operand(from, 1);
    /* OpenCV 5.1 gives wrong results for a Sub between quantised tensors. */
    if (from->node->op == OP_SUBTRACT && is_quantised(from->output))
        return ONNX_NODE(from->build, "Add", a, onnx_node(from->build, "Neg", &b, 1));
    onnx_value *y = ONNX_NODE(from->build, from->op, a, b);
    return from->node->op == OP_SQUARED_DIFFERENCE ? ONNX_NODE(from->build, "Mul", y, y) : y;
}

static onnx_value *flatten(const source *from, onnx_value *x)
{
    x = onnx_node(from->build, "Flatten", &x, 1);
    onnx_set_integer(from->build, "axis", 1);
    return x;
}

static onnx_value *write_reduction(source *from)
{
    int rank = from->input->shape.rank;
    bool chosen[MAX_RANK] = {0}, keep_dims = from->settings->keep_dims;
    integer_list given = integers_of(from, 1), axes = {0};
    for (int i = 0; i < given.count; i++)
        chosen[given.values[i] + (given.values[i] < 0 ? rank : 0)] = true;
    if (given.count == 0)
        return operand(from, 0);
    /* Without its channels, or without its pixels, an image is the same in both layouts. */
    if (!keep_dims && !chosen[3] && !(chosen[1] && chosen[2]))
        from->layout = ONNX_PLAIN;
    /* In rising order, without which OpenCV 4 reduces over others. */
    for (int place = 0; place < rank; place++)
        for (int axis = 0; axis < rank; axis++)
            if (chosen[axis] && axis_in_layout(from, axis, rank) == place)
                axes.values[axes.count++] = place;
    onnx_value *y = operand(from, 0);
    if (from->layout == ONNX_CHANNELS_FIRST && from->node->op == OP_MEAN && axes.count == 2 &&
        chosen[1] && chosen[2]) {
        y = onnx_node(from->build, "GlobalAveragePool", &y, 1);
        if (!keep_dims)
            y = flatten(from, onnx_round_like(from->writer, from->node->output, y));
    } else {
        y = reduce(from, from->op, y, &axes, keep_dims);
    }
    if (!keep_dims)
        from->layout = ONNX_PLAIN;
    return y;
}

/* The result's shape is known, so squeezing and expanding are reshapes too. */
static onnx_value *write_reshape(source *from)
{
    const shape *before = &from->input->shape, *after = &from->output->shape;
    bool flattens = before->rank > 1 && after->rank == 2 &&
                    (size_t)after->dims[1] == shape_product(before, 1, before->rank);
    const node *reader = onnx_sole_reader(from->writer, from->node->output);
    if (from->layout == ONNX_CHANNELS_FIRST && !onnx_layouts_coincide(before)) {
        if (flattens && reader && reader->op == OP_DENSE && reader->inputs[0] == from->node->output)
            from->writer->tensors[from->node->output].flattened_image = before;
        else
            from->layout = ONNX_PLAIN;
    }
    onnx_value *x = operand(from, 0);
    bool is_read = from->writer->tensors[from->node->output].reader != NULL;
    from->layout = is_read && after->rank == 4 && onnx_layouts_coincide(after) ? ONNX_CHANNELS_FIRST
                                                                               : ONNX_PLAIN;
    shape form = onnx_shape_in(after, from->layout);
    return flattens ? flatten(from, x) : onnx_reshape(from->writer, x, &form);
}

static onnx_value *write_transpose(source *from)
{
    integer_list order = integers_of(from, 1);
    bool stays = true, puts_channels_last = order.count == 4;
    for (int i = 0; i < order.count; i++) {
        order.values[i] = axis_in_layout(from, order.values[i], order.count);
        stays &= order.values[i] == i;
        puts_channels_last = puts_channels_last && order.values[i] == ONNX_TO_CHANNELS_LAST[i];
    }
    onnx_value *x = operand(from, 0);
    from->layout = puts_channels_last ? ONNX_CHANNELS_FIRST : ONNX_PLAIN;
    return stays || puts_channels_last ? x
                                       : onnx_transpose(from->writer, x, order.values, order.count);
}

static onnx_value *write_pad(source *from)
{
    int rank = from->input->shape.rank;
    integer_list amounts = integers_of(from, 1);
    int64_t pads[2 * MAX_RANK] = {0};
    for (int i = 0; i < amounts.count; i++)
        pads[i % 2 * rank + axis_in_layout(from, i / 2, rank)] = amounts.values[i];
    onnx_value *inputs[3] = {operand(from, 0)};
    inputs[1] = onnx_integers(from->build, "pads", pads, 2 * rank);
    dtype type = is_quantised(from->input) ? DTYPE_F32 : from->input->type;
    if (from->settings->alpha != 0)
        inputs[2] = onnx_scalar(from->build, "value", type, from->settings->alpha);
    return onnx_node(from->build, from->op, inputs, inputs[2] ? 3 : 2);
}

static onnx_value *write_join(source *from)
{
    choose_common_layout(from);
    int count = from->node->input_count;
    int64_t axis = axis_in_layout(from, from->settings->axis, from->output->shape.rank);
    onnx_value **parts =
        (onnx_value **)onnx_allocate(from->build, (size_t)count, sizeof(onnx_value *));
    if (!parts)
        return NULL;
    for (int i = 0; i < count; i++) {
        parts[i] = operand(from, i);
        if (from->node->op == OP_PACK)
            parts[i] = ONNX_NODE(from->build, "Unsqueeze", parts[i],
                                 onnx_integers(from->build, "axes", &axis, 1));
    }
    onnx_value *y = onnx_node(from->build, "Concat", parts, count);
    onnx_set_integer(from->build, "axis", axis);
    return y;
}

/* Slice keeps every axis, so a reshape adds and removes those that the masks ask for. */
static onnx_value *write_strided_slice(source *from)
{
    const attributes *masks = from->settings;
    bool reshapes = masks->new_axis_mask || masks->shrink_mask;
    if (reshapes)
        from->layout = ONNX_PLAIN;
    integer_list begin = integers_of(from, 1), end = integers_of(from, 2);
    integer_list step = integers_of(from, 3);
    int64_t starts[MAX_RANK], ends[MAX_RANK], axes[MAX_RANK], mapping[MAX_RANK];
    int rank = from->input->shape.rank, count = 0, axis = 0;
    for (int entry = 0; entry < begin.count && !from->build->failed; entry++) {
        if (mask_has(masks->ellipsis_mask, entry)) {
            axis = rank;
            for (int later = entry + 1; later < begin.count; later++)
                axis -= !mask_has(masks->new_axis_mask, later);
        } else if (!mask_has(masks->new_axis_mask, entry)) {
            int64_t first = begin.values[entry], stride = step.values[entry];
            int64_t far = stride > 0 ? INT32_MAX : -INT32_MAX;
            bool shrinks = mask_has(masks->shrink_mask, entry);
            starts[count] = shrinks || !mask_has(masks->begin_mask, entry) ? first : -(stride < 0);
            ends[count] = mask_has(masks->end_mask, entry) ? far : end.values[entry];
            if (shrinks)
                ends[count] = first == -1 ? INT32_MAX : first + 1;
            mapping[count] = shrinks ? 1 : stride;
            axes[count++] = axis_in_layout(from, axis++, rank);
        }
    }
    onnx_value *inputs[5] = {operand(from, 0)}, *y = inputs[0];
    if (count > 0) {
        inputs[1] = onnx_integers(from->build, "starts", starts, count);
        inputs[2] = onnx_integers(from->build, "ends", ends, count);
        inputs[3] = onnx_integers(from->build, "axes", axes, count);
        inputs[4] = onnx_integers(from->build, "steps", mapping, count);
        y = onnx_node(from->build, from->op, inputs, COUNT_OF(inputs));
    }
    return reshapes ? onnx_reshape(from->writer, y, &from->output->shape) : y;
}

/* Scales, unlike sizes, leave the batch open. The runtime rounds their products down. */
static onnx_value *write_resize(source *from)
{
    const attributes *settings = from->settings;
    from->layout = ONNX_CHANNELS_FIRST;
    float scales[4] = {1, 1};
    for (int axis = 1; axis <= 2; axis++) {
        double before = (double)from->input->shape.dims[axis],
               after = (double)from->output->shape.dims[axis];
        float scale = (float)(after / before);
        scales[axis + 1] = scale * before < after ? nextafterf(scale, INFINITY) : scale;
    }
    onnx_value *x = operand(from, 0);
    onnx_value *y = ONNX_NODE(from->build, "Resize", x, NULL,
                              onnx_initializer(from->build, "scales", DTYPE_F32, SHAPE(4), scales));
    onnx_set_text(from->build, "mode", "linear");
    onnx_set_text(from->build, "coordinate_transformation_mode",
                  settings->align_corners        ? "align_corners"
                  : settings->half_pixel_centers ? "half_pixel"
                                                 : "asymmetric");
    return y;
}

/* Runtimes break ties between neighbours in their own ways, so the rows and columns are listed. */
static onnx_value *write_nearest(source *from)
{
    onnx_builder *build = from->build;
    onnx_value *y = operand(from, 0);
    for (int axis = 1; axis <= 2 && !build->failed; axis++) {
        int count = (int)from->output->shape.dims[axis];
        const float *places = resize_places(from->node, from->input->shape.dims[axis], count,
                                            &build->memory, build->error);
        build->failed = !places;
        int64_t *indices = onnx_allocate(build, (size_t)count, sizeof *indices);
        for (int i = 0; places && indices && i < count; i++)
            indices[i] = (int64_t)places[i];
        y = ONNX_NODE(build, "Gather", y, onnx_integers(build, "indices", indices, count));
        onnx_set_integer(build, "axis", axis_in_layout(from, axis, 4));
    }
    return y;
}

static const struct translation {
    onnx_value *(*write)(source *from);
    const char *op;
} translations[OP_COUNT] = {
    [OP_CONV] = {write_convolution, "Conv"},
    [OP_DEPTHWISE] = {write_convolution, "Conv"},
    [OP_DENSE] = {write_dense, "Gemm"},
    [OP_MAX_POOL] = {write_pool, "MaxPool"},
    [OP_AVERAGE_POOL] = {write_pool, "AveragePool"},
    [OP_DROPOUT] = {write_nothing},
    [OP_SOFTMAX] = {write_softmax, "Softmax"},
    [OP_LRN] = {write_lrn, "LRN"},
    [OP_ARG_MAX] = {write_arg_max, "ArgMax"},
    [OP_IDENTITY] = {write_nothing},
    [OP_RELU] = {write_clamp, "Relu"},
    [OP_RELU6] = {write_clamp, "Clip"},
    [OP_LEAKY_RELU] = {write_unary, "LeakyRelu"},
    [OP_ELU] = {write_unary, "Elu"},
    [OP_SIGMOID] = {write_unary, "Sigmoid"},
    [OP_TANH] = {write_unary, "Tanh"},
    [OP_HARD_SWISH] = {write_hard_swish},
    [OP_NEGATE] = {write_unary, "Neg"},
    [OP_ABS] = {write_unary, "Abs"},
    [OP_SQUARE] = {write_square},
    [OP_SQRT] = {write_unary, "Sqrt"},
    [OP_RSQRT] = {write_rsqrt, "Sqrt"},
    [OP_EXP] = {write_unary, "Exp"},
    [OP_LOG] = {write_unary, "Log"},
    [OP_FLOOR] = {write_unary, "Floor"},
    [OP_QUANTISE] = {write_nothing},
    [OP_DEQUANTISE] = {write_nothing},
    [OP_ADD] = {write_binary, "Add"},
    [OP_SUBTRACT] = {write_binary, "Sub"},
    [OP_MULTIPLY] = {write_binary, "Mul"},
    [OP_DIVIDE] = {write_binary, "Div"},
    [OP_MAXIMUM] = {write_binary, "Max"},
    [OP_MINIMUM] = {write_binary, "Min"},
    [OP_SQUARED_DIFFERENCE] = {write_binary, "Sub"},
    [OP_MEAN] = {write_reduction, "ReduceMean"},
    [OP_SUM] = {write_reduction, "ReduceSum"},
    [OP_PRODUCT] = {write_reduction, "ReduceProd"},
    [OP_REDUCE_MAX] = {write_reduction, "ReduceMax"},
    [OP_RESHAPE] = {write_reshape},
    [OP_SQUEEZE] = {write_reshape},
    [OP_EXPAND_DIMS] = {write_reshape},
    [OP_TRANSPOSE] = {write_transpose},
    [OP_PAD] = {write_pad, "Pad"},
    [OP_CONCAT] = {write_join},
    [OP_PACK] = {write_join},
    [OP_STRIDED_SLICE] = {write_strided_slice, "Slice"},
    [OP_SHAPE] = {write_shape, "Shape"},
    [OP_RESIZE_BILINEAR] = {write_resize},
    [OP_RESIZE_NEAREST] = {write_nearest},
};

void onnx_export_node(onnx_exporter *writer, const node *item)
{
    const struct translation *how = &translations[item->op];
    const onnx_tensor *first = &writer->tensors[item->inputs[0]];
    source from = {
        .writer = writer,
        .build = &writer->build,
        .node = item,
        .settings = &item->attributes,
        .op = how->op,
        .input = &writer->model->tensors[item->inputs[0]],
        .output = &writer->model->tensors[item->output],
        .layout = first->layout,
    };
    writer->build.scope = from.output->name;
    if (from.output->shape.rank == UNKNOWN) {
        onnx_refuse(from.build, "its rank varies with the batch; give --batch 1");
    } else if (item->op == OP_DEQUANTISE && first->constant) {
        writer->tensors[item->output].constant = first->constant;
    } else if (item->op == OP_CAST) {
        onnx_value *x = onnx_read_stored(writer, item->inputs[0], from.layout);
        onnx_define_stored(writer, item->output, from.layout,
                           onnx_cast(writer, x, from.output->type));
    } else if (how->write) {
        onnx_value *y = how->write(&from);
        onnx_define(writer, item->output, from.layout, y);
    } else {
        onnx_refuse(from.build, "cnn does not write this op to ONNX");
    }
}
