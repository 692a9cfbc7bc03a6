/* Translates each of our ops into the oldest TensorFlow ops that do its job. An attribute is
 * written only where it differs from its default, since old runtimes refuse those they lack. */
#include "formats/protobuf.h"
#include "formats/tensorflow/exporter.h"
#include "formats/tensorflow/schema.h"

#include "base/size.h"
#include "formats/tensorflow/encode.h"

#include <float.h>

enum {
    PRODUCER_VERSION = 24 /* that of TensorFlow 1.4 */
};

/* A node of ours, as its translation sees it. */
typedef struct source {
    const node *node;
    const attributes *settings;
    const char *op;   /* from the table */
    const char *name; /* of the result */
    const char *x;    /* input 0 */
    dtype type;       /* of input 0 */
} source;

static const tensor *input_of(const exporter *writer, const source *from, int which)
{
    return &writer->model->tensors[from->node->inputs[which]];
}

static const char *operand(exporter *writer, const source *from, int which)
{
    return export_tensor(writer, from->node->inputs[which]);
}

static const char *real_op(exporter *writer, const char *op, const char *first, const char *second)
{
    return export_plain(writer, NULL, op, DTYPE_F32, first, second);
}

static const char *reshape(exporter *writer, const char *name, const char *x, shape form)
{
    int32_t dims[MAX_RANK];
    for (int axis = 0; axis < form.rank; axis++)
        dims[axis] = (int32_t)form.dims[axis];
    return export_plain(writer, name, "Reshape", DTYPE_F32, x,
                        export_integers(writer, dims, SHAPE(form.rank)));
}

static const char *pad(exporter *writer, const char *name, dtype type, const char *x,
                       const char *amounts, float value)
{
    if (value == 0)
        return export_plain(writer, name, "Pad", type, x, amounts);
    double stored;
    element_set_real(type, &stored, 0, value);
    const char *inputs[] = {x, amounts, export_constant(writer, NULL, type, (shape){0}, &stored)};
    open_node item = export_begin(writer, name, "PadV2", inputs, COUNT_OF(inputs));
    export_type(writer, "T", type);
    return export_end(writer, item);
}

/* Explicit padding becomes a node of its own. */
static const char *pad_image(exporter *writer, const char *x, const window *frame, float value)
{
    if (frame->padding != PADDING_EXPLICIT)
        return x;
    int32_t amounts[] = {0, 0, frame->before[0], frame->after[0], frame->before[1], frame->after[1],
                         0, 0};
    return pad(writer, NULL, DTYPE_F32, x, export_integers(writer, amounts, SHAPE(4, 2)), value);
}

static void write_pair(exporter *writer, const char *name, const int32_t *pair)
{
    encode_integers_attribute(writer->out, name, (int64_t[]){1, pair[0], pair[1], 1}, 4);
}

static void write_window(exporter *writer, const window *frame)
{
    write_pair(writer, "strides", frame->stride);
    encode_text_attribute(writer->out, "padding",
                          frame->padding == PADDING_SAME ? "SAME" : "VALID");
}

/* The same filter with zeros between its taps. TensorFlow's depthwise kernel for CPUs does not
 * dilate. */
static const char *spread_filter(exporter *writer, const char *filter, const shape *form,
                                 const int32_t *dilation)
{
    if (form->rank != 4) {
        export_refuse(writer, "a dilated filter needs a known shape; give --input-shape");
        return "";
    }
    const int64_t *dims = form->dims;
    int32_t gaps[] = {0, 0, 0, dilation[0] - 1, 0, 0, 0, dilation[1] - 1, 0, 0};
    filter = reshape(writer, NULL, filter, SHAPE(dims[0], 1, dims[1], 1, dims[2] * dims[3]));
    filter = real_op(writer, "Pad", filter, export_integers(writer, gaps, SHAPE(5, 2)));
    shape spread = SHAPE(dims[0] * dilation[0], dims[1] * dilation[1], dims[2], dims[3]);
    int32_t begin[4] = {0}, size[] = {(int32_t)spread.dims[0] - dilation[0] + 1,
                                      (int32_t)spread.dims[1] - dilation[1] + 1, -1, -1};
    const char *inputs[3] = {reshape(writer, NULL, filter, spread)};
    inputs[1] = export_integers(writer, begin, SHAPE(4));
    inputs[2] = export_integers(writer, size, SHAPE(4));
    open_node item = export_begin(writer, NULL, "Slice", inputs, COUNT_OF(inputs));
    export_type(writer, "T", DTYPE_F32);
    export_type(writer, "Index", DTYPE_I32);
    return export_end(writer, item);
}

