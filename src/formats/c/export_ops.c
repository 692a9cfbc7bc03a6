/* Translates each of our ops into calls of the routines in routines.c. */
#include "formats/c/exporter.h"

#include "formats/c/text.h"
#include "formats/resize_places.h"
#include "ops/catalogue.h"
#include "ops/int8/integer.h"
#include "ops/layers/geometry.h"
#include "ops/operands.h"
#include "ops/quantised.h"
#include "runtime/infer.h"

enum {
    RELU6_LIMIT = 6,
    POWER_BITS = 24 /* of softmax's powers, as in the integer op */
};

/* A node of ours, with any ReLU that it takes on, as its translation sees it. */
typedef struct source {
    c_exporter *writer;
    const node *node;
    op_site site;
    const tensor *input; /* the first */
    int output;
    size_t count;  /* of the output's elements */
    bool in_bytes; /* whether the first input is */
} source;

static const char *operand(const source *from, int which)
{
    return c_read(from->writer, from->node->inputs[which]);
}

static const char *result(const source *from)
{
    return c_result(from->writer, from->output);
}

static const char *result_in_place(const source *from)
{
    c_try_in_place(from->writer, from->output, from->node->inputs[0]);
    return result(from);
}

/* The routine of this name for the type of the first input. */
static const char *typed(const source *from, const char *name)
{
    return c_format(from->writer, "%s_%s", name, from->in_bytes ? "u8" : "f32");
}

static const char *own_routine(const source *from)
{
    return typed(from, op_of(from->node->op)->name);
}

static const char *limits_of(const source *from)
{
    return c_format(from->writer, "%s, %s", c_float(from->site.low).text,
                    c_float(from->site.high).text);
}

static const char *result_coding(const source *from)
{
    int8_coding coding = output_coding(&from->site);
    return c_struct(from->writer, "coding", (int64_t[]){coding.zero, coding.low, coding.high}, 3,
                    "{#, #, #}");
}

/* The table that turns levels of `input` into the result's, or NULL if it would change nothing. */
static const char *level_table(const source *from, const tensor *input, const node *function)
{
    if (!is_quantised(input) || !is_quantised(from->site.output))
        return NULL;
    byte_table table;
    byte_table_fill(&table, input, function, from->site.output);
    uint8_t levels[BYTE_VALUES];
    bool changes = false;
    for (int level = 0; level < BYTE_VALUES; level++) {
        levels[level] =
            table.bytes[level ^ coding_of(input).flip] ^ coding_of(from->site.output).flip;
        changes |= levels[level] != level;
    }
    return changes ? c_array(from->writer, "table", DTYPE_U8, levels, BYTE_VALUES) : NULL;
}

static void fuse_clamp(source *from)
{
    c_exporter *writer = from->writer;
    const node *clamp = c_sole_reader(writer, from->output);
    if (!clamp || (clamp->op != OP_RELU && clamp->op != OP_RELU6) ||
        writer->tensors[clamp->output].type != from->site.output->type)
        return;
    from->output = clamp->output;
    from->site.output = &writer->tensors[clamp->output];
    from->site.fused = FUSE_CLAMP;
    from->site.low = 0;
    from->site.high = clamp->op == OP_RELU6 ? RELU6_LIMIT : INFINITY;
    writer->known[clamp->output].is_done = true;
}

static sweep single_taps(size_t length)
{
    return (sweep){.in = length, .out = length, .taps = 1, .stride = 1, .dilation = 1};
}

static const char *window_of(const source *from, const geometry *sizes)
{
    if (sizes->batch != 1)
        c_refuse(from->writer, "it takes several images at once; export a .tflite or ONNX");
    const sweep *down = &sizes->down, *along = &sizes->along;
    size_t values[] = {down->in,           down->out,           down->taps,      down->stride,
                       down->dilation,     down->before,        along->in,       along->out,
                       along->taps,        along->stride,       along->dilation, along->before,
                       sizes->in_channels, sizes->out_channels, sizes->groups};
    int64_t fields[COUNT_OF(values)];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        fields[i] = (int64_t)values[i];
    return c_struct(from->writer, "window", fields, COUNT_OF(fields),
                    "{{#, #, #, #, #, #}, {#, #, #, #, #, #}, #, #, #}");
}

