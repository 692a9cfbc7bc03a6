/* ONNX's layers, activations and arithmetic. */
#include "formats/onnx/importer.h"

#include "base/size.h"
#include "ops/operands.h"

static int channels_last(translator *from, int x)
{
    int rank = translate_facts(from, x).shape.rank;
    if (rank != 4)
        return TRANSLATE_REFUSE(from, "only images of 4 axes are supported, and this has %d", rank);
    return translate_move_axis(from, x, 4, 1, 3);
}

static int channels_first(translator *from, int x)
{
    return translate_move_axis(from, x, 4, 3, 1);
}

static bool read_sizes(translator *from, const char *name, int count, int32_t least,
                       int32_t *values)
{
    const int64_t *given = listing_attribute_integers(from->node, name, count);
    bool ok = given || !listing_attribute_find(from->node, name);
    for (int i = 0; ok && i < count; i++) {
        ok = !given || (given[i] >= least && given[i] <= UINT16_MAX);
        values[i] = given && ok ? (int32_t)given[i] : least;
    }
    return ok || TRANSLATE_INVALID(from, "'%s' is not %d sizes", name, count) != NO_TENSOR;
}

/* For a filter of `size` on an image with its channels last. */
static window read_window(translator *from, int x, const int32_t size[2])
{
    window frame = {{size[0], size[1]}, {1, 1}, {1, 1}};
    int32_t pads[4] = {0};
    if (!read_sizes(from, "strides", 2, 1, frame.stride) ||
        !read_sizes(from, "dilations", 2, 1, frame.dilation) ||
        !read_sizes(from, "pads", 4, 0, pads))
        return (window){.stride = {1, 1}};
    bool is_lower = onnx_text_is(from, "auto_pad", "", "SAME_LOWER");
    if (onnx_text_is(from, "auto_pad", "", "SAME_UPPER"))
        frame.padding = PADDING_SAME;
    if (frame.padding || onnx_text_is(from, "auto_pad", "", "VALID"))
        return frame;
    for (int i = 0; i < 2; i++) {
        int64_t length = translate_facts(from, x).shape.dims[i + 1], stride = frame.stride[i];
        if (is_lower && length == UNKNOWN && stride > 1)
            TRANSLATE_REFUSE(from, "its padding depends on the picture's size; give --input-shape");
        int64_t total = (int64_t)(size[i] - 1) * frame.dilation[i] - MAX(length - 1, 0) % stride;
        total = MIN(MAX(total, 0), INT32_MAX);
        frame.before[i] = is_lower ? (int32_t)(total - total / 2) : pads[i];
        frame.after[i] = is_lower ? (int32_t)(total / 2) : pads[i + 2];
        if (frame.before[i] || frame.after[i])
            frame.padding = PADDING_EXPLICIT;
    }
    return frame;
}

int onnx_convolve(translator *from, op_kind kind)
{
    int inputs[3] = {channels_last(from, onnx_operand(from, 0)), onnx_operand(from, 1)};
    shape filter = translate_facts(from, inputs[1]).shape;
    const int64_t *dims = filter.dims, groups = onnx_integer(from, "group", 1);
    if (filter.rank != 4 || !shape_is_known(&filter) || dims[1] < 1 || groups < 1 ||
        translate_facts(from, inputs[0]).shape.dims[3] / dims[1] != groups || dims[0] % groups)
        return TRANSLATE_INVALID(from, "the filter %s does not suit its input",
                                 shape_format(&filter).text);
    shape form = SHAPE(dims[2], dims[3], dims[1], dims[0]);
    int axis = 3;
    if (groups > 1 && dims[1] == 1) {
        kind = OP_DEPTHWISE;
        form = SHAPE(dims[2], dims[3], groups, dims[0] / groups);
        axis = 2;
    }
    inputs[1] = onnx_weights(from, inputs[1], (int32_t[]){2, 3, 1, 0}, form, axis);
    if (onnx_has_operand(from, 2))
        inputs[2] = onnx_operand(from, 2);
    attributes settings = {
        read_window(from, inputs[0], (int32_t[]){(int32_t)dims[2], (int32_t)dims[3]})};
    return channels_first(from,
                          onnx_work(from, kind, inputs, 2 + onnx_has_operand(from, 2), &settings));
}

