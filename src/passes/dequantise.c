/* Turns float16 and weight-only quantised constants into float32. */
#include "ops/operands.h"
#include "ops/quantised.h"
#include "passes/edit.h"
#include "passes/passes.h"

#include <stdlib.h>

static bool is_quantised_constant(const tensor *item)
{
    return item->data && (item->type == DTYPE_F16 || is_quantised(item));
}

/* Whether the node wants its constants as they are stored. */
static bool reads_stored_values(const graph *model, const node *item)
{
    if (item->op == OP_CAST || is_quantised(&model->tensors[item->output]))
        return true;
    for (int k = 0; k < item->input_count; k++) {
        const tensor *input = &model->tensors[item->inputs[k]];
        if (!input->data && is_quantised(input))
            return true;
    }
    return false;
}

/* Makes tensor `wide` a constant with the values of `compact`. */
static bool dequantise_into(graph *model, int compact, int wide, cnn_error *error)
{
    const tensor *source = &model->tensors[compact];
    float *values =
        region_new(&model->memory, shape_elements(&source->shape), sizeof(float), error);
    if (!values)
        return false;
    tensor_to_floats(source, source->data, values, NULL);
    model->tensors[wide] =
        (tensor){model->tensors[wide].name, DTYPE_F32, source->shape, .data = values};
    return true;
}

/* `copies` has the index of each constant's float32 form, or 0 if it has none yet. */
static bool dequantise_inputs(graph *model, node *item, int *copies, cnn_error *error)
{
    for (int k = 0; k < item->input_count; k++) {
        int compact = item->inputs[k];
        if (!is_quantised_constant(&model->tensors[compact]))
            continue;
        if (!copies[compact]) {
            const char *name = derived_name(model, compact, "float", error);
            int wide =
                name ? graph_add_tensor(model, name, DTYPE_F32, (shape){0}, error) : NO_TENSOR;
            if (wide == NO_TENSOR || !dequantise_into(model, compact, wide, error))
                return false;
            copies[compact] = wide;
        }
        item->inputs[k] = copies[compact];
    }
    return true;
}

bool pass_dequantise(graph *model, cnn_error *error)
{
    int *copies = memory_new((size_t)model->tensor_count, sizeof *copies, error);
    bool ok = copies != NULL;
    for (int i = 0; ok && i < model->node_count; i++) {
        node *item = &model->nodes[i];
        if (item->op == OP_DEQUANTISE && is_quantised_constant(&model->tensors[item->inputs[0]])) {
            ok = dequantise_into(model, item->inputs[0], item->output, error);
            node_remove(item);
        } else if (!reads_stored_values(model, item)) {
            ok = dequantise_inputs(model, item, copies, error);
        }
    }
    free(copies);
    return ok && pass_prune(model, error);
}