static geometry layer_sizes(const source *from)
{
    if (from->node->op != OP_DENSE)
        return geometry_of(&from->site);
    const shape *x = &from->input->shape, *weights = &from->site.inputs[1]->shape;
    return (geometry){1, (size_t)weights->dims[0], (size_t)weights->dims[1],
                      1, single_taps(1),           single_taps(shape_product(x, 0, x->rank - 1))};
}

/* Whether the weights are bytes with one zero point, and a scale for all or for each output. */
static bool has_byte_weights(const tensor *weights, size_t outputs, int32_t *zero)
{
    const quantisation *mapping = &weights->quantisation;
    if (!is_quantised(weights) || dtype_size(weights->type) != 1)
        return false;
    for (int i = 1; i < mapping->count; i++)
        if (mapping->zero_points[i] != mapping->zero_points[0])
            return false;
    *zero = mapping->zero_points[0] + (weights->type == DTYPE_U8 ? INT8_MIN : 0);
    return mapping->count == 1 ||
           ((size_t)mapping->count == outputs &&
            shape_product(&weights->shape, mapping->axis, weights->shape.rank) == outputs);
}

/* The weights as int8 or float32, with those of each output together. */
static const char *weights_array(c_exporter *writer, const tensor *weights, size_t outputs,
                                 dtype type)
{
    size_t count = shape_elements(&weights->shape), size = dtype_size(type);
    void *values = c_allocate(writer, count, size), *ordered = c_allocate(writer, count, size);
    if (!values || !ordered)
        return "";
    if (type == DTYPE_F32)
        tensor_to_floats(weights, weights->data, values, NULL);
    for (size_t i = 0; type == DTYPE_I8 && i < count; i++)
        ((int8_t *)values)[i] = (int8_t)(element_integer(weights->type, weights->data, i) +
                                         (weights->type == DTYPE_U8 ? INT8_MIN : 0));
    walk path = {.rank = 2, .dims = {outputs, count / outputs}, .strides = {{1, outputs}}};
    walk_gather(&path, NULL, values, ordered, size);
    return c_array(writer, "weights", type, ordered, count);
}

static const char *scales_array(const source *from, const tensor *weights, size_t outputs)
{
    const quantisation *mapping = &weights->quantisation;
    float *scales = c_allocate(from->writer, outputs, sizeof *scales);
    for (size_t i = 0; scales && i < outputs; i++) {
        scales[i] = mapping->scales[mapping->count > 1 ? i : 0];
        if (from->in_bytes)
            scales[i] =
                capped_ratio(scale_of(from->input) / scale_of(from->site.output) * scales[i]);
    }
    return c_array(from->writer, "scales", DTYPE_F32, scales, outputs);
}

static const char *bias_array(const source *from, size_t outputs)
{
    bool biased = from->node->input_count > 2;
    if (biased && !from->in_bytes)
        return operand(from, 2);
    const void *values =
        biased ? from->site.inputs[2]->data : c_allocate(from->writer, outputs, sizeof(float));
    return c_array(from->writer, "bias", from->in_bytes ? DTYPE_I32 : DTYPE_F32, values, outputs);
}

static void write_layer(source *from)
{
    c_exporter *writer = from->writer;
    const tensor *weights = writer->known[from->node->inputs[1]].constant;
    geometry sizes = layer_sizes(from);
    size_t outputs = sizes.out_channels;
    int32_t zero = 0;
    bool narrow = weights && has_byte_weights(weights, outputs, &zero) && (from->in_bytes || !zero);
    if (!weights || (from->in_bytes && !narrow)) {
        c_refuse(writer, "its weights must be constant, and have one zero point; export ONNX");
        return;
    }
    if (weights->type == DTYPE_F16)
        c_refuse(writer, "C99 has no float16; use --weights f32 or --weights int8");
    fuse_clamp(from);
    const char *frame = window_of(from, &sizes);
    const char *values = weights_array(writer, weights, outputs, narrow ? DTYPE_I8 : DTYPE_F32);
    const char *bias = bias_array(from, outputs), *x = operand(from, 0);
    const char *shared =
        c_format(writer, "%s, %s, %s, %s, %s", frame, x, result(from), values, bias);
    const char *scales = narrow ? scales_array(from, weights, outputs) : NULL;
    if (from->in_bytes)
        c_call(writer, "convolve_u8", "%s, %s, %d, %d, %s", shared, scales,
               coding_of(from->input).zero, (int)zero, result_coding(from));
    else if (narrow)
        c_call(writer, "convolve_mixed", "%s, %s, %s", shared, scales, limits_of(from));
    else
        c_call(writer, "convolve_f32", "%s, %s", shared, limits_of(from));
}

