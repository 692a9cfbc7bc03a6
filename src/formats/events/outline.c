/* Writes a listing's names, ops, connections and shapes as NodeDefs. */
#include "formats/events/outline.h"

#include "base/text.h"
#include "formats/protobuf.h"
#include "formats/tensorflow/encode.h"
#include "formats/tensorflow/schema.h"

enum {
    LARGEST_ATTRIBUTE = 1024 /* bytes; TensorBoard hides larger ones anyway */
};

typedef struct outline {
    const listing *list;
    buffer *out;
    const char **references; /* for each tensor: "node" or "node:port" */
    name_map taken;
    region memory;
} outline;

/* A name for one node only, in which no character means a port or a control input, and which is
 * valid UTF-8. */
static const char *claim_name(outline *state, const char *wanted, cnn_error *error)
{
    char *plain = region_format(&state->memory, error, "%s", *wanted ? wanted : "unnamed");
    if (!plain)
        return NULL;
    size_t length = strlen(plain);
    for (size_t at = 0, step; at < length; at += step ? step : 1) {
        uint32_t character;
        step = utf8_next(plain + at, length - at, &character);
        if (step == 0 || character == ':' || character == '^')
            plain[at] = '_';
    }
    const char *name = plain;
    while (name && name_map_find(&state->taken, name, strlen(name)) >= 0)
        name = region_format(&state->memory, error, "%s_%zu", name, state->taken.count);
    return name && name_map_put(&state->taken, name, 0, error) ? name : NULL;
}

/* TensorBoard labels edges from this attribute. */
static void put_output_shapes(const outline *state, const int *outputs, int count)
{
    static const shape unknown = {.rank = UNKNOWN};
    buffer *out = state->out;
    size_t entry = proto_begin(out, NODE_DEF_ATTRIBUTE);
    proto_put_text(out, ENTRY_KEY, "_output_shapes");
    size_t value = proto_begin(out, ENTRY_VALUE);
    size_t shapes = proto_begin(out, ATTR_LIST);
    for (int i = 0; i < count; i++)
        encode_shape(out, ATTR_SHAPE,
                     outputs[i] == NO_TENSOR ? &unknown : &state->list->tensors[outputs[i]].shape);
    proto_end(out, shapes);
    proto_end(out, value);
    proto_end(out, entry);
}

static void put_attributes(buffer *out, const listing_node *item)
{
    for (int i = 0; i < item->attribute_count; i++) {
        const listing_attribute *attribute = &item->attributes[i];
        if (attribute->raw.size == 0 || attribute->raw.size > LARGEST_ATTRIBUTE ||
            strcmp(attribute->name, "_output_shapes") == 0)
            continue;
        encode_attribute(out, attribute);
    }
}

static void put_inputs(const outline *state, const listing_input *inputs, int count,
                       const char *prefix)
{
    for (int i = 0; i < count; i++) {
        if (inputs[i].tensor == NO_TENSOR || !state->references[inputs[i].tensor])
            continue;
        size_t start = proto_begin(state->out, NODE_DEF_INPUT);
        buffer_printf(state->out, "%s%s", prefix, state->references[inputs[i].tensor]);
        proto_end(state->out, start);
    }
}

static void put_node(const outline *state, const listing_node *item, const char *name)
{
    buffer *out = state->out;
    size_t start = proto_begin(out, GRAPH_DEF_NODE);
    proto_put_text(out, NODE_DEF_NAME, name);
    proto_put_text(out, NODE_DEF_OP, item->op);
    put_inputs(state, item->inputs, item->input_count, "");
    put_inputs(state, item->controls, item->control_count, "^");
    if (listing_is_tensorflow(state->list))
        put_attributes(out, item);
    else if (item->output_count > 0 && item->outputs[0] != NO_TENSOR)
        encode_type_attribute(out, "dtype", state->list->tensors[item->outputs[0]].type);
    put_output_shapes(state, item->outputs, item->output_count);
    proto_end(out, start);
}

/* Inputs and constants are nodes in a GraphDef, though not in other formats. */
static bool put_source(outline *state, int index, cnn_error *error)
{
    const listing_tensor *source = &state->list->tensors[index];
    listing_node item = {
        .op = source->value ? "Const" : "Placeholder", .outputs = &index, .output_count = 1};
    state->references[index] = claim_name(state, source->name, error);
    if (state->references[index])
        put_node(state, &item, state->references[index]);
    return state->references[index];
}

static const char *name_node(outline *state, const listing_node *item, cnn_error *error)
{
    const char *name = claim_name(state, item->name, error);
    for (int port = 0; name && port < item->output_count; port++) {
        const char *reference =
            port ? region_format(&state->memory, error, "%s:%d", name, port) : name;
        if (!reference)
            return NULL;
        if (item->outputs[port] != NO_TENSOR)
            state->references[item->outputs[port]] = reference;
    }
    return name;
}

bool outline_write(const listing *list, buffer *out, cnn_error *error)
{
    outline state = {.list = list, .out = out};
    const char **names = region_new(&state.memory, (size_t)list->node_count, sizeof *names, error);
    state.references = region_new(&state.memory, (size_t)list->tensor_count, sizeof *names, error);
    bool ok = names && state.references;
    for (int i = 0; ok && i < list->node_count; i++)
        ok = (names[i] = name_node(&state, &list->nodes[i], error)) != NULL;
    for (int i = 0; ok && i < list->tensor_count; i++)
        ok = list->tensors[i].producer != NO_NODE || put_source(&state, i, error);
    for (int i = 0; ok && i < list->node_count; i++)
        put_node(&state, &list->nodes[i], names[i]);
    name_map_free(&state.taken);
    region_free(&state.memory);
    return ok;
}