int onnx_multiply_matrices(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int inputs[3] = {onnx_operand(from, 0), onnx_operand(from, 1)};
    shape form = translate_facts(from, inputs[1]).shape;
    if (form.rank != 2)
        return TRANSLATE_REFUSE(from, "its second operand must be a matrix, and not %s",
                                shape_format(&form).text);
    if (onnx_integer(from, "transA", 0))
        inputs[0] = translate_move_axis(from, inputs[0], 2, 0, 1);
    if (onnx_integer(from, "transB", 0))
        inputs[1] =
            onnx_weights(from, inputs[1], (int32_t[]){1, 0}, SHAPE(form.dims[1], form.dims[0]), 1);
    bool has_bias = onnx_has_operand(from, 2);
    float alpha = onnx_real(from, "alpha", 1), beta = onnx_real(from, "beta", 1);
    if (has_bias)
        inputs[2] = onnx_operand(from, 2);
    if (is_quantised(&((onnx_importer *)from->user)->result))
        return alpha == 1 && beta == 1 ? onnx_work(from, kind, inputs, 2 + has_bias, NULL)
                                       : TRANSLATE_REFUSE(from, "alpha and beta must be 1");
    int y = build_line(build, build_node(build, kind, inputs, 2, NULL), alpha, 0);
    return has_bias ? build_binary(build, OP_ADD, y, build_line(build, inputs[2], beta, 0)) : y;
}

/* Adds the padding that rounding the output's size up amounts to. */
static void round_up_outputs(translator *from, const shape *image, window *frame)
{
    for (int i = 0; i < 2 && frame->padding != PADDING_SAME; i++) {
        int64_t length = image->dims[i + 1], stride = frame->stride[i];
        if (length == UNKNOWN && stride > 1)
            TRANSLATE_REFUSE(from, "its padding depends on the picture's size; give --input-shape");
        int64_t room = MAX(length + frame->before[i] + frame->after[i] - frame->size[i], 0);
        int64_t more = (stride - room % stride) % stride;
        /* The last window must start on the image. */
        if (more && room + more < length + frame->before[i]) {
            frame->after[i] += (int32_t)more;
            frame->padding = PADDING_EXPLICIT;
        }
    }
}

int onnx_pool(translator *from, op_kind kind)
{
    int32_t size[2] = {1, 1};
    int x = channels_last(from, onnx_operand(from, 0));
    read_sizes(from, "kernel_shape", 2, 1, size);
    window frame = read_window(from, x, size), stated = frame;
    shape image = translate_facts(from, x).shape;
    if (frame.dilation[0] * frame.dilation[1] != 1 || onnx_integer(from, "channels_last", 0))
        return TRANSLATE_REFUSE(
            from, "a pool with a dilation, or with its channels last, is not supported");
    if (onnx_integer(from, "ceil_mode", 0))
        round_up_outputs(from, &image, &frame);
    if (onnx_integer(from, "count_include_pad", 0) && stated.padding == PADDING_SAME)
        return TRANSLATE_REFUSE(from, "counting the padding needs explicit pads");
    if (onnx_integer(from, "count_include_pad", 0) && stated.padding == PADDING_EXPLICIT) {
        int32_t amounts[4][2] = {
            {0}, {stated.before[0], stated.after[0]}, {stated.before[1], stated.after[1]}};
        x = build_binary(from->build, OP_PAD, x,
                         build_constant(from->build, NULL, DTYPE_I32, SHAPE(4, 2), amounts));
        for (int i = 0; i < 2; i++) {
            frame.before[i] = 0;
            frame.after[i] -= stated.after[i];
        }
        frame.padding = frame.after[0] || frame.after[1] ? PADDING_EXPLICIT : PADDING_VALID;
    }
    return channels_first(from, onnx_work(from, kind, &x, 1, &(attributes){frame}));
}

