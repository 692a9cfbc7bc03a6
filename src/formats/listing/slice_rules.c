/* The shapes of Slice and StridedSlice, and their values where they cut a short vector. */
#include "formats/listing/op_table.h"

/* One entry of a strided slice: `length` elements from `start`, `stride` apart. */
typedef struct stretch {
    double start, stride, length;
} stretch;

static bool masked(const infer_site *site, const char *mask, int entry)
{
    return ((uint64_t)listing_attribute_integer(site->node, mask, 0) >> entry) & 1;
}

static double item_of(const infer_site *site, int input, int entry)
{
    tracked value = input_constant(site, input);
    return entry < value.count ? value.items[entry] : NAN;
}

/* Python's rule for one bound of a slice. */
static double bound(double index, double size, double stride)
{
    if (isnan(index) || isnan(size))
        return NAN;
    double low = stride > 0 ? 0 : -1;
    return fmin(fmax(index < 0 ? index + size : index, low), size + low);
}

static stretch stretch_of(const infer_site *site, int entry, double size)
{
    double stride = item_of(site, 3, entry), far = stride > 0 ? INFINITY : -INFINITY;
    double begin = item_of(site, 1, entry), end = item_of(site, 2, entry);
    if (masked(site, "shrink_axis_mask", entry))
        return (stretch){begin < 0 ? begin + size : begin, 1, 1};
    begin = bound(masked(site, "begin_mask", entry) ? -far : begin, size, stride);
    end = bound(masked(site, "end_mask", entry) ? far : end, size, stride);
    double length = ceil((end - begin) / stride);
    return (stretch){begin, stride, length < 0 ? 0 : length};
}

shape strided_slice_shape(const infer_site *site)
{
    shape x = input_shape(site, 0), result = of_rank(0);
    int entries = input_constant(site, 3).count, axis = 0;
    if (x.rank == UNKNOWN || entries == UNKNOWN)
        return UNKNOWN_SHAPE;
    for (int entry = 0; entry < entries; entry++) {
        if (masked(site, "ellipsis_mask", entry)) {
            int later = 0;
            for (int i = entry + 1; i < entries; i++)
                later += !masked(site, "new_axis_mask", i);
            while (axis < x.rank - later)
                result = with_axis(result, result.rank, extent(x, axis++));
        } else if (masked(site, "new_axis_mask", entry)) {
            result = with_axis(result, result.rank, 1);
        } else {
            stretch taken = stretch_of(site, entry, extent(x, axis++));
            if (!masked(site, "shrink_axis_mask", entry))
                result = with_axis(result, result.rank, taken.length);
        }
    }
    while (axis < x.rank)
        result = with_axis(result, result.rank, extent(x, axis++));
    return result;
}

shape slice_shape(const infer_site *site)
{
    shape x = merged(input_shape(site, 0), of_rank(extent(input_shape(site, 2), 0)));
    tracked sizes = input_value(site, 2);
    shape result = of_rank(x.rank);
    for (int i = 0; i < sizes.count; i++)
        set_extent(&result, i,
                   sizes.items[i] == -1 ? extent(x, i) - item_of(site, 1, i) : sizes.items[i]);
    return result;
}

static tracked take(const tracked *source, stretch taken)
{
    tracked result = {.count = UNKNOWN, .whole = source->whole};
    if (!(taken.length >= 0 && taken.length <= MAX_TRACKED))
        return result;
    for (int i = 0; i < (int)taken.length; i++) {
        int at = axis_within(taken.start + i * taken.stride, source->count);
        if (at == UNKNOWN)
            return result;
        result.items[i] = source->items[at];
    }
    result.count = (int)taken.length;
    return result;
}

tracked fold_strided_slice(const infer_site *site, const shape *result)
{
    tracked source = input_value(site, 0);
    if (input_shape(site, 0).rank != 1 || masked(site, "ellipsis_mask", 0) ||
        masked(site, "new_axis_mask", 0))
        return (tracked){.count = UNKNOWN};
    tracked value = take(&source, stretch_of(site, 0, source.count));
    /* One known dimension, picked out of a shape with gaps, is a constant. */
    value.whole |= result->rank == 0 && value.count == 1 && !isnan(value.items[0]);
    return value;
}

tracked fold_slice(const infer_site *site, const shape *result)
{
    tracked source = input_constant(site, 0);
    if (result->rank != 1)
        return (tracked){.count = UNKNOWN};
    return take(&source, (stretch){item_of(site, 1, 0), 1, extent(*result, 0)});
}