static void pool_over(const source *from, const geometry *sizes, bool takes_largest)
{
    c_exporter *writer = from->writer;
    const char *frame = window_of(from, sizes), *x = operand(from, 0), *y = result(from);
    if (from->in_bytes && !takes_largest) {
        c_call(writer, "average_pool_u8", "%s, %s, %s, %d, %.17e, %s", frame, x, y,
               coding_of(from->input).zero, scale_of(from->input) / scale_of(from->site.output),
               result_coding(from));
        return;
    }
    c_call(writer, typed(from, takes_largest ? "max_pool" : "average_pool"), "%s, %s, %s", frame, x,
           y);
    const char *table = level_table(from, from->input, NULL);
    if (table)
        c_call(writer, "look_up", "%s, %s, %zu, %s", y, y, from->count, table);
}

static void write_pool(source *from)
{
    geometry sizes = geometry_of(&from->site);
    pool_over(from, &sizes, from->node->op == OP_MAX_POOL);
}

static void write_reduction(source *from)
{
    c_exporter *writer = from->writer;
    op_kind kind = from->node->op;
    reduction layout;
    shape form;
    if (!reduction_of(&from->site, &layout, &form, writer->error)) {
        writer->failed = true;
        return;
    }
    if (kind == OP_MEAN && layout.adjacent) {
        sweep terms = {
            .in = layout.terms, .out = 1, .taps = layout.terms, .stride = 1, .dilation = 1};
        pool_over(from,
                  &(geometry){1, layout.inner, layout.inner, 1, single_taps(layout.outer), terms},
                  false);
        return;
    }
    const char *path = c_walk(writer, &layout.path), *x = operand(from, 0), *y = result(from);
    float start = kind == OP_REDUCE_MAX ? -INFINITY : kind == OP_PRODUCT ? 1.0F : 0.0F;
    c_call(writer, "fill_f32", "%s, %zu, %s", y, from->count, c_float(start).text);
    c_call(writer, kind == OP_MEAN ? "sum_f32" : own_routine(from), "%s, %s, %s", path, x, y);
    if (kind == OP_MEAN)
        c_call(writer, "scale_f32", "%s, %s, %zu, %s", y, y, from->count,
               c_float(1 / (float)layout.terms).text);
}

static void write_view(source *from)
{
    c_share(from->writer, from->output, from->node->inputs[0]);
}

static void write_unary(source *from)
{
    const char *table = level_table(from, from->input, from->node);
    if (from->in_bytes && !table) {
        write_view(from);
        return;
    }
    const char *x = operand(from, 0), *more = table ? c_format(from->writer, ", %s", table) : "";
    if (!table && from->node->op == OP_LEAKY_RELU)
        more = c_format(from->writer, ", %s", c_float(from->node->attributes.alpha).text);
    c_call(from->writer, table ? "look_up" : own_routine(from), "%s, %s, %zu%s", x,
           result_in_place(from), from->count, more);
}

static void write_quantise(source *from)
{
    if (from->in_bytes) {
        write_unary(from);
        return;
    }
    const char *x = operand(from, 0), *y = result(from);
    c_call(from->writer, "quantise", "%s, %s, %zu, %s, %s", x, y, from->count,
           c_float((float)(1 / scale_of(from->site.output))).text, result_coding(from));
}

/* Without its scale, a byte stands for the integer that it stores. */
static void dequantise_values(c_exporter *writer, int index, const char *to, bool scaled)
{
    const tensor *item = &writer->tensors[index];
    int zero = scaled ? coding_of(item).zero : item->type == DTYPE_I8 ? -INT8_MIN : 0;
    c_call(writer, "dequantise", "%s, %s, %zu, %d, %s", c_read(writer, index), to,
           shape_elements(&item->shape), zero, c_float(scaled ? (float)scale_of(item) : 1).text);
}

void c_export_reals(c_exporter *writer, int index, const char *to)
{
    const tensor *item = &writer->tensors[index];
    if (dtype_size(item->type) == 1)
        dequantise_values(writer, index, to, is_quantised(item));
    else
        c_call(writer, "scale_f32", "%s, %s, %zu, 1.0f", c_read(writer, index), to,
               shape_elements(&item->shape));
}

