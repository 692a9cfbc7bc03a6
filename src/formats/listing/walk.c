/* Walks over a listing's connections, with explicit stacks since graphs can be very deep. */
#include "formats/listing/walk.h"

#include "base/size.h"
#include "formats/listing/op_names.h"

#include <stdlib.h>

static int edge_count(const listing_node *item)
{
    return item->input_count + item->control_count;
}

/* Data inputs come first, then control inputs. */
static int edge_tensor(const listing_node *item, int edge)
{
    return edge < item->input_count ? item->inputs[edge].tensor
                                    : item->controls[edge - item->input_count].tensor;
}

static int producer_of(const listing *list, int tensor_index)
{
    return tensor_index == NO_TENSOR ? NO_NODE : list->tensors[tensor_index].producer;
}

bool *listing_needed(const listing *list, const int *outputs, int output_count, const int *fed,
                     int fed_count, region *memory, cnn_error *error)
{
    bool *needed = region_new(memory, (size_t)list->node_count, sizeof *needed, error);
    bool *seen = region_new(memory, (size_t)list->tensor_count, sizeof *seen, error);
    int *stack = region_new(memory, (size_t)list->tensor_count, sizeof *stack, error);
    if (!needed || !seen || !stack)
        return NULL;
    int depth = 0;
    for (int i = 0; i < fed_count; i++)
        seen[fed[i]] = true;
    for (int i = 0; i < output_count; i++) {
        if (!seen[outputs[i]])
            stack[depth++] = outputs[i];
        seen[outputs[i]] = true;
    }
    while (depth > 0) {
        int index = producer_of(list, stack[--depth]);
        if (index == NO_NODE || needed[index])
            continue;
        needed[index] = true;
        for (int edge = 0; edge < edge_count(&list->nodes[index]); edge++) {
            int source = edge_tensor(&list->nodes[index], edge);
            if (source != NO_TENSOR && !seen[source]) {
                seen[source] = true;
                stack[depth++] = source;
            }
        }
    }
    return needed;
}

typedef struct visit {
    bool started, finished;
    int next_edge, caller;
} visit;

static bool closes_loop(const listing_node *item)
{
    return strcmp(item->op, "NextIteration") == 0 || strcmp(item->op, "RefNextIteration") == 0;
}

int *listing_order(const listing *list, region *memory, int *cyclic, cnn_error *error)
{
    int *order = region_new(memory, (size_t)list->node_count, sizeof *order, error);
    visit *visits = region_new(memory, (size_t)list->node_count, sizeof *visits, error);
    if (!order || !visits)
        return NULL;
    int count = 0;
    *cyclic = NO_NODE;
    for (int root = 0; root < list->node_count; root++) {
        if (visits[root].started)
            continue;
        visits[root] = (visit){.started = true, .caller = NO_NODE};
        for (int at = root; at != NO_NODE;) {
            if (visits[at].next_edge == edge_count(&list->nodes[at])) {
                visits[at].finished = true;
                order[count++] = at;
                at = visits[at].caller;
                continue;
            }
            int source = producer_of(list, edge_tensor(&list->nodes[at], visits[at].next_edge++));
            if (source == NO_NODE || visits[source].finished || closes_loop(&list->nodes[source]))
                continue;
            if (visits[source].started) {
                *cyclic = source;
            } else {
                visits[source] = (visit){.started = true, .caller = at};
                at = source;
            }
        }
    }
    return order;
}

/* A placeholder with a default counts only if it could be a picture and nothing computes it. */
static bool is_input(const listing *list, const listing_node *item)
{
    if (strcmp(item->op, "PlaceholderWithDefault") != 0)
        return strcmp(item->op, "Placeholder") == 0 || strcmp(item->op, "PlaceholderV2") == 0;
    int source = item->input_count ? item->inputs[0].tensor : NO_TENSOR;
    return source != NO_TENSOR && list->tensors[source].value &&
           list->tensors[item->outputs[0]].shape.rank >= 3;
}

/* How the loose ends of a graph are ranked; within a class, the deeper node comes first. */
typedef enum end_class {
    END_IDLE,         /* computes no result: initialisers, savers, leftover constants */
    END_OF_CONSTANTS, /* no input reaches it */
    END_OF_TRAINING,
    END_PLAIN,
    END_OF_CLASSIFIER,
} end_class;

typedef struct candidate {
    int tensor, class, depth;
} candidate;

static int compare_candidates(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->class != b->class)
        return b->class - a->class;
    return a->depth != b->depth ? b->depth - a->depth : a->tensor - b->tensor;
}

