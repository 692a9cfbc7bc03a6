/* Removes the nodes that do nothing outside training. */
#include "passes/edit.h"
#include "passes/passes.h"

#include <stdlib.h>

/* `source` maps each tensor to the one that replaces it. */
static bool drop(graph *model, node *item, usage *uses, int *source, cnn_error *error)
{
    int from = item->inputs[0], to = item->output;
    if (uses[to].is_output) {
        /* The name moves to the source, unless that has to keep its own. */
        if (uses[from].is_output || uses[from].producer == NO_NODE) {
            *item = (node){OP_IDENTITY, 1, item->inputs, to};
            return true;
        }
        uses[from].is_output = true;
        if (!graph_rename(model, from, model->tensors[to].name, error))
            return false;
    }
    source[to] = from;
    node_remove(item);
    return true;
}

bool pass_drop_identities(graph *model, cnn_error *error)
{
    usage *uses = usage_of(model, error);
    int *source = memory_new((size_t)model->tensor_count, sizeof *source, error);
    bool ok = uses && source;
    for (int i = 0; ok && i < model->tensor_count; i++)
        source[i] = i;
    for (int i = 0; ok && i < model->node_count; i++) {
        node *item = &model->nodes[i];
        for (int k = 0; k < item->input_count; k++)
            item->inputs[k] = source[item->inputs[k]];
        if ((item->op == OP_IDENTITY || item->op == OP_DROPOUT) && node_is_complete(item))
            ok = drop(model, item, uses, source, error);
    }
    for (int i = 0; ok && i < model->output_count; i++)
        model->outputs[i] = source[model->outputs[i]];
    free(uses);
    free(source);
    return ok && pass_prune(model, error);
}
