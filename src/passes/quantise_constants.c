/* Stores float constants as int8 or float16. */
#include "passes/quantise_constants.h"

#include "base/half.h"
#include "base/size.h"
#include "ops/quantised.h"
#include "passes/edit.h"
#include "passes/passes.h"

#include <math.h>
#include <stdlib.h>

/* Below this, scales and an extra node take about as much room as int8 saves. */
enum {
    FEWEST_INT8_WEIGHTS = 1024
};

/* Keeps products and quotients of scales clear of the ends of float's range. */
#define SMALLEST_SCALE 0x1p-40F
/* Half of int32 is left for the sum of products. */
#define LARGEST_BIAS 0x1p30
/* LiteRT refuses input scale * weight scale / output scale below 2^-32. */
#define SMALLEST_RATIO 0x1p-30

bool range_include(range *limits, const float *values, size_t count)
{
    float low = limits->low, high = limits->high;
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, values[i]);
        high = MAX(high, values[i]);
        finite &= isfinite(values[i]) != 0;
    }
    *limits = (range){low, high};
    return finite;
}

bool quantisation_new(graph *model, float scale, int32_t zero_point, quantisation *result,
                      cnn_error *error)
{
    *result = (quantisation){1, 0, region_copy(&model->memory, &scale, sizeof scale, error),
                             region_copy(&model->memory, &zero_point, sizeof zero_point, error)};
    return result->scales && result->zero_points;
}

bool quantisation_for(graph *model, range limits, quantisation *result, cnn_error *error)
{
    double low = MIN(limits.low, 0), high = MAX(limits.high, 0);
    /* What was always 0 needs a scale all the same. */
    float scale = MAX((float)((high > low ? high - low : 1) / UINT8_MAX), SMALLEST_SCALE);
    return quantisation_new(model, scale, INT8_MIN + (int32_t)rint(-low / scale), result, error);
}

static bool measure_constant(const tensor *item, range *limits, cnn_error *error)
{
    *limits = (range){0, 0};
    return range_include(limits, item->data, shape_elements(&item->shape)) ||
           FAIL(error, CNN_ERROR_INVALID, "'%s' holds NaN or infinity, so it cannot be quantised",
                item->name);
}

int quantise_constant(graph *model, int index, const quantisation *mapping, cnn_error *error)
{
    tensor real = model->tensors[index];
    range limits;
    quantisation own = mapping ? *mapping : (quantisation){0};
    if (!measure_constant(&real, &limits, error) ||
        (!mapping && !quantisation_for(model, limits, &own, error)))
        return NO_TENSOR;
    int compact = add_derived_constant(model, index, "int8", DTYPE_I8, real.shape, NULL, error);
    if (compact != NO_TENSOR) {
        model->tensors[compact].quantisation = own;
        tensor_from_floats(&model->tensors[compact], real.data, fresh_data(model, compact), NULL);
    }
    return compact;
}

/* The finest scale that each output channel's weights allow. */
static float *weight_scales(graph *model, const node *layer, cnn_error *error)
{
    const tensor *real = &model->tensors[layer->inputs[1]];
    size_t channels = node_channels(model, layer), count = shape_elements(&real->shape);
    range limits;
    float *scales = region_new(&model->memory, channels, sizeof *scales, error);
    if (!scales || !measure_constant(real, &limits, error))
        return NULL;
    const float *weights = real->data;
    for (size_t row = 0; row < count; row += channels)
        for (size_t c = 0; c < channels; c++)
            scales[c] = MAX(scales[c], fabsf(weights[row + c]));
    for (size_t c = 0; c < channels; c++)
        scales[c] = MAX(scales[c] / INT8_MAX, SMALLEST_SCALE);
    return scales;
}

static int add_int8_weights(graph *model, const node *layer, const float *scales, cnn_error *error)
{
    tensor real = model->tensors[layer->inputs[1]];
    size_t channels = node_channels(model, layer), count = shape_elements(&real.shape);
    int32_t *zeros = region_new(&model->memory, channels, sizeof *zeros, error);
    int index =
        add_derived_constant(model, layer->inputs[1], "int8", DTYPE_I8, real.shape, NULL, error);
    if (!zeros || index == NO_TENSOR)
        return NO_TENSOR;
    int axis = real.shape.rank - 1;
    if (layer->op == OP_DEPTHWISE && real.shape.dims[axis] == 1)
        axis--;
    model->tensors[index].quantisation = (quantisation){(int)channels, axis, scales, zeros};
    const float *weights = real.data;
    int8_t *levels = fresh_data(model, index);
    for (size_t row = 0; row < count; row += channels)
        for (size_t c = 0; c < channels; c++)
            levels[row + c] = (int8_t)rintf(weights[row + c] / scales[c]);
    return index;
}