static const int32_t AXES[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};

int onnx_pool_globally(translator *from, op_kind kind)
{
    int x = onnx_operand(from, 0), rank = translate_facts(from, x).shape.rank;
    int first = onnx_integer(from, "channels_last", 0) ? 1 : 2;
    int inputs[] = {x, build_integers(from->build, AXES + first, MAX(rank - 2, 0))};
    return onnx_work(from, kind, inputs, 2, &(attributes){.keep_dims = true});
}

/* Over the axes from `first` on. */
static int standardise(translator *from, int x, int first, int rank)
{
    return build_standardised(from->build, x, AXES + first, rank - first,
                              onnx_real(from, "epsilon", 1e-5F));
}

/* Batch norm, instance norm and LRN, which all work along axis 1. */
static int normalise_channels(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int inputs[5] = {onnx_operand(from, 0)}, rank = translate_facts(from, inputs[0]).shape.rank;
    int count = kind == OP_LRN ? 1 : kind == OP_BATCH_NORM ? 5 : 3;
    int64_t size = onnx_integer(from, "size", 1);
    if (rank < 2 || onnx_integer(from, "training_mode", 0) || !onnx_integer(from, "spatial", 1) ||
        size % 2 != 1 || size > UINT16_MAX)
        return TRANSLATE_REFUSE(from, "this form is not supported; export the model in eval mode");
    if (kind == OP_STANDARDISE)
        inputs[0] = standardise(from, inputs[0], 2, rank);
    inputs[0] = translate_move_axis(from, inputs[0], rank, 1, rank - 1);
    for (int i = 1; i < count; i++)
        inputs[i] = onnx_operand(from, i);
    attributes settings = {.alpha = onnx_real(from, "epsilon", 1e-5F)};
    if (kind == OP_LRN) /* ONNX takes the mean of the squares, and we take their sum */
        settings = (attributes){.radius = (int32_t)(size / 2),
                                .alpha = onnx_real(from, "alpha", 1e-4F) / (float)size,
                                .beta = onnx_real(from, "beta", 0.75F),
                                .bias = onnx_real(from, "bias", 1)};
    int y = kind == OP_STANDARDISE
                ? build_binary(build, OP_ADD,
                               build_binary(build, OP_MULTIPLY, inputs[0], inputs[1]), inputs[2])
                : build_node(build, kind, inputs, count, &settings);
    return translate_move_axis(from, y, rank, rank - 1, 1);
}

static int normalise_layer(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int x = onnx_operand(from, 0), scale = onnx_operand(from, 1),
        rank = translate_facts(from, x).shape.rank;
    int axis = translate_axis(from, onnx_integer(from, "axis", -1), rank);
    int offset = onnx_has_operand(from, 2) ? onnx_operand(from, 2)
                                           : build_with_real(build, OP_MULTIPLY, scale, 0);
    if (axis == rank - 1)
        return build_node(build, kind, (int[]){x, scale, offset}, 3,
                          &(attributes){.alpha = onnx_real(from, "epsilon", 1e-5F)});
    return build_binary(build, OP_ADD,
                        build_binary(build, OP_MULTIPLY, standardise(from, x, axis, rank), scale),
                        offset);
}

/* Before operator set 13, all the axes from `axis` on count as one. */
static int softmax(translator *from, op_kind kind)
{
    int x = onnx_operand(from, 0);
    shape form = translate_facts(from, x).shape;
    bool is_old = from->list->producer_version < 13;
    int axis = translate_axis(from, onnx_integer(from, "axis", is_old ? 1 : -1), form.rank);
    bool flattens = is_old && axis < form.rank - 1;
    x = flattens ? translate_reshape(from, x,
                                     SHAPE(translate_product(&form, 0, axis),
                                           translate_product(&form, axis, form.rank)))
                 : translate_move_axis(from, x, form.rank, axis, MAX(form.rank - 1, 0));
    x = kind == OP_LOG ? build_log_softmax(from->build, x) : onnx_work(from, kind, &x, 1, NULL);
    return flattens ? translate_reshape(from, x, form)
                    : translate_move_axis(from, x, form.rank, MAX(form.rank - 1, 0), axis);
}

