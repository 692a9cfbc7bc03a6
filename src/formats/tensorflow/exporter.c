/* What the translations into a GraphDef share: names, inputs and constants. */
#include "formats/tensorflow/exporter.h"

#include "base/text.h"
#include "formats/protobuf.h"
#include "formats/targets/lowering.h"
#include "formats/tensorflow/encode.h"
#include "formats/tensorflow/schema.h"
#include "passes/passes.h"
#include "runtime/infer.h"

void export_refuse(exporter *writer, const char *reason)
{
    if (!writer->failed)
        error_set(writer->error, CNN_ERROR_UNSUPPORTED, "'%s': %s", writer->scope, reason);
    writer->failed = true;
}

static void *allocate(exporter *writer, size_t count, size_t size)
{
    void *memory = region_new(&writer->model->memory, count, size, writer->error);
    writer->failed |= !memory;
    return memory;
}

static bool is_name_character(char c, bool first)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           (!first && (c == '_' || c == '-' || c == '/'));
}

/* `wanted` in TensorFlow's alphabet and without a ":0". */
static char *legal_name(exporter *writer, const char *wanted)
{
    char *name = region_format(&writer->model->memory, writer->error, "%s%s",
                               is_name_character(wanted[0], true) ? "" : "t", wanted);
    if (!name)
        return NULL;
    size_t length = strlen(name);
    if (length > 2 && text_ends_with(name, ":0"))
        name[length - 2] = '\0';
    for (char *at = name; *at; at++)
        if (!is_name_character(*at, false))
            *at = '_';
    return name;
}

/* Takes the name, with a suffix if another node has it. `wanted` is NULL after a failure. */
static const char *claim_name(exporter *writer, const char *wanted)
{
    const char *name = wanted;
    while (name && name_map_find(&writer->taken, name, strlen(name)) >= 0)
        name =
            region_format(&writer->model->memory, writer->error, "%s_%d", wanted, ++writer->suffix);
    if (name && name_map_put(&writer->taken, name, 0, writer->error))
        return name;
    writer->failed = true;
    return "";
}

open_node export_begin(exporter *writer, const char *name, const char *op,
                       const char *const *inputs, int count)
{
    if (!name)
        name = claim_name(writer, region_format(&writer->model->memory, writer->error, "%s/%s",
                                                writer->scope, op));
    open_node item = {name, proto_begin(writer->out, GRAPH_DEF_NODE)};
    proto_put_text(writer->out, NODE_DEF_NAME, name);
    proto_put_text(writer->out, NODE_DEF_OP, op);
    for (int i = 0; i < count && inputs[i]; i++)
        proto_put_text(writer->out, NODE_DEF_INPUT, inputs[i]);
    return item;
}

void export_type(exporter *writer, const char *attribute, dtype type)
{
    encode_type_attribute(writer->out, attribute, listing_type_from_dtype(type));
}

const char *export_end(exporter *writer, open_node item)
{
    proto_end(writer->out, item.start);
    return item.name;
}

const char *export_plain(exporter *writer, const char *name, const char *op, dtype type,
                         const char *first, const char *second)
{
    open_node item = export_begin(writer, name, op, (const char *[]){first, second}, 2);
    export_type(writer, "T", type);
    return export_end(writer, item);
}

const char *export_cast(exporter *writer, const char *name, const char *input, dtype from, dtype to)
{
    open_node item = export_begin(writer, name, "Cast", &input, 1);
    export_type(writer, "SrcT", from);
    export_type(writer, "DstT", to);
    return export_end(writer, item);
}

const char *export_constant(exporter *writer, const char *name, dtype type, shape form,
                            const void *data)
{
    listing_value value = {listing_type_from_dtype(type), form,
                           (bytes){data, shape_elements(&form) * dtype_size(type)}};
    /* OpenCV crashes on an axis that is not in the list of integers. */
    value.repeats = type == DTYPE_I32 && form.rank == 0;
    open_node item = export_begin(writer, name, "Const", NULL, 0);
    export_type(writer, "dtype", type);
    encode_tensor_attribute(writer->out, "value", &value);
    return export_end(writer, item);
}

const char *export_real(exporter *writer, float value)
{
    return export_constant(writer, NULL, DTYPE_F32, (shape){0}, &value);
}

const char *export_integers(exporter *writer, const int32_t *values, shape form)
{
    return export_constant(writer, NULL, DTYPE_I32, form, values);
}

dtype exported_type(const tensor *item)
{
    bool compact = item->data && (item->type == DTYPE_F16 || item->quantisation.count > 0);
    return compact ? DTYPE_F32 : item->type;
}

/* scale * (stored - zero point), with scales shaped to broadcast along their axis. */
static void export_quantised(exporter *writer, const char *name, const tensor *item)
{
    const quantisation *mapping = &item->quantisation;
    shape form = {0};
    int64_t covered = 1;
    /* The scales of a depthwise filter span its last two axes. */
    int last = item->shape.rank - 1;
    if (mapping->count > 1 && item->shape.dims[mapping->axis] == mapping->count)
        last = mapping->axis;
    form.rank = mapping->count > 1 ? item->shape.rank : 0;
    for (int axis = form.rank - 1; axis >= 0; axis--) {
        form.dims[axis] = axis <= last && covered < mapping->count ? item->shape.dims[axis] : 1;
        covered *= form.dims[axis];
    }
    float *zeros = allocate(writer, (size_t)mapping->count, sizeof *zeros);
    if (!zeros || covered != mapping->count) {
        export_refuse(writer, "the scales of the weights do not fit their shape");
        return;
    }
    bool symmetric = true;
    for (int i = 0; i < mapping->count; i++) {
        zeros[i] = (float)mapping->zero_points[i];
        symmetric &= mapping->zero_points[i] == 0;
    }
    const char *value = export_constant(writer, NULL, item->type, item->shape, item->data);
    value = export_cast(writer, NULL, value, item->type, DTYPE_F32);
    if (!symmetric)
        value = export_plain(writer, NULL, "Sub", DTYPE_F32, value,
                             export_constant(writer, NULL, DTYPE_F32, form, zeros));
    export_plain(writer, name, "Mul", DTYPE_F32, value,
                 export_constant(writer, NULL, DTYPE_F32, form, mapping->scales));
}

