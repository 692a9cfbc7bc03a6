/* Chooses the outputs when the user names none. A frozen graph's are its loose ends. A training
 * graph goes on to a loss, gradients and summaries, so there they are the last layers that depend
 * on the pictures but not on the labels. */
#include "formats/tensorflow/importer.h"

#include "base/size.h"

#include <stdlib.h>

enum {
    MAX_NAMED_CANDIDATES = 8
};

/* What a value depends on; the greatest among a node's inputs carries over. */
typedef enum flow {
    FLOW_CONSTANT,
    FLOW_FORWARD,
    FLOW_TRAINING,
} flow;

/* In the order in which outputs are listed. */
typedef enum meaning {
    MEANING_SOFTMAX,
    MEANING_SIGMOID,
    MEANING_OTHER,
    MEANING_MAP, /* more than one row for each picture */
    MEANING_CLASS,
} meaning;

typedef struct candidate {
    int tensor;
    int depth; /* the longest way from a source */
    flow flow;
    meaning meaning;
    bool reaches_layer;
    bool is_layer; /* a layer's result, at most biased, activated or pooled since */
    bool runnable;
    bool read;     /* by any node */
    bool leads_on; /* to a later result of inference */
} candidate;

static bool is_gradient(const listing_node *item)
{
    return strstr(item->name, "gradients") || strstr(item->name, "gradient_tape");
}

static bool is_training_op(const listing_node *item)
{
    return is_gradient(item) || strstr(item->op, "CrossEntropy") || strstr(item->op, "Apply") ||
           strstr(item->op, "Summary") || op_starts(item, "Assign") || op_starts(item, "InTopK") ||
           op_is(item, "Assert");
}

static bool starts_layer(const listing_node *item)
{
    return word_among(item->op, "Conv2D DepthwiseConv2dNative MatMul Softmax");
}

static bool continues_layer(const listing_node *item)
{
    return word_among(
               item->op,
               "BiasAdd Add AddV2 AddN Relu Relu6 AvgPool MaxPool Mean Squeeze Identity Merge") ||
           op_starts(item, "FusedBatchNorm");
}

static bool keeps_meaning(const imported_node *item)
{
    return item->how == &passing_translation ||
           word_among(item->node->op, "Identity IdentityN Reshape Squeeze ExpandDims Cast");
}

/* A widely copied script for freezing Keras models adds softmax[0], softmax[1] and so on, meaning
 * them as the model's outputs. They are rows of the batch, so the softmax comes first, and only the
 * row that every batch has is kept. */
static bool is_row_of_softmax(const importer *reader, const imported_node *item)
{
    return op_is(item->node, "StridedSlice") && item->input_count > 1 &&
           integer_attribute(item, "shrink_axis_mask", 0) == 1 &&
           op_is(producer_of(reader, item->inputs[0])->node, "Softmax");
}

static bool is_later_row_of_softmax(const importer *reader, const imported_node *item)
{
    if (!is_row_of_softmax(reader, item))
        return false;
    const listing_value *begin = reader->list->tensors[item->inputs[1]].value;
    return begin && listing_value_integer(begin, 0) > 0;
}

static bool picks_from_scores(const importer *reader, const imported_node *item)
{
    return word_among(item->node->op, "ArgMax TopK TopKV2") || is_row_of_softmax(reader, item);
}

/* Labels are the sources that reach no layer. Returns whether the graph has any use for them. */
static bool trace_back(const importer *reader, candidate *all)
{
    bool trains = false, has_layer = false;
    for (int i = reader->list->node_count - 1; i >= 0; i--) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        trains |= is_training_op(item->node) || op_is(item->node, "Equal");
        bool reaches = starts_layer(item->node);
        has_layer |= reaches;
        for (int port = 0; port < item->node->output_count; port++)
            reaches |= all[item->node->outputs[port]].reaches_layer;
        for (int k = 0; reaches && !is_gradient(item->node) && k < item->input_count; k++)
            all[item->inputs[k]].reaches_layer = true;
        for (int k = 0; k < item->node->input_count; k++)
            if (item->node->inputs[k].tensor != NO_TENSOR)
                all[item->node->inputs[k].tensor].read = true;
    }
    return trains && has_layer;
}

