/* Gives int8 weights one scale where runtimes cannot be trusted with one for each channel. */
#include "formats/targets/lower.h"

#include "base/size.h"
#include "formats/targets/lowering.h"
#include "ops/operands.h"
#include "passes/quantise_constants.h"

#include <math.h>

/* Scales within this factor of the largest lose at most one bit by sharing it. */
#define ALIKE 0.5F
/* A bias is divided by its channel's factor, and must still fit the float16 of a GPU. */
#define LEAST_FACTOR 0x1p-8F

/* Whether these are symmetric int8 weights of the layer, with a scale for each output channel. */
static bool has_channel_scales(const graph *model, const node *layer, const tensor *weights)
{
    const quantisation *mapping = &weights->quantisation;
    int rank = layer->op == OP_DENSE ? 2 : 4, first = layer->op == OP_DEPTHWISE ? 2 : rank - 1;
    if (!weights->data || weights->type != DTYPE_I8 || weights->shape.rank != rank ||
        mapping->count < 2 || mapping->axis < first ||
        (size_t)mapping->count != shape_product(&weights->shape, first, rank))
        return false;
    for (int c = 0; c < mapping->count; c++)
        if (mapping->zero_points[c] != 0)
            return false;
    const tensor *bias = layer->input_count > 2 ? &model->tensors[layer->inputs[2]] : NULL;
    return !bias || (bias->data && shape_elements(&bias->shape) == (size_t)mapping->count);
}

static float largest_scale(const quantisation *mapping)
{
    float largest = 0;
    for (int c = 0; c < mapping->count; c++)
        largest = MAX(largest, mapping->scales[c]);
    return largest;
}

/* A copy of an integer constant with one scale, in which channel c of the last axes is multiplied
 * by ratios[c]. */
static int add_rescaled(graph *model, int index, const float *ratios, size_t channels, float scale,
                        cnn_error *error)
{
    tensor old = model->tensors[index];
    int copy = add_derived_constant(model, index, "one_scale", old.type, old.shape, NULL, error);
    if (copy == NO_TENSOR ||
        !quantisation_new(model, scale, 0, &model->tensors[copy].quantisation, error))
        return NO_TENSOR;
    void *levels = fresh_data(model, copy);
    for (size_t row = 0, count = shape_elements(&old.shape); row < count; row += channels)
        for (size_t c = 0; c < channels; c++)
            element_set_real(old.type, levels, row + c,
                             rint(element_real(old.type, old.data, row + c) * ratios[c]));
    return copy;
}

/* The layer's output has one scale anyway, so the channels with small weights lose little. */
static bool lower_integer_dense(graph *model, node *layer, cnn_error *error)
{
    quantisation mapping = model->tensors[layer->inputs[1]].quantisation;
    size_t channels = (size_t)mapping.count;
    float scale = largest_scale(&mapping);
    float bias_scale = scale * model->tensors[layer->inputs[0]].quantisation.scales[0];
    float *ratios = region_new(&model->memory, channels, sizeof *ratios, error);
    if (!ratios)
        return false;
    for (size_t c = 0; c < channels; c++)
        ratios[c] = mapping.scales[c] / scale;
    for (int k = 1; k < layer->input_count; k++)
        if (!node_set_input(model, layer, k,
                            add_rescaled(model, layer->inputs[k], ratios, channels,
                                         k == 1 ? scale : bias_scale, error),
                            error))
            return false;
    return graph_append_node(model, layer, error);
}

static bool divide_bias(graph *model, node *layer, const float *factors, cnn_error *error)
{
    if (layer->input_count < 3)
        return true;
    tensor old = model->tensors[layer->inputs[2]];
    int bias = add_derived_constant(model, layer->inputs[2], "unscaled", DTYPE_F32, old.shape,
                                    old.data, error);
    for (size_t c = 0; bias != NO_TENSOR && c < shape_elements(&old.shape); c++)
        ((float *)fresh_data(model, bias))[c] /= factors[c];
    return node_set_input(model, layer, 2, bias, error);
}

/* Appends the layer, and a multiplication that makes its output. */
static bool append_with_factors(graph *model, node *layer, const float *factors, int channels,
                                cnn_error *error)
{
    int output = layer->output;
    const char *name = derived_name(model, output, "unscaled", error);
    if (!name || !divide_bias(model, layer, factors, error))
        return false;
    int inputs[2] = {graph_add_node(model, layer->op, name, layer->inputs, layer->input_count,
                                    &layer->attributes, error)};
    inputs[1] =
        add_derived_constant(model, output, "factors", DTYPE_F32, SHAPE(channels), factors, error);
    return inputs[0] != NO_TENSOR && inputs[1] != NO_TENSOR &&
           graph_append_node(model, &(node){OP_MULTIPLY, 2, inputs, output}, error);
}

/* A float layer whose weights are the DEQUANTISE of `stored`. Unless their scales are alike, the
 * weights keep their levels, and each channel's result is multiplied by what its scale lacks. */
static bool lower_float_layer(graph *model, node *layer, int stored, cnn_error *error)
{
    quantisation mapping = model->tensors[stored].quantisation;
    size_t channels = (size_t)mapping.count;
    float scale = largest_scale(&mapping);
    float *factors = region_new(&model->memory, 2 * channels, sizeof *factors, error);
    const char *name = derived_name(model, layer->inputs[1], "float", error);
    if (!factors || !name)
        return false;
    bool alike = true;
    for (size_t c = 0; c < channels; c++)
        alike &= mapping.scales[c] >= ALIKE * scale;
    float *ratios = factors + channels;
    for (size_t c = 0; c < channels; c++) {
        factors[c] = alike ? 1 : MAX(mapping.scales[c] / scale, LEAST_FACTOR);
        ratios[c] = mapping.scales[c] / scale / factors[c];
    }
    int levels = add_rescaled(model, stored, ratios, channels, scale, error);
    return node_set_input(model, layer, 1,
                          graph_add_node(model, OP_DEQUANTISE, name, &levels, 1, NULL, error),
                          error) &&
           (alike ? graph_append_node(model, layer, error)
                  : append_with_factors(model, layer, factors, mapping.count, error));
}

static bool lower_layer(lowering *work, node *layer)
{
    if (!op_has(layer->op, TRAIT_HAS_WEIGHTS) || !node_is_complete(layer))
        return lowering_append(work, layer);
    graph *model = work->build.model;
    cnn_error *error = work->build.error;
    const node *source = lowering_producer(work, layer->inputs[1]);
    const tensor *all = model->tensors;
    bool in_integers = all[layer->inputs[0]].quantisation.count == 1;
    dtype bias_type = in_integers ? DTYPE_I32 : DTYPE_F32;
    if (layer->input_count > 2 && all[layer->inputs[2]].type != bias_type)
        return graph_append_node(model, layer, error);
    if (in_integers && layer->op == OP_DENSE &&
        has_channel_scales(model, layer, &all[layer->inputs[1]]))
        return lower_integer_dense(model, layer, error);
    if (!in_integers && source && source->op == OP_DEQUANTISE && node_is_complete(source) &&
        !is_quantised(&all[layer->output]) &&
        has_channel_scales(model, layer, &all[source->inputs[0]]))
        return lower_float_layer(model, layer, source->inputs[0], error);
    return graph_append_node(model, layer, error);
}

bool target_lower_scales(graph *model, cnn_error *error)
{
    return lowering_walk(model, lower_layer, NULL, error);
}
