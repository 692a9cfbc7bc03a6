/* Replaces what can be computed ahead of time, from constants and shapes, by constants. */
#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/trials.h"
#include "runtime/infer.h"

static bool reads_only_constants(const graph *model, const node *item)
{
    for (int k = 0; k < item->input_count; k++)
        if (!model->tensors[item->inputs[k]].data)
            return false;
    return true;
}

static bool fold_values(graph *model, cnn_error *error)
{
    for (int i = 0; i < model->node_count; i++) {
        node *item = &model->nodes[i];
        if (!reads_only_constants(model, item))
            continue;
        tensor before = model->tensors[item->output];
        cnn_error failure;
        if (infer_value(item, model->tensors, &model->memory, &failure))
            node_remove(item);
        else if (failure.status == CNN_ERROR_MEMORY)
            return FAIL_MEMORY(error);
        else
            model->tensors[item->output] = before;
    }
    return pass_prune(model, error);
}

static bool is_computed_reshape(const graph *model, const node *item)
{
    return item->op == OP_RESHAPE && node_is_complete(item) &&
           !model->tensors[item->inputs[1]].data;
}

/* Lists the tensors that come from shapes and constants alone, and the reshapes that use them.
 * Inferring no more than these lets the trials pass even where later layers need a certain size. */
static int list_shape_work(const graph *model, bool *from_shapes, int *list)
{
    int count = 0;
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        bool derived = true;
        for (int k = 0; item->op != OP_SHAPE && k < item->input_count; k++)
            derived =
                derived && (from_shapes[item->inputs[k]] || model->tensors[item->inputs[k]].data);
        from_shapes[item->output] = derived;
        if (derived || is_computed_reshape(model, item))
            list[count++] = item->output;
    }
    return count;
}

static bool apply_trials(graph *model, node *item, const trials *tried, cnn_error *error)
{
    if (trials_agree(tried, item->output)) {
        tensor value = tried->small[item->output];
        value.data = region_copy(&model->memory, value.data, tensor_bytes(&value), error);
        model->tensors[item->output] = value;
        node_remove(item);
        return value.data != NULL;
    }
    if (!is_computed_reshape(model, item))
        return true;
    shape form = trials_shape(tried, item->output);
    return form.rank == UNKNOWN || shape_open_count(&form) > 1 ||
           node_set_input(model, item, 1, add_shape_constant(model, item->output, &form, error),
                          error);
}

static bool fold_shapes(graph *model, region *memory, cnn_error *error)
{
    bool *from_shapes = region_new(memory, (size_t)model->tensor_count, sizeof(bool), error);
    int *fetches = region_new(memory, (size_t)model->node_count, sizeof(int), error);
    if (!from_shapes || !fetches)
        return false;
    int count = list_shape_work(model, from_shapes, fetches);
    trials tried = {0};
    if (count > 0 && !trials_run(model, fetches, count, UNKNOWN, &tried, memory, error))
        return false;
    for (int i = 0; tried.small && i < model->node_count; i++)
        if (!apply_trials(model, &model->nodes[i], &tried, error))
            return false;
    return pass_prune(model, error);
}

bool pass_fold_constants(graph *model, cnn_error *error)
{
    region memory = {0};
    /* The trials compute only small tensors, so the last step may find large ones. */
    bool ok = fold_values(model, error) && fold_shapes(model, &memory, error) &&
              fold_values(model, error);
    region_free(&memory);
    return ok;
}
