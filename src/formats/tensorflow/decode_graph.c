/* Decodes a GraphDef into the nodes of a listing. */
#include "formats/tensorflow/decode.h"

#include "formats/tensorflow/schema.h"

typedef struct node_outline {
    bytes name, op, device;
    int input_count, control_count, attribute_count;
} node_outline;

static bool is_control(bytes input)
{
    return input.size > 0 && input.data[0] == '^';
}

static bool outline_node(bytes message, node_outline *outline)
{
    cursor in = {message};
    proto_field field;
    while (proto_next(&in, &field)) {
        if (field.number <= NODE_DEF_ATTRIBUTE && field.type != WIRE_BYTES)
            return false;
        if (field.number == NODE_DEF_NAME)
            outline->name = field.data;
        else if (field.number == NODE_DEF_OP)
            outline->op = field.data;
        else if (field.number == NODE_DEF_DEVICE)
            outline->device = field.data;
        else if (field.number == NODE_DEF_ATTRIBUTE)
            outline->attribute_count++;
        else if (field.number == NODE_DEF_INPUT && is_control(field.data))
            outline->control_count++;
        else if (field.number == NODE_DEF_INPUT)
            outline->input_count++;
    }
    return !in.failed && outline->name.size > 0 && outline->op.size > 0;
}

static bool fill_node(listing_node *item, region *memory, cnn_error *error)
{
    listing_input *next_input = item->inputs, *next_control = item->controls;
    listing_attribute *next_attribute = item->attributes;
    cursor in = {item->raw};
    proto_field field;
    while (proto_next(&in, &field)) {
        if (field.number == NODE_DEF_ATTRIBUTE &&
            !decode_attribute(field.data, next_attribute++, memory, error))
            return FAIL_IN(error, "node '%s'", item->name);
        if (field.number != NODE_DEF_INPUT)
            continue;
        const char *name = decode_text(memory, field.data, error);
        if (!name)
            return false;
        if (is_control(field.data))
            (next_control++)->name = name + 1;
        else
            (next_input++)->name = name;
    }
    return true;
}

listing_node *decode_node(listing *list, bytes message, cnn_error *error)
{
    node_outline outline = {0};
    if (message.size > INT32_MAX || !outline_node(message, &outline)) {
        error_set(error, CNN_ERROR_INVALID, "node number %d is damaged", list->node_count + 1);
        return NULL;
    }
    const char *name = decode_text(&list->memory, outline.name, error);
    const char *op = decode_text(&list->memory, outline.op, error);
    const char *device =
        outline.device.size ? decode_text(&list->memory, outline.device, error) : "";
    if (!name || !op || !device)
        return NULL;
    listing_node *item = listing_add_node(list, name, op, outline.input_count,
                                          outline.control_count, outline.attribute_count, error);
    if (!item)
        return NULL;
    item->device = device;
    item->raw = message;
    return fill_node(item, &list->memory, error) ? item : NULL;
}

static bool note_extra(listing *list, const proto_field *field, cnn_error *error)
{
    if (field->number == GRAPH_DEF_VERSIONS)
        list->producer_version = (int)proto_find(field->data, VERSIONS_PRODUCER).value;
    if (field->number != GRAPH_DEF_LIBRARY)
        return true;
    cursor in = {field->data};
    for (bytes function; proto_next_of(&in, LIBRARY_FUNCTION, &function);)
        list->function_count++;
    return !in.failed || FAIL(error, CNN_ERROR_INVALID, "the graph's functions are damaged");
}

static bool decode_fields(listing *list, bytes message, buffer *extra, cnn_error *error)
{
    cursor in = {message};
    proto_field field;
    for (const uint8_t *start = in.rest.data; proto_next(&in, &field); start = in.rest.data) {
        if (field.number == GRAPH_DEF_NODE) {
            if (!decode_node(list, field.data, error))
                return false;
        } else {
            buffer_append(extra, start, (size_t)(in.rest.data - start));
            if (!note_extra(list, &field, error))
                return false;
        }
    }
    if (in.failed)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the graph is truncated or damaged after %d nodes; copy or download it again",
                    list->node_count);
    if (list->node_count == 0)
        return FAIL(error, CNN_ERROR_INVALID, "the graph has no nodes");
    return buffer_check(extra, error);
}

bool decode_graph(listing *list, bytes message, cnn_error *error)
{
    buffer extra = {0};
    bool ok = decode_fields(list, message, &extra, error);
    if (ok && extra.size > 0) {
        list->extra =
            (bytes){region_copy(&list->memory, extra.data, extra.size, error), extra.size};
        ok = list->extra.data != NULL;
    }
    buffer_free(&extra);
    return ok;
}
