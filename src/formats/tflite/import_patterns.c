/* Finds the groups of operators that the converter makes of one layer, some of which we cannot run
 * alone. The last operator of a group is replaced by the layer, so the others are not needed. */
#include "formats/tflite/importer.h"

#include <math.h>

/* The operator that makes input `which` of `item`, if it is a `builtin`. NULL is passed on. */
static const tflite_operator *maker(const importer *state, const tflite_operator *item, int which,
                                    int32_t builtin)
{
    if (!item || !tflite_tensor_at(state->subgraph, item->inputs, which))
        return NULL;
    const tflite_operator *found = state->tensors[item->inputs.items[which]].producer;
    bool fits = found && found->code.builtin == builtin &&
                tflite_tensor_at(state->subgraph, found->inputs, 0);
    return fits ? found : NULL;
}

/* Reads input `which` if it is a constant of `count` int32 values, none negative. */
static bool read_counts(const importer *state, const tflite_operator *item, int which,
                        int32_t *values, size_t count)
{
    const tflite_tensor *source = tflite_tensor_at(state->subgraph, item->inputs, which);
    if (!source || source->type != TFLITE_INT32 || source->data.size != count * sizeof *values)
        return false;
    for (size_t i = 0; i < count; i++)
        if ((values[i] = (int32_t)load_u32(source->data.data + i * sizeof *values)) < 0)
            return false;
    return true;
}

/* What SPACE_TO_BATCH_ND adds to make the size divisible, BATCH_TO_SPACE_ND crops again. */
static bool fold_dilation(importer *state, tflite_operator *last)
{
    const tflite_operator *layer = maker(state, last, 0, BUILTIN_CONV_2D);
    layer = layer ? layer : maker(state, last, 0, BUILTIN_DEPTHWISE_CONV_2D);
    const tflite_operator *first = maker(state, layer, 0, BUILTIN_SPACE_TO_BATCH_ND);
    int32_t block[2], last_block[2], paddings[4], crops[4];
    if (!first || layer->options.padding != TFLITE_VALID ||
        !read_counts(state, first, 1, block, 2) || !read_counts(state, first, 2, paddings, 4) ||
        !read_counts(state, last, 1, last_block, 2) || !read_counts(state, last, 2, crops, 4))
        return true;
    tflite_options options = layer->options;
    options.padding = TFLITE_EXPLICIT;
    for (size_t i = 0; i < 2; i++) {
        options.before[i] = paddings[2 * i] - crops[2 * i];
        options.after[i] = paddings[2 * i + 1] - crops[2 * i + 1];
        if (options.stride[i] != 1 || options.dilation[i] != 1 || block[i] != last_block[i] ||
            options.before[i] < 0 || options.after[i] < 0)
            return true;
        options.dilation[i] = block[i];
    }
    int32_t *inputs = region_copy(state->scratch, layer->inputs.items,
                                  (size_t)layer->inputs.count * sizeof *inputs, state->error);
    if (!inputs)
        return false;
    inputs[0] = first->inputs.items[0];
    last->code = layer->code;
    last->inputs = (tflite_ints){inputs, layer->inputs.count};
    last->options = options;
    return true;
}

/* The number that a plain binary operator has on its right, however it is stored; else NaN. */
static float right_scalar(const importer *state, const tflite_operator *item)
{
    if (!item || item->options.activation != FUSED_NONE)
        return NAN;
    const tflite_operator *dequantiser = maker(state, item, 1, BUILTIN_DEQUANTIZE);
    const tflite_tensor *source = dequantiser
                                      ? tflite_tensor_at(state->subgraph, dequantiser->inputs, 0)
                                      : tflite_tensor_at(state->subgraph, item->inputs, 1);
    dtype type = source ? tflite_type_of(source->type)->ours : DTYPE_COUNT;
    if (type == DTYPE_COUNT || source->data.size != dtype_size(type))
        return NAN;
    _Alignas(double) uint8_t aligned[sizeof(double)];
    double value = element_real(type, memcpy(aligned, source->data.data, source->data.size), 0);
    const quantisation *mapping = &source->quantisation;
    if (mapping->count > 0 && (type == DTYPE_I8 || type == DTYPE_U8))
        value = (value - mapping->zero_points[0]) * mapping->scales[0];
    return (float)value;
}

/* x > 0 ? beta * x : alpha * (exp(x) - 1) */
static void fold_selu(const importer *state, tflite_operator *last)
{
    const float rounding = 1e-6F; /* of a quantised 1 */
    const tflite_operator *test = maker(state, last, 0, BUILTIN_GREATER);
    const tflite_operator *above = maker(state, last, 1, BUILTIN_MUL);
    const tflite_operator *below = maker(state, last, 2, BUILTIN_MUL);
    const tflite_operator *less_one = maker(state, below, 0, BUILTIN_SUB);
    const tflite_operator *curve = fabsf(right_scalar(state, less_one) - 1) < rounding
                                       ? maker(state, less_one, 0, BUILTIN_EXP)
                                       : maker(state, below, 0, BUILTIN_ELU);
    float alpha = right_scalar(state, below), beta = right_scalar(state, above);
    if (!test || !above || !curve || right_scalar(state, test) != 0 || !isfinite(alpha / beta))
        return;
    const int32_t *x = test->inputs.items;
    if (above->inputs.items[0] != *x || curve->inputs.items[0] != *x)
        return;
    last->code.builtin = FOLDED_SELU;
    last->inputs = (tflite_ints){x, 1};
    last->options = (tflite_options){.alpha = alpha, .beta = beta};
}

bool import_fold_patterns(importer *state)
{
    for (int i = 0; i < state->subgraph->operator_count; i++) {
        tflite_operator *item = &state->subgraph->operators[i];
        int32_t builtin = item->code.builtin;
        if (builtin == BUILTIN_SELECT || builtin == BUILTIN_SELECT_V2)
            fold_selu(state, item);
        else if (builtin == BUILTIN_BATCH_TO_SPACE_ND && !fold_dilation(state, item))
            return false;
        for (int k = 0; k < item->outputs.count; k++)
            state->tensors[item->outputs.items[k]].producer = item;
    }
    return true;
}