static void write_convolution(exporter *writer, const source *from)
{
    const window *frame = &from->settings->window;
    bool depthwise = from->node->op == OP_DEPTHWISE, biased = from->node->input_count > 2;
    bool dilated = frame->dilation[0] > 1 || frame->dilation[1] > 1;
    if (depthwise && frame->stride[0] != frame->stride[1])
        export_refuse(writer, "TensorFlow's depthwise convolution needs equal strides");
    const char *inputs[2] = {pad_image(writer, from->x, frame, 0)};
    inputs[1] = operand(writer, from, 1);
    if (depthwise && dilated)
        inputs[1] =
            spread_filter(writer, inputs[1], &input_of(writer, from, 1)->shape, frame->dilation);
    open_node item = export_begin(writer, biased ? NULL : from->name, from->op, inputs, 2);
    export_type(writer, "T", from->type);
    write_window(writer, frame);
    if (dilated && !depthwise)
        write_pair(writer, "dilations", frame->dilation);
    const char *sum = export_end(writer, item);
    if (biased)
        export_plain(writer, from->name, "BiasAdd", from->type, sum, operand(writer, from, 2));
}

/* Old kernels take only matrices. Whether a tensor is none, but a constant can restore its shape
 * after it has been flattened into one. */
static bool should_flatten(const shape *form)
{
    int open = 0;
    for (int axis = 0; axis < form->rank; axis++)
        open += form->dims[axis] == UNKNOWN;
    return form->rank > 0 && form->rank != 2 && open <= 1 && form->dims[form->rank - 1] > 0;
}

static const char *as_matrix(exporter *writer, const char *x, const shape *form)
{
    return reshape(writer, NULL, x, SHAPE(UNKNOWN, form->dims[form->rank - 1]));
}

static void write_dense(exporter *writer, const source *from)
{
    const shape *form = &input_of(writer, from, 0)->shape;
    const shape *result = &writer->model->tensors[from->node->output].shape;
    bool flatten = should_flatten(form) && result->rank != UNKNOWN;
    bool biased = from->node->input_count > 2;
    const char *x = flatten ? as_matrix(writer, from->x, form) : from->x;
    const char *op = flatten || form->rank <= 2 ? "MatMul" : "BatchMatMulV2";
    x = export_plain(writer, flatten || biased ? NULL : from->name, op, from->type, x,
                     operand(writer, from, 1));
    if (biased)
        x = export_plain(writer, flatten ? NULL : from->name, "BiasAdd", from->type, x,
                         operand(writer, from, 2));
    if (flatten)
        reshape(writer, from->name, x, *result);
}

static void write_softmax(exporter *writer, const source *from)
{
    const shape *form = &input_of(writer, from, 0)->shape;
    if (should_flatten(form))
        reshape(writer, from->name,
                real_op(writer, "Softmax", as_matrix(writer, from->x, form), NULL), *form);
    else
        export_plain(writer, from->name, "Softmax", from->type, from->x, NULL);
}

static const char *pool_image(exporter *writer, const char *name, const source *from, const char *x)
{
    const window *frame = &from->settings->window;
    bool maximum = from->node->op == OP_MAX_POOL;
    x = pad_image(writer, x, frame, maximum ? -FLT_MAX : 0);
    open_node item = export_begin(writer, name, from->op, &x, 1);
    if (!maximum)
        export_type(writer, "T", from->type);
    write_pair(writer, "ksize", frame->size);
    write_window(writer, frame);
    return export_end(writer, item);
}