/* The bias is in the units of the sum of products. */
static int add_int32_bias(graph *model, const node *layer, float input_scale, cnn_error *error)
{
    quantisation mapping = model->tensors[layer->inputs[1]].quantisation;
    const float *bias = model->tensors[layer->inputs[2]].data;
    float *scales = region_new(&model->memory, (size_t)mapping.count, sizeof *scales, error);
    int index = add_derived_constant(model, layer->inputs[2], "int32", DTYPE_I32,
                                     SHAPE(mapping.count), NULL, error);
    if (!scales || index == NO_TENSOR)
        return NO_TENSOR;
    for (int c = 0; c < mapping.count; c++) {
        scales[c] = input_scale * mapping.scales[c];
        element_set_real(DTYPE_I32, fresh_data(model, index), (size_t)c,
                         rint((double)bias[c] / scales[c]));
    }
    model->tensors[index].quantisation =
        (quantisation){mapping.count, 0, scales, mapping.zero_points};
    return index;
}

bool quantise_layer_weights(graph *model, node *layer, float input_scale, float output_scale,
                            cnn_error *error)
{
    const tensor *bias = layer->input_count > 2 ? &model->tensors[layer->inputs[2]] : NULL;
    range limits;
    float *scales = weight_scales(model, layer, error);
    if (!scales || (bias && !measure_constant(bias, &limits, error)))
        return false;
    size_t channels = node_channels(model, layer);
    for (size_t c = 0; c < channels; c++) {
        double magnitude = bias ? fabsf(((const float *)bias->data)[c]) : 0;
        double least = MAX(magnitude / LARGEST_BIAS, output_scale * SMALLEST_RATIO) / input_scale;
        scales[c] = MAX(scales[c], (float)least);
    }
    return node_set_input(model, layer, 1, add_int8_weights(model, layer, scales, error), error) &&
           (layer->input_count == 2 ||
            node_set_input(model, layer, 2, add_int32_bias(model, layer, input_scale, error),
                           error));
}

static int add_half_weights(graph *model, int index, cnn_error *error)
{
    tensor real = model->tensors[index];
    int compact = add_derived_constant(model, index, "float16", DTYPE_F16, real.shape, NULL, error);
    if (compact == NO_TENSOR)
        return NO_TENSOR;
    const float *weights = real.data;
    uint16_t *halves = fresh_data(model, compact);
    size_t count = shape_elements(&real.shape);
    for (size_t i = 0; i < count; i++) {
        halves[i] = half_from_float(weights[i]);
        if (isinf(half_to_float(halves[i])) && !isinf(weights[i])) {
            error_set(error, CNN_ERROR_UNSUPPORTED,
                      "'%s' holds %g, which is too large for float16; use --weights f32", real.name,
                      (double)weights[i]);
            return NO_TENSOR;
        }
    }
    return compact;
}

/* The float weights become the output of a new node, which serves all that read them. */
static bool append_dequantise(graph *model, const node *layer, dtype type, cnn_error *error)
{
    int real = layer->inputs[1], compact;
    if (type == DTYPE_F16) {
        compact = add_half_weights(model, real, error);
    } else {
        if (shape_elements(&model->tensors[real].shape) < FEWEST_INT8_WEIGHTS)
            return true;
        const float *scales = weight_scales(model, layer, error);
        compact = scales ? add_int8_weights(model, layer, scales, error) : NO_TENSOR;
    }
    model->tensors[real].data = NULL;
    return compact != NO_TENSOR &&
           graph_append_node(model, &(node){OP_DEQUANTISE, 1, &compact, real}, error);
}

bool quantise_weights(graph *model, dtype type, cnn_error *error)
{
    if (type != DTYPE_F16 && type != DTYPE_I8)
        return FAIL(error, CNN_ERROR_ARGUMENT, "weights cannot be narrowed to %s",
                    dtype_name(type));
    if (!pass_simplify(model, error))
        return false;
    int count;
    node *nodes = take_nodes(model, &count);
    bool ok = true;
    /* The new nodes go first: any node at all may read the weights. */
    for (int i = 0; ok && i < count; i++)
        ok = !node_is_float_layer(model, &nodes[i]) ||
             append_dequantise(model, &nodes[i], type, error);
    for (int i = 0; ok && i < count; i++)
        ok = graph_append_node(model, &nodes[i], error);
    free(nodes);
    return ok;
}
