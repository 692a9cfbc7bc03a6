/* Counts a listing's ops, parameters and arithmetic. */
#include "check/summary.h"

#include "base/size.h"
#include "base/text.h"
#include "formats/tensorflow/variables.h"
#include "ops/op.h"

#include <math.h>
#include <stdlib.h>

static int compare_counts(const void *left, const void *right)
{
    const op_count *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->op, b->op);
}

static bool count_ops(const listing *list, summary *totals, region *memory, cnn_error *error)
{
    totals->ops = region_new(memory, (size_t)list->node_count, sizeof *totals->ops, error);
    name_map rows = {0};
    bool ok = totals->ops;
    for (int i = 0; ok && i < list->node_count; i++) {
        const char *name = list->nodes[i].op;
        int row = name_map_find(&rows, name, strlen(name));
        if (row < 0) {
            row = totals->op_kinds++;
            totals->ops[row].op = name;
            ok = name_map_put(&rows, name, row, error);
        }
        totals->ops[row].count++;
    }
    name_map_free(&rows);
    if (ok)
        qsort(totals->ops, (size_t)totals->op_kinds, sizeof *totals->ops, compare_counts);
    return ok;
}

static uint64_t parameters_of(const listing *list, const listing_tensor *item)
{
    listing_type type = item->type;
    const shape *form = item->value ? &item->shape : NULL;
    if (item->producer != NO_NODE && is_variable(&list->nodes[item->producer])) {
        type = listing_attribute_type(&list->nodes[item->producer], "dtype");
        form = listing_attribute_shape(&list->nodes[item->producer], "shape");
    }
    bool is_index = (type == TYPE_INT32 || type == TYPE_INT64) && item->quantisation.count == 0;
    if (!form || form->rank < 1 || is_index || type == TYPE_STRING || type == TYPE_BOOL)
        return 0;
    return (uint64_t)MAX(listing_elements(form), 0);
}

static bool is_weighted(const char *name)
{
    return word_among(name,
                      "CONV_2D CONV_3D DEPTHWISE_CONV_2D FULLY_CONNECTED Conv2D Conv3D "
                      "DepthwiseConv2dNative MatMul _FusedConv2D _FusedMatMul QuantizedConv2D "
                      "QuantizedMatMul") ||
           strcmp(name, op_of(OP_CONV)->name) == 0 ||
           strcmp(name, op_of(OP_DEPTHWISE)->name) == 0 || strcmp(name, op_of(OP_DENSE)->name) == 0;
}

/* In every format input 1 holds the weights, and each element of the result costs as many
 * multiply-adds as there are weights for one output channel. */
static double flops_of(const listing *list, const listing_node *item)
{
    bool batched = word_among(item->op, "BATCH_MATMUL BatchMatMul BatchMatMulV2");
    if ((!batched && !is_weighted(item->op)) || item->input_count < 2 || item->output_count < 1 ||
        item->inputs[1].tensor == NO_TENSOR || item->outputs[0] == NO_TENSOR)
        return 0;
    shape weights = list->tensors[item->inputs[1].tensor].shape;
    const shape *result = &list->tensors[item->outputs[0]].shape;
    for (int i = 0; batched && i < weights.rank - 2; i++)
        weights.dims[i] = 1;
    double flops = 2 * (double)listing_elements(&weights);
    if (flops < 0 || result->rank < 1)
        return NAN;
    bool channels_first = strncmp(listing_attribute_text(item, "data_format", ""), "NC", 2) == 0;
    for (int axis = 0; axis < result->rank; axis++) {
        if (axis == (channels_first ? 1 : result->rank - 1))
            continue;
        flops *= result->dims[axis] >= 0 ? (double)result->dims[axis] : axis == 0 ? 1 : NAN;
    }
    return flops;
}

bool summarise(const listing *list, summary *totals, region *memory, cnn_error *error)
{
    *totals = (summary){0};
    for (int i = 0; i < list->tensor_count; i++)
        if (__builtin_add_overflow(totals->parameters, parameters_of(list, &list->tensors[i]),
                                   &totals->parameters) ||
            totals->parameters > INT64_MAX)
            totals->parameters = INT64_MAX;
    for (int i = 0; i < list->node_count; i++)
        totals->flops += flops_of(list, &list->nodes[i]);
    return count_ops(list, totals, memory, error);
}

void describe_quantisation(buffer *out, const quantisation *mapping)
{
    if (mapping->count == 1)
        buffer_printf(out, "scale %.7g, zero point %d", (double)mapping->scales[0],
                      (int)mapping->zero_points[0]);
    else if (mapping->count > 1)
        buffer_printf(out, "%d scales along axis %d", mapping->count, mapping->axis);
}

void describe_tensor(buffer *out, const listing_tensor *item)
{
    buffer_printf(out, "%s %s%s", listing_type_name(item->type), shape_format(&item->shape).text,
                  item->quantisation.count > 0 ? " " : "");
    describe_quantisation(out, &item->quantisation);
}
