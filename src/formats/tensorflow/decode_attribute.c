/* Decodes an attribute of a node, with the shapes and tensors that it may hold. */
#include "formats/tensorflow/decode.h"

#include "formats/tensorflow/schema.h"

static bool fail_damaged(const char *what, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID, "%s is damaged", what);
}

value_list value_list_of(listing_type type)
{
    switch (type) {
    case TYPE_FLOAT32:
        return (value_list){TENSOR_FLOATS, WIRE_FIXED32};
    case TYPE_FLOAT64:
        return (value_list){TENSOR_DOUBLES, WIRE_FIXED64};
    case TYPE_COMPLEX64:
        return (value_list){TENSOR_COMPLEX, WIRE_FIXED32};
    case TYPE_COMPLEX128:
        return (value_list){TENSOR_DOUBLE_COMPLEX, WIRE_FIXED64};
    case TYPE_INT64:
        return (value_list){TENSOR_INT64S, WIRE_VARINT};
    case TYPE_BOOL:
        return (value_list){TENSOR_BOOLS, WIRE_VARINT};
    case TYPE_FLOAT16:
    case TYPE_BFLOAT16:
        return (value_list){TENSOR_HALVES, WIRE_VARINT};
    case TYPE_UINT32:
        return (value_list){TENSOR_UINT32S, WIRE_VARINT};
    case TYPE_UINT64:
        return (value_list){TENSOR_UINT64S, WIRE_VARINT};
    default:
        return (value_list){TENSOR_INTS, WIRE_VARINT};
    }
}

bool decode_shape(bytes message, shape *form)
{
    *form = (shape){0};
    bool unknown = false;
    cursor in = {message};
    proto_field field;
    while (proto_next(&in, &field)) {
        if (field.number == SHAPE_UNKNOWN_RANK)
            unknown |= field.value != 0;
        if (field.number != SHAPE_DIMENSION)
            continue;
        if (!proto_is_message(field.data))
            return false;
        int64_t size = (int64_t)proto_find(field.data, DIMENSION_SIZE).value;
        if (form->rank == MAX_RANK)
            unknown = true;
        else
            form->dims[form->rank++] = size < 0 ? UNKNOWN : size;
    }
    if (unknown)
        *form = (shape){.rank = UNKNOWN};
    return !in.failed;
}

/* Reads a repeated number into a new array whose items are the low `size` bytes of each. */
static void *decode_numbers(proto_numbers numbers, size_t size, size_t *count, region *memory,
                            cnn_error *error)
{
    proto_numbers counting = numbers;
    uint64_t bits;
    *count = 0;
    while (proto_next_number(&counting, &bits))
        ++*count;
    if (counting.message.failed || *count > INT32_MAX) {
        fail_damaged("a list of numbers", error);
        return NULL;
    }
    uint8_t *items = region_new(memory, *count, size, error);
    for (size_t i = 0; items && proto_next_number(&numbers, &bits); i++)
        memcpy(items + i * size, &bits, size);
    return items;
}

static bool decode_value_list(bytes message, listing_value *value, region *memory, cnn_error *error)
{
    value_list field = value_list_of(value->type);
    size_t size = listing_type_size(value->type);
    value->repeats = true;
    if (size == 0)
        return true;
    if (field.wire != WIRE_VARINT) {
        size = field.wire == WIRE_FIXED32 ? sizeof(uint32_t) : sizeof(uint64_t);
        /* One packed run of fixed-width numbers is the array already. */
        value->data = proto_find(message, field.number).data;
        if (value->data.size > 0 && value->data.size % size == 0 &&
            proto_count(message, field.number) == 1)
            return true;
    }
    size_t count;
    value->data.data = decode_numbers(proto_numbers_of(message, field.number, field.wire), size,
                                      &count, memory, error);
    value->data.size = count * size;
    return value->data.data != NULL;
}

static const listing_value *decode_tensor(bytes message, region *memory, cnn_error *error)
{
    listing_value *value = region_new(memory, 1, sizeof *value, error);
    if (!value)
        return NULL;
    if (!proto_is_message(message) ||
        !decode_shape(proto_find(message, TENSOR_SHAPE).data, &value->shape)) {
        fail_damaged("a tensor", error);
        return NULL;
    }
    value->type = listing_type_from_number((int64_t)proto_find(message, TENSOR_TYPE).value);
    if (value->type != TYPE_STRING)
        value->data = proto_find(message, TENSOR_CONTENT).data;
    return value->data.size > 0 || decode_value_list(message, value, memory, error) ? value : NULL;
}

