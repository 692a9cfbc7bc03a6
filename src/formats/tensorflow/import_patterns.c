/* Finds what a graph does in inference: which way each conditional goes, where dropout can be
 * skipped, and which convolutions are dilated. Changes only the importer's view of the nodes. */
#include "formats/tensorflow/importer.h"

#include "base/path.h"

enum {
    /* The longest way from a dropout's mask back to its random numbers. */
    MAX_MASK_DEPTH = 5
};

static void pass_on(imported_node *item, int which)
{
    item->inputs += which;
    item->input_count = 1;
    item->how = &passing_translation;
}

static bool name_has(const char *name, const char *const *words)
{
    while (*words && !strcasestr(name, *words))
        words++;
    return *words != NULL;
}

#define NAME_HAS(name, ...) name_has(name, (const char *const[]){__VA_ARGS__, NULL})

/* Flags are often declared without a shape, but real numbers without one are data. */
static bool is_scalar(const listing_tensor *item)
{
    if (item->shape.rank == UNKNOWN)
        return !listing_type_is_float(item->type);
    return shape_is_known(&item->shape) && listing_elements(&item->shape) == 1;
}

/* A flag that the caller would feed is taken to say "not training". One with a default keeps it,
 * unless its name speaks of training. */
static void assume_phase(importer *reader, const imported_node *item)
{
    int index = item->node->outputs[0];
    const char *name = path_name(item->node->name); /* its scopes say nothing of its meaning */
    bool says_inference = NAME_HAS(name, "test", "infer", "eval");
    bool says_training = NAME_HAS(name, "train", "phase");
    bool is_flag = reader->list->tensors[index].type == TYPE_BOOL && item->is_source;
    if ((!says_training && !is_flag) || !is_scalar(&reader->list->tensors[index]))
        return;
    imported_tensor *flag = &reader->tensors[index];
    flag->known = true;
    flag->value = says_inference && !NAME_HAS(name, "train", "learning_phase");
    flag->assumption = index;
}

static bool combine_scalars(const listing_node *item, double a, double b, double *result)
{
    if (op_is(item, "LogicalAnd"))
        *result = a != 0 && b != 0;
    else if (op_is(item, "LogicalOr"))
        *result = a != 0 || b != 0;
    else if (word_among(item->op, "Equal NotEqual"))
        *result = (a == b) == op_is(item, "Equal");
    else if (word_among(item->op, "Less GreaterEqual"))
        *result = (a < b) == op_is(item, "Less");
    else if (word_among(item->op, "Greater LessEqual"))
        *result = (a > b) == op_is(item, "Greater");
    else if (op_is(item, "Sub"))
        *result = a - b;
    else if (op_is(item, "RealDiv"))
        *result = a / b;
    else
        return false;
    return true;
}

/* What output 0 is, as far as conditions and the rates of dropout need it. */
static imported_tensor evaluate(const importer *reader, const imported_node *item)
{
    const listing_value *value = reader->list->tensors[item->node->outputs[0]].value;
    imported_tensor result = {.assumption = NO_TENSOR};
    if (value) {
        result.known = listing_elements(&value->shape) == 1;
        result.value = listing_value_real(value, 0);
        return result;
    }
    if (item->input_count == 0 || !reader->tensors[item->inputs[0]].known)
        return result;
    result = reader->tensors[item->inputs[0]];
    if (item->how == &passing_translation || word_among(item->node->op, "Identity Squeeze Reshape"))
        return result;
    if (op_is(item->node, "LogicalNot")) {
        result.value = result.value == 0;
    } else if (op_is(item->node, "Cast")) {
        result.known = result.value == 0 || result.value == 1;
    } else {
        const imported_tensor *second = &reader->tensors[item->inputs[item->input_count - 1]];
        result.known = item->input_count == 2 && second->known &&
                       combine_scalars(item->node, result.value, second->value, &result.value);
        if (result.assumption == NO_TENSOR)
            result.assumption = second->assumption;
    }
    return result;
}