static int unary(translator *from, op_kind kind)
{
    int x = onnx_operand(from, 0);
    attributes settings = {0};
    if (kind == OP_LEAKY_RELU || kind == OP_HARD_SIGMOID)
        settings =
            (attributes){.alpha = onnx_real(from, "alpha", kind == OP_LEAKY_RELU ? 0.01F : 0.2F),
                         .beta = onnx_real(from, "beta", 0.5F)};
    if (kind == OP_GELU)
        settings.alpha = onnx_text_is(from, "approximate", "", "tanh") ? 1 : 0;
    if (kind == OP_SWISH && onnx_real(from, "alpha", 1) != 1)
        return TRANSLATE_REFUSE(from, "alpha must be 1");
    return onnx_work(from, kind, &x, 1, &settings);
}

static int composite(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int x = onnx_operand(from, 0);
    if (kind == OP_CLIP)
        return build_clip(build, x,
                          (float)translate_number(from, 1, onnx_real(from, "min", -INFINITY)),
                          (float)translate_number(from, 2, onnx_real(from, "max", INFINITY)));
    if (kind == OP_FLOOR)
        return build_unary(build, OP_NEGATE,
                           build_unary(build, kind, build_unary(build, OP_NEGATE, x)));
    if (kind == OP_MULTIPLY)
        return build_power(build, x, translate_number(from, 1, -1));
    if (onnx_op_is(from, "Selu"))
        return build_scaled_elu(build, x, onnx_real(from, "alpha", 1.67326319F),
                                onnx_real(from, "gamma", 1.05070102F));
    if (kind == OP_ELU)
        return build_scaled_elu(build, x, onnx_real(from, "alpha", 1), 1);
    return (onnx_op_is(from, "Softplus") ? build_softplus
            : onnx_op_is(from, "Mish")   ? build_mish
                                         : build_softsign)(build, x);
}

static int arithmetic(translator *from, op_kind kind)
{
    int count = onnx_operand_count(from), y = onnx_operand(from, 0);
    if (count == 2 && !onnx_op_is(from, "Mean"))
        return onnx_work(from, kind, (int[]){y, onnx_operand(from, 1)}, 2, NULL);
    for (int i = 1; i < count; i++)
        y = build_binary(from->build, kind, y, onnx_operand(from, i));
    return onnx_op_is(from, "Mean") ? build_line(from->build, y, 1 / (float)MAX(count, 1), 0) : y;
}

static int scale_image(translator *from, op_kind kind)
{
    const listing_attribute *bias = listing_attribute_find(from->node, "bias");
    int y = build_line(from->build, onnx_operand(from, 0), onnx_real(from, "scale", 1), 0);
    if (!bias || bias->kind != ATTRIBUTE_REAL)
        return y;
    return build_binary(
        from->build, kind, y,
        build_constant(from->build, NULL, DTYPE_F32, SHAPE(bias->count, 1, 1), bias->reals));
}

static int reduce(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int x = onnx_operand(from, 0);
    tensor facts = translate_facts(from, x);
    int64_t given[2 * MAX_RANK];
    int32_t axes[2 * MAX_RANK] = {0};
    int count = onnx_list_of(from, "axes", 1, given);
    for (int i = 0; i < count; i++)
        axes[i] = translate_axis(from, given[i], facts.shape.rank);
    bool takes_all = count <= 0 && !onnx_integer(from, "noop_with_empty_axes", 0);
    bool is_least = onnx_op_is(from, "ReduceMin"), is_length = onnx_op_is(from, "ReduceL2");
    if (!dtype_is_real(facts.type) && (is_least || facts.type == DTYPE_BOOL))
        return TRANSLATE_REFUSE(from, "it is not supported on %s", dtype_name(facts.type));
    if (is_least || is_length || onnx_op_is(from, "ReduceSumSquare"))
        x = build_unary(build, is_least ? OP_NEGATE : OP_SQUARE, x);
    int inputs[] = {x, build_integers(build, takes_all ? AXES : axes,
                                      takes_all ? facts.shape.rank : MAX(count, 0))};
    x = onnx_work(from, kind, inputs, 2,
                  &(attributes){.keep_dims = onnx_integer(from, "keepdims", 1) != 0});
    return is_least || is_length ? build_unary(build, is_least ? OP_NEGATE : OP_SQRT, x) : x;
}

