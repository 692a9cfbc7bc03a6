/* Turns a TensorFlow listing into a graph: finds what the outputs need, and translates that. */
#include "formats/tensorflow/tensorflow.h"

#include "base/size.h"
#include "formats/listing/infer.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/functions.h"
#include "formats/tensorflow/importer.h"
#include "passes/passes.h"
#include "runtime/infer.h"

/* Tensors of the listing. */
typedef struct tensor_list {
    int *items;
    int count;
} tensor_list;

static const translation *find_translation(const char *op)
{
    const translation *const tables[] = {array_translations, layer_translations,
                                         arithmetic_translations};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const translation *entry = tables[i]; entry->op; entry++)
            if (strcmp(entry->op, op) == 0)
                return entry;
    /* These give their first input, whatever else they do with the others. */
    if (word_among(op, "PlaceholderWithDefault ReadVariableOp StopGradient PreventGradient "
                       "Snapshot CheckNumerics EnsureShape Print"))
        return &passing_translation;
    return NULL;
}

bool tensorflow_knows_op(const char *op)
{
    return find_translation(op) || word_among(op, "Placeholder PlaceholderV2 NoOp Switch Merge");
}

static void *allocate(importer *reader, int count, size_t size)
{
    return region_new(&reader->scratch, (size_t)count, size, reader->error);
}

/* By the name of a tensor, a key of the signature or a feature column. */
static int find_tensor(listing *list, const char *name, cnn_error *error)
{
    for (int i = 0; i < list->node_count && listing_find(list, name) == NO_TENSOR; i++) {
        int source = column_source(list, &list->nodes[i]);
        bytes column = source == NO_TENSOR ? (bytes){0} : column_of_node(&list->nodes[i]);
        if (column.size == strlen(name) && bytes_match(column, 0, name))
            return source;
    }
    return listing_require(list, name, error);
}

static bool find_tensors(importer *reader, const char *const *names, int count, tensor_list *found)
{
    *found = (tensor_list){allocate(reader, count, sizeof(int)), count};
    if (!found->items)
        return false;
    for (int i = 0; i < count; i++) {
        found->items[i] = find_tensor(reader->list, names[i], reader->error);
        if (found->items[i] == NO_TENSOR)
            return false;
    }
    return true;
}

/* A node with a dangling input is seen as having none, and is refused only if it is needed. */
static bool view_node(importer *reader, int index)
{
    const listing_node *original = &reader->list->nodes[index];
    imported_node *item = &reader->nodes[index];
    *item = (imported_node){.node = original, .is_source = is_source_node(reader->list, original)};
    if (item->is_source)
        return true;
    item->inputs = allocate(reader, original->input_count, sizeof(int));
    if (!item->inputs)
        return false;
    for (int i = 0; i < original->input_count; i++) {
        item->inputs[i] = original->inputs[i].tensor;
        if (item->inputs[i] == NO_TENSOR)
            return true;
    }
    item->input_count = original->input_count;
    item->how = find_translation(original->op);

    int source = column_source(reader->list, original);
    if (source == NO_TENSOR)
        return true;
    reader->tensors[source].column =
        decode_text(&reader->scratch, column_of_node(original), reader->error);
    return reader->tensors[source].column != NULL;
}

static bool view_listing(importer *reader, tensor_list fed)
{
    const listing *list = reader->list;
    int cyclic;
    reader->order = listing_order(list, &reader->scratch, &cyclic, reader->error);
    reader->nodes = allocate(reader, list->node_count, sizeof *reader->nodes);
    reader->tensors = allocate(reader, list->tensor_count, sizeof *reader->tensors);
    if (!reader->order || !reader->nodes || !reader->tensors)
        return false;
    if (cyclic != NO_NODE)
        return FAIL(reader->error, CNN_ERROR_INVALID, "the graph has a cycle through node '%s'",
                    list->nodes[cyclic].name);
    for (int i = 0; i < list->fault_count; i++)
        if (strcmp(list->faults[i].kind, "duplicate_name") == 0)
            return FAIL(reader->error, CNN_ERROR_INVALID, "two nodes have the name '%s'",
                        list->faults[i].node);
    for (int i = 0; i < list->tensor_count; i++)
        reader->tensors[i].result = reader->tensors[i].assumption = NO_TENSOR;
    for (int i = 0; i < fed.count; i++)
        reader->tensors[fed.items[i]].fed = true;
    for (int i = 0; i < list->node_count; i++)
        if (!view_node(reader, i))
            return false;
    return true;
}