static void record_value(importer *reader, const imported_node *item)
{
    imported_tensor result = evaluate(reader, item);
    int count = item->how == &passing_translation ? item->node->output_count : 1;
    for (int port = 0; port < count; port++) {
        imported_tensor *output = &reader->tensors[item->node->outputs[port]];
        output->known = result.known && !output->fed;
        output->value = result.value;
        output->assumption = result.assumption;
    }
    if (op_starts(item->node, "Placeholder"))
        assume_phase(reader, item);
}

/* False if the condition is not known. */
static bool decide(importer *reader, int condition, bool *outcome)
{
    const imported_tensor *fact = &reader->tensors[condition];
    if (fact->known && fact->assumption != NO_TENSOR)
        reader->tensors[fact->assumption].decides = true;
    *outcome = fact->value != 0;
    return fact->known;
}

static void take_switch(importer *reader, imported_node *item)
{
    bool outcome;
    if (item->input_count != 2 || !decide(reader, item->inputs[1], &outcome))
        return;
    for (int port = 0; port < item->node->output_count; port++)
        reader->tensors[item->node->outputs[port]].dead = port != outcome;
    pass_on(item, 0);
}

static void take_merge(importer *reader, imported_node *item)
{
    int live = 0, last = 0;
    for (int i = 0; i < item->input_count; i++) {
        if (!reader->tensors[item->inputs[i]].dead) {
            live++;
            last = i;
        }
    }
    item->dead = live == 0;
    if (live == 1)
        pass_on(item, last);
}

static bool has_dead_input(const importer *reader, const listing_node *item)
{
    for (int i = 0; i < item->input_count; i++)
        if (item->inputs[i].tensor != NO_TENSOR && reader->tensors[item->inputs[i].tensor].dead)
            return true;
    for (int i = 0; i < item->control_count; i++)
        if (item->controls[i].tensor != NO_TENSOR &&
            producer_of(reader, item->controls[i].tensor)->dead)
            return true;
    return false;
}

/* The random node from which a tensor comes, or NULL. */
static const listing_node *find_noise(const importer *reader, int index, int depth)
{
    const imported_node *item = producer_of(reader, index);
    if (op_starts(item->node, "RandomUniform") || op_starts(item->node, "StatelessRandomUniform"))
        return item->node;
    if (depth == 0 || item->input_count != 2 || !word_among(item->node->op, "Add AddV2 Mul"))
        return NULL;
    const listing_node *noise = find_noise(reader, item->inputs[0], depth - 1);
    return noise ? noise : find_noise(reader, item->inputs[1], depth - 1);
}

/* The same for the mask of a dropout: floor(keep + noise), or noise >= rate, which may be cast. */
static const listing_node *find_mask_noise(const importer *reader, int index)
{
    const imported_node *item = producer_of(reader, index);
    if (op_is(item->node, "Cast") && item->input_count == 1)
        item = producer_of(reader, item->inputs[0]);
    return word_among(item->node->op, "Floor GreaterEqual") && item->input_count > 0
               ? find_noise(reader, item->inputs[0], MAX_MASK_DEPTH)
               : NULL;
}

/* Dropout is (x / keep) * mask, or where(mask, x / keep, 0); the division may be a product. */
static void skip_dropout(const importer *reader, imported_node *item, int mask, int scaled)
{
    imported_node *scaling = producer_of(reader, item->inputs[scaled]);
    if (scaling->input_count != 2 || !word_among(scaling->node->op, "RealDiv Div Mul") ||
        reader->list->tensors[scaling->inputs[1]].shape.rank > 0)
        return;
    const listing_node *noise = find_mask_noise(reader, item->inputs[mask]);
    if (!noise)
        return;
    const imported_tensor *keep = &reader->tensors[scaling->inputs[1]];
    if (keep->known && keep->assumption == NO_TENSOR && keep->value != 1)
        item->live_noise = noise;
    item->inputs = scaling->inputs;
    pass_on(item, 0);
}

