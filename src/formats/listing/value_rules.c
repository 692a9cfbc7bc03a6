/* Computes the small tensors that decide shapes, as far as TensorFlow does. */
#include "formats/listing/op_table.h"

#define NOT_TRACKED ((tracked){.count = UNKNOWN})

static tracked single(double value)
{
    return isnan(value) ? NOT_TRACKED : (tracked){1, true, {value}};
}

static listing_type result_type(const infer_site *site)
{
    return site->list->tensors[site->node->outputs[0]].type;
}

static double in_result_type(const infer_site *site, double value)
{
    listing_type type = result_type(site);
    if (type == TYPE_FLOAT32)
        return (float)value;
    return listing_type_is_float(type) ? value : trunc(value);
}

tracked fold_copy(const infer_site *site, const shape *result)
{
    (void)result;
    return input_constant(site, 0);
}

tracked fold_cast(const infer_site *site, const shape *result)
{
    (void)result;
    listing_type type = result_type(site);
    if (type != TYPE_INT32 && type != TYPE_INT64 && type != TYPE_FLOAT32 && type != TYPE_FLOAT64)
        return NOT_TRACKED;
    tracked value = input_value(site, 0);
    for (int i = 0; i < value.count; i++)
        value.items[i] = in_result_type(site, value.items[i]);
    return value;
}

tracked fold_shape(const infer_site *site, const shape *result)
{
    (void)result;
    shape x = input_shape(site, 0);
    tracked value = {x.rank, !isnan(extent_product(x))};
    for (int i = 0; i < x.rank; i++)
        value.items[i] = extent(x, i);
    return value;
}

tracked fold_size(const infer_site *site, const shape *result)
{
    (void)result;
    return single(extent_product(input_shape(site, 0)));
}

tracked fold_rank(const infer_site *site, const shape *result)
{
    (void)result;
    int rank = input_shape(site, 0).rank;
    return single(rank == UNKNOWN ? NAN : (double)rank);
}

/* Inputs `first` up to `end`, one after another; those that are not known leave gaps. */
static tracked in_sequence(const infer_site *site, int first, int end)
{
    tracked value = {.whole = true};
    for (int input = first; input < end; input++) {
        tracked part = input_value(site, input);
        double length = extent_product(input_shape(site, input));
        if (!(value.count + length <= MAX_TRACKED))
            return NOT_TRACKED;
        for (int i = 0; i < (int)length; i++)
            value.items[value.count++] = i < part.count ? part.items[i] : NAN;
        value.whole &= part.whole && part.count == (int)length;
    }
    return value;
}

tracked fold_pack(const infer_site *site, const shape *result)
{
    bool in_order = listing_attribute_integer(site->node, "axis", 0) == 0 || result->rank == 1;
    return in_order ? in_sequence(site, 0, site->node->input_count) : NOT_TRACKED;
}

tracked fold_concat(const infer_site *site, const shape *result)
{
    int first = strcmp(site->node->op, "Concat") == 0;
    if (axis_within(input_scalar(site, first ? 0 : -1), result->rank) != 0)
        return NOT_TRACKED;
    return in_sequence(site, first, first + site->node->input_count - 1);
}

static double combine(const char *op, double a, double b)
{
    if (strncmp(op, "Add", strlen("Add")) == 0)
        return a + b;
    if (strcmp(op, "Sub") == 0)
        return a - b;
    if (strcmp(op, "Mul") == 0)
        return a * b;
    if (strcmp(op, "Maximum") == 0)
        return fmax(a, b);
    if (strcmp(op, "Minimum") == 0)
        return fmin(a, b);
    if (strcmp(op, "FloorDiv") == 0)
        return floor(a / b);
    return strcmp(op, "FloorMod") == 0 ? a - b * floor(a / b) : a / b;
}

tracked fold_arithmetic(const infer_site *site, const shape *result)
{
    tracked a = input_constant(site, 0), b = input_constant(site, 1);
    tracked value = {(int)listing_elements(result), true};
    if ((a.count != 1 && a.count != value.count) || (b.count != 1 && b.count != value.count))
        return NOT_TRACKED;
    for (int i = 0; i < value.count; i++)
        value.items[i] = in_result_type(
            site, combine(site->node->op, a.items[i % a.count], b.items[i % b.count]));
    return value;
}

tracked fold_product(const infer_site *site, const shape *result)
{
    (void)result;
    tracked factors = input_constant(site, 0);
    double product = factors.count == UNKNOWN ? NAN : 1;
    for (int i = 0; i < factors.count; i++)
        product *= factors.items[i];
    return single(product);
}

static tracked progression(const shape *result, double start, double step)
{
    tracked value = {(int)listing_elements(result), true};
    for (int i = 0; i < value.count; i++)
        value.items[i] = start + i * step;
    return isnan(start + step) ? NOT_TRACKED : value;
}

tracked fold_range(const infer_site *site, const shape *result)
{
    return progression(result, input_scalar(site, 0), input_scalar(site, 2));
}

tracked fold_fill(const infer_site *site, const shape *result)
{
    return progression(result, input_scalar(site, 1), 0);
}

tracked fold_gather(const infer_site *site, const shape *result)
{
    (void)result;
    tracked source = input_constant(site, 0), value = input_constant(site, 1);
    if (input_shape(site, 0).rank != 1)
        return NOT_TRACKED;
    for (int i = 0; i < value.count; i++) {
        int at = axis_within(value.items[i], source.count);
        if (at == UNKNOWN)
            return NOT_TRACKED;
        value.items[i] = source.items[at];
    }
    return value;
}
