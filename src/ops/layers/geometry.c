/* The shape rule of convolutions and pools. */
#include "ops/layers/geometry.h"

/* Of a stride, a dilation, a window's side or its padding. */
enum {
    LARGEST_STEP = 1 << 14
};

static bool has_filter(const op_site *site)
{
    return op_convolves(site->node->op);
}

static bool measure_sweep(const op_site *site, int axis, sweep *result, cnn_error *error)
{
    const window *settings = &site->node->attributes.window;
    int64_t in = site->inputs[0]->shape.dims[1 + axis], stride = settings->stride[axis];
    int64_t taps = has_filter(site) ? site->inputs[1]->shape.dims[axis] : settings->size[axis];
    int64_t dilation = has_filter(site) ? settings->dilation[axis] : 1;
    if (MIN(taps, MIN(stride, dilation)) < 1 || MAX(taps, MAX(stride, dilation)) > LARGEST_STEP)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the window's size (%lld), stride (%lld) and dilation (%lld) must each be "
                    "from 1 to %d",
                    (long long)taps, (long long)stride, (long long)dilation, LARGEST_STEP);

    int64_t reach = (taps - 1) * dilation + 1, before = 0, after = 0;
    if (settings->padding == PADDING_SAME) {
        int64_t total = MAX(((in + stride - 1) / stride - 1) * stride + reach - in, 0);
        before = total / 2;
        after = total - before;
    } else if (settings->padding == PADDING_EXPLICIT) {
        before = settings->before[axis];
        after = settings->after[axis];
        int64_t most = has_filter(site) ? LARGEST_STEP : taps - 1;
        if (MIN(before, after) < 0 || MAX(before, after) > most)
            return FAIL(error, CNN_ERROR_INVALID, "the padding must be from 0 to %lld",
                        (long long)most);
    } else if (settings->padding != PADDING_VALID) {
        return FAIL(error, CNN_ERROR_INVALID, "unknown kind of padding %d", settings->padding);
    }
    if (in < 1 || before + in + after < reach)
        return FAIL(error, CNN_ERROR_INVALID, "a window of %lld does not fit the input %s",
                    (long long)reach, shape_format(&site->inputs[0]->shape).text);
    *result = (sweep){.in = (size_t)in,
                      .out = (size_t)((before + in + after - reach) / stride + 1),
                      .taps = (size_t)taps,
                      .stride = (size_t)stride,
                      .dilation = (size_t)dilation,
                      .before = (size_t)before};
    return true;
}

static bool measure_channels(const op_site *site, geometry *result, cnn_error *error)
{
    const shape *x = &site->inputs[0]->shape, *filter = &site->inputs[1]->shape;
    bool depthwise = site->node->op == OP_DEPTHWISE;
    bool fits = filter->rank == 4 && shape_elements(filter) && x->dims[3] > 0;
    if (fits) {
        size_t in = (size_t)filter->dims[2], out = (size_t)filter->dims[3];
        result->groups = depthwise ? in : result->in_channels / in;
        result->out_channels = depthwise ? in * out : out;
        fits = depthwise ? result->in_channels == in
                         : result->in_channels % in == 0 && out % result->groups == 0;
    }
    if (!fits)
        return FAIL(error, CNN_ERROR_INVALID, "the filter %s does not suit the input %s",
                    shape_format(filter).text, shape_format(x).text);
    if (site->node->input_count > 2 &&
        shape_elements(&site->inputs[2]->shape) != result->out_channels)
        return FAIL(error, CNN_ERROR_INVALID, "the bias %s does not suit %zu output channels",
                    shape_format(&site->inputs[2]->shape).text, result->out_channels);
    return true;
}

static bool measure(const op_site *site, geometry *result, cnn_error *error)
{
    const shape *x = &site->inputs[0]->shape;
    if (x->rank != 4)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the input must be [batch, height, width, channels], not %s",
                    shape_format(x).text);
    *result = (geometry){.batch = (size_t)x->dims[0],
                         .in_channels = (size_t)x->dims[3],
                         .out_channels = (size_t)x->dims[3],
                         .groups = 1};
    return (!has_filter(site) || measure_channels(site, result, error)) &&
           measure_sweep(site, 0, &result->down, error) &&
           measure_sweep(site, 1, &result->along, error);
}

bool geometry_infer(const op_site *site, tensor *output, cnn_error *error)
{
    geometry sizes;
    if (!measure(site, &sizes, error))
        return false;
    output->shape = SHAPE((int64_t)sizes.batch, (int64_t)sizes.down.out, (int64_t)sizes.along.out,
                          (int64_t)sizes.out_channels);
    return true;
}

geometry geometry_of(const op_site *site)
{
    geometry sizes = {0};
    cnn_error unused;
    measure(site, &sizes, &unused);
    return sizes;
}

geometry geometry_of_pool(const tensor *image, const window *cells)
{
    const node pooling = {.op = OP_MAX_POOL, .input_count = 1, .attributes.window = *cells};
    return geometry_of(&(op_site){.node = &pooling, .inputs = &image, .input_count = 1});
}

static bool is_pointwise(const sweep *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->in == axis->out;
}

bool geometry_is_pointwise(const geometry *sizes)
{
    return is_pointwise(&sizes->down) && is_pointwise(&sizes->along);
}