static void take_select(importer *reader, imported_node *item)
{
    bool outcome;
    /* SelectV2 broadcasts, so only a choice between like shapes is a plain branch. */
    const shape *first = &reader->list->tensors[item->inputs[1]].shape;
    const shape *second = &reader->list->tensors[item->inputs[2]].shape;
    if (shape_equal(first, second) && decide(reader, item->inputs[0], &outcome))
        pass_on(item, outcome ? 1 : 2);
    else
        skip_dropout(reader, item, 0, 1);
}

static bool is_plain_convolution(const imported_node *item)
{
    static const int64_t ones[] = {1, 1, 1, 1};
    const int64_t *strides = listing_attribute_integers(item->node, "strides", 4);
    const int64_t *dilations = listing_attribute_integers(item->node, "dilations", 4);
    return word_among(item->node->op, "Conv2D DepthwiseConv2dNative") && item->input_count == 2 &&
           strides && memcmp(strides, ones, sizeof ones) == 0 &&
           (!dilations || memcmp(dilations, ones, sizeof ones) == 0) &&
           strcmp(listing_attribute_text(item->node, "padding", ""), "VALID") == 0 &&
           strcmp(listing_attribute_text(item->node, "data_format", "NHWC"), "NHWC") == 0;
}

static bool find_dilation(importer *reader, imported_node *item)
{
    const imported_node *convolution = producer_of(reader, item->inputs[0]);
    if (!is_plain_convolution(convolution))
        return true;
    const imported_node *spread = producer_of(reader, convolution->inputs[0]);
    if (!op_is(spread->node, "SpaceToBatchND") || spread->input_count != 3)
        return true;
    int inputs[] = {spread->inputs[0], convolution->inputs[1], spread->inputs[1], spread->inputs[2],
                    item->inputs[2]};
    item->inputs = region_copy(&reader->scratch, inputs, sizeof inputs, reader->error);
    item->how = &dilated_translation;
    item->input_count = item->how->inputs;
    return item->inputs != NULL;
}

/* A resize to the same size changes nothing, even by a method that we lack. */
static bool is_idle_resize(const importer *reader, const imported_node *item)
{
    if (!op_starts(item->node, "Resize") || item->input_count != 2)
        return false;
    const listing_tensor *from = &reader->list->tensors[item->inputs[0]];
    const listing_tensor *to = &reader->list->tensors[item->node->outputs[0]];
    return from->type == to->type && from->shape.rank == 4 && from->shape.dims[1] != UNKNOWN &&
           from->shape.dims[2] != UNKNOWN && shape_equal(&from->shape, &to->shape);
}

static bool find_pattern(importer *reader, imported_node *item)
{
    const listing_node *original = item->node;
    if (word_among(original->op, "Switch RefSwitch"))
        take_switch(reader, item);
    else if (op_is(original, "Mul") && item->input_count == 2)
        skip_dropout(reader, item, 1, 0);
    else if (word_among(original->op, "Select SelectV2") && item->input_count == 3)
        take_select(reader, item);
    else if (op_is(original, "BatchToSpaceND") && item->input_count == 3)
        return find_dilation(reader, item);
    else if ((item->how == &passing_translation && item->input_count > 0) ||
             is_idle_resize(reader, item))
        pass_on(item, 0);
    return true;
}

bool import_find_patterns(importer *reader)
{
    for (int i = 0; i < reader->list->node_count; i++) {
        imported_node *item = &reader->nodes[reader->order[i]];
        if (word_among(item->node->op, "Merge RefMerge"))
            take_merge(reader, item);
        else
            item->dead = has_dead_input(reader, item->node);
        if (item->dead) {
            for (int port = 0; port < item->node->output_count; port++)
                reader->tensors[item->node->outputs[port]].dead = true;
            continue;
        }
        if (!find_pattern(reader, item))
            return false;
        record_value(reader, item);
    }
    return true;
}
