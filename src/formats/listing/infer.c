/* Visits a TensorFlow listing in running order and applies each op's rules. */
#include "formats/listing/infer.h"

#include "base/size.h"
#include "formats/listing/op_table.h"
#include "formats/listing/walk.h"

enum {
    MAX_TYPE_WORD = 32,
    MAX_LISTED_OUTPUTS = 256, /* beyond these, an output exists only once something refers to it */
    TABLE_COUNT = 2
};

static const op_rule *const tables[TABLE_COUNT] = {layer_rules, array_rules};

typedef struct inference {
    listing *list;
    name_map rules; /* row * TABLE_COUNT + table */
    const tracked **values;
    region memory;
} inference;

static bool index_rules(inference *state, cnn_error *error)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        for (int row = 0; tables[table][row].ops; row++) {
            for (const char *at = tables[table][row].ops; *at; at += *at == ' ') {
                size_t length = strcspn(at, " ");
                const char *name = region_text(&state->memory, at, length, error);
                if (!name || !name_map_put(&state->rules, name, row * TABLE_COUNT + table, error))
                    return false;
                at += length;
            }
        }
    }
    return true;
}

static listing_type type_named(const char *name)
{
    for (int type = TYPE_UNKNOWN + 1; type < TYPE_COUNT; type++)
        if (strcmp(listing_type_name((listing_type)type), name) == 0)
            return (listing_type)type;
    return TYPE_UNKNOWN;
}

/* Outputs of one type, or of the types in a list. */
typedef struct type_run {
    int count;
    listing_type type;
    const int64_t *numbers;
} type_run;

/* Reads one word of op_rule.types. */
static type_run read_type_word(const listing *list, const listing_node *item, const char **words)
{
    char word[MAX_TYPE_WORD] = "";
    size_t length = strcspn(*words, " ");
    memcpy(word, *words, MIN(length, sizeof word - 1));
    *words += length + ((*words)[length] == ' ');
    char *fallback = strchr(word, '='), *repeat = strchr(word, '*');
    if (fallback)
        *fallback++ = '\0';
    if (repeat)
        *repeat++ = '\0';

    const listing_attribute *given = listing_attribute_find(item, word);
    if (given && given->is_list)
        return (type_run){given->kind == ATTRIBUTE_TYPE ? given->count : 0, 0, given->integers};
    int64_t count = repeat ? listing_attribute_integer(item, repeat, 1) : 1;
    type_run run = {(int)MAX(0, MIN(count, LISTING_MAX_PORT)),
                    given ? listing_attribute_type(item, word)
                          : type_named(fallback ? fallback : word)};
    if (!given && run.type == TYPE_UNKNOWN && item->input_count > 0 &&
        item->inputs[0].tensor != NO_TENSOR)
        run.type = list->tensors[item->inputs[0].tensor].type;
    return run;
}

/* Returns how many outputs the op has, or UNKNOWN after an error. */
static int assign_types(listing *list, int index, const char *words, cnn_error *error)
{
    const listing_node *item = &list->nodes[index];
    int port = 0;
    while (*words) {
        type_run run = read_type_word(list, item, &words);
        for (int i = 0; i < run.count && port + i < MAX(item->output_count, MAX_LISTED_OUTPUTS);
             i++) {
            int output = listing_output(list, index, port + i, error);
            if (output == NO_TENSOR)
                return UNKNOWN;
            if (!list->tensors[output].value)
                list->tensors[output].type =
                    run.numbers ? listing_type_from_number(run.numbers[i]) : run.type;
        }
        port += run.count;
    }
    return port;
}

/* For ops that we have no rule for: the attribute that names a result's type by convention. */
static void guess_types(listing *list, const listing_node *item)
{
    static const char *const names[] = {"out_type", "output_type", "Tout", "Toutput",
                                        "dtype",    "Tparams",     "T"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const listing_attribute *given = listing_attribute_find(item, names[i]);
        if (!given || given->kind != ATTRIBUTE_TYPE)
            continue;
        for (int port = 0; port < MIN(given->count, item->output_count); port++)
            list->tensors[item->outputs[port]].type =
                listing_type_from_number(given->integers[port]);
        return;
    }
}

static void assign_shapes(const inference *state, const listing_node *item, const op_rule *rule)
{
    const listing_attribute *recorded = listing_attribute_find(item, "_output_shapes");
    infer_site site = {state->list, item, 0, state->values};
    for (; site.port < item->output_count; site.port++) {
        shape *form = &state->list->tensors[item->outputs[site.port]].shape;
        if (rule && rule->shape)
            *form = rule->shape(&site);
        if (recorded && recorded->kind == ATTRIBUTE_SHAPE && site.port < recorded->count)
            *form = merged(*form, recorded->shapes[site.port]);
    }
}

static bool track_value(inference *state, const listing_node *item, value_rule *rule,
                        cnn_error *error)
{
    const shape *form = &state->list->tensors[item->outputs[0]].shape;
    int64_t count = listing_elements(form);
    if (count < 0 || count > MAX_TRACKED)
        return true;
    tracked value = rule(&(infer_site){state->list, item, 0, state->values}, form);
    if (value.count != count)
        return true;
    state->values[item->outputs[0]] = region_copy(&state->memory, &value, sizeof value, error);
    return state->values[item->outputs[0]];
}

static bool infer_node(inference *state, int index, cnn_error *error)
{
    listing *list = state->list;
    listing_node *item = &list->nodes[index];
    int found = name_map_find(&state->rules, item->op, strlen(item->op));
    if (found < 0) {
        guess_types(list, item);
        assign_shapes(state, item, NULL);
        return true;
    }
    const op_rule *rule = &tables[found % TABLE_COUNT][found / TABLE_COUNT];
    int count = assign_types(list, index, rule->types, error);
    if (count == UNKNOWN)
        return false;
    item->has_all_outputs = count <= item->output_count;
    if (item->output_count > MAX(count, 1) &&
        !listing_add_fault(list, error, "dangling_input", item->name,
                           "another node reads its output %d, but this %s has %d in all",
                           item->output_count - 1, item->op, count))
        return false;
    assign_shapes(state, item, rule);
    return !rule->value || track_value(state, item, rule->value, error);
}

bool listing_infer(listing *list, cnn_error *error)
{
    if (!listing_is_tensorflow(list))
        return true;
    /* Outputs that are added on the way are no node's input, so they need no entry in `values`. */
    inference state = {.list = list};
    state.values = region_new(&state.memory, (size_t)list->tensor_count, sizeof(tracked *), error);
    int cyclic = NO_NODE;
    const int *order = listing_order(list, &state.memory, &cyclic, error);
    bool ok = state.values && order && index_rules(&state, error);
    for (int i = 0; ok && i < list->node_count; i++)
        ok = infer_node(&state, order[i], error);
    if (ok && cyclic != NO_NODE)
        ok = listing_add_fault(list, error, "cycle", list->nodes[cyclic].name,
                               "it depends on its own result");
    name_map_free(&state.rules);
    region_free(&state.memory);
    return ok;
}
