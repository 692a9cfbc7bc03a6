/* From a .tflite file to a graph: refuses what we cannot run, and walks the operators. */
#include "formats/tflite/tflite.h"

#include "formats/tflite/importer.h"

static bool require_sound(const tflite_contents *contents, cnn_error *error)
{
    if (contents->fault_count == 0)
        return true;
    const tflite_fault *first = &contents->faults[0];
    error_set(error, CNN_ERROR_INVALID, "%s", first->message);
    if (*first->where)
        error_prefix(error, "'%s'", first->where);
    return FAIL_IN(error, "the .tflite file is damaged");
}

/* Adds a name to the text, once. */
static bool note_missing(const char *name, name_map *seen, buffer *text, cnn_error *error)
{
    if (name_map_find(seen, name, strlen(name)) >= 0)
        return true;
    buffer_printf(text, "%s%s", text->size > 0 ? ", " : "", name);
    return name_map_put(seen, name, 0, error) && buffer_check(text, error);
}

static bool require_operators(const tflite_subgraph *subgraph, cnn_error *error)
{
    name_map seen = {0};
    buffer missing = {0};
    bool ok = true;
    for (int i = 0; ok && i < subgraph->operator_count; i++) {
        const tflite_code *code = &subgraph->operators[i].code;
        if (!tflite_import_rule(code->builtin))
            ok = note_missing(code->name, &seen, &missing, error);
    }
    if (ok && missing.size > 0)
        ok = FAIL(error, CNN_ERROR_UNSUPPORTED, "the model has ops that cnn cannot run: %s",
                  buffer_text(&missing));
    name_map_free(&seen);
    buffer_free(&missing);
    return ok;
}

static bool require_tensor(const tflite_tensor *item, cnn_error *error)
{
    const tflite_type *type = tflite_type_of(item->type);
    if (type->ours == DTYPE_COUNT || (item->type == TFLITE_INT16 && item->quantisation.count > 0))
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "cnn cannot run %s tensors, such as '%s'",
                    type->name, item->name);
    if (item->shape.count > MAX_RANK)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "'%s' has %d dimensions, and the limit is %d",
                    item->name, item->shape.count, MAX_RANK);
    if (item->is_sparse)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "cnn cannot run sparse tensors, such as '%s'",
                    item->name);
    if (item->quantisation.count > 1 && item->data.size == 0)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "'%s' has a scale for each channel, which only weights may have", item->name);
    return true;
}

/* Weights are rearranged for the operator that uses them, so their DEQUANTIZE has to wait. */
static bool defer_dequantise(importer *state)
{
    const tflite_operator *item = state->current;
    if (item->code.builtin != BUILTIN_DEQUANTIZE)
        return false;
    const tflite_tensor *source = state->tensors[item->inputs.items[0]].source;
    state->tensors[item->outputs.items[0]].source = source;
    return source != NULL;
}

static bool import_operator(importer *state)
{
    const tflite_operator *item = state->current;
    const import_rule *rule = tflite_import_rule(item->code.builtin);
    for (int i = 0; i < rule->min_inputs; i++)
        if (!import_stated(state, i))
            return FAIL(state->error, CNN_ERROR_INVALID, "input %d is missing", i);
    if (item->outputs.count != 1 && !rule->many_outputs)
        return FAIL(state->error, CNN_ERROR_INVALID, "it has %d outputs, not 1",
                    item->outputs.count);
    if (defer_dequantise(state))
        return true;
    for (state->output = 0; state->output < item->outputs.count; state->output++) {
        int result = rule->convert(state, rule->op);
        if (result == NO_TENSOR)
            return false;
        state->tensors[item->outputs.items[state->output]].value = result;
    }
    return true;
}

static bool import_subgraph(importer *state)
{
    const tflite_subgraph *subgraph = state->subgraph;
    state->tensors =
        region_new(state->scratch, (size_t)subgraph->tensor_count, sizeof(imported), state->error);
    if (!state->tensors)
        return false;
    for (int i = 0; i < subgraph->tensor_count; i++) {
        const tflite_tensor *item = &subgraph->tensors[i];
        if (!require_tensor(item, state->error))
            return false;
        state->tensors[i] = (imported){
            .value = NO_TENSOR, .weights = NO_TENSOR, .source = item->data.size ? item : NULL};
    }
    for (int i = 0; i < subgraph->inputs.count; i++)
        if (import_feed(state, subgraph->inputs.items[i]) == NO_TENSOR)
            return false;
    for (int i = 0; i < subgraph->operator_count; i++) {
        state->current = &subgraph->operators[i];
        if (!import_operator(state))
            return FAIL_IN(state->error, "%s '%s'", state->current->code.name,
                           tflite_operator_name(subgraph, state->current));
    }
    for (int i = 0; i < subgraph->outputs.count; i++) {
        int output = import_tensor(state, subgraph->outputs.items[i]);
        if (output == NO_TENSOR || !graph_mark_output(state->model, output, state->error))
            return false;
    }
    return true;
}

static bool fill(graph *model, bytes file, region *scratch, cnn_error *error)
{
    const tflite_contents *contents = tflite_decode(file, scratch, error);
    if (!contents || !require_sound(contents, error) ||
        !require_operators(contents->subgraphs, error))
        return false;
    importer state = {
        .subgraph = contents->subgraphs, .model = model, .scratch = scratch, .error = error};
    return import_subgraph(&state) && graph_validate(model, error) &&
           tflite_import_metadata(contents, file, model, scratch, error);
}

graph *tflite_read(bytes file, cnn_error *error)
{
    region scratch = {0};
    graph *model = graph_new(error);
    if (model && !fill(model, file, &scratch, error)) {
        graph_free(model);
        model = NULL;
    }
    region_free(&scratch);
    return model;
}