static void write_pool(exporter *writer, const source *from)
{
    if (from->node->op == OP_MAX_POOL || from->settings->window.padding != PADDING_EXPLICIT) {
        pool_image(writer, from->name, from, from->x);
        return;
    }
    /* Dividing by the average of padded ones takes the padding out of the count. */
    const char *zeros = real_op(writer, "ZerosLike", from->x, NULL);
    const char *ones = real_op(writer, "Add", zeros, export_real(writer, 1));
    const char *share = pool_image(writer, NULL, from, ones);
    export_plain(writer, from->name, "RealDiv", DTYPE_F32, pool_image(writer, NULL, from, from->x),
                 share);
}

static const char *reduce(exporter *writer, const char *name, const char *op, dtype type,
                          const char *x, const char *axes, bool keep_dims)
{
    open_node item = export_begin(writer, name, op, (const char *[]){x, axes}, 2);
    export_type(writer, "T", type);
    if (keep_dims)
        encode_bool_attribute(writer->out, "keep_dims", true);
    return export_end(writer, item);
}

static void write_lrn(exporter *writer, const source *from)
{
    open_node item = export_begin(writer, from->name, from->op, &from->x, 1);
    encode_integer_attribute(writer->out, "depth_radius", from->settings->radius);
    encode_real_attribute(writer->out, "bias", from->settings->bias);
    encode_real_attribute(writer->out, "alpha", from->settings->alpha);
    encode_real_attribute(writer->out, "beta", from->settings->beta);
    export_end(writer, item);
}

/* Old kernels take no negative axis. */
static const char *axis_constant(exporter *writer, const source *from)
{
    int32_t axis = from->settings->axis, rank = input_of(writer, from, 0)->shape.rank;
    if (axis < 0 && rank != UNKNOWN)
        axis += rank + (from->node->op == OP_EXPAND_DIMS);
    return export_integers(writer, &axis, (shape){0});
}

static void write_with_axis(exporter *writer, const source *from)
{
    const char *inputs[] = {from->x, axis_constant(writer, from)};
    open_node item = export_begin(writer, from->name, from->op, inputs, 2);
    export_type(writer, "T", from->type);
    if (from->node->op == OP_ARG_MAX && from->settings->type != DTYPE_I64)
        export_type(writer, "output_type", (dtype)from->settings->type);
    export_end(writer, item);
}

static void write_plain(exporter *writer, const source *from)
{
    const char *op = from->op;
    if (from->node->op == OP_DIVIDE && (from->type == DTYPE_I32 || from->type == DTYPE_I64))
        op = "Div";
    export_plain(writer, from->name, op, from->type, from->x,
                 from->node->input_count > 1 ? operand(writer, from, 1) : NULL);
}

static void write_leaky_relu(exporter *writer, const source *from)
{
    float slope = from->settings->alpha;
    export_plain(writer, from->name, slope <= 1 ? "Maximum" : "Minimum", DTYPE_F32,
                 real_op(writer, "Mul", from->x, export_real(writer, slope)), from->x);
}

static void write_hard_swish(exporter *writer, const source *from)
{
    const char *gate = real_op(writer, "Add", from->x, export_real(writer, 3));
    gate = real_op(writer, "Relu6", gate, NULL);
    gate = real_op(writer, "Mul", gate, export_real(writer, 1.0F / 6));
    export_plain(writer, from->name, "Mul", DTYPE_F32, from->x, gate);
}

static void write_cast(exporter *writer, const source *from)
{
    dtype to = writer->model->tensors[from->node->output].type;
    if (to == from->type)
        export_plain(writer, from->name, "Identity", to, from->x, NULL);
    else
        export_cast(writer, from->name, from->x, from->type, to);
}

/* Reductions, Reshape and Transpose. */
static void write_with_indices(exporter *writer, const source *from)
{
    bool reduces = from->node->op != OP_RESHAPE && from->node->op != OP_TRANSPOSE;
    reduce(writer, from->name, from->op, from->type, from->x,
           export_indices(writer, from->node->inputs[1]), reduces && from->settings->keep_dims);
}

