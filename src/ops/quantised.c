/* Between quantised elements and the real numbers that they stand for. */
#include "ops/quantised.h"

#include "base/size.h"
#include "ops/operands.h"
#include "ops/walk.h"

int32_t quantised_value(const tensor *item, double real)
{
    double lowest = item->type == DTYPE_U8 ? 0 : item->type == DTYPE_I8 ? INT8_MIN : INT16_MIN;
    double highest = item->type == DTYPE_U8 ? UINT8_MAX : -lowest - 1;
    double steps = real / item->quantisation.scales[0];
    double level = (isnan(steps) ? 0 : rint(steps)) + item->quantisation.zero_points[0];
    return (int32_t)MIN(MAX(level, lowest), highest);
}

double quantised_real(const tensor *item, int32_t level)
{
    return item->quantisation.scales[0] * ((double)level - item->quantisation.zero_points[0]);
}

typedef struct conversion {
    const tensor *item;
    const void *from;
    void *to;
} conversion;

/* Operand 0 of the walk is the list of scales. */
static void dequantise_run(const void *data, const walk_run *run)
{
    const conversion *job = data;
    const tensor *item = job->item;
    const quantisation *mapping = &item->quantisation;
    bool scaled = is_quantised(item);
    float *values = job->to;
    size_t channel = run->offsets[0];
    for (size_t i = run->index; i < run->index + run->count; i++, channel += run->steps[0]) {
        double value = element_real(item->type, job->from, i);
        if (scaled)
            value = (value - mapping->zero_points[channel]) * mapping->scales[channel];
        values[i] = (float)value;
    }
}

void tensor_to_floats(const tensor *item, const void *data, float *values, pool *workers)
{
    walk path = walk_over(&item->shape);
    int axis = item->quantisation.axis, count = item->quantisation.count;
    if (count > 1 && item->shape.dims[axis] == count) {
        path.strides[0][axis] = 1;
    } else if (count > 1) {
        /* A depthwise filter, whose last two axes together count the channels. */
        size_t rows = shape_elements(&item->shape) / (size_t)count;
        path = (walk){.rank = 2, .dims = {rows, (size_t)count}, .strides = {{0, 1}}};
    }
    walk_visit(&path, workers, dequantise_run, &(conversion){item, data, values});
}

static void quantise_run(const void *data, const walk_run *run)
{
    const conversion *job = data;
    const float *values = job->from;
    for (size_t i = run->index; i < run->index + run->count; i++)
        element_set_wrapped(job->item->type, job->to, i, quantised_value(job->item, values[i]));
}

void tensor_from_floats(const tensor *item, const float *values, void *data, pool *workers)
{
    walk_flat(shape_elements(&item->shape), workers, quantise_run,
              &(conversion){item, values, data});
}

bool output_is_quantised(const tensor *output, cnn_error *error)
{
    if (output->quantisation.count != 1)
        return FAIL(error, CNN_ERROR_INVALID,
                    "a quantised result needs one scale and zero point, but it has %d",
                    output->quantisation.count);
    if (output->type != DTYPE_I8 && output->type != DTYPE_U8 && output->type != DTYPE_I16)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "cannot quantise a result to %s",
                    dtype_name(output->type));
    return true;
}
