/* Checks and readings of inputs that the shape rules share. */
#include "ops/operands.h"

#include "base/size.h"

#include <string.h>

bool operand_integers(const tensor *item, const char *role, integer_list *list, cnn_error *error)
{
    if (item->type != DTYPE_I32 && item->type != DTYPE_I64)
        return FAIL(error, CNN_ERROR_INVALID, "the %s must be int32 or int64, not %s", role,
                    dtype_name(item->type));
    size_t count = shape_elements(&item->shape);
    if (count > COUNT_OF(list->values))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%zu entries in the %s are too many: tensors have at most %d axes", count, role,
                    MAX_RANK);
    if (count > 0 && !item->data)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the %s must be constant or computed from shapes, but '%s' is not", role,
                    item->name);
    *list = (integer_list){.count = (int)count};
    for (size_t i = 0; i < count; i++)
        list->values[i] = element_integer(item->type, item->data, i);
    return true;
}

bool operand_axis(int64_t given, int rank, int *axis, cnn_error *error)
{
    if (given < -rank || given >= rank)
        return FAIL(error, CNN_ERROR_INVALID, "there is no axis %lld in a tensor of rank %d",
                    (long long)given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

bool operand_axes(const tensor *item, int rank, bool chosen[MAX_RANK], cnn_error *error)
{
    integer_list list;
    if (!operand_integers(item, "axes", &list, error))
        return false;
    memset(chosen, 0, MAX_RANK * sizeof *chosen);
    for (int i = 0; i < list.count; i++) {
        int axis;
        if (!operand_axis(list.values[i], rank, &axis, error))
            return false;
        chosen[axis] = true;
    }
    return true;
}

bool shape_insert_axis(shape *form, int64_t given, int64_t length, int *axis, cnn_error *error)
{
    if (form->rank == MAX_RANK)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the result would have more than %d axes",
                    MAX_RANK);
    if (!operand_axis(given, form->rank + 1, axis, error))
        return false;
    for (int i = form->rank++; i > *axis; i--)
        form->dims[i] = form->dims[i - 1];
    form->dims[*axis] = length;
    return true;
}

bool operands_share_type(const op_site *site, cnn_error *error)
{
    for (int i = 1; i < site->input_count; i++)
        if (site->inputs[i]->type != site->inputs[0]->type)
            return FAIL(error, CNN_ERROR_INVALID, "the inputs have different types, %s and %s",
                        dtype_name(site->inputs[0]->type), dtype_name(site->inputs[i]->type));
    return true;
}

bool output_inherits(const tensor *input, tensor *output, cnn_error *error)
{
    if (is_quantised(input) && input->quantisation.count > 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "'%s' has a scale for each channel, which only weights may have", input->name);
    output->type = input->type;
    if (output->quantisation.count != 1 || !is_quantised(input))
        output->quantisation = input->quantisation;
    return true;
}

bool output_dense_shape(const op_site *site, tensor *output, cnn_error *error)
{
    const shape *x = &site->inputs[0]->shape, *weights = &site->inputs[1]->shape;
    if (x->rank < 1 || weights->rank != 2 || shape_elements(weights) == 0 ||
        x->dims[x->rank - 1] != weights->dims[0])
        return FAIL(error, CNN_ERROR_INVALID, "the weights %s do not suit the input %s",
                    shape_format(weights).text, shape_format(x).text);
    if (site->input_count > 2 &&
        shape_elements(&site->inputs[2]->shape) != (size_t)weights->dims[1])
        return FAIL(error, CNN_ERROR_INVALID, "the bias %s does not suit the weights %s",
                    shape_format(&site->inputs[2]->shape).text, shape_format(weights).text);
    output->shape = *x;
    output->shape.dims[x->rank - 1] = weights->dims[1];
    return true;
}

bool output_index_type(const op_site *site, tensor *output, cnn_error *error)
{
    int32_t type = site->node->attributes.type;
    if (type != DTYPE_I32 && type != DTYPE_I64)
        return FAIL(error, CNN_ERROR_INVALID, "the result's type must be int32 or int64");
    output->type = (dtype)type;
    output->quantisation = (quantisation){0};
    return true;
}

void element_set_wrapped(dtype type, void *data, size_t index, int64_t value)
{
    if (type == DTYPE_BOOL)
        value = value != 0;
    /* The low bytes come first on every machine that the build accepts. */
    size_t size = dtype_size(type);
    memcpy((char *)data + index * size, &value, size);
}

void elements_fill(void *data, size_t count, const void *value, size_t size)
{
    if (memcmp(value, (const char *)value + 1, size - 1) == 0) {
        memset(data, *(const uint8_t *)value, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy((char *)data + i * size, value, size);
}

bool plan_scratch(op_plan *result, uint64_t count, size_t size, size_t *offset, cnn_error *error)
{
    const size_t limit = SIZE_MAX / 2;
    *offset = round_up(result->scratch_bytes, CACHE_LINE);
    if (*offset > limit || count > (limit - *offset) / size)
        return FAIL_MEMORY(error);
    result->scratch_bytes = *offset + (size_t)count * size;
    return true;
}