static void write_squeeze(exporter *writer, const source *from)
{
    const tensor *axes = from->node->input_count > 1 ? input_of(writer, from, 1) : NULL;
    if (axes && (!axes->data || shape_elements(&axes->shape) > MAX_RANK)) {
        export_refuse(writer, "TensorFlow's Squeeze needs constant axes");
        return;
    }
    int64_t values[MAX_RANK];
    int count = axes ? (int)shape_elements(&axes->shape) : 0;
    for (int i = 0; i < count; i++)
        values[i] = element_integer(axes->type, axes->data, (size_t)i);
    open_node item = export_begin(writer, from->name, from->op, &from->x, 1);
    export_type(writer, "T", from->type);
    if (count > 0)
        encode_integers_attribute(writer->out, "squeeze_dims", values, count);
    export_end(writer, item);
}

static void write_pad(exporter *writer, const source *from)
{
    pad(writer, from->name, from->type, from->x, export_indices(writer, from->node->inputs[1]),
        from->settings->alpha);
}

static void write_join(exporter *writer, const source *from)
{
    int count = from->node->input_count;
    bool concat = from->node->op == OP_CONCAT;
    if (concat && count == 1) {
        export_plain(writer, from->name, "Identity", from->type, from->x, NULL);
        return;
    }
    const char **inputs = (const char **)region_new(&writer->model->memory, (size_t)count + 1,
                                                    sizeof *inputs, writer->error);
    if (!inputs) {
        writer->failed = true;
        return;
    }
    for (int i = 0; i < count; i++)
        inputs[i] = operand(writer, from, i);
    inputs[count] = concat ? axis_constant(writer, from) : NULL;
    open_node item = export_begin(writer, from->name, from->op, inputs, count + 1);
    export_type(writer, "T", from->type);
    encode_integer_attribute(writer->out, "N", count);
    if (!concat && from->settings->axis != 0)
        encode_integer_attribute(writer->out, "axis", from->settings->axis);
    export_end(writer, item);
}

static void write_strided_slice(exporter *writer, const source *from)
{
    const char *inputs[4] = {from->x};
    for (int i = 1; i < 4; i++)
        inputs[i] = export_indices(writer, from->node->inputs[i]);
    open_node item = export_begin(writer, from->name, from->op, inputs, COUNT_OF(inputs));
    export_type(writer, "T", from->type);
    export_type(writer, "Index", DTYPE_I32);
    encode_integer_attribute(writer->out, "begin_mask", from->settings->begin_mask);
    encode_integer_attribute(writer->out, "end_mask", from->settings->end_mask);
    encode_integer_attribute(writer->out, "ellipsis_mask", from->settings->ellipsis_mask);
    encode_integer_attribute(writer->out, "new_axis_mask", from->settings->new_axis_mask);
    encode_integer_attribute(writer->out, "shrink_axis_mask", from->settings->shrink_mask);
    export_end(writer, item);
}

static void write_shape(exporter *writer, const source *from)
{
    open_node item = export_begin(writer, from->name, from->op, &from->x, 1);
    export_type(writer, "T", from->type);
    if (from->settings->type != DTYPE_I32)
        export_type(writer, "out_type", (dtype)from->settings->type);
    export_end(writer, item);
}

static void write_resize(exporter *writer, const source *from)
{
    const char *inputs[] = {from->x, export_indices(writer, from->node->inputs[1])};
    open_node item = export_begin(writer, from->name, from->op, inputs, COUNT_OF(inputs));
    export_type(writer, "T", from->type);
    encode_bool_attribute(writer->out, "align_corners", from->settings->align_corners);
    if (from->settings->half_pixel_centers) /* TensorFlow 1.13 refuses the attribute */
        encode_bool_attribute(writer->out, "half_pixel_centers", true);
    export_end(writer, item);
}

