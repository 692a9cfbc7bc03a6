/* Says why a graph cannot be imported, in one message that names everything that is missing. */
#include "formats/missing.h"
#include "formats/tensorflow/importer.h"

#include "formats/tensorflow/variables.h"

static bool is_missing(const imported_node *item)
{
    return item->needed && !item->how;
}

static bool check_links(const importer *reader, const imported_node *item)
{
    const listing_node *original = item->node;
    for (int i = 0; i < original->input_count; i++)
        if (original->inputs[i].tensor == NO_TENSOR)
            return FAIL(
                reader->error, CNN_ERROR_INVALID,
                "node '%s' reads '%s', which is not in the graph; the file may be truncated",
                original->name, original->inputs[i].name);
    if (item->dead)
        return FAIL(reader->error, CNN_ERROR_UNSUPPORTED,
                    "node '%s' is on a branch that inference does not take", original->name);
    if (item->how && item->input_count < item->how->inputs)
        return FAIL(reader->error, CNN_ERROR_INVALID, "node '%s' (%s) has %d inputs but needs %d",
                    original->name, original->op, item->input_count, item->how->inputs);
    return true;
}

static bool check_frozen(const importer *reader)
{
    int count = 0;
    const char *example = NULL;
    for (int i = 0; i < reader->list->node_count; i++)
        if (is_missing(&reader->nodes[i]) && is_variable(reader->nodes[i].node) && count++ == 0)
            example = reader->nodes[i].node->name;
    return count == 0 ||
           FAIL(reader->error, CNN_ERROR_INVALID,
                "the graph still has %d variable%s without a value, such as '%s'; give the "
                "checkpoint or SavedModel that holds them: cnn export CHECKPOINT --out frozen.pb",
                count, count == 1 ? "" : "s", example);
}

/* Sparse features, tables and hashing occur only in columns that are not numeric. Such a model
 * counts as the wrong kind, not as unsupported, since copying its nodes is no way out either. */
static bool check_columns(importer *reader, missing_names *missing)
{
    for (int i = 0; i < reader->list->node_count; i++) {
        const imported_node *item = &reader->nodes[i];
        bytes column = is_missing(item) ? column_of_node(item->node) : (bytes){0};
        if (column.size == 0)
            continue;
        const char *name = region_format(&reader->scratch, reader->error, "'%.*s'",
                                         (int)column.size, (const char *)column.data);
        if (!name || !missing_add(missing, name, reader->error))
            return false;
    }
    return missing->seen.count == 0 ||
           FAIL(reader->error, CNN_ERROR_INVALID,
                "only numeric feature columns are supported, and these are categorical: %s",
                missing->list.message);
}

/* What flows out of a node, as far as augmentation goes. */
typedef struct flow {
    bool is_image;            /* pixels that no layer has seen yet */
    const listing_node *draw; /* random numbers from this node, which have not met the image */
} flow;

/* Where an export changes its images at random. */
typedef struct augmentation {
    bool found;
    const listing_node *end; /* whose output is the augmented image, or NULL if that is unclear */
} augmentation;

static bool is_layer(const listing_node *item)
{
    return word_among(item->op, "Conv2D DepthwiseConv2dNative MatMul");
}

/* The length of the scope that two names share, with its last slash. */
static size_t shared_scope(const char *a, const char *b)
{
    size_t length = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            length = i + 1;
    return length;
}

static flow flow_into(const importer *reader, const imported_node *item, const flow *flows)
{
    flow sum = {0};
    for (int i = 0; i < item->input_count; i++) {
        const flow *from = &flows[reader->list->tensors[item->inputs[i]].producer];
        sum.is_image |= from->is_image || reader->tensors[item->inputs[i]].fed ||
                        producer_of(reader, item->inputs[i])->is_source;
        sum.draw = from->draw ? from->draw : sum.draw;
    }
    return sum;
}

/* A layer of augmentation may have any name. It is the scope that holds both a random op and the
 * node where its numbers meet the image, and it ends with the last image in that scope. */
static bool find_augmentation(importer *reader, augmentation *result)
{
    int count = reader->list->node_count;
    flow *flows = region_new(&reader->scratch, (size_t)count, sizeof *flows, reader->error);
    const char *scope = "";
    size_t length = 0;
    for (int i = 0; flows && i < count; i++) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        if (!item->needed)
            continue;
        const listing_node *original = item->node;
        flow now = flow_into(reader, item, flows);
        if (strstr(original->op, "Random")) {
            now = (flow){.draw = original};
        } else if (now.is_image && now.draw) {
            result->found = true;
            scope = original->name;
            length = shared_scope(scope, now.draw->name);
            now.draw = NULL;
        }
        /* A scope with a layer in it is the whole model's. */
        if (now.is_image && strncmp(original->name, scope, length) == 0) {
            length = is_layer(original) ? 0 : length;
            result->end = length > 0 ? original : NULL;
        } else if (now.is_image && result->end && op_starts(original, "Resize")) {
            result->end = original;
        }
        now.is_image &= !is_layer(original) && !word_among(original->op, "Shape Size Rank");
        flows[reader->order[i]] = now;
    }
    return flows != NULL;
}

/* The advice comes first, since the list is long and a message may be cut short. */
static bool refuse_augmentation(const listing_node *end, const char *ops, cnn_error *error)
{
    error_set(error, CNN_ERROR_UNSUPPORTED,
              "random augmentation was left in the export; export the model without it, or ");
    if (end)
        error_append(error, "give --input '%s', which also skips any rescaling before it",
                     end->name);
    else
        error_append(error, "name the tensor after it with --input");
    error_append(error, "; it needs ops that cnn cannot run: %s", ops);
    return false;
}

static bool check_ops(importer *reader, missing_names *missing)
{
    const listing_node *first = NULL, *decoder = NULL;
    bool after_layer = false;
    for (int i = 0; i < reader->list->node_count; i++) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        after_layer |= item->needed && is_layer(item->node);
        /* A resize that we can run still marks where the decoded image is ready. */
        if (item->needed && !after_layer && (decoder || is_missing(item)) &&
            (op_starts(item->node, "Decode") || op_starts(item->node, "Resize")))
            decoder = item->node;
        if (!is_missing(item))
            continue;
        first = first ? first : item->node;
        if (!missing_add(missing, item->node->op, reader->error))
            return false;
    }
    if (!first)
        return true;
    augmentation random = {0};
    if (!find_augmentation(reader, &random))
        return false;
    if (random.found)
        return refuse_augmentation(random.end, missing->list.message, reader->error);
    return missing_refuse_ops(missing, first->name, decoder ? decoder->name : NULL, reader->error);
}

bool import_check_needed(importer *reader)
{
    for (int i = 0; i < reader->list->node_count; i++)
        if (reader->nodes[i].needed && !check_links(reader, &reader->nodes[i]))
            return false;
    missing_names missing = {0};
    bool ok =
        check_frozen(reader) && check_columns(reader, &missing) && check_ops(reader, &missing);
    name_map_free(&missing.seen);
    return ok;
}
