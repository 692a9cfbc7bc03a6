/* Reads a MetaGraphDef and its signatures. */
#include "formats/tensorflow/meta_graph.h"

#include "base/system.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/functions.h"
#include "formats/tensorflow/schema.h"

#include <stdlib.h>

static bool fail_damaged(cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID,
                "the file is truncated or damaged, or holds no graph; copy or download it again");
}

static bool has_tag(bytes meta_graph, const char *wanted)
{
    cursor in = {proto_find(meta_graph, META_GRAPH_INFO).data};
    for (bytes tag; proto_next_of(&in, META_INFO_TAG, &tag);)
        if (tag.size == strlen(wanted) && bytes_match(tag, 0, wanted))
            return true;
    return false;
}

bool meta_graph_choose(bytes saved_model, bytes *meta_graph, cnn_error *error)
{
    cursor in = {saved_model};
    if (!proto_is_message(saved_model) || !proto_next_of(&in, SAVED_MODEL_META_GRAPH, meta_graph))
        return fail_damaged(error);
    bytes other = *meta_graph;
    do {
        if (has_tag(other, "serve")) {
            *meta_graph = other;
            break;
        }
    } while (proto_next_of(&in, SAVED_MODEL_META_GRAPH, &other));
    return true;
}

typedef struct map_item {
    const char *key;
    bytes value;
} map_item;

static int compare_items(const void *left, const void *right)
{
    return system_compare_versions(((const map_item *)left)->key, ((const map_item *)right)->key);
}

/* A file lists a map in no particular order. The result ends with a NULL key. */
static map_item *sorted_map(listing *list, bytes message, uint32_t number, cnn_error *error)
{
    size_t count = 0;
    map_item *items =
        region_new(&list->memory, proto_count(message, number) + 1, sizeof *items, error);
    if (!items)
        return NULL;
    cursor in = {message};
    for (bytes entry; proto_next_of(&in, number, &entry); count++) {
        items[count] =
            (map_item){decode_text(&list->memory, proto_find(entry, ENTRY_KEY).data, error),
                       proto_find(entry, ENTRY_VALUE).data};
        if (!items[count].key)
            return NULL;
    }
    qsort(items, count, sizeof *items, compare_items);
    return items;
}

static bool mark_io(listing *list, bytes signature, uint32_t number, cnn_error *error)
{
    const map_item *end = sorted_map(list, signature, number, error);
    for (; end && end->key; end++) {
        /* A sparse or composite tensor has no single name. */
        bytes stated = proto_find(end->value, TENSOR_INFO_NAME).data;
        if (stated.size == 0)
            continue;
        const char *name = decode_text(&list->memory, stated, error);
        int index = name ? listing_require(list, name, error) : NO_TENSOR;
        if (index == NO_TENSOR && error->status == CNN_ERROR_ARGUMENT)
            error->status = CNN_ERROR_INVALID;
        if (index == NO_TENSOR ||
            !(number == SIGNATURE_INPUT ? listing_mark_input
                                        : listing_mark_output)(list, index, end->key, error))
            return FAIL_IN(error, "'%s' of the signature", end->key);
    }
    return end != NULL;
}

static bool mark_signature(listing *list, bytes meta_graph, cnn_error *error)
{
    const map_item *signatures = sorted_map(list, meta_graph, META_GRAPH_SIGNATURE, error);
    if (!signatures)
        return false;
    const map_item *chosen = NULL;
    for (const map_item *item = signatures; item->key; item++)
        if (strcmp(item->key, "serving_default") == 0 ||
            (!chosen && strncmp(item->key, "__saved_model", strlen("__saved_model")) != 0))
            chosen = item;
    if (!chosen && signatures->key && list->function_count > 0)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the SavedModel has no signature; save it again with signatures=, or with "
                    "Keras's model.export()");
    return !chosen || (mark_io(list, chosen->value, SIGNATURE_INPUT, error) &&
                       mark_io(list, chosen->value, SIGNATURE_OUTPUT, error));
}

bool meta_graph_decode(listing *list, bytes meta_graph, cnn_error *error)
{
    bytes graph_def = proto_find(meta_graph, META_GRAPH_GRAPH).data;
    if (!proto_is_message(meta_graph) || graph_def.size == 0)
        return fail_damaged(error);
    return decode_graph(list, graph_def, error) && listing_link(list, error) &&
           functions_inline(list, error) && mark_signature(list, meta_graph, error);
}

static bool names_function(const listing_node *item)
{
    for (int i = 0; i < item->attribute_count; i++)
        if (item->attributes[i].kind == ATTRIBUTE_OTHER)
            return true;
    return false;
}

static bool drop_library(listing *list, cnn_error *error)
{
    buffer extra = {0};
    bytes versions = proto_find(list->extra, GRAPH_DEF_VERSIONS).data;
    proto_put_bytes(&extra, GRAPH_DEF_VERSIONS, versions.data, versions.size);
    const uint8_t *copy = buffer_check(&extra, error)
                              ? region_copy(&list->memory, extra.data, extra.size, error)
                              : NULL;
    if (copy) {
        list->extra = (bytes){copy, extra.size};
        list->function_count = 0;
    }
    buffer_free(&extra);
    return copy != NULL;
}

static const bool *needed_by_signature(listing *list, cnn_error *error)
{
    int count = list->input_count + list->output_count;
    int *ends = region_new(&list->memory, (size_t)count, sizeof *ends, error);
    if (!ends)
        return NULL;
    for (int i = 0; i < count; i++)
        ends[i] = i < list->input_count ? list->inputs[i].tensor
                                        : list->outputs[i - list->input_count].tensor;
    return listing_needed(list, ends, count, NULL, 0, &list->memory, error);
}

bool meta_graph_trim(listing *list, cnn_error *error)
{
    if (list->function_count == 0 || list->output_count == 0)
        return true;
    const bool *needed = needed_by_signature(list, error);
    if (!needed)
        return false;
    int kept = 0;
    bool uses_library = false;
    for (int i = 0; i < list->node_count; i++) {
        if (needed[i]) {
            uses_library |= names_function(&list->nodes[i]);
            list->nodes[kept++] = list->nodes[i];
        }
    }
    list->node_count = kept;
    return (uses_library || drop_library(list, error)) && listing_link_keeping_io(list, error);
}
