/* Inlines function calls and conditionals, by rewriting the names in each copy of a body. */
#include "formats/tensorflow/functions.h"

#include "base/size.h"
#include "formats/listing/op_names.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/schema.h"

#include <stdlib.h>

enum {
    MAX_CALL_DEPTH = 64,
    MAX_INLINED_NODES = 500000,
    /* The bodies that are copied may add up to this many times the library, and a little more. */
    MAX_COPIES = 64,
    SPARE_BYTES = 1 << 24,
};

typedef struct inliner {
    listing *list;
    name_map names; /* of the functions */
    bytes *functions;
    uint64_t bytes_left;
    int first_new_node;
    region scratch;
    cnn_error *error;
} inliner;

/* One copy of a function's body. */
typedef struct instance {
    const char *prefix;
    const listing_input *arguments;
    int argument_count;
    name_map parameters, results;
    /* What it returns, in order. */
    listing_input *outputs;
    int64_t *output_types;
    int output_count;
} instance;

static bool index_library(inliner *work)
{
    listing *list = work->list;
    work->functions =
        region_new(&work->scratch, (size_t)list->function_count, sizeof(bytes), work->error);
    if (!work->functions)
        return false;
    int count = 0;
    cursor libraries = {list->extra};
    for (bytes library; proto_next_of(&libraries, GRAPH_DEF_LIBRARY, &library);) {
        cursor in = {library};
        while (count < list->function_count &&
               proto_next_of(&in, LIBRARY_FUNCTION, &work->functions[count])) {
            bytes signature = proto_find(work->functions[count], FUNCTION_SIGNATURE).data;
            const char *name =
                decode_text(&work->scratch, proto_find(signature, OP_DEF_NAME).data, work->error);
            if (!name || !name_map_put(&work->names, name, count++, work->error))
                return false;
        }
    }
    return true;
}

/* The function that an attribute names, or -1. */
static int find_function(const inliner *work, const listing_node *item, const char *attribute)
{
    const listing_attribute *found = listing_attribute_find(item, attribute);
    bytes reference = found ? proto_find(found->raw, ATTR_FUNCTION).data : (bytes){0};
    bytes name = proto_find(reference, FUNCTION_REFERENCE_NAME).data;
    return name.size > 0 ? name_map_find(&work->names, (const char *)name.data, name.size) : -1;
}

/* A body says "node:output:index". This is where each output that is not an op's first starts. */
static int first_port(const char *output)
{
    static const struct {
        const char *name;
        int port;
    } ports[] = {
        {"batch_mean:", 1},
        {"batch_variance:", 2},
        {"reserve_space_1:", 3},
        {"reserve_space_2:", 4},
        {"reserve_space_3:", 5},
        {"output_true:", 1},
        {"value_index:", 1},
        {"indices:", 1},
        {"backprop:", 1},
        {"argmax:", 1},
        {"idx:", 1},
    };
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        if (strncmp(output, ports[i].name, strlen(ports[i].name)) == 0)
            return ports[i].port;
    return 0;
}

static const char *outer_name(inliner *work, const instance *copy, const char *inner)
{
    size_t length = strcspn(inner, ":");
    int parameter = name_map_find(&copy->parameters, inner, length);
    if (parameter >= 0)
        return copy->arguments[parameter].name;
    unsigned long port = 0;
    if (inner[length])
        port = (unsigned long)first_port(inner + length + 1) +
               strtoul(strrchr(inner, ':') + 1, NULL, 10);
    region *memory = &work->list->memory;
    return port == 0
               ? region_format(memory, work->error, "%s/%.*s", copy->prefix, (int)length, inner)
               : region_format(memory, work->error, "%s/%.*s:%lu", copy->prefix, (int)length, inner,
                               port);
}

/* Numbers the arguments of one kind by their names. */
static bool index_arguments(inliner *work, bytes signature, uint32_t number, name_map *names)
{
    cursor in = {signature};
    int count = 0;
    for (bytes argument; proto_next_of(&in, number, &argument);) {
        const char *name =
            decode_text(&work->scratch, proto_find(argument, ARG_DEF_NAME).data, work->error);
        if (!name || !name_map_put(names, name, count++, work->error))
            return false;
    }
    return true;
}