static bool is_computed(const importer *reader, int index)
{
    const imported_tensor *item = &reader->tensors[index];
    return item->needed && !item->fed && !producer_of(reader, index)->is_source;
}

/* A loop's back edge is followed too late for what lies behind it, but loops are refused anyway. */
static void mark_needed(importer *reader, tensor_list outputs)
{
    for (int i = 0; i < outputs.count; i++)
        reader->tensors[outputs.items[i]].needed = true;
    for (int i = reader->list->node_count - 1; i >= 0; i--) {
        imported_node *item = &reader->nodes[reader->order[i]];
        bool one_to_one = op_is(item->node, "IdentityN");
        for (int port = 0; port < item->node->output_count; port++) {
            if (!is_computed(reader, item->node->outputs[port]))
                continue;
            item->needed = true;
            item->dead |= reader->tensors[item->node->outputs[port]].dead;
            if (one_to_one && port < item->input_count)
                reader->tensors[item->inputs[port]].needed = true;
        }
        for (int k = 0; item->needed && !one_to_one && k < item->input_count; k++)
            reader->tensors[item->inputs[k]].needed = true;
    }
}

static bool add_input(importer *reader, int index, const load_options *options)
{
    imported_tensor *input = &reader->tensors[index];
    if (input->result == NO_TENSOR)
        input->result =
            emit_input(reader, index, reader->model->input_count ? NULL : options->input_shape);
    return input->result != NO_TENSOR;
}

/* Those that were asked for, then the other sources that are needed, scalars last. */
static bool add_inputs(importer *reader, tensor_list fed, const load_options *options)
{
    for (int i = 0; i < fed.count; i++)
        if (!add_input(reader, fed.items[i], options))
            return false;
    for (int scalars = 0; scalars < 2; scalars++)
        for (int i = 0; i < reader->list->tensor_count; i++)
            if (reader->tensors[i].needed && producer_of(reader, i)->is_source &&
                (reader->list->tensors[i].shape.rank == 0) == scalars &&
                !add_input(reader, i, options))
                return false;
    return true;
}

static bool convert_output(importer *reader, const imported_node *item, int port)
{
    int index = item->node->outputs[port], first_new = reader->model->tensor_count;
    reader->build->scope = reader->list->tensors[index].name;
    int result = item->how->last_port == ANY_OUTPUTS || port <= item->how->last_port
                     ? item->how->convert(reader, item, port)
                     : IMPORT_REFUSE(reader, "its output %d is not supported", port);
    if (result != NO_TENSOR && result < first_new)
        result = build_unary(reader->build, OP_IDENTITY, result);
    if (result == NO_TENSOR ||
        !graph_rename(reader->model, result, reader->build->scope, reader->error))
        return FAIL_IN(reader->error, "node '%s' (%s)", item->node->name, item->node->op);
    reader->tensors[index].result = result;
    return true;
}

static bool convert_nodes(importer *reader)
{
    for (int i = 0; i < reader->list->node_count; i++) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        for (int port = 0; port < item->node->output_count; port++)
            if (is_computed(reader, item->node->outputs[port]) &&
                !convert_output(reader, item, port))
                return false;
    }
    return true;
}

/* A tensor that was asked for by its signature key or column goes by that name from now on. */
static bool adopt_names(importer *reader, const char *const *names, tensor_list tensors)
{
    for (int i = 0; i < tensors.count; i++) {
        int result = reader->tensors[tensors.items[i]].result;
        if (graph_find(reader->model, names[i]) != result &&
            !graph_rename(reader->model, result, names[i], reader->error))
            return false;
    }
    return true;
}

static bool report_assumptions(importer *reader)
{
    for (int i = 0; i < reader->list->tensor_count; i++) {
        const imported_tensor *flag = &reader->tensors[i];
        if (!flag->decides)
            continue;
        const char *name = reader->list->tensors[i].name;
        observer_notice(reader->watcher, NOTICE_INFO, "taking '%s' to be %s, for inference", name,
                        flag->value != 0 ? "true" : "false");
        const char *key =
            region_format(&reader->scratch, reader->error, TENSORFLOW_ASSUMED_PREFIX "%s", name);
        if (!key ||
            !graph_set_property(reader->model, key, flag->value != 0 ? "1" : "0", reader->error))
            return false;
    }
    return true;
}