static bool decode_texts(bytes message, listing_attribute *attribute, region *memory,
                         cnn_error *error)
{
    const char **texts =
        (const char **)region_new(memory, proto_count(message, ATTR_TEXT), sizeof *texts, error);
    if (!texts)
        return false;
    attribute->texts = texts;
    cursor in = {message};
    proto_field field;
    while (proto_next(&in, &field)) {
        if (field.number != ATTR_TEXT)
            continue;
        texts[attribute->count] = decode_text(memory, field.data, error);
        if (!texts[attribute->count++])
            return false;
    }
    return true;
}

static bool decode_shapes(bytes message, listing_attribute *attribute, region *memory,
                          cnn_error *error)
{
    shape *shapes = region_new(memory, proto_count(message, ATTR_SHAPE), sizeof *shapes, error);
    if (!shapes)
        return false;
    attribute->shapes = shapes;
    cursor in = {message};
    proto_field field;
    while (proto_next(&in, &field))
        if (field.number == ATTR_SHAPE && !decode_shape(field.data, &shapes[attribute->count++]))
            return fail_damaged("a shape", error);
    return true;
}

/* Reads field `number` of an AttrValue or of its ListValue. */
static bool decode_items(bytes message, uint32_t number, listing_attribute *attribute,
                         region *memory, cnn_error *error)
{
    static const attribute_kind kinds[] = {
        [ATTR_TEXT] = ATTRIBUTE_TEXT,     [ATTR_INTEGER] = ATTRIBUTE_INTEGER,
        [ATTR_REAL] = ATTRIBUTE_REAL,     [ATTR_BOOL] = ATTRIBUTE_BOOL,
        [ATTR_TYPE] = ATTRIBUTE_TYPE,     [ATTR_SHAPE] = ATTRIBUTE_SHAPE,
        [ATTR_TENSOR] = ATTRIBUTE_TENSOR,
    };
    if (number < ATTR_TEXT || number > ATTR_TENSOR || (number == ATTR_TENSOR && attribute->is_list))
        return true;
    attribute->kind = kinds[number];
    size_t count = 1;
    switch (attribute->kind) {
    case ATTRIBUTE_TEXT:
        return decode_texts(message, attribute, memory, error);
    case ATTRIBUTE_SHAPE:
        return decode_shapes(message, attribute, memory, error);
    case ATTRIBUTE_TENSOR:
        attribute->tensor = decode_tensor(proto_find(message, number).data, memory, error);
        attribute->count = 1;
        return attribute->tensor != NULL;
    case ATTRIBUTE_REAL:
        attribute->reals = decode_numbers(proto_numbers_of(message, number, WIRE_FIXED32),
                                          sizeof(float), &count, memory, error);
        attribute->count = (int)count;
        return attribute->reals != NULL;
    default:
        attribute->integers = decode_numbers(proto_numbers_of(message, number, WIRE_VARINT),
                                             sizeof(int64_t), &count, memory, error);
        attribute->count = (int)count;
        return attribute->integers != NULL;
    }
}

/* The first field of an intact message, or zeros if it is empty. */
static proto_field first_field(bytes message)
{
    proto_field field = {0};
    proto_next(&(cursor){message}, &field);
    return field;
}

bool decode_attribute(bytes entry, listing_attribute *attribute, region *memory, cnn_error *error)
{
    *attribute = (listing_attribute){
        .name = decode_text(memory, proto_find(entry, ENTRY_KEY).data, error),
        .raw = proto_find(entry, ENTRY_VALUE).data,
    };
    if (!attribute->name)
        return false;
    bytes items = attribute->raw;
    proto_field field = first_field(items);
    if (field.number == ATTR_LIST) {
        attribute->is_list = true;
        items = field.data;
        field = first_field(items);
    }
    if (!proto_is_message(entry) || !proto_is_message(attribute->raw) || !proto_is_message(items))
        return fail_damaged("an attribute", error);
    if (attribute->is_list && items.size == 0) {
        attribute->kind = ATTRIBUTE_INTEGER;
        return true;
    }
    if (!decode_items(items, field.number, attribute, memory, error))
        return FAIL_IN(error, "attribute '%s'", attribute->name);
    if (attribute->kind != ATTRIBUTE_OTHER && !attribute->is_list && attribute->count != 1)
        return fail_damaged("an attribute", error);
    return true;
}
