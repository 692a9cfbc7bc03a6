/* Lists a graph. */
#include "formats/listing/from_graph.h"

#include "ops/op.h"
#include "runtime/infer.h"

/* `inferred` is the same tensor after shape inference. */
static bool add_tensor(listing *list, const tensor *item, const tensor *inferred, cnn_error *error)
{
    int index = listing_add_tensor(list, item->name, error);
    if (index == NO_TENSOR)
        return false;
    listing_tensor *entry = &list->tensors[index];
    entry->type = listing_type_from_dtype(inferred->type);
    entry->shape = inferred->shape;
    entry->quantisation = item->quantisation;
    if (!item->data)
        return true;
    listing_value value = {entry->type, item->shape, {item->data, tensor_bytes(item)}};
    entry->value = region_copy(&list->memory, &value, sizeof value, error);
    return entry->value;
}

static bool add_node(listing *list, const graph *model, const node *item, cnn_error *error)
{
    listing_node *entry = listing_add_node(list, model->tensors[item->output].name,
                                           op_of(item->op)->name, item->input_count, 0, 0, error);
    if (!entry)
        return false;
    for (int i = 0; i < item->input_count; i++)
        entry->inputs[i] = (listing_input){model->tensors[item->inputs[i]].name, item->inputs[i]};
    return listing_set_outputs(list, list->node_count - 1, &item->output, 1, error);
}

static bool fill(listing *list, const graph *model, const graph *inferred, cnn_error *error)
{
    bool ok = true;
    for (int i = 0; ok && i < model->tensor_count; i++)
        ok = add_tensor(list, &model->tensors[i], &inferred->tensors[i], error);
    for (int i = 0; ok && i < model->node_count; i++)
        ok = add_node(list, model, &model->nodes[i], error);
    for (int i = 0; ok && i < model->input_count; i++)
        ok = listing_mark_input(list, model->inputs[i], NULL, error);
    for (int i = 0; ok && i < model->output_count; i++)
        ok = listing_mark_output(list, model->outputs[i], NULL, error);
    return ok;
}

listing *listing_from_graph(const graph *model, cnn_error *error)
{
    graph *copy = graph_copy(model, false, error);
    if (!copy)
        return NULL;
    bool inferred = infer_graph(copy, error);
    listing *list =
        inferred || error->status != CNN_ERROR_MEMORY ? listing_new(LISTING_CNN, error) : NULL;
    if (list && !fill(list, model, inferred ? copy : model, error)) {
        listing_free(list);
        list = NULL;
    }
    graph_free(copy);
    return list;
}
