/* Chooses among the integer ops, and holds what they share. */
#include "ops/int8/integer.h"

#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/quantised.h"

#include <string.h>

static bool is_byte_type(dtype type)
{
    return type == DTYPE_I8 || type == DTYPE_U8;
}

bool is_quantised_bytes(const tensor *item)
{
    return is_byte_type(item->type) && item->quantisation.count == 1;
}

static bool all_inputs_are_bytes(const op_site *site)
{
    for (int i = 0; i < site->input_count; i++)
        if (!is_quantised_bytes(site->inputs[i]))
            return false;
    return true;
}

/* Constant bytes with one scale, or one for each output channel, and any bias in int32. */
static bool has_integer_weights(const op_site *site)
{
    const tensor *weights = site->inputs[1], *bias = site->input_count > 2 ? site->inputs[2] : NULL;
    if (!weights->data || !is_byte_type(weights->type) || !is_quantised(weights) ||
        (bias && (!bias->data || bias->type != DTYPE_I32)))
        return false;
    const quantisation *mapping = &weights->quantisation;
    int rank = weights->shape.rank, first = rank - (site->node->op == OP_DEPTHWISE ? 2 : 1);
    return mapping->count == 1 ||
           (first >= 0 && mapping->axis >= first &&
            (size_t)mapping->count == shape_product(&weights->shape, first, rank));
}

static bool reduces_adjacent_axes(const op_site *site)
{
    reduction layout;
    shape form;
    cnn_error unused;
    return reduction_of(site, &layout, &form, &unused) && layout.adjacent && layout.terms > 0;
}

const op *integer_op(const op_site *site)
{
    op_kind kind = site->node->op;
    if (!is_quantised_bytes(site->inputs[0]))
        return kind == OP_QUANTISE && site->inputs[0]->type == DTYPE_F32 ? &op_int8_quantise : NULL;
    switch (kind) {
    case OP_CONV:
    case OP_DEPTHWISE:
    case OP_DENSE:
        return has_integer_weights(site) ? &op_int8_convolution : NULL;
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return &op_int8_pool;
    case OP_MEAN:
        return reduces_adjacent_axes(site) ? &op_int8_mean : NULL;
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
        return all_inputs_are_bytes(site) ? &op_int8_arithmetic : NULL;
    case OP_CONCAT:
    case OP_PACK:
        return all_inputs_are_bytes(site) ? &op_int8_concat : NULL;
    case OP_SOFTMAX:
        return &op_int8_softmax;
    case OP_DROPOUT:
        return &op_identity;
    default:
        return kind == OP_QUANTISE || op_has(kind, TRAIT_UNARY) ? &op_int8_lookup : NULL;
    }
}

bool output_is_bytes(const tensor *output, cnn_error *error)
{
    if (!output_is_quantised(output, error))
        return false;
    return is_byte_type(output->type) ||
           FAIL(error, CNN_ERROR_UNSUPPORTED, "the result must be int8 or uint8, not %s",
                dtype_name(output->type));
}

bool output_defaults_to_input(const op_site *site, tensor *output, cnn_error *error)
{
    return is_quantised(output) ? output_is_bytes(output, error)
                                : output_inherits(site->inputs[0], output, error);
}

int8_coding coding_of(const tensor *item)
{
    uint8_t flip = item->type == DTYPE_I8 ? -INT8_MIN : 0;
    return (int8_coding){flip, (uint8_t)(item->quantisation.zero_points[0] + flip), 0, UINT8_MAX};
}

int8_coding output_coding(const op_site *site)
{
    int8_coding coding = coding_of(site->output);
    if (site->fused & FUSE_CLAMP) {
        coding.low = (uint8_t)(quantised_value(site->output, site->low) + coding.flip);
        coding.high = (uint8_t)(quantised_value(site->output, site->high) + coding.flip);
    }
    return coding;
}

float capped_ratio(double ratio)
{
    return (float)MIN(ratio, (double)BYTE_VALUES);
}

int8_scaling scaling_of(const tensor *a, const tensor *b, const tensor *output)
{
    return (int8_scaling){{coding_of(a), coding_of(b)},
                          coding_of(output),
                          capped_ratio(scale_of(a) * scale_of(b) / scale_of(output))};
}

void byte_table_fill(byte_table *table, const tensor *from, const node *function, const tensor *to)
{
    bool applies = function && op_has(function->op, TRAIT_UNARY);
    table->is_identity = true;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        double real = quantised_real(from, from->type == DTYPE_I8 ? (int8_t)byte : byte);
        table->bytes[byte] = (uint8_t)quantised_value(
            to, applies ? op_of(function->op)->value(&function->attributes, real) : real);
        table->is_identity = table->is_identity && table->bytes[byte] == byte;
    }
}

void byte_table_apply(const byte_table *table, const int8_kernels *kernels, const uint8_t *x,
                      uint8_t *y, size_t count)
{
    if (!table->is_identity)
        kernels->look_up(table->bytes, x, y, count);
    else if (x != y)
        memcpy(y, x, count);
}
