/* Removes what the outputs do not need, and cuts a graph at other tensors. */
#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/trials.h"

#include <stdlib.h>

/* Marks the tensors that the outputs need, and removes the nodes that make the others. */
static bool *mark_needed(graph *model, cnn_error *error)
{
    bool *needed = memory_new((size_t)model->tensor_count, sizeof *needed, error);
    if (!needed)
        return NULL;
    for (int i = 0; i < model->output_count; i++)
        needed[model->outputs[i]] = true;
    for (int i = model->node_count; i-- > 0;) {
        node *item = &model->nodes[i];
        if (item->output == NO_TENSOR || !needed[item->output])
            node_remove(item);
        else
            for (int k = 0; k < item->input_count; k++)
                needed[item->inputs[k]] = true;
    }
    return needed;
}

static void renumber(int *indices, int count, const int *moved)
{
    for (int i = 0; i < count; i++)
        indices[i] = moved[indices[i]];
}

static bool compact(graph *model, const bool *needed, cnn_error *error)
{
    int *moved = memory_new((size_t)model->tensor_count, sizeof *moved, error);
    if (!moved)
        return false;
    int tensors = 0, nodes = 0;
    for (int i = 0; i < model->tensor_count; i++) {
        if (needed[i]) {
            moved[i] = tensors;
            model->tensors[tensors++] = model->tensors[i];
        }
    }
    for (int i = 0; i < model->node_count; i++) {
        node item = model->nodes[i];
        if (item.output != NO_TENSOR) {
            renumber(item.inputs, item.input_count, moved);
            item.output = moved[item.output];
            model->nodes[nodes++] = item;
        }
    }
    renumber(model->inputs, model->input_count, moved);
    renumber(model->outputs, model->output_count, moved);
    free(moved);
    bool unchanged = tensors == model->tensor_count;
    model->tensor_count = tensors;
    model->node_count = nodes;
    return unchanged || graph_index_names(model, error);
}

/* The first `kept_inputs` inputs stay even if nothing reads them. */
static bool prune(graph *model, int kept_inputs, cnn_error *error)
{
    bool *needed = mark_needed(model, error);
    if (!needed)
        return false;
    int count = 0;
    for (int i = 0; i < model->input_count; i++) {
        int index = model->inputs[i];
        if (i < kept_inputs || needed[index]) {
            needed[index] = true;
            model->inputs[count++] = index;
        }
    }
    model->input_count = count;
    bool ok = compact(model, needed, error);
    free(needed);
    return ok;
}

bool pass_prune(graph *model, cnn_error *error)
{
    return prune(model, model->input_count, error);
}

static bool check_indices(const graph *model, const int *indices, int count, cnn_error *error)
{
    for (int i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] >= model->tensor_count)
            return FAIL(error, CNN_ERROR_ARGUMENT, "the model has no tensor number %d", indices[i]);
    return true;
}

/* Turns the given tensors into inputs, in front of the others. */
static bool cut_inputs(graph *model, const int *inputs, int count, region *memory, cnn_error *error)
{
    int old_count = model->input_count;
    const int *old = region_copy(memory, model->inputs, (size_t)old_count * sizeof(int), error);
    bool *given = region_new(memory, (size_t)model->tensor_count, sizeof *given, error);
    trials tried;
    if (!old || !given || !trials_run(model, inputs, count, UNKNOWN, &tried, memory, error))
        return false;
    model->input_count = 0;
    for (int i = 0; i < count; i++) {
        int index = inputs[i];
        tensor *item = &model->tensors[index];
        if (given[index])
            return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is named twice as an input", item->name);
        given[index] = true;
        if (tried.small) {
            *item = tried.small[index];
            item->shape = trials_shape(&tried, index);
        }
        item->data = NULL;
        if (!graph_mark_input(model, index, error))
            return false;
    }
    for (int i = 0; i < old_count; i++)
        if (!given[old[i]] && !graph_mark_input(model, old[i], error))
            return false;
    for (int i = 0; i < model->node_count; i++)
        if (given[model->nodes[i].output])
            node_remove(&model->nodes[i]);
    return true;
}

static bool cut_outputs(graph *model, const int *outputs, int count, cnn_error *error)
{
    model->output_count = 0;
    for (int i = 0; i < count; i++)
        if (!graph_mark_output(model, outputs[i], error))
            return false;
    return true;
}

bool pass_cut(graph *model, const int *inputs, int input_count, const int *outputs,
              int output_count, cnn_error *error)
{
    region memory = {0};
    bool ok = check_indices(model, inputs, input_count, error) &&
              check_indices(model, outputs, output_count, error) &&
              (input_count == 0 || cut_inputs(model, inputs, input_count, &memory, error)) &&
              (output_count == 0 || cut_outputs(model, outputs, output_count, error)) &&
              prune(model, input_count, error);
    region_free(&memory);
    return ok;
}