/* Dequantises or casts. */
static void write_conversion(source *from)
{
    if (from->input->type == from->site.output->type ||
        from->writer->known[from->node->inputs[0]].constant)
        write_view(from);
    else if (from->in_bytes && from->site.output->type == DTYPE_F32)
        dequantise_values(from->writer, from->node->inputs[0], result(from),
                          from->node->op == OP_DEQUANTISE);
    else
        c_refuse(from->writer, "generated C casts only bytes to float32; export ONNX");
}

/* The factors, bias and shift with which the integer ops add two tensors. */
static const char *fixed_point_sum(const source *from)
{
    const tensor *const *inputs = from->site.inputs;
    int8_scaling scaling = scaling_of(inputs[0], inputs[1], from->site.output);
    int8_sum sum = integer_sum_of(&from->site, &scaling);
    return c_format(from->writer, "%d, %d, %d, %d", (int)sum.factors[0], (int)sum.factors[1],
                    (int)sum.bias, (int)sum.shift);
}

static void write_binary(source *from)
{
    c_exporter *writer = from->writer;
    const tensor *const *inputs = from->site.inputs;
    fuse_clamp(from);
    walk path = broadcast_walk(&from->site);
    const char *shared = c_walk(writer, &path), *a = operand(from, 0), *b = operand(from, 1);
    if (!c_try_in_place(writer, from->output, from->node->inputs[0]))
        c_try_in_place(writer, from->output, from->node->inputs[1]);
    shared = c_format(writer, "%s, %s, %s, %s", shared, a, b, result(from));
    if (!from->in_bytes) {
        c_call(writer, own_routine(from), "%s, %s", shared, limits_of(from));
    } else if (from->node->op == OP_MULTIPLY) {
        double ratio = scale_of(inputs[0]) * scale_of(inputs[1]) / scale_of(from->site.output);
        c_call(writer, "multiply_u8", "%s, %d, %d, %s, %s", shared, coding_of(inputs[0]).zero,
               coding_of(inputs[1]).zero, c_float(capped_ratio(ratio)).text, result_coding(from));
    } else {
        c_call(writer, "add_u8", "%s, %s, %s", shared, fixed_point_sum(from), result_coding(from));
    }
}

static void write_softmax(source *from)
{
    c_exporter *writer = from->writer;
    const shape *form = &from->input->shape;
    size_t classes = (size_t)form->dims[form->rank - 1];
    const char *x = operand(from, 0), *y = result_in_place(from), *more = "";
    if (from->in_bytes) {
        int32_t powers[BYTE_VALUES];
        for (int gap = 0; gap < BYTE_VALUES; gap++)
            powers[gap] = (int32_t)rint(ldexp(exp(-gap * scale_of(from->input)), POWER_BITS));
        const char *table = c_array(writer, "powers", DTYPE_I32, powers, BYTE_VALUES);
        more = c_format(writer, ", %s, %.17e, %s", table, scale_of(from->site.output),
                        result_coding(from));
    }
    c_call(writer, own_routine(from), "%s, %s, %zu, %zu%s", x, y, from->count / classes, classes,
           more);
}

static void write_standardise(source *from)
{
    if (from->input->shape.dims[0] != 1)
        c_refuse(from->writer, "it takes several images at once; export a .tflite or ONNX");
    const char *x = operand(from, 0);
    c_call(from->writer, own_routine(from), "%s, %s, %zu, %s", x, result_in_place(from),
           from->count, c_float(from->node->attributes.alpha / sqrtf((float)from->count)).text);
}

static void write_lrn(source *from)
{
    const attributes *settings = &from->node->attributes;
    const shape *form = &from->input->shape;
    const char *x = operand(from, 0);
    c_call(from->writer, own_routine(from), "%s, %s, %zu, %d, %d, %s, %s, %s", x, result(from),
           from->count, (int)form->dims[form->rank - 1], (int)settings->radius,
           c_float(settings->bias).text, c_float(settings->alpha).text,
           c_float(settings->beta).text);
}

