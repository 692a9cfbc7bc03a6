/* Finding tensors by name, and connecting the nodes of a TensorFlow listing through their names. */
#include "base/size.h"
#include "formats/listing/listing.h"

#include "base/suggest.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    /* Up to this version of GraphDef, an empty shape on a placeholder meant "not known". */
    LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS = 21,
    /* "name:65535" calls for that many tensors, so the memory for them has a limit. */
    MOST_PORT_BYTES = 1 << 24,
    MOST_PORT_BYTES_A_NODE = 1 << 12,
};

/* The node that "name" or "name:port" refers to, or NO_NODE. */
static int find_port(const listing *list, const char *name, int *port)
{
    size_t length = strlen(name);
    const char *colon = strrchr(name, ':');
    *port = 0;
    if (colon && colon[1] && colon[1 + strspn(colon + 1, "0123456789")] == '\0') {
        length = (size_t)(colon - name);
        for (const char *digit = colon + 1; *digit; digit++) {
            *port = *port * 10 + (*digit - '0');
            if (*port >= LISTING_MAX_PORT)
                return NO_NODE;
        }
    }
    int first = name_map_find(&list->names, name, length);
    return first < 0 ? NO_NODE : list->tensors[first].producer;
}

static bool afford_port(listing *list, const listing_node *item, cnn_error *error)
{
    list->port_bytes += sizeof(listing_tensor) + strlen(item->name);
    return list->port_bytes <=
               MOST_PORT_BYTES + (uint64_t)list->node_count * MOST_PORT_BYTES_A_NODE ||
           FAIL(error, CNN_ERROR_UNSUPPORTED,
                "the graph's nodes have too many outputs for a graph of its size");
}

int listing_output(listing *list, int node_index, int port, cnn_error *error)
{
    listing_node *item = &list->nodes[node_index];
    while (item->output_count <= port) {
        int count = item->output_count;
        if (count > 0 && !afford_port(list, item, error))
            return NO_TENSOR;
        /* The array's length is a power of two, so these counts find it full. */
        if ((count & (count - 1)) == 0) {
            int *wider = region_new(&list->memory, 2 * (size_t)count + !count, sizeof(int), error);
            if (!wider)
                return NO_TENSOR;
            for (int i = 0; i < count; i++)
                wider[i] = item->outputs[i];
            item->outputs = wider;
        }
        const char *name =
            count ? region_format(&list->memory, error, "%s:%d", item->name, count) : item->name;
        int index = name ? listing_add_tensor(list, name, error) : NO_TENSOR;
        if (index == NO_TENSOR)
            return NO_TENSOR;
        list->tensors[index].producer = node_index;
        item->outputs[item->output_count++] = index;
    }
    return item->outputs[port];
}

static void describe_source(const listing *list, const listing_node *item, listing_tensor *output)
{
    if (strcmp(item->op, "Const") == 0) {
        const listing_attribute *value = listing_attribute_find(item, "value");
        output->type = listing_attribute_type(item, "dtype");
        if (value && value->kind == ATTRIBUTE_TENSOR && value->tensor) {
            output->value = value->tensor;
            output->type = value->tensor->type;
            output->shape = value->tensor->shape;
        }
    } else if (strncmp(item->op, "Placeholder", strlen("Placeholder")) == 0) {
        const shape *form = listing_attribute_shape(item, "shape");
        bool ambiguous = strcmp(item->op, "Placeholder") == 0 &&
                         list->producer_version <= LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS;
        output->type = listing_attribute_type(item, "dtype");
        if (form && !(ambiguous && form->rank == 0))
            output->shape = *form;
    }
}

static bool link_edges(listing *list, const listing_node *item, listing_input *edges, int count,
                       cnn_error *error)
{
    FOR_EACH (listing_input, edge, edges, count) {
        int port;
        int source = find_port(list, edge->name, &port);
        edge->tensor = source == NO_NODE ? NO_TENSOR : listing_output(list, source, port, error);
        if (source != NO_NODE && edge->tensor == NO_TENSOR)
            return false;
        if (source == NO_NODE &&
            !listing_add_fault(list, error, "dangling_input", item->name,
                               "its input '%s' is not in the graph", edge->name))
            return false;
    }
    return true;
}