static int arg_max(translator *from, op_kind kind)
{
    int x = onnx_operand(from, 0);
    attributes settings = {.axis = translate_axis(from, onnx_integer(from, "axis", 0),
                                                  translate_facts(from, x).shape.rank),
                           .type = DTYPE_I64};
    if (onnx_integer(from, "select_last_index", 0))
        return TRANSLATE_REFUSE(from, "select_last_index is not supported");
    x = build_node(from->build, kind, &x, 1, &settings);
    return onnx_integer(from, "keepdims", 1)
               ? build_node(from->build, OP_EXPAND_DIMS, &x, 1, &settings)
               : x;
}

/* Sets the attributes with which TensorFlow's resizing samples the same places. */
static bool match_resizing(const translator *from, op_kind kind, bool is_multiple,
                           attributes *settings)
{
    bool is_old = from->list->producer_version < 11 || onnx_op_is(from, "Upsample");
    const char *places =
        is_old ? "asymmetric"
               : listing_attribute_text(from->node, "coordinate_transformation_mode", "half_pixel");
    const char *rounding =
        is_old ? "floor" : listing_attribute_text(from->node, "nearest_mode", "round_prefer_floor");
    settings->align_corners = !strcmp(places, "align_corners");
    settings->half_pixel_centers =
        !strcmp(places, "half_pixel") || !strcmp(places, "pytorch_half_pixel");
    if (!strcmp(places, "asymmetric"))
        return kind == OP_RESIZE_BILINEAR || !strcmp(rounding, "floor");
    bool has_no_ties =
        settings->half_pixel_centers && is_multiple && !strcmp(rounding, "round_prefer_floor");
    return (settings->align_corners || settings->half_pixel_centers) &&
           (kind == OP_RESIZE_BILINEAR || has_no_ties || !strcmp(rounding, "round_prefer_ceil"));
}

static int resize(translator *from, op_kind kind)
{
    int x = channels_last(from, onnx_operand(from, 0));
    const listing_attribute *listed = listing_attribute_find(from->node, "scales");
    bool has_sizes = translate_has_input(from, 3), is_exact = true, is_multiple = true;
    double given[4] = {0};
    for (int i = 0; listed && listed->kind == ATTRIBUTE_REAL && i < MIN(listed->count, 4); i++)
        given[i] = listed->reals[i];
    if (!listed)
        translate_numbers(from,
                          translate_input(from, has_sizes                     ? 3
                                                : from->node->input_count > 2 ? 2
                                                                              : 1),
                          given, 4);
    shape image = translate_facts(from, x).shape;
    int32_t size[2];
    for (int i = 0; i < 2; i++) {
        double length = (double)image.dims[i + 1], wanted = given[i + 2] * (has_sizes ? 1 : length);
        is_exact &=
            length >= 1 && wanted >= 2 && wanted < INT32_MAX && wanted - floor(wanted) < 1e-3;
        size[i] = is_exact ? (int32_t)wanted : 1;
        is_multiple &= is_exact && size[i] % image.dims[i + 1] == 0;
    }
    attributes settings = {0};
    kind = onnx_text_is(from, "mode", "nearest", "nearest") ? OP_RESIZE_NEAREST : kind;
    if (!is_exact || given[1] != (has_sizes ? (double)image.dims[3] : 1) ||
        (!has_sizes && given[0] != 1) || onnx_text_is(from, "mode", "", "cubic") ||
        onnx_integer(from, "antialias", 0) || listing_attribute_find(from->node, "axes") ||
        !onnx_text_is(from, "keep_aspect_ratio_policy", "stretch", "stretch") ||
        !match_resizing(from, kind, is_multiple, &settings))
        return TRANSLATE_REFUSE(from, "only nearest and linear resizing to a known, whole size is "
                                      "supported, as TensorFlow and PyTorch do it");
    return channels_first(from, build_node(from->build, kind,
                                           (int[]){x, build_integers(from->build, size, 2)}, 2,
                                           &settings));
}