/* Control inputs only order side effects, of which inference has none, so they are dropped. */
static bool copy_body(inliner *work, bytes function, const instance *copy)
{
    listing *list = work->list;
    cursor in = {function};
    for (bytes message; proto_next_of(&in, FUNCTION_NODE, &message);) {
        listing_node *item = decode_node(list, message, work->error);
        if (!item)
            return false;
        item->raw = (bytes){0};
        item->control_count = 0;
        item->name = region_format(&list->memory, work->error, "%s/%s", copy->prefix, item->name);
        if (!item->name)
            return false;
        for (int i = 0; i < item->input_count; i++) {
            item->inputs[i].name = outer_name(work, copy, item->inputs[i].name);
            if (!item->inputs[i].name)
                return false;
        }
    }
    return !in.failed || FAIL(work->error, CNN_ERROR_INVALID, "the function is damaged");
}

static bool collect_results(inliner *work, bytes function, bytes signature, instance *copy)
{
    region *memory = &work->list->memory;
    size_t count = proto_count(signature, OP_DEF_OUTPUT);
    copy->outputs = region_new(memory, count, sizeof *copy->outputs, work->error);
    copy->output_types = region_new(memory, count, sizeof *copy->output_types, work->error);
    if (!copy->outputs || !copy->output_types)
        return false;
    cursor in = {signature};
    for (bytes argument; proto_next_of(&in, OP_DEF_OUTPUT, &argument); copy->output_count++) {
        copy->outputs[copy->output_count] = (listing_input){"", NO_TENSOR};
        copy->output_types[copy->output_count] = (int64_t)proto_find(argument, ARG_DEF_TYPE).value;
    }
    in = (cursor){function};
    for (bytes entry; proto_next_of(&in, FUNCTION_RESULT, &entry);) {
        const char *key =
            decode_text(&work->scratch, proto_find(entry, ENTRY_KEY).data, work->error);
        const char *value =
            decode_text(&work->scratch, proto_find(entry, ENTRY_VALUE).data, work->error);
        value = key && value ? outer_name(work, copy, value) : NULL;
        if (!value)
            return false;
        int index = name_map_find(&copy->results, key, strlen(key));
        if (index >= 0)
            copy->outputs[index].name = value;
    }
    return true;
}

static bool instantiate(inliner *work, int function_index, instance *copy)
{
    bytes function = work->functions[function_index];
    bytes signature = proto_find(function, FUNCTION_SIGNATURE).data;
    uint64_t cost =
        function.size + (uint64_t)strlen(copy->prefix) * proto_count(function, FUNCTION_NODE);
    if (cost > work->bytes_left ||
        work->list->node_count - work->first_new_node > MAX_INLINED_NODES)
        return FAIL(work->error, CNN_ERROR_UNSUPPORTED,
                    "the graph's functions expand to more than %d nodes or %d times their size",
                    MAX_INLINED_NODES, MAX_COPIES);
    work->bytes_left -= cost;
    if (proto_count(signature, OP_DEF_INPUT) != (size_t)copy->argument_count)
        return FAIL(work->error, CNN_ERROR_INVALID,
                    "the call '%s' has the wrong number of arguments", copy->prefix);
    bool ok = index_arguments(work, signature, OP_DEF_INPUT, &copy->parameters) &&
              index_arguments(work, signature, OP_DEF_OUTPUT, &copy->results) &&
              copy_body(work, function, copy) && collect_results(work, function, signature, copy);
    name_map_free(&copy->parameters);
    name_map_free(&copy->results);
    return ok;
}

static bool become_identity(inliner *work, int index, const instance *copy)
{
    listing_node *call = &work->list->nodes[index];
    bool several = copy->output_count > 1;
    listing_attribute types = {"T", ATTRIBUTE_TYPE, .is_list = several, .count = copy->output_count,
                               .integers = copy->output_types};
    call->op = several ? "IdentityN" : "Identity";
    if (copy->output_count == 0)
        call->op = "NoOp";
    call->inputs = copy->outputs;
    call->input_count = copy->output_count;
    call->attributes = region_copy(&work->list->memory, &types, sizeof types, work->error);
    call->attribute_count = copy->output_count > 0 && call->attributes;
    call->raw = (bytes){0};
    return call->attributes != NULL;
}