static void forget_links(listing *list)
{
    int kept = 0;
    for (int i = 0; i < list->fault_count; i++) {
        const char *kind = list->faults[i].kind;
        if (strcmp(kind, "dangling_input") != 0 && strcmp(kind, "duplicate_name") != 0 &&
            strcmp(kind, "cycle") != 0)
            list->faults[kept++] = list->faults[i];
    }
    list->fault_count = kept;
    list->tensor_count = list->input_count = list->output_count = 0;
    list->port_bytes = 0;
    name_map_free(&list->names);
    list->names = (name_map){0};
}

bool listing_link(listing *list, cnn_error *error)
{
    forget_links(list);
    for (int i = 0; i < list->node_count; i++) {
        listing_node *item = &list->nodes[i];
        size_t names_before = list->names.count;
        item->output_count = 0;
        item->has_all_outputs = false;
        int output = listing_output(list, i, 0, error);
        if (output == NO_TENSOR)
            return false;
        describe_source(list, item, &list->tensors[output]);
        if (list->names.count == names_before &&
            !listing_add_fault(list, error, "duplicate_name", item->name,
                               "an earlier node has the same name"))
            return false;
    }
    for (int i = 0; i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        if (!link_edges(list, item, item->inputs, item->input_count, error) ||
            !link_edges(list, item, item->controls, item->control_count, error))
            return false;
    }
    return true;
}

int listing_find(const listing *list, const char *name)
{
    size_t length = strlen(name);
    int index = name_map_find(&list->names, name, length);
    if (index < 0 && length > 2 && text_ends_with(name, ":0"))
        index = name_map_find(&list->names, name, length - 2);
    return index < 0 ? NO_TENSOR : index;
}

static int find_alias(const listing_end *ends, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (ends[i].alias && strcmp(ends[i].alias, name) == 0)
            return ends[i].tensor;
    return NO_TENSOR;
}

int listing_require(listing *list, const char *name, cnn_error *error)
{
    int index = listing_find(list, name);
    if (index == NO_TENSOR)
        index = find_alias(list->inputs, list->input_count, name);
    if (index == NO_TENSOR)
        index = find_alias(list->outputs, list->output_count, name);
    if (index != NO_TENSOR)
        return index;

    int port;
    int source = listing_is_tensorflow(list) ? find_port(list, name, &port) : NO_NODE;
    if (source != NO_NODE &&
        (port < list->nodes[source].output_count || !list->nodes[source].has_all_outputs))
        return listing_output(list, source, port, error);

    suggestions nearest = {.typed = name};
    for (int i = 0; i < list->tensor_count; i++)
        suggestions_offer(&nearest, list->tensors[i].name);
    error_set(error, CNN_ERROR_ARGUMENT, "the model has no tensor '%s'", name);
    suggestions_append(&nearest, error);
    return NO_TENSOR;
}

bool listing_link_keeping_io(listing *list, cnn_error *error)
{
    int input_count = list->input_count, count = input_count + list->output_count;
    struct named_end {
        const char *name, *alias;
    } *ends = memory_new((size_t)count, sizeof *ends, error);
    if (!ends)
        return false;
    for (int i = 0; i < count; i++) {
        listing_end end = i < input_count ? list->inputs[i] : list->outputs[i - input_count];
        ends[i] = (struct named_end){list->tensors[end.tensor].name, end.alias};
    }
    bool ok = listing_link(list, error);
    for (int i = 0; ok && i < count; i++) {
        int index = listing_require(list, ends[i].name, error);
        ok = index != NO_TENSOR && (i < input_count ? listing_mark_input : listing_mark_output)(
                                       list, index, ends[i].alias, error);
    }
    free(ends);
    return ok;
}