#define INTEGERS ONNX_HAS_INTEGER_FORM

const translation_rule onnx_layer_rules[] = {
    {"Conv", onnx_convolve, OP_CONV, INTEGERS},
    {"Gemm MatMul", onnx_multiply_matrices, OP_DENSE, INTEGERS},
    {"MaxPool", onnx_pool, OP_MAX_POOL, ONNX_MOVES | INTEGERS},
    {"AveragePool", onnx_pool, OP_AVERAGE_POOL, INTEGERS},
    {"GlobalAveragePool", onnx_pool_globally, OP_MEAN, INTEGERS},
    {"GlobalMaxPool", onnx_pool_globally, OP_REDUCE_MAX},
    {"BatchNormalization", normalise_channels, OP_BATCH_NORM},
    {"InstanceNormalization", normalise_channels, OP_STANDARDISE},
    {"LRN", normalise_channels, OP_LRN},
    {"LayerNormalization", normalise_layer, OP_LAYER_NORM},
    {"Softmax", softmax, OP_SOFTMAX},
    {"LogSoftmax", softmax, OP_LOG},
    {"Relu", unary, OP_RELU, INTEGERS},
    {"LeakyRelu", unary, OP_LEAKY_RELU, INTEGERS},
    {"Sigmoid", unary, OP_SIGMOID, INTEGERS},
    {"HardSigmoid", unary, OP_HARD_SIGMOID, INTEGERS},
    {"HardSwish", unary, OP_HARD_SWISH, INTEGERS},
    {"Swish", unary, OP_SWISH},
    {"Gelu", unary, OP_GELU},
    {"Tanh", unary, OP_TANH},
    {"Erf", unary, OP_ERF},
    {"Neg", unary, OP_NEGATE},
    {"Abs", unary, OP_ABS},
    {"Sqrt", unary, OP_SQRT},
    {"Exp", unary, OP_EXP},
    {"Log", unary, OP_LOG},
    {"Floor", unary, OP_FLOOR},
    {"Ceil", composite, OP_FLOOR},
    {"Clip", composite, OP_CLIP},
    {"Pow Reciprocal", composite, OP_MULTIPLY},
    {"Elu Selu", composite, OP_ELU},
    {"Softplus Softsign Mish", composite, OP_IDENTITY},
    {"Add", arithmetic, OP_ADD, INTEGERS},
    {"Mul", arithmetic, OP_MULTIPLY, INTEGERS},
    {"Sum Mean", arithmetic, OP_ADD},
    {"Sub", arithmetic, OP_SUBTRACT},
    {"Div", arithmetic, OP_DIVIDE},
    {"Max", arithmetic, OP_MAXIMUM},
    {"Min", arithmetic, OP_MINIMUM},
    {"PRelu", arithmetic, OP_PRELU},
    {"ImageScaler", scale_image, OP_ADD},
    {"ReduceMean", reduce, OP_MEAN, INTEGERS},
    {"ReduceSum ReduceSumSquare ReduceL2", reduce, OP_SUM},
    {"ReduceMax ReduceMin", reduce, OP_REDUCE_MAX},
    {"ReduceProd", reduce, OP_PRODUCT},
    {"ArgMax", arg_max, OP_ARG_MAX},
    {"Resize Upsample", resize, OP_RESIZE_BILINEAR},
    {0},
};