static void write_resize(source *from)
{
    c_exporter *writer = from->writer;
    const int64_t *before = from->input->shape.dims, *after = from->site.output->shape.dims;
    sweep axes[2];
    const char *lists[2];
    for (int i = 0; i < 2; i++) {
        axes[i] = (sweep){.in = (size_t)before[i + 1], .out = (size_t)after[i + 1]};
        const float *places =
            resize_places(from->node, before[i + 1], after[i + 1], &writer->memory, writer->error);
        writer->failed = writer->failed || !places;
        lists[i] = c_array(writer, "places", DTYPE_F32, places, axes[i].out);
    }
    size_t channels = (size_t)before[3];
    const char *frame =
        window_of(from, &(geometry){(size_t)before[0], channels, channels, 1, axes[0], axes[1]});
    const char *x = operand(from, 0);
    c_call(writer, "resize_f32", "%s, %s, %s, %s, %s", frame, x, result(from), lists[0], lists[1]);
}

/* Operand 0 of the walk is the input, and operand 1 the result. */
static void copy(const source *from, int which, const walk *path, const char *table)
{
    const char *places = c_walk(from->writer, path), *x = operand(from, which);
    if (table)
        c_call(from->writer, "copy_looked_up", "%s, %s, %s, %s", places, x, result(from), table);
    else
        c_call(from->writer, typed(from, "copy"), "%s, %s, %s", places, x, result(from));
}

/* A transpose or a slice. Running it on the numbers 0, 1, 2... shows where it takes each element
 * from, and so its start and strides. */
static void write_gather(source *from)
{
    enum {
        MOST_INPUTS = 4
    };
    size_t count = shape_elements(&from->input->shape);
    int32_t *numbers = c_allocate(from->writer, count, sizeof *numbers);
    if (!numbers)
        return;
    for (size_t i = 0; i < count; i++)
        numbers[i] = (int32_t)i;
    tensor tensors[MOST_INPUTS + 1] = {{"", DTYPE_I32, from->input->shape, .data = numbers}};
    for (int i = 1; i < from->node->input_count; i++)
        tensors[i] = *from->site.inputs[i];
    tensors[MOST_INPUTS].name = from->site.output->name;
    node trial = {from->node->op, from->node->input_count, (int[]){0, 1, 2, 3}, MOST_INPUTS,
                  from->node->attributes};
    if (!infer_value(&trial, tensors, NULL, &from->writer->memory, from->writer->error)) {
        from->writer->failed = true;
        return;
    }
    const int32_t *taken = tensors[MOST_INPUTS].data;
    walk path = walk_over(&from->site.output->shape);
    walk_strides(&from->site.output->shape, path.strides[1]);
    path.starts[0] = (size_t)taken[0];
    for (int axis = 0; axis < path.rank; axis++)
        if (path.dims[axis] > 1)
            path.strides[0][axis] = (size_t)taken[path.strides[1][axis]] - path.starts[0];
    copy(from, 0, &path, NULL);
}

/* A walk that puts an array of shape `part` at the start of the result. */
static walk walk_into_result(const source *from, const shape *part)
{
    walk path = walk_over(part);
    walk_strides(part, path.strides[0]);
    walk_strides(&from->site.output->shape, path.strides[1]);
    return path;
}

static void write_pad(source *from)
{
    const tensor *amounts = from->site.inputs[1], *output = from->site.output;
    walk path = walk_into_result(from, &from->input->shape);
    for (size_t axis = 0; axis < (size_t)path.rank; axis++)
        path.starts[1] +=
            (size_t)element_integer(amounts->type, amounts->data, 2 * axis) * path.strides[1][axis];
    float value = from->node->attributes.alpha;
    const char *filling = c_format(from->writer, "%s", c_float(value).text);
    if (from->in_bytes)
        filling = c_format(from->writer, "%d",
                           (is_quantised(output) ? quantised_value(output, value) : (int)value) -
                               (output->type == DTYPE_I8 ? INT8_MIN : 0));
    c_call(from->writer, typed(from, "fill"), "%s, %zu, %s", result(from), from->count, filling);
    copy(from, 0, &path, NULL);
}

static void write_join(source *from)
{
    shape part = from->site.output->shape;
    int axis = from->node->attributes.axis + (from->node->attributes.axis < 0 ? part.rank : 0);
    size_t start = 0;
    for (int i = 0; i < from->node->input_count; i++) {
        const tensor *input = from->site.inputs[i];
        part.dims[axis] = from->node->op == OP_PACK ? 1 : input->shape.dims[axis];
        walk path = walk_into_result(from, &part);
        path.starts[1] = start;
        start += shape_product(&part, axis, part.rank);
        if (part.dims[axis] > 0)
            copy(from, i, &path, level_table(from, input, NULL));
    }
}