/* Adds "scope/op_number" with two inputs and the type `*type`, and returns its name. */
static const char *add_junction(inliner *work, const char *scope, const char *op, int number,
                                const char *const *inputs, const int64_t *type)
{
    static const int64_t branch_count = 2;
    listing *list = work->list;
    const char *name = region_format(&list->memory, work->error, "%s/%s_%d", scope, op, number);
    bool merges = strcmp(op, "Merge") == 0;
    listing_node *item =
        name ? listing_add_node(list, name, op, 2, 0, 1 + merges, work->error) : NULL;
    if (!item)
        return NULL;
    item->inputs[0].name = inputs[0];
    item->inputs[1].name = inputs[1];
    item->attributes[0] = (listing_attribute){"T", ATTRIBUTE_TYPE, .count = 1, .integers = type};
    if (merges)
        item->attributes[1] =
            (listing_attribute){"N", ATTRIBUTE_INTEGER, .count = 1, .integers = &branch_count};
    return name;
}

/* Passes result `which` of a branch through a Switch, so that it is dead if the other is taken. */
static const char *gate_result(inliner *work, const instance *branch, int which,
                               const char *condition, int port)
{
    const char *gate = add_junction(work, branch->prefix, "Switch", which,
                                    (const char *[]){branch->outputs[which].name, condition},
                                    &branch->output_types[which]);
    return gate ? region_format(&work->list->memory, work->error, "%s:%d", gate, port) : NULL;
}

/* The branches read their arguments directly: only the needed one is ever imported. */
static bool inline_conditional(inliner *work, int index, const int *functions)
{
    const listing_node call = work->list->nodes[index];
    instance branches[2];
    for (int side = 0; side < 2; side++) {
        branches[side] = (instance){region_format(&work->list->memory, work->error, "%s/%s",
                                                  call.name, side ? "then" : "else"),
                                    call.inputs + 1, call.input_count - 1};
        if (!branches[side].prefix || !instantiate(work, functions[side], &branches[side]))
            return false;
    }
    if (branches[0].output_count != branches[1].output_count)
        return FAIL(work->error, CNN_ERROR_INVALID, "the branches of '%s' differ in their results",
                    call.name);
    for (int i = 0; i < branches[0].output_count; i++) {
        const char *gated[2];
        for (int side = 0; side < 2; side++) {
            gated[side] = gate_result(work, &branches[side], i, call.inputs[0].name, side);
            if (!gated[side])
                return false;
        }
        branches[0].outputs[i].name =
            add_junction(work, call.name, "Merge", i, gated, &branches[0].output_types[i]);
        if (!branches[0].outputs[i].name)
            return false;
    }
    return become_identity(work, index, &branches[0]);
}

static bool inline_node(inliner *work, int index)
{
    const listing_node *item = &work->list->nodes[index];
    if (word_among(item->op, "If StatelessIf")) {
        int branches[] = {find_function(work, item, "else_branch"),
                          find_function(work, item, "then_branch")};
        return branches[0] < 0 || branches[1] < 0 || item->input_count == 0 ||
               inline_conditional(work, index, branches);
    }
    /* TensorFlow 1 calls a function by using its name as an op. */
    int function = strstr(item->op, "PartitionedCall")
                       ? find_function(work, item, "f")
                       : name_map_find(&work->names, item->op, strlen(item->op));
    instance copy = {item->name, item->inputs, item->input_count};
    return function < 0 ||
           (instantiate(work, function, &copy) && become_identity(work, index, &copy));
}

/* Each round inlines the calls among the nodes that the one before added. */
static bool inline_all(inliner *work)
{
    for (int depth = 0, begin = 0; begin < work->list->node_count; depth++) {
        if (depth > MAX_CALL_DEPTH)
            return FAIL(work->error, CNN_ERROR_UNSUPPORTED,
                        "the graph's functions are recursive, or nested more than %d deep",
                        MAX_CALL_DEPTH);
        for (int end = work->list->node_count; begin < end; begin++)
            if (!inline_node(work, begin))
                return false;
    }
    return true;
}

bool functions_inline(listing *list, cnn_error *error)
{
    if (list->function_count == 0)
        return true;
    inliner work = {
        .list = list,
        .bytes_left = (uint64_t)list->extra.size * MAX_COPIES + SPARE_BYTES,
        .first_new_node = list->node_count,
        .error = error,
    };
    bool ok = index_library(&work) && inline_all(&work) && listing_link_keeping_io(list, error);
    name_map_free(&work.names);
    region_free(&work.scratch);
    return ok;
}