const char *export_tensor(exporter *writer, int index)
{
    const tensor *item = &writer->model->tensors[index];
    const char *name = writer->names[index];
    if (!item->data || writer->written[index])
        return name;
    writer->written[index] = true;
    if (item->quantisation.count > 0)
        export_quantised(writer, name, item);
    else if (item->type == DTYPE_F16)
        export_cast(writer, name, export_constant(writer, NULL, DTYPE_F16, item->shape, item->data),
                    DTYPE_F16, DTYPE_F32);
    else
        export_constant(writer, name, item->type, item->shape, item->data);
    return name;
}

const char *export_indices(exporter *writer, int index)
{
    const tensor *item = &writer->model->tensors[index];
    if (item->type == DTYPE_I32)
        return export_tensor(writer, index);
    if (!item->data)
        return export_cast(writer, NULL, writer->names[index], item->type, DTYPE_I32);
    size_t count = shape_elements(&item->shape);
    int32_t *values = allocate(writer, count, sizeof *values);
    if (!values)
        return "";
    for (size_t i = 0; i < count; i++)
        element_set_real(DTYPE_I32, values, i, element_real(item->type, item->data, i));
    return export_integers(writer, values, item->shape);
}

/* For a graph whose input has no shape, which TensorFlow allows. */
static void infer_types_only(graph *model)
{
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        tensor *output = &model->tensors[item->output];
        output->shape = (shape){.rank = UNKNOWN};
        if (item->op == OP_CAST || item->op == OP_ARG_MAX || item->op == OP_SHAPE)
            output->type = (dtype)item->attributes.type;
        else if (item->op == OP_DEQUANTISE)
            output->type = DTYPE_F32;
        else
            output->type = exported_type(&model->tensors[item->inputs[0]]);
    }
}

/* Shapes are inferred on a dequantised copy, since compact weights do not run as they are. */
static bool infer_what_is_known(graph *model, cnn_error *error)
{
    infer_types_only(model);
    graph *wide = graph_copy(model, false, error);
    if (!wide || !pass_dequantise(wide, error)) {
        graph_free(wide);
        return false;
    }
    cnn_error cause = {0};
    bool inferred = infer_graph(wide, &cause);
    for (int i = 0; inferred && i < model->node_count; i++) {
        tensor *output = &model->tensors[model->nodes[i].output];
        int twin = graph_find(wide, output->name);
        if (twin != NO_TENSOR)
            output->shape = wide->tensors[twin].shape;
    }
    graph_free(wide);
    return cause.status != CNN_ERROR_MEMORY || FAIL_MEMORY(error);
}

static void name_tensor(exporter *writer, int index)
{
    if (!writer->names[index])
        writer->names[index] =
            claim_name(writer, legal_name(writer, writer->model->tensors[index].name));
}

/* The inputs and outputs choose first, since an app knows them by name. */
static bool name_tensors(exporter *writer)
{
    const graph *model = writer->model;
    writer->names = (const char **)allocate(writer, (size_t)model->tensor_count, sizeof(char *));
    writer->written = allocate(writer, (size_t)model->tensor_count, sizeof(bool));
    if (!writer->names || !writer->written)
        return false;
    for (int i = 0; i < model->input_count; i++)
        name_tensor(writer, model->inputs[i]);
    for (int i = 0; i < model->output_count; i++)
        name_tensor(writer, model->outputs[i]);
    for (int i = 0; i < model->tensor_count; i++)
        name_tensor(writer, i);
    return !writer->failed;
}

static bool check_not_quantised(const graph *model, cnn_error *error)
{
    for (int i = 0; i < model->tensor_count; i++)
        if (!model->tensors[i].data && model->tensors[i].quantisation.count > 0)
            return FAIL(error, CNN_ERROR_UNSUPPORTED,
                        "TensorFlow's graphs cannot hold quantised activations such as '%s'; "
                        "export to .tflite or .cnn",
                        model->tensors[i].name);
    return true;
}

static void export_input(exporter *writer, int index)
{
    const tensor *input = &writer->model->tensors[index];
    open_node item = export_begin(writer, writer->names[index], "Placeholder", NULL, 0);
    export_type(writer, "dtype", input->type);
    encode_shape_attribute(writer->out, "shape", &input->shape);
    export_end(writer, item);
}

bool exporter_start(exporter *writer, const graph *model, buffer *out, cnn_error *error)
{
    *writer = (exporter){.model = graph_copy(model, false, error), .out = out, .error = error};
    graph *copy = writer->model;
    if (!copy || !pass_prune(copy, error) || !check_not_quantised(copy, error) ||
        !infer_what_is_known(copy, error) || !lowering_decompose_all(copy, error) ||
        !name_tensors(writer))
        return false;
    for (int i = 0; i < copy->input_count; i++)
        export_input(writer, copy->inputs[i]);
    return true;
}

void exporter_free(exporter *writer)
{
    name_map_free(&writer->taken);
    graph_free(writer->model);
    *writer = (exporter){0};
}
