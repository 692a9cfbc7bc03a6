/* Finds the operators between the ends that were asked for, and names those that we cannot run. */
#include "base/size.h"
#include "formats/missing.h"
#include "formats/tflite/importer.h"

#include "base/suggest.h"

/* The length without ":0", which may be left off or added, as in graph_find. */
static size_t bare_length(const char *name)
{
    size_t length = strlen(name);
    return length > 2 && strcmp(name + length - 2, ":0") == 0 ? length - 2 : length;
}

static imported *find_end(importer *state, const char *name)
{
    imported *alike = NULL;
    size_t length = bare_length(name);
    const tflite_subgraph *subgraph = state->subgraph;
    for (int i = 0; i < subgraph->tensor_count; i++) {
        const char *stated = subgraph->tensors[i].name;
        if (strcmp(stated, name) == 0)
            return &state->tensors[i];
        if (!alike && bare_length(stated) == length && memcmp(stated, name, length) == 0)
            alike = &state->tensors[i];
    }
    if (!alike) {
        suggestions nearest = {.typed = name};
        for (int i = 0; i < subgraph->tensor_count; i++)
            suggestions_offer(&nearest, subgraph->tensors[i].name);
        error_set(state->error, CNN_ERROR_INVALID, "the model has no tensor '%s'", name);
        suggestions_append(&nearest, state->error);
    }
    return alike;
}

static bool mark_io(importer *state, const load_options *ends)
{
    for (int i = 0; ends && i < ends->input_count + ends->output_count; i++) {
        bool is_input = i < ends->input_count;
        imported *end =
            find_end(state, is_input ? ends->inputs[i] : ends->outputs[i - ends->input_count]);
        if (!end)
            return false;
        end->is_fed |= is_input;
        end->is_fetched |= !is_input;
        end->is_needed = true;
    }
    tflite_ints outputs = state->subgraph->outputs;
    for (int i = 0; (!ends || ends->output_count == 0) && i < outputs.count; i++)
        state->tensors[outputs.items[i]].is_needed = true;
    return true;
}

/* All that no operator reads. This comes before folding, which leaves more of them. */
static void mark_loose_ends(importer *state)
{
    const tflite_subgraph *subgraph = state->subgraph;
    for (int i = 0; i < subgraph->tensor_count; i++)
        state->tensors[i].is_needed = true;
    for (int i = 0; i < subgraph->operator_count; i++) {
        tflite_ints inputs = subgraph->operators[i].inputs;
        for (int k = 0; k < inputs.count; k++)
            if (inputs.items[k] != TFLITE_ABSENT)
                state->tensors[inputs.items[k]].is_needed = false;
    }
    for (int i = 0; i < subgraph->inputs.count; i++)
        state->tensors[subgraph->inputs.items[i]].is_needed = true;
}

bool import_is_needed(const importer *state, const tflite_operator *item)
{
    for (int i = 0; i < item->outputs.count; i++) {
        const imported *output = &state->tensors[item->outputs.items[i]];
        if (output->is_needed && !output->is_fed)
            return true;
    }
    return item->outputs.count == 0 && !state->is_cut;
}

/* The last operator that decodes or resizes before the first layer, if starting there would leave
 * out one that we cannot run; or NULL. */
static const tflite_operator *find_image_reader(const importer *state)
{
    const tflite_operator *found = NULL;
    bool helps = false;
    for (int i = 0; i < state->subgraph->operator_count; i++) {
        const tflite_operator *item = &state->subgraph->operators[i];
        int32_t builtin = item->code.builtin;
        if (!import_is_needed(state, item))
            continue;
        if (builtin == BUILTIN_CONV_2D || builtin == BUILTIN_DEPTHWISE_CONV_2D ||
            builtin == BUILTIN_FULLY_CONNECTED)
            break;
        helps |= !tflite_import_rule(builtin);
        if (helps && (strstr(item->code.name, "RESIZE_") || strstr(item->code.name, "FlexResize") ||
                      strstr(item->code.name, "FlexDecode")))
            found = item;
    }
    return found;
}

static bool require_operators(const importer *state)
{
    const tflite_subgraph *subgraph = state->subgraph;
    const tflite_operator *first = NULL;
    missing_names missing = {0};
    bool ok = true;
    FOR_EACH (const tflite_operator, item, subgraph->operators, subgraph->operator_count)
        if (ok && import_is_needed(state, item) && !tflite_import_rule(item->code.builtin)) {
            first = first ? first : item;
            ok = missing_add(&missing, item->code.name, state->error);
        }
    if (ok && first) {
        const tflite_operator *reader = find_image_reader(state);
        ok = missing_refuse_ops(&missing, tflite_operator_name(subgraph, first),
                                reader ? tflite_operator_name(subgraph, reader) : NULL,
                                state->error);
    }
    name_map_free(&missing.seen);
    return ok;
}

/* Leaves out the outputs that cannot run, such as the top classes, if a softmax remains. */
static void drop_blocked_outputs(importer *state, const observer *watcher)
{
    const tflite_subgraph *subgraph = state->subgraph;
    for (int i = 0; i < subgraph->operator_count; i++) {
        const tflite_operator *item = &subgraph->operators[i];
        bool is_blocked = !tflite_import_rule(item->code.builtin);
        for (int k = 0; k < item->inputs.count; k++) {
            int32_t input = item->inputs.items[k];
            is_blocked |= input != TFLITE_ABSENT && state->tensors[input].is_blocked;
        }
        for (int k = 0; k < item->outputs.count; k++) {
            imported *output = &state->tensors[item->outputs.items[k]];
            output->is_blocked = is_blocked && !output->is_fed;
        }
    }
    bool has_scores = false;
    for (int i = 0; i < subgraph->outputs.count; i++) {
        const imported *output = &state->tensors[subgraph->outputs.items[i]];
        const tflite_operator *last = output->producer;
        if (last &&
            (last->code.builtin == BUILTIN_DEQUANTIZE || last->code.builtin == BUILTIN_QUANTIZE) &&
            tflite_tensor_at(subgraph, last->inputs, 0))
            last = state->tensors[last->inputs.items[0]].producer;
        has_scores |= !output->is_blocked && last && last->code.builtin == BUILTIN_SOFTMAX;
    }
    for (int i = 0; has_scores && i < subgraph->outputs.count; i++) {
        int32_t index = subgraph->outputs.items[i];
        state->tensors[index].is_needed = !state->tensors[index].is_blocked;
        if (state->tensors[index].is_blocked)
            observer_notice(watcher, NOTICE_WARNING,
                            "leaving out the output '%s', which needs ops that cnn cannot run",
                            subgraph->tensors[index].name);
    }
}

bool import_find_needed(importer *state, const load_options *ends)
{
    state->is_cut = ends != NULL;
    if (!ends)
        mark_loose_ends(state);
    if (!mark_io(state, ends) || !import_fold_patterns(state))
        return false;
    if (ends && ends->output_count == 0)
        drop_blocked_outputs(state, ends->watcher);
    for (int i = state->subgraph->operator_count; i-- > 0;) {
        const tflite_operator *item = &state->subgraph->operators[i];
        if (!import_is_needed(state, item))
            continue;
        for (int k = 0; k < item->inputs.count; k++)
            if (item->inputs.items[k] != TFLITE_ABSENT)
                state->tensors[item->inputs.items[k]].is_needed = true;
        for (int k = 0; k < item->outputs.count; k++)
            state->tensors[item->outputs.items[k]].is_needed = true;
    }
    return require_operators(state);
}