static const struct translation {
    void (*write)(exporter *writer, const source *from);
    const char *op;
    int least_inputs;
} translations[OP_COUNT] = {
    [OP_CONV] = {write_convolution, "Conv2D", 2},
    [OP_DEPTHWISE] = {write_convolution, "DepthwiseConv2dNative", 2},
    [OP_DENSE] = {write_dense, NULL, 2},
    [OP_MAX_POOL] = {write_pool, "MaxPool"},
    [OP_AVERAGE_POOL] = {write_pool, "AvgPool"},
    [OP_DROPOUT] = {write_plain, "Identity"},
    [OP_SOFTMAX] = {write_softmax},
    [OP_LRN] = {write_lrn, "LRN"},
    [OP_ARG_MAX] = {write_with_axis, "ArgMax"},
    [OP_IDENTITY] = {write_plain, "Identity"},
    [OP_RELU] = {write_plain, "Relu"},
    [OP_RELU6] = {write_plain, "Relu6"},
    [OP_LEAKY_RELU] = {write_leaky_relu},
    [OP_ELU] = {write_plain, "Elu"},
    [OP_SIGMOID] = {write_plain, "Sigmoid"},
    [OP_TANH] = {write_plain, "Tanh"},
    [OP_HARD_SWISH] = {write_hard_swish},
    [OP_NEGATE] = {write_plain, "Neg"},
    [OP_ABS] = {write_plain, "Abs"},
    [OP_SQUARE] = {write_plain, "Square"},
    [OP_SQRT] = {write_plain, "Sqrt"},
    [OP_RSQRT] = {write_plain, "Rsqrt"},
    [OP_EXP] = {write_plain, "Exp"},
    [OP_LOG] = {write_plain, "Log"},
    [OP_FLOOR] = {write_plain, "Floor"},
    [OP_CAST] = {write_cast},
    [OP_DEQUANTISE] = {write_cast},
    [OP_ADD] = {write_plain, "Add"},
    [OP_SUBTRACT] = {write_plain, "Sub"},
    [OP_MULTIPLY] = {write_plain, "Mul"},
    [OP_DIVIDE] = {write_plain, "RealDiv"},
    [OP_MAXIMUM] = {write_plain, "Maximum"},
    [OP_MINIMUM] = {write_plain, "Minimum"},
    [OP_SQUARED_DIFFERENCE] = {write_plain, "SquaredDifference"},
    [OP_MEAN] = {write_with_indices, "Mean", 2},
    [OP_SUM] = {write_with_indices, "Sum", 2},
    [OP_PRODUCT] = {write_with_indices, "Prod", 2},
    [OP_REDUCE_MAX] = {write_with_indices, "Max", 2},
    [OP_RESHAPE] = {write_with_indices, "Reshape", 2},
    [OP_SQUEEZE] = {write_squeeze, "Squeeze"},
    [OP_EXPAND_DIMS] = {write_with_axis, "ExpandDims"},
    [OP_TRANSPOSE] = {write_with_indices, "Transpose", 2},
    [OP_PAD] = {write_pad, NULL, 2},
    [OP_CONCAT] = {write_join, "ConcatV2"},
    [OP_PACK] = {write_join, "Pack"},
    [OP_STRIDED_SLICE] = {write_strided_slice, "StridedSlice", 4},
    [OP_SHAPE] = {write_shape, "Shape"},
    [OP_RESIZE_BILINEAR] = {write_resize, "ResizeBilinear", 2},
    [OP_RESIZE_NEAREST] = {write_resize, "ResizeNearestNeighbor", 2},
};

static void export_node(exporter *writer, const node *item)
{
    const struct translation *how = &translations[item->op];
    if (!how->write || item->input_count < MAX(how->least_inputs, 1)) {
        export_refuse(writer, "TensorFlow has no op for this node");
        return;
    }
    source from = {
        .node = item,
        .settings = &item->attributes,
        .op = how->op,
        .name = writer->names[item->output],
        .x = export_tensor(writer, item->inputs[0]),
        .type = exported_type(&writer->model->tensors[item->inputs[0]]),
    };
    how->write(writer, &from);
}

bool exporter_run(exporter *writer, const graph *model, buffer *out, cnn_error *error)
{
    if (!exporter_start(writer, model, out, error))
        return false;
    const graph *copy = writer->model;
    for (int i = 0; i < copy->node_count && !writer->failed; i++) {
        writer->scope = writer->names[copy->nodes[i].output];
        export_node(writer, &copy->nodes[i]);
    }
    for (int i = 0; i < copy->output_count; i++) {
        writer->scope = writer->names[copy->outputs[i]];
        export_tensor(writer, copy->outputs[i]);
    }
    size_t versions = proto_begin(out, GRAPH_DEF_VERSIONS);
    proto_put_integer(out, VERSIONS_PRODUCER, PRODUCER_VERSION);
    proto_end(out, versions);
    return !writer->failed && encode_check(out, error);
}
