/* What the passes share for looking at a graph and changing it. */
#include "passes/edit.h"

#include "ops/operands.h"

usage *usage_of(const graph *model, cnn_error *error)
{
    usage *uses = memory_new((size_t)model->tensor_count, sizeof *uses, error);
    if (!uses)
        return NULL;
    for (int i = 0; i < model->tensor_count; i++)
        uses[i].producer = NO_NODE;
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        if (item->output == NO_TENSOR)
            continue;
        uses[item->output].producer = i;
        for (int k = 0; k < item->input_count; k++)
            uses[item->inputs[k]].readers++;
    }
    for (int i = 0; i < model->output_count; i++) {
        uses[model->outputs[i]].readers++;
        uses[model->outputs[i]].is_output = true;
    }
    return uses;
}

bool node_is_complete(const node *item)
{
    const op *kind = op_of(item->op);
    return item->input_count >= kind->min_inputs && item->input_count <= kind->max_inputs;
}

static bool has_weights(const node *item)
{
    return op_has(item->op, TRAIT_HAS_WEIGHTS) && node_is_complete(item);
}

size_t node_channels(const graph *model, const node *item)
{
    const tensor *weights = &model->tensors[item->inputs[1]];
    int rank = item->op == OP_DENSE ? 2 : 4;
    if (!weights->data || weights->shape.rank != rank || shape_elements(&weights->shape) == 0)
        return 0;
    return shape_product(&weights->shape, item->op == OP_DEPTHWISE ? 2 : rank - 1, rank);
}

bool node_is_float_layer(const graph *model, const node *item)
{
    if (!has_weights(item) || node_channels(model, item) == 0 ||
        !is_float_constant(&model->tensors[item->inputs[1]]) ||
        is_quantised(&model->tensors[item->output]))
        return false;
    const tensor *bias = item->input_count > 2 ? &model->tensors[item->inputs[2]] : NULL;
    return !bias ||
           (is_float_constant(bias) && shape_elements(&bias->shape) == node_channels(model, item));
}

bool node_is_border(const graph *model, const node *item, int32_t widest, window *border)
{
    if (item->op != OP_PAD || !node_is_complete(item))
        return false;
    const tensor *given = &model->tensors[item->inputs[1]];
    integer_list amounts;
    cnn_error unused;
    if (!given->data || !operand_integers(given, "padding", &amounts, &unused) ||
        amounts.count != 8)
        return false;
    for (int i = 0; i < amounts.count; i++) {
        int axis = i / 2;
        bool spatial = axis == 1 || axis == 2;
        if (amounts.values[i] < 0 || amounts.values[i] > (spatial ? widest : 0))
            return false;
        if (spatial)
            (i % 2 ? border->after : border->before)[axis - 1] = (int32_t)amounts.values[i];
    }
    return true;
}

bool node_set_input(graph *model, node *item, int which, int index, cnn_error *error)
{
    if (index == NO_TENSOR)
        return false;
    if (which == item->input_count) {
        int *longer = region_new(&model->memory, (size_t)which + 1, sizeof(int), error);
        if (!longer)
            return false;
        memcpy(longer, item->inputs, (size_t)which * sizeof(int));
        item->inputs = longer;
        item->input_count++;
    }
    item->inputs[which] = index;
    return true;
}

node *take_nodes(graph *model, int *count)
{
    node *nodes = model->nodes;
    *count = model->node_count;
    model->nodes = NULL;
    model->node_count = 0;
    model->node_room = 0;
    return nodes;
}

const char *derived_name(graph *model, int owner, const char *role, cnn_error *error)
{
    return region_format(&model->memory, error, "%s/%s", model->tensors[owner].name, role);
}

int add_derived_constant(graph *model, int owner, const char *role, dtype type, shape form,
                         const void *data, cnn_error *error)
{
    const char *name = derived_name(model, owner, role, error);
    return name ? graph_add_constant(model, name, type, form, data, error) : NO_TENSOR;
}

int add_shape_constant(graph *model, int owner, const shape *form, cnn_error *error)
{
    int32_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < form->rank; axis++)
        dims[axis] = (int32_t)form->dims[axis];
    return add_derived_constant(model, owner, "shape", DTYPE_I32, SHAPE(form->rank), dims, error);
}

void move_last_node_first(graph *model)
{
    node first = model->nodes[model->node_count - 1];
    memmove(model->nodes + 1, model->nodes, (size_t)(model->node_count - 1) * sizeof(node));
    model->nodes[0] = first;
}

bool put_in_front(graph *model, op_kind kind, const char *name, shape form, int operand,
                  cnn_error *error)
{
    int inner = model->inputs[0];
    if (operand == NO_TENSOR || !graph_rename(model, inner, name, error))
        return false;
    int outer = graph_add_tensor(model, "input", DTYPE_F32, form, error);
    if (outer == NO_TENSOR ||
        !graph_append_node(model, &(node){kind, 2, (int[]){outer, operand}, inner}, error))
        return false;
    model->inputs[0] = outer;
    move_last_node_first(model);
    return true;
}

size_t tensor_width(const graph *model, int index)
{
    shape form = model->tensors[index].shape;
    form.dims[0] = 1;
    cnn_error unused;
    return form.rank >= 2 && shape_check(&form, &unused) ? shape_elements(&form) : 0;
}

bool tensor_is_vector(const graph *model, int index)
{
    const shape *form = &model->tensors[index].shape;
    return form->rank >= 2 && tensor_width(model, index) == (size_t)form->dims[form->rank - 1];
}

bool computes_in_integers(const graph *model)
{
    for (int i = 0; i < model->tensor_count; i++)
        if (model->tensors[i].quantisation.count && !model->tensors[i].data)
            return true;
    return false;
}