/* All that `port` of a node takes over from the node's inputs. */
static candidate inherit(const imported_node *item, int port, const candidate *all)
{
    candidate result = {.meaning = MEANING_OTHER, .runnable = item->how != NULL};
    bool one_to_one = op_is(item->node, "IdentityN") && port < item->input_count;
    int first = one_to_one ? port : 0, end = one_to_one ? port + 1 : item->input_count;
    for (int k = first; k < end; k++) {
        const candidate *input = &all[item->inputs[k]];
        result.flow = MAX(result.flow, input->flow);
        result.depth = MAX(result.depth, input->depth + 1);
        result.runnable &= input->runnable;
        result.is_layer |= input->is_layer && input->meaning == MEANING_OTHER;
    }
    if (first < end && keeps_meaning(item))
        result.meaning = all[item->inputs[first]].meaning;
    return result;
}

static void describe_result(const importer *reader, const imported_node *item, candidate *result)
{
    if (op_is(item->node, "Softmax"))
        result->meaning = MEANING_SOFTMAX;
    else if (op_is(item->node, "Sigmoid"))
        result->meaning = MEANING_SIGMOID;
    else if (picks_from_scores(reader, item))
        result->meaning = MEANING_CLASS;
    result->is_layer = starts_layer(item->node) || word_among(item->node->op, "Sigmoid ArgMax") ||
                       (result->is_layer && continues_layer(item->node));
    if (is_training_op(item->node) || item->dead)
        result->flow = FLOW_TRAINING;
    else if (word_among(item->node->op, "Shape ShapeN Size Rank") ||
             is_later_row_of_softmax(reader, item))
        result->flow = FLOW_CONSTANT;
    /* What follows a dangling input must stay a candidate, so that the fault is reported. */
    else if (item->input_count == 0 && item->node->input_count > 0)
        result->flow = FLOW_FORWARD;
}

static void trace_forward(const importer *reader, bool trains, candidate *all)
{
    for (int i = 0; i < reader->list->node_count; i++) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        candidate shared = inherit(item, 0, all);
        for (int port = 0; port < item->node->output_count; port++) {
            int index = item->node->outputs[port];
            candidate result = op_is(item->node, "IdentityN") ? inherit(item, port, all) : shared;
            describe_result(reader, item, &result);
            if (item->is_source || reader->tensors[index].fed) {
                bool is_setting =
                    reader->tensors[index].known || reader->list->tensors[index].shape.rank == 0;
                bool is_label = trains && !all[index].reaches_layer;
                result = (candidate){.meaning = MEANING_OTHER, .runnable = true};
                if (!is_setting || reader->list->tensors[index].type == TYPE_STRING)
                    result.flow = is_label ? FLOW_TRAINING : FLOW_FORWARD;
            }
            result.tensor = index;
            result.read = all[index].read;
            all[index] = result;
        }
    }
}

/* Walks back from the loose ends and the layers, and collects those that nothing leads on from. */
static int collect_io(const importer *reader, bool trains, candidate *all, candidate *ends)
{
    int count = 0;
    for (int i = reader->list->node_count - 1; i >= 0; i--) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        bool leads_on = false, read = false;
        for (int port = 0; port < item->node->output_count; port++) {
            leads_on |= all[item->node->outputs[port]].leads_on;
            read |= all[item->node->outputs[port]].read;
        }
        const candidate *first = &all[item->node->outputs[0]];
        bool is_end = !leads_on && first->flow == FLOW_FORWARD && first->depth > 0 &&
                      (!read || op_is(item->node, "Softmax") || (trains && first->is_layer));
        if (is_end)
            ends[count++] = *first;
        for (int k = 0; (leads_on || is_end) && k < item->input_count; k++)
            all[item->inputs[k]].leads_on = true;
    }
    return count;
}

/* A feature map or an integer is no classifier's scores, whatever op it comes from. */
static candidate as_output(const importer *reader, candidate end)
{
    const listing_tensor *item = &reader->list->tensors[end.tensor];
    int long_axes = 0;
    for (int axis = 1; axis < item->shape.rank; axis++)
        long_axes += item->shape.dims[axis] != 1;
    if (item->type != TYPE_UNKNOWN && !listing_type_is_float(item->type))
        end.meaning = MEANING_CLASS;
    else if (long_axes > 1 && end.meaning != MEANING_SOFTMAX)
        end.meaning = MAX(end.meaning, MEANING_MAP);
    return end;
}