static void (*const translations[OP_COUNT])(source *from) = {
    [OP_CONV] = write_layer,
    [OP_DEPTHWISE] = write_layer,
    [OP_DENSE] = write_layer,
    [OP_MAX_POOL] = write_pool,
    [OP_AVERAGE_POOL] = write_pool,
    [OP_DROPOUT] = write_view,
    [OP_SOFTMAX] = write_softmax,
    [OP_STANDARDISE] = write_standardise,
    [OP_LRN] = write_lrn,
    [OP_IDENTITY] = write_view,
    [OP_RELU] = write_unary,
    [OP_RELU6] = write_unary,
    [OP_LEAKY_RELU] = write_unary,
    [OP_ELU] = write_unary,
    [OP_SIGMOID] = write_unary,
    [OP_TANH] = write_unary,
    [OP_HARD_SWISH] = write_unary,
    [OP_NEGATE] = write_unary,
    [OP_ABS] = write_unary,
    [OP_SQUARE] = write_unary,
    [OP_SQRT] = write_unary,
    [OP_RSQRT] = write_unary,
    [OP_EXP] = write_unary,
    [OP_LOG] = write_unary,
    [OP_FLOOR] = write_unary,
    [OP_CAST] = write_conversion,
    [OP_QUANTISE] = write_quantise,
    [OP_DEQUANTISE] = write_conversion,
    [OP_ADD] = write_binary,
    [OP_SUBTRACT] = write_binary,
    [OP_MULTIPLY] = write_binary,
    [OP_DIVIDE] = write_binary,
    [OP_MAXIMUM] = write_binary,
    [OP_MINIMUM] = write_binary,
    [OP_SQUARED_DIFFERENCE] = write_binary,
    [OP_MEAN] = write_reduction,
    [OP_SUM] = write_reduction,
    [OP_PRODUCT] = write_reduction,
    [OP_REDUCE_MAX] = write_reduction,
    [OP_RESHAPE] = write_view,
    [OP_SQUEEZE] = write_view,
    [OP_EXPAND_DIMS] = write_view,
    [OP_TRANSPOSE] = write_gather,
    [OP_PAD] = write_pad,
    [OP_CONCAT] = write_join,
    [OP_PACK] = write_join,
    [OP_STRIDED_SLICE] = write_gather,
    [OP_RESIZE_BILINEAR] = write_resize,
    [OP_RESIZE_NEAREST] = write_resize,
};

/* Bytes can be moved and converted as they are. Anything else takes an integer op. */
static bool has_routines(const source *from)
{
    void (*write)(source *) = translations[from->node->op];
    if (write == write_view || write == write_conversion || write == write_gather ||
        write == write_pad || write == write_join)
        return true;
    if (from->in_bytes || write == write_quantise)
        return write && integer_op(&from->site) && is_quantised_bytes(from->site.output);
    return write && from->site.output->type == DTYPE_F32 &&
           op_for_site(&from->site) != &op_through_float;
}

void c_export_node(c_exporter *writer, const node *item)
{
    if (writer->known[item->output].constant || writer->known[item->output].is_done)
        return;
    const tensor *output = &writer->tensors[item->output];
    const tensor **inputs =
        (const tensor **)c_allocate(writer, (size_t)item->input_count, sizeof(const tensor *));
    if (!inputs)
        return;
    for (int i = 0; i < item->input_count; i++)
        inputs[i] = &writer->tensors[item->inputs[i]];
    source from = {
        .writer = writer,
        .node = item,
        .site = {item, inputs, item->input_count, output, .low = -INFINITY, .high = INFINITY},
        .input = inputs[0],
        .output = item->output,
        .count = shape_elements(&output->shape),
        .in_bytes = dtype_size(inputs[0]->type) == 1,
    };
    writer->scope = output->name;
    if (from.count == 0 || !has_routines(&from)) {
        c_refuse(writer, c_format(writer,
                                  "cnn does not write '%s' of %s as C; cut the graph before it "
                                  "with --output, or export ONNX",
                                  op_of(item->op)->name,
                                  from.count ? dtype_name(from.input->type) : "nothing"));
        return;
    }
    size_t start = writer->statements.size;
    int calls = writer->call_count;
    buffer_printf(&writer->statements, "    /* ");
    c_put_remark(&writer->statements, output->name);
    buffer_printf(&writer->statements, " */\n");
    translations[item->op](&from);
    if (writer->call_count == calls)
        writer->statements.size = start;
}