static end_class classify_end(const listing *list, const listing_node *item, int depth)
{
    static const char *const idle_parts[] = {"Placeholder", "Variable", "Assign",  "Apply",
                                             "Save",        "Restore",  "Summary", "VarIsInit"};
    static const char *const training_parts[] = {"gradients", "loss", "accuracy", "entropy",
                                                 "save/"};
    if (word_among(item->op, "NoOp Const Assert Switch"))
        return END_IDLE;
    for (size_t i = 0; i < COUNT_OF(idle_parts); i++)
        if (strstr(item->op, idle_parts[i]) && strcmp(item->op, "ReadVariableOp") != 0)
            return END_IDLE;
    if (depth == 0)
        return END_OF_CONSTANTS;
    for (size_t i = 0; i < COUNT_OF(training_parts); i++)
        if (strcasestr(item->name, training_parts[i]))
            return END_OF_TRAINING;
    int source = item->input_count ? producer_of(list, item->inputs[0].tensor) : NO_NODE;
    if (source != NO_NODE && strcmp(item->op, "Identity") == 0) {
        /* A conditional leaves both of its pivots behind, read by nothing. */
        if (strcmp(list->nodes[source].op, "Switch") == 0)
            return END_IDLE;
        item = &list->nodes[source];
    }
    return word_among(item->op, "Softmax LogSoftmax Sigmoid ArgMax TopKV2 TopK") ? END_OF_CLASSIFIER
                                                                                 : END_PLAIN;
}

/* For each node: whether another reads it, and the longest path to it from an input, or 0. */
static void trace_flow(const listing *list, const int *order, bool *read, int *depths)
{
    for (int i = 0; i < list->node_count; i++) {
        const listing_node *item = &list->nodes[order[i]];
        int depth = is_input(list, item);
        for (int edge = 0; edge < edge_count(item); edge++) {
            int source = producer_of(list, edge_tensor(item, edge));
            if (source == NO_NODE)
                continue;
            read[source] = true;
            if (edge < item->input_count && depths[source] > 0)
                depth = MAX(depth, depths[source] + 1);
        }
        depths[order[i]] = depth;
    }
}

static bool mark_outputs(listing *list, const bool *read, const int *depths, candidate *ends,
                         cnn_error *error)
{
    size_t count = 0;
    for (int i = 0; i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        if (!read[i] && strcmp(item->op, "NoOp") != 0)
            ends[count++] =
                (candidate){item->outputs[0], (int)classify_end(list, item, depths[i]), depths[i]};
    }
    qsort(ends, count, sizeof *ends, compare_candidates);
    for (size_t i = 0; i < count; i++) {
        /* Ends that no input reaches are listed only for want of better ones. */
        if (ends[i].class <= END_OF_CONSTANTS && ends[i].class < ends[0].class)
            break;
        if (!listing_mark_output(list, ends[i].tensor, NULL, error))
            return false;
    }
    return true;
}

static bool mark_inputs(listing *list, const bool *read, candidate *ends, cnn_error *error)
{
    size_t count = 0;
    for (int i = 0; i < list->node_count; i++) {
        if (!is_input(list, &list->nodes[i]))
            continue;
        int index = list->nodes[i].outputs[0];
        const listing_tensor *input = &list->tensors[index];
        int rank = input->shape.rank;
        int picture = input->type == TYPE_BOOL || rank == 0 ? 0 : 1 + (rank >= 2) + (rank >= 3);
        ends[count++] = (candidate){index, read[i], picture};
    }
    qsort(ends, count, sizeof *ends, compare_candidates);
    for (size_t i = 0; i < count; i++)
        if (!listing_mark_input(list, ends[i].tensor, NULL, error))
            return false;
    return true;
}

bool listing_find_io(listing *list, cnn_error *error)
{
    if (!listing_is_tensorflow(list))
        return true;
    region scratch = {0};
    size_t count = (size_t)list->node_count;
    int cyclic;
    const int *order = listing_order(list, &scratch, &cyclic, error);
    bool *read = region_new(&scratch, count, sizeof *read, error);
    int *depths = region_new(&scratch, count, sizeof *depths, error);
    candidate *ends = region_new(&scratch, count, sizeof *ends, error);
    bool ok = order && read && depths && ends;
    if (ok)
        trace_flow(list, order, read, depths);
    ok = ok && (list->input_count > 0 || mark_inputs(list, read, ends, error)) &&
         (list->output_count > 0 || mark_outputs(list, read, depths, ends, error));
    region_free(&scratch);
    return ok;
}