static bool report_leftovers(const importer *reader, const load_options *options)
{
    training_leftovers found = {0};
    int averages = 0;
    for (int i = 0; i < reader->list->node_count; i++) {
        const imported_node *item = &reader->nodes[reader->order[i]];
        averages += item->needed && item->node->average;
        if (item->needed && item->live_noise && !*found.live_dropout)
            snprintf(found.live_dropout, sizeof found.live_dropout, "%s", item->live_noise->name);
    }
    if (options->averaged && !averages)
        return refuse_averaged(reader->error);
    found.unused_averages = options->averaged ? 0 : averages;
    if (options->leftovers) {
        *options->leftovers = found;
        return true;
    }
    if (*found.live_dropout)
        observer_notice(reader->watcher, NOTICE_WARNING,
                        "dropout is switched on at '%s', which makes TensorFlow's results random; "
                        "cnn leaves it out, and 'cnn export' removes it",
                        found.live_dropout);
    if (found.unused_averages)
        observer_notice(reader->watcher, NOTICE_INFO,
                        "the checkpoint also has averaged weights (moving averages of %d "
                        "variable%s), which evaluation scripts use; --averaged takes those",
                        averages, averages == 1 ? "" : "s");
    return true;
}

/* A pipeline's batch size belongs to the training run, not to the model. */
static bool has_pipeline_batch(const importer *reader)
{
    for (int i = 0; i < reader->list->tensor_count; i++) {
        const imported_node *source = producer_of(reader, i);
        int result = reader->tensors[i].result;
        if (result == NO_TENSOR || !source->is_source || op_starts(source->node, "Placeholder"))
            continue;
        const shape *form = &reader->model->tensors[result].shape;
        if (form->rank >= 2 && form->dims[0] != UNKNOWN)
            return true;
    }
    return false;
}

static bool finish(importer *reader, tensor_list outputs, const load_options *options)
{
    graph *model = reader->model;
    cnn_error *error = reader->error;
    for (int i = 0; i < outputs.count; i++)
        if (!graph_mark_output(model, reader->tensors[outputs.items[i]].result, error))
            return false;
    bool open_batch = has_pipeline_batch(reader);
    return report_assumptions(reader) && report_leftovers(reader, options) &&
           graph_validate(model, error) && pass_prune(model, error) &&
           (!open_batch || pass_set_batch(model, UNKNOWN, error)) &&
           (!options->input_shape || model->input_count == 0 ||
            pass_set_input_shape(model, 0, *options->input_shape, error));
}

static bool import(importer *reader, const load_options *options)
{
    tensor_list fed, outputs;
    if (!functions_inline(reader->list, reader->error) ||
        !listing_infer(reader->list, reader->error) ||
        !find_tensors(reader, options->inputs, options->input_count, &fed) ||
        !find_tensors(reader, options->outputs, options->output_count, &outputs) ||
        !view_listing(reader, fed) || !import_find_patterns(reader))
        return false;
    tensor_list named = outputs;
    if (outputs.count == 0)
        outputs.items = import_choose_outputs(reader, &outputs.count);
    if (!outputs.items)
        return false;
    mark_needed(reader, outputs);
    return import_check_needed(reader) && add_inputs(reader, fed, options) &&
           convert_nodes(reader) && adopt_names(reader, options->inputs, fed) &&
           adopt_names(reader, options->outputs, named) && finish(reader, outputs, options);
}

graph *tensorflow_import(listing *list, const load_options *options, cnn_error *error)
{
    static const load_options no_options;
    options = options ? options : &no_options;
    graph_builder build = {graph_new(error), error, .fold = infer_value,
                           .allowance = FOLD_ALLOWANCE};
    importer reader = {.list = list,
                       .watcher = options->watcher,
                       .averaged = options->averaged,
                       .model = build.model,
                       .build = &build,
                       .error = error};
    if (reader.model && !import(&reader, options)) {
        graph_free(reader.model);
        reader.model = NULL;
    }
    region_free(&reader.scratch);
    return reader.model;
}
