/* Encodes attributes, and a listing as a GraphDef. */
#include "formats/tensorflow/encode.h"

#include "formats/protobuf.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/schema.h"
#include "formats/tensorflow/tensorflow.h"

void encode_shape(buffer *out, uint32_t number, const shape *form)
{
    size_t message = proto_begin(out, number);
    if (form->rank == UNKNOWN)
        proto_put_integer(out, SHAPE_UNKNOWN_RANK, 1);
    for (int axis = 0; axis < form->rank; axis++) {
        size_t dimension = proto_begin(out, SHAPE_DIMENSION);
        proto_put_integer(out, DIMENSION_SIZE, (uint64_t)form->dims[axis]);
        proto_end(out, dimension);
    }
    proto_end(out, message);
}

/* Only the typed lists may be shorter than the tensor. */
static void encode_value_list(buffer *out, const listing_value *value)
{
    value_list field = value_list_of(value->type);
    size_t size = listing_type_size(value->type);
    if (size == 0 || value->data.size == 0)
        return;
    if (field.wire != WIRE_VARINT) {
        proto_put_bytes(out, field.number, value->data.data, value->data.size);
        return;
    }
    size_t packed = proto_begin(out, field.number);
    for (size_t i = 0; i < value->data.size / size; i++)
        proto_write_varint(out, field.number == TENSOR_HALVES
                                    ? load_u16(value->data.data + i * size)
                                    : (uint64_t)listing_value_integer(value, i));
    proto_end(out, packed);
}

static void encode_tensor(buffer *out, const listing_value *value)
{
    size_t message = proto_begin(out, ATTR_TENSOR);
    proto_put_integer(out, TENSOR_TYPE, value->type);
    encode_shape(out, TENSOR_SHAPE, &value->shape);
    if (value->repeats)
        encode_value_list(out, value);
    else
        proto_put_bytes(out, TENSOR_CONTENT, value->data.data, value->data.size);
    proto_end(out, message);
}

static void encode_item(buffer *out, const listing_attribute *attribute, int index)
{
    switch (attribute->kind) {
    case ATTRIBUTE_INTEGER:
        proto_put_integer(out, ATTR_INTEGER, (uint64_t)attribute->integers[index]);
        break;
    case ATTRIBUTE_BOOL:
        proto_put_integer(out, ATTR_BOOL, attribute->integers[index] != 0);
        break;
    case ATTRIBUTE_TYPE:
        proto_put_integer(out, ATTR_TYPE, (uint64_t)attribute->integers[index]);
        break;
    case ATTRIBUTE_REAL:
        proto_put_float(out, ATTR_REAL, attribute->reals[index]);
        break;
    case ATTRIBUTE_TEXT:
        proto_put_text(out, ATTR_TEXT, attribute->texts[index]);
        break;
    case ATTRIBUTE_SHAPE:
        encode_shape(out, ATTR_SHAPE, &attribute->shapes[index]);
        break;
    case ATTRIBUTE_TENSOR:
        encode_tensor(out, attribute->tensor);
        break;
    case ATTRIBUTE_OTHER:
        break;
    }
}

void encode_attribute(buffer *out, const listing_attribute *attribute)
{
    size_t entry = proto_begin(out, NODE_DEF_ATTRIBUTE);
    proto_put_text(out, ENTRY_KEY, attribute->name);
    size_t value = proto_begin(out, ENTRY_VALUE);
    if (attribute->raw.size > 0) {
        buffer_append(out, attribute->raw.data, attribute->raw.size);
    } else if (attribute->is_list) {
        size_t list = proto_begin(out, ATTR_LIST);
        for (int i = 0; i < attribute->count; i++)
            encode_item(out, attribute, i);
        proto_end(out, list);
    } else {
        encode_item(out, attribute, 0);
    }
    proto_end(out, value);
    proto_end(out, entry);
}

void encode_type_attribute(buffer *out, const char *name, listing_type type)
{
    int64_t number = type;
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_TYPE, .integers = &number});
}

void encode_integer_attribute(buffer *out, const char *name, int64_t value)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_INTEGER, .integers = &value});
}

void encode_integers_attribute(buffer *out, const char *name, const int64_t *values, int count)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_INTEGER, .is_list = true,
                                               .count = count, .integers = values});
}

void encode_bool_attribute(buffer *out, const char *name, bool value)
{
    int64_t number = value;
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_BOOL, .integers = &number});
}

void encode_real_attribute(buffer *out, const char *name, float value)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_REAL, .reals = &value});
}

void encode_text_attribute(buffer *out, const char *name, const char *value)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_TEXT, .texts = &value});
}

void encode_shape_attribute(buffer *out, const char *name, const shape *value)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_SHAPE, .shapes = value});
}

void encode_tensor_attribute(buffer *out, const char *name, const listing_value *value)
{
    encode_attribute(out, &(listing_attribute){name, ATTRIBUTE_TENSOR, .tensor = value});
}

bool encode_check(const buffer *out, cnn_error *error)
{
    if (!buffer_check(out, error))
        return false;
    if (out->size > INT32_MAX)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the graph takes more than the 2 GiB that TensorFlow can read; "
                    "try --weights f16");
    return true;
}

static void encode_node(buffer *out, const listing_node *item)
{
    if (item->raw.size > 0) {
        proto_put_bytes(out, GRAPH_DEF_NODE, item->raw.data, item->raw.size);
        return;
    }
    size_t message = proto_begin(out, GRAPH_DEF_NODE);
    proto_put_text(out, NODE_DEF_NAME, item->name);
    proto_put_text(out, NODE_DEF_OP, item->op);
    for (int i = 0; i < item->input_count; i++)
        proto_put_text(out, NODE_DEF_INPUT, item->inputs[i].name);
    for (int i = 0; i < item->control_count; i++) {
        size_t input = proto_begin(out, NODE_DEF_INPUT);
        buffer_printf(out, "^%s", item->controls[i].name);
        proto_end(out, input);
    }
    if (item->device && item->device[0])
        proto_put_text(out, NODE_DEF_DEVICE, item->device);
    for (int i = 0; i < item->attribute_count; i++)
        encode_attribute(out, &item->attributes[i]);
    proto_end(out, message);
}

bool tensorflow_encode_listing(const listing *list, buffer *out, cnn_error *error)
{
    for (int i = 0; i < list->node_count; i++)
        encode_node(out, &list->nodes[i]);
    if (list->extra.size > 0)
        buffer_append(out, list->extra.data, list->extra.size);
    return encode_check(out, error);
}
