/* Builds and encodes the messages of an ONNX graph. */
#include "formats/onnx/encode.h"

#include "formats/protobuf.h"

#include <string.h>

void onnx_builder_free(onnx_builder *build)
{
    region_free(&build->memory);
    name_map_free(&build->names);
    buffer_free(&build->attributes);
    buffer_free(&build->initializers);
    buffer_free(&build->ends);
}

void *onnx_allocate(onnx_builder *build, size_t count, size_t size)
{
    void *memory = build->failed ? NULL : region_new(&build->memory, count, size, build->error);
    build->failed = !memory;
    return memory;
}

void onnx_refuse(onnx_builder *build, const char *reason)
{
    if (!build->failed)
        error_set(build->error, CNN_ERROR_UNSUPPORTED,
                  "node '%s': %s; cut the graph before it with --output, or export a .tflite",
                  build->scope, reason);
    build->failed = true;
}

onnx_data_type onnx_type_of(dtype type)
{
    static const onnx_data_type types[DTYPE_COUNT] = {
        [DTYPE_F32] = ONNX_FLOAT, [DTYPE_F16] = ONNX_FLOAT16, [DTYPE_I8] = ONNX_INT8,
        [DTYPE_U8] = ONNX_UINT8,  [DTYPE_I32] = ONNX_INT32,   [DTYPE_I64] = ONNX_INT64,
        [DTYPE_BOOL] = ONNX_BOOL, [DTYPE_F64] = ONNX_DOUBLE,  [DTYPE_I16] = ONNX_INT16,
    };
    return types[type];
}

static bool is_taken(const onnx_builder *build, const char *name)
{
    return name_map_find(&build->names, name, strlen(name)) >= 0;
}

void onnx_reserve_name(onnx_builder *build, const char *name)
{
    build->failed = build->failed || !name_map_put(&build->names, name, 0, build->error);
}

void onnx_offer_name(onnx_builder *build, onnx_value *value, const char *name)
{
    if (!value || !value->op || value->is_named || !*name || is_taken(build, name))
        return;
    onnx_reserve_name(build, name);
    value->name = name;
    value->is_named = true;
}

static onnx_value *new_value(onnx_builder *build, const char *role)
{
    onnx_value *value = onnx_allocate(build, 1, sizeof *value);
    if (!value)
        return NULL;
    value->name = region_format(&build->memory, build->error, "%s/%s", build->scope, role);
    for (size_t number = build->names.count; value->name && is_taken(build, value->name); number++)
        value->name =
            region_format(&build->memory, build->error, "%s/%s_%zu", build->scope, role, number);
    build->failed = !value->name;
    onnx_reserve_name(build, value->name);
    return build->failed ? NULL : value;
}

static void put_end(buffer *out, uint32_t field, const char *name, dtype type, const shape *form)
{
    size_t info = proto_begin(out, field);
    proto_put_text(out, ONNX_VALUE_INFO_NAME, name);
    size_t any_type = proto_begin(out, ONNX_VALUE_INFO_TYPE);
    size_t tensor_type = proto_begin(out, ONNX_TYPE_TENSOR);
    proto_put_integer(out, ONNX_TENSOR_TYPE_ELEMENT, onnx_type_of(type));
    size_t dims = proto_begin(out, ONNX_TENSOR_TYPE_SHAPE);
    for (int axis = 0; axis < form->rank; axis++) {
        size_t dim = proto_begin(out, ONNX_SHAPE_DIM);
        if (form->dims[axis] != UNKNOWN)
            proto_put_integer(out, ONNX_DIM_VALUE, (uint64_t)form->dims[axis]);
        else if (axis == 0)
            proto_put_text(out, ONNX_DIM_PARAM, "batch");
        proto_end(out, dim);
    }
    proto_end(out, dims);
    proto_end(out, tensor_type);
    proto_end(out, any_type);
    proto_end(out, info);
}

onnx_value *onnx_input(onnx_builder *build, const char *name, dtype type, const shape *form)
{
    onnx_value *value = onnx_allocate(build, 1, sizeof *value);
    if (value)
        value->name = name;
    put_end(&build->ends, ONNX_GRAPH_INPUT, name, type, form);
    return value;
}

void onnx_output(onnx_builder *build, onnx_value *value, const char *name, dtype type,
                 const shape *form)
{
    if (value && strcmp(value->name, name) != 0 && (!value->op || value->is_output))
        value = onnx_node(build, "Identity", &value, 1);
    if (!value)
        return;
    value->name = name;
    value->is_named = value->is_output = true;
    put_end(&build->ends, ONNX_GRAPH_OUTPUT, name, type, form);
}

