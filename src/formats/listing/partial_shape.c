/* Arithmetic on shapes that are partly unknown, and access to a node's inputs, for the rules. */
#include "formats/listing/op_table.h"

/* Above this a double no longer holds every whole number. */
#define LARGEST_EXTENT 0x1p53

static int input_tensor(const infer_site *site, int input)
{
    if (input < 0)
        input += site->node->input_count;
    bool present = input >= 0 && input < site->node->input_count;
    return present ? site->node->inputs[input].tensor : NO_TENSOR;
}

shape input_shape(const infer_site *site, int input)
{
    int index = input_tensor(site, input);
    return index == NO_TENSOR ? UNKNOWN_SHAPE : site->list->tensors[index].shape;
}

tracked input_value(const infer_site *site, int input)
{
    tracked result = {.count = UNKNOWN};
    int index = input_tensor(site, input);
    if (index == NO_TENSOR)
        return result;
    const listing_value *constant = site->list->tensors[index].value;
    if (!constant)
        return site->values[index] ? *site->values[index] : result;
    int64_t count = listing_elements(&constant->shape);
    if (count < 0 || count > MAX_TRACKED)
        return result;
    result.count = (int)count;
    result.whole = true;
    for (int i = 0; i < result.count; i++)
        result.items[i] = listing_value_real(constant, (size_t)i);
    return result;
}

tracked input_constant(const infer_site *site, int input)
{
    tracked value = input_value(site, input);
    if (!value.whole)
        value.count = UNKNOWN;
    return value;
}

double input_scalar(const infer_site *site, int input)
{
    tracked value = input_constant(site, input);
    return value.count == 1 ? value.items[0] : NAN;
}

shape input_as_shape(const infer_site *site, int input)
{
    tracked value = input_value(site, input);
    shape holder = input_shape(site, input);
    if (holder.rank == 0)
        return UNKNOWN_SHAPE;
    shape result = of_rank(value.count == UNKNOWN ? extent(holder, 0) : value.count);
    for (int i = 0; i < value.count; i++)
        set_extent(&result, i, value.items[i]);
    return result;
}

int axis_within(double axis, int rank)
{
    if (!(axis >= -rank && axis < rank))
        return UNKNOWN;
    return axis < 0 ? (int)axis + rank : (int)axis;
}

double extent(shape form, int axis)
{
    axis = axis_within(axis, form.rank);
    return axis == UNKNOWN || form.dims[axis] < 0 ? NAN : (double)form.dims[axis];
}

double extent_product(shape form)
{
    double product = form.rank == UNKNOWN ? NAN : 1;
    for (int i = 0; i < form.rank; i++)
        product *= extent(form, i);
    return product;
}

void set_extent(shape *form, int axis, double size)
{
    axis = axis_within(axis, form->rank);
    if (axis != UNKNOWN)
        form->dims[axis] = size >= 0 && size <= LARGEST_EXTENT ? (int64_t)size : UNKNOWN;
}

shape with_axis(shape form, int axis, double size)
{
    if (form.rank == UNKNOWN || form.rank == MAX_RANK || axis < 0 || axis > form.rank)
        return UNKNOWN_SHAPE;
    for (int i = form.rank++; i > axis; i--)
        form.dims[i] = form.dims[i - 1];
    set_extent(&form, axis, size);
    return form;
}

shape without_axis(shape form, int axis)
{
    if (axis < 0 || axis >= form.rank)
        return UNKNOWN_SHAPE;
    form.rank--;
    for (int i = axis; i < form.rank; i++)
        form.dims[i] = form.dims[i + 1];
    return form;
}

shape of_rank(double rank)
{
    if (!(rank >= 0 && rank <= MAX_RANK))
        return UNKNOWN_SHAPE;
    shape result = {.rank = (int)rank};
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = UNKNOWN;
    return result;
}

shape merged(shape a, shape b)
{
    if (a.rank == UNKNOWN)
        return b;
    for (int i = 0; a.rank == b.rank && i < a.rank; i++)
        if (a.dims[i] < 0)
            a.dims[i] = b.dims[i];
    return a;
}

shape joined(shape a, shape b)
{
    for (int i = 0; i < b.rank; i++)
        a = with_axis(a, a.rank, extent(b, i));
    return b.rank == UNKNOWN ? UNKNOWN_SHAPE : a;
}

shape same_shape(const infer_site *site)
{
    return input_shape(site, 0);
}

shape scalar_shape(const infer_site *site)
{
    (void)site;
    return of_rank(0);
}