/* The tensor before any nodes that only pass scores on or make probabilities of them. */
static int logits_behind(const importer *reader, int index)
{
    const imported_node *item = producer_of(reader, index);
    while (item->input_count > 0 &&
           (keeps_meaning(item) || word_among(item->node->op, "Softmax LogSoftmax Sigmoid"))) {
        index = item->inputs[0];
        item = producer_of(reader, index);
    }
    return index;
}

/* What the first ArgMax or TopK among the ends picks from, or NO_TENSOR. */
static int picked_scores(const importer *reader, const candidate *ends, int count)
{
    for (int i = 0; i < count; i++) {
        const imported_node *item = producer_of(reader, ends[i].tensor);
        while (keeps_meaning(item) && item->input_count > 0)
            item = producer_of(reader, item->inputs[0]);
        if (picks_from_scores(reader, item) && item->input_count > 0)
            return item->inputs[0];
    }
    return NO_TENSOR;
}

/* The scores that an ArgMax or TopK picks from come before the other ends of their kind, and are
 * added if no end holds them. */
static int put_scores_first(const importer *reader, const candidate *all, candidate *ends,
                            int count)
{
    int picked = picked_scores(reader, ends, count), at = 0;
    if (picked == NO_TENSOR)
        return count;
    int logits = logits_behind(reader, picked);
    while (at < count && logits_behind(reader, ends[at].tensor) != logits)
        at++;
    candidate scores = at < count ? ends[at] : as_output(reader, all[picked]);
    if (scores.meaning > ends[0].meaning)
        return count;
    memmove(ends + 1, ends, (size_t)at * sizeof *ends);
    ends[0] = scores;
    return MAX(count, at + 1);
}

static int compare_candidates(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->meaning != b->meaning)
        return (int)a->meaning - (int)b->meaning;
    return a->depth != b->depth ? b->depth - a->depth : a->tensor - b->tensor;
}

static void name_candidates(const importer *reader, const candidate *ends, int count)
{
    int scores = 0;
    for (int i = 0; i < count; i++)
        scores += ends[i].meaning != MEANING_CLASS;
    if (scores < 2 || !ends[0].runnable)
        return;
    cnn_error names = {0};
    for (int i = 0; i < MIN(count, MAX_NAMED_CANDIDATES); i++)
        error_append(&names, "%s'%s'", i ? ", " : "", reader->list->tensors[ends[i].tensor].name);
    observer_notice(reader->watcher, NOTICE_INFO,
                    "the model has %d possible outputs, the likeliest first: %s%s; "
                    "choose with --output",
                    count, names.message, count > MAX_NAMED_CANDIDATES ? ", ..." : "");
}

/* Leaves out what cannot run, such as class names as text, provided that the scores can. */
static int keep_runnable(candidate *ends, int count)
{
    if (!ends[0].runnable)
        return count;
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (ends[i].runnable)
            ends[kept++] = ends[i];
    return kept;
}

int *import_choose_outputs(importer *reader, int *count)
{
    const listing *list = reader->list;
    size_t room = (size_t)MAX(list->node_count, list->output_count) + 1;
    candidate *all =
        region_new(&reader->scratch, (size_t)list->tensor_count, sizeof *all, reader->error);
    candidate *ends = region_new(&reader->scratch, room, sizeof *ends, reader->error);
    int *outputs = region_new(&reader->scratch, room, sizeof *outputs, reader->error);
    if (!all || !ends || !outputs)
        return NULL;
    bool trains = trace_back(reader, all);
    trace_forward(reader, trains, all);

    bool declared = list->output_count > 0 && list->outputs[0].alias;
    *count = declared ? list->output_count : collect_io(reader, trains, all, ends);
    for (int i = 0; declared && i < *count; i++)
        ends[i] = all[list->outputs[i].tensor];
    if (*count == 0) {
        error_set(reader->error, CNN_ERROR_UNSUPPORTED,
                  "no result of the graph depends on an input; name tensors with --input and "
                  "--output ('cnn inspect' lists them)");
        return NULL;
    }
    for (int i = 0; i < *count; i++)
        ends[i] = as_output(reader, ends[i]);
    qsort(ends, (size_t)*count, sizeof *ends, compare_candidates);
    if (!declared)
        *count = put_scores_first(reader, all, ends, *count);
    *count = keep_runnable(ends, *count);
    name_candidates(reader, ends, *count);
    for (int i = 0; i < *count; i++)
        outputs[i] = ends[i].tensor;
    return outputs;
}