onnx_value *onnx_initializer(onnx_builder *build, const char *role, dtype type, shape form,
                             const void *data)
{
    onnx_value *value = new_value(build, role);
    if (!value)
        return NULL;
    buffer *out = &build->initializers;
    size_t start = proto_begin(out, ONNX_GRAPH_INITIALIZER);
    for (int axis = 0; axis < form.rank; axis++)
        proto_put_integer(out, ONNX_TENSOR_DIMS, (uint64_t)form.dims[axis]);
    proto_put_integer(out, ONNX_TENSOR_DATA_TYPE, onnx_type_of(type));
    proto_put_text(out, ONNX_TENSOR_NAME, value->name);
    proto_put_bytes(out, ONNX_TENSOR_RAW_DATA, data, shape_elements(&form) * dtype_size(type));
    proto_end(out, start);
    return value;
}

onnx_value *onnx_scalar(onnx_builder *build, const char *role, dtype type, double value)
{
    union {
        double real;
        float single;
        int64_t integer;
    } stored = {0};
    element_set_real(type, &stored, 0, value);
    return onnx_initializer(build, role, type, (shape){0}, &stored);
}

onnx_value *onnx_integers(onnx_builder *build, const char *role, const int64_t *values, int count)
{
    return onnx_initializer(build, role, DTYPE_I64, SHAPE(count), values);
}

onnx_value *onnx_node(onnx_builder *build, const char *op, onnx_value *const *inputs, int count)
{
    onnx_value *value = new_value(build, op);
    onnx_value **copy = (onnx_value **)onnx_allocate(build, (size_t)count, sizeof(onnx_value *));
    if (!value || !copy)
        return NULL;
    for (int i = 0; i < count; i++)
        copy[i] = inputs[i];
    value->op = op;
    value->inputs = copy;
    value->input_count = count;
    value->attributes_begin = value->attributes_end = build->attributes.size;
    *(build->last_node ? &build->last_node->next_node : &build->first_node) = value;
    return build->last_node = value;
}

static size_t begin_attribute(onnx_builder *build, const char *name, onnx_attribute_kind kind)
{
    size_t start = proto_begin(&build->attributes, ONNX_NODE_ATTRIBUTE);
    proto_put_text(&build->attributes, ONNX_ATTRIBUTE_NAME, name);
    proto_put_integer(&build->attributes, ONNX_ATTRIBUTE_TYPE, kind);
    return start;
}

static void end_attribute(onnx_builder *build, size_t start)
{
    proto_end(&build->attributes, start);
    if (build->last_node)
        build->last_node->attributes_end = build->attributes.size;
}

void onnx_set_integer(onnx_builder *build, const char *name, int64_t value)
{
    size_t start = begin_attribute(build, name, ONNX_KIND_INT);
    proto_put_integer(&build->attributes, ONNX_ATTRIBUTE_INT, (uint64_t)value);
    end_attribute(build, start);
}

void onnx_set_integers(onnx_builder *build, const char *name, const int64_t *values, int count)
{
    size_t start = begin_attribute(build, name, ONNX_KIND_INTS);
    for (int i = 0; i < count; i++)
        proto_put_integer(&build->attributes, ONNX_ATTRIBUTE_INTS, (uint64_t)values[i]);
    end_attribute(build, start);
}

void onnx_set_real(onnx_builder *build, const char *name, float value)
{
    size_t start = begin_attribute(build, name, ONNX_KIND_FLOAT);
    proto_put_float(&build->attributes, ONNX_ATTRIBUTE_FLOAT, value);
    end_attribute(build, start);
}

void onnx_set_text(onnx_builder *build, const char *name, const char *value)
{
    size_t start = begin_attribute(build, name, ONNX_KIND_STRING);
    proto_put_text(&build->attributes, ONNX_ATTRIBUTE_STRING, value);
    end_attribute(build, start);
}

static void put_node(const onnx_builder *build, const onnx_value *item, buffer *out)
{
    size_t start = proto_begin(out, ONNX_GRAPH_NODE);
    for (int i = 0; i < item->input_count; i++)
        proto_put_text(out, ONNX_NODE_INPUT, item->inputs[i] ? item->inputs[i]->name : "");
    proto_put_text(out, ONNX_NODE_OUTPUT, item->name);
    proto_put_text(out, ONNX_NODE_NAME, item->name);
    proto_put_text(out, ONNX_NODE_OP_TYPE, item->op);
    if (item->attributes_end > item->attributes_begin)
        buffer_append(out, build->attributes.data + item->attributes_begin,
                      item->attributes_end - item->attributes_begin);
    proto_end(out, start);
}

bool onnx_encode_graph(const onnx_builder *build, const char *name, buffer *out)
{
    if (build->failed || !buffer_check(&build->attributes, build->error) ||
        !buffer_check(&build->initializers, build->error) ||
        !buffer_check(&build->ends, build->error))
        return false;
    for (const onnx_value *item = build->first_node; item; item = item->next_node)
        put_node(build, item, out);
    proto_put_text(out, ONNX_GRAPH_NAME, name);
    buffer_append(out, build->initializers.data, build->initializers.size);
    buffer_append(out, build->ends.data, build->ends.size);
    return true;
}
