/* A variable's key in the bundle need not be its name. The graph's own restore ops tell: each
 * result of a RestoreV2 node, which lists the keys, is assigned to one variable. */
#include "formats/tensorflow/variables.h"

#include "formats/listing/op_names.h"
#include "formats/tensorflow/bundle.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/schema.h"

#include <stdlib.h>

enum {
    MAX_IDENTITIES = 8 /* between a restore op and its assignment */
};

bool is_variable(const listing_node *item)
{
    return word_among(item->op, "Variable VariableV2 VarHandleOp");
}

bool has_variables(const listing *list)
{
    for (int i = 0; i < list->node_count; i++)
        if (is_variable(&list->nodes[i]))
            return true;
    return false;
}

static listing_node *input_node(const listing *list, const listing_node *item, int which)
{
    int index = which < item->input_count ? item->inputs[which].tensor : NO_TENSOR;
    return index == NO_TENSOR ? NULL : &list->nodes[list->tensors[index].producer];
}

/* Notes, for each tensor that is assigned to a variable, that variable's node. */
static void find_assignments(const listing *list, listing_node **targets)
{
    for (int i = 0; i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        listing_node *variable = input_node(list, item, 0);
        if (!word_among(item->op, "Assign AssignVariableOp") || !variable || !is_variable(variable))
            continue;
        for (int step = 0, which = 1; step < MAX_IDENTITIES; step++, which = 0) {
            const listing_node *source = input_node(list, item, which);
            if (!source)
                break;
            targets[item->inputs[which].tensor] = variable;
            if (!op_is(source, "Identity"))
                break;
            item = source;
        }
    }
}

/* tf.train.ExponentialMovingAverage keeps a variable's average under a key made from its own. */
static bool read_average(listing *list, listing_node *variable, const listing_value *value,
                         bundle *store, bytes key, bytes slice, cnn_error *error)
{
    const char *name = region_format(&list->memory, error, "%.*s/ExponentialMovingAverage",
                                     (int)key.size, (const char *)key.data);
    if (!name)
        return false;
    key = (bytes){(const uint8_t *)name, strlen(name)};
    if (!bundle_has(store, key))
        return true;
    const listing_value *average = bundle_read(store, key, slice, &list->memory, error);
    if (average && average->type == value->type && shape_equal(&average->shape, &value->shape))
        variable->average = average;
    return average != NULL;
}

static bool freeze(listing *list, listing_node *variable, bundle *store, bytes key, bytes slice,
                   cnn_error *error)
{
    if (!is_variable(variable) || !bundle_has(store, key))
        return true;
    const listing_value *value = bundle_read(store, key, slice, &list->memory, error);
    if (!value || !read_average(list, variable, value, store, key, slice, error))
        return false;
    const shape *declared = listing_attribute_shape(variable, "shape");
    if (declared && declared->rank > 0 && !shape_fits(declared, &value->shape))
        return FAIL(error, CNN_ERROR_INVALID,
                    "variable '%s' has the shape %s in the graph but %s in the checkpoint",
                    variable->name, shape_format(declared).text, shape_format(&value->shape).text);
    int64_t *type = region_copy(&list->memory, &(int64_t){value->type}, sizeof *type, error);
    listing_attribute settings[] = {
        {"dtype", ATTRIBUTE_TYPE, .count = 1, .integers = type},
        {"value", ATTRIBUTE_TENSOR, .count = 1, .tensor = value},
    };
    listing_attribute *copy = region_copy(&list->memory, settings, sizeof settings, error);
    if (!type || !copy)
        return false;
    variable->op = "Const";
    variable->attributes = copy;
    variable->attribute_count = 2;
    variable->input_count = variable->control_count = 0;
    variable->raw = (bytes){0};
    return true;
}

/* The TensorProto of a constant input, from which to read strings. */
static cursor strings_of(const listing *list, const listing_node *item, int which)
{
    const listing_node *source = input_node(list, item, which);
    const listing_attribute *value = source ? listing_attribute_find(source, "value") : NULL;
    return (cursor){value ? proto_find(value->raw, ATTR_TENSOR).data : (bytes){0}};
}

static bool follow_restore(listing *list, const listing_node *restore, listing_node *const *targets,
                           bundle *store, cnn_error *error)
{
    cursor keys = strings_of(list, restore, 1), slices = strings_of(list, restore, 2);
    bytes key, slice = {0};
    for (int port = 0; port < restore->output_count && proto_next_of(&keys, TENSOR_STRINGS, &key);
         port++) {
        /* A list that ends early repeats its last value. */
        proto_next_of(&slices, TENSOR_STRINGS, &slice);
        listing_node *variable = targets[restore->outputs[port]];
        if (variable && !freeze(list, variable, store, key, slice, error))
            return false;
    }
    return true;
}

static bool freeze_all(listing *list, listing_node **targets, bundle *store, cnn_error *error)
{
    find_assignments(list, targets);
    for (int i = 0; i < list->node_count; i++)
        if (op_is(&list->nodes[i], "RestoreV2") &&
            !follow_restore(list, &list->nodes[i], targets, store, error))
            return false;
    /* A graph that was written before its saver was made has no restore ops. */
    for (int i = 0; i < list->node_count; i++) {
        listing_node *item = &list->nodes[i];
        bytes name = {(const uint8_t *)item->name, strlen(item->name)};
        if (!freeze(list, item, store, name, (bytes){0}, error))
            return false;
    }
    return true;
}

/* What read a variable's handle now passes a constant on. */
static void simplify_reads(listing *list)
{
    for (int i = 0; i < list->node_count; i++) {
        listing_node *item = &list->nodes[i];
        const listing_node *source = input_node(list, item, 0);
        const listing_attribute *type = listing_attribute_find(item, "dtype");
        if (!op_is(item, "ReadVariableOp") || !source || !op_is(source, "Const") || !type)
            continue;
        item->op = "Identity";
        item->attributes[0] = *type;
        item->attributes[0].name = "T";
        item->attribute_count = 1;
        item->raw = (bytes){0};
    }
}

bool variables_restore(listing *list, const char *prefix, cnn_error *error)
{
    bundle *store = bundle_open(prefix, error);
    if (!store)
        return false;
    listing_node **targets =
        (listing_node **)memory_new((size_t)list->tensor_count, sizeof(listing_node *), error);
    bool ok = targets && freeze_all(list, targets, store, error);
    if (ok)
        simplify_reads(list);
    free((void *)targets);
    bundle_close(store);
    return ok && listing_link_keeping_io(list, error);
}
