/* Finds where data enters a graph: placeholders, and the ends of input pipelines, which are named
 * after an estimator's feature columns where there are any. */
#include "formats/tensorflow/importer.h"

static bool is_pipeline(const listing_node *item)
{
    return word_among(item->op, "IteratorGetNext IteratorGetNextSync") ||
           op_starts(item, "QueueDequeue") || op_starts(item, "ParseExample");
}

bool is_source_node(const listing *list, const listing_node *item)
{
    if (!op_is(item, "PlaceholderWithDefault"))
        return word_among(item->op, "Placeholder PlaceholderV2") || is_pipeline(item);
    /* A picture with a constant for a default is still the model's input. */
    int fallback = item->input_count > 0 ? item->inputs[0].tensor : NO_TENSOR;
    return fallback != NO_TENSOR && list->tensors[fallback].value &&
           list->tensors[item->outputs[0]].shape.rank >= 3;
}

bytes column_of_node(const listing_node *item)
{
    static const char *const scopes[] = {"linear_model/", "input_layer/"};
    const char *start = NULL;
    for (size_t i = 0; i < sizeof scopes / sizeof *scopes && !start; i++)
        for (const char *at = item->name; (at = strstr(at, scopes[i])) != NULL; start = at)
            at += strlen(scopes[i]);
    const char *end = start ? strchr(start, '/') : NULL;
    return end ? (bytes){(const uint8_t *)start, (size_t)(end - start)} : (bytes){0};
}

int column_source(const listing *list, const listing_node *item)
{
    int input = item->input_count > 0 ? item->inputs[0].tensor : NO_TENSOR;
    bool reads_pipeline =
        input != NO_TENSOR && is_pipeline(&list->nodes[list->tensors[input].producer]);
    return reads_pipeline && column_of_node(item).size > 0 ? input : NO_TENSOR;
}

/* Entry `port` of a list attribute, or NULL. */
static const listing_attribute *list_reaching(const listing_node *item, const char *name,
                                              attribute_kind kind, int port)
{
    const listing_attribute *found = listing_attribute_find(item, name);
    return found && found->kind == kind && port < found->count ? found : NULL;
}

static int port_of(const listing_node *item, int tensor_index)
{
    int port = 0;
    while (item->outputs[port] != tensor_index)
        port++;
    return port;
}

/* What inference left open, the node's attributes may tell. */
static listing_tensor describe(const listing *list, int tensor_index)
{
    static const char *const type_lists[] = {"output_types", "component_types"};
    static const char *const shape_lists[] = {"output_shapes", "_output_shapes"};
    listing_tensor result = list->tensors[tensor_index];
    const listing_node *item = &list->nodes[result.producer];
    int port = port_of(item, tensor_index);
    for (int i = 0; i < 2; i++) {
        const listing_attribute *types = list_reaching(item, type_lists[i], ATTRIBUTE_TYPE, port);
        const listing_attribute *shapes =
            list_reaching(item, shape_lists[i], ATTRIBUTE_SHAPE, port);
        if (types && result.type == TYPE_UNKNOWN)
            result.type = listing_type_from_number(types->integers[port]);
        if (shapes && result.shape.rank == UNKNOWN)
            result.shape = shapes->shapes[port];
    }
    return result;
}

int emit_input(importer *reader, int tensor_index, const shape *given)
{
    listing_tensor input = describe(reader->list, tensor_index);
    const char *column = reader->tensors[tensor_index].column;
    dtype type = DTYPE_F32;
    if (!column && input.type != TYPE_UNKNOWN && !listing_type_to_dtype(input.type, &type))
        return IMPORT_REFUSE(reader,
                             "the input '%s' has the type %s; name a later tensor with --input",
                             input.name, listing_type_name(input.type));
    if (given && input.shape.rank == UNKNOWN)
        input.shape = *given;
    shape least = input.shape;
    for (int axis = 0; axis < least.rank; axis++)
        least.dims[axis] = least.dims[axis] == UNKNOWN ? 1 : least.dims[axis];
    if (least.rank != UNKNOWN && !shape_check(&least, reader->error)) {
        error_prefix(reader->error, "the input '%s'", input.name);
        return NO_TENSOR;
    }
    return graph_add_input(reader->model, column ? column : input.name, type, input.shape,
                           reader->error);
}
