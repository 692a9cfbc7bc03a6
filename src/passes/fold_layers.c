/* Folds batch norm, arithmetic on channels and zero padding into the layers beside them. */
#include "base/size.h"
#include "ops/operands.h"
#include "passes/edit.h"
#include "passes/passes.h"

#include <stdlib.h>

enum {
    LARGEST_FOLDED_PADDING = 64,
    NORM_INPUTS = 5
};

/* What becomes of one channel: x * scale + shift. */
typedef struct line {
    double scale, shift;
} line;

/* Element `channel` of a float constant, or its only element. */
static double channel_value(const graph *model, int index, size_t channel)
{
    const tensor *item = &model->tensors[index];
    return ((const float *)item->data)[shape_elements(&item->shape) == 1 ? 0 : channel];
}

/* The channels of a float batch norm with constant statistics, else 0. */
static size_t norm_channels(const graph *model, const node *item)
{
    if (item->op != OP_BATCH_NORM || item->input_count != NORM_INPUTS ||
        is_quantised(&model->tensors[item->output]))
        return 0;
    const shape *first = &model->tensors[item->inputs[1]].shape;
    for (int k = 1; k < NORM_INPUTS; k++) {
        const tensor *values = &model->tensors[item->inputs[k]];
        if (!is_float_constant(values) || shape_elements(&values->shape) != shape_elements(first))
            return 0;
    }
    return shape_elements(first);
}

/* What the node does to a channel of its input number `variable`. */
static line line_of(const graph *model, const node *item, int variable, size_t channel)
{
    double value = channel_value(model, item->inputs[!variable], channel);
    switch (item->op) {
    case OP_ADD:
        return (line){1, value};
    case OP_SUBTRACT:
        return variable == 0 ? (line){1, -value} : (line){-1, value};
    case OP_MULTIPLY:
        return (line){value, 0};
    case OP_DIVIDE:
        return (line){1 / value, 0};
    default: {
        double offset = channel_value(model, item->inputs[2], channel);
        double mean = channel_value(model, item->inputs[3], channel);
        double variance = channel_value(model, item->inputs[4], channel);
        double scale = value / sqrt(variance + item->attributes.alpha);
        return (line){scale, offset - mean * scale};
    }
    }
}

/* Whether the node is a line in each channel of the layer's output, its input number `variable`. */
static bool is_linear(const graph *model, const node *item, int variable, const node *layer)
{
    size_t channels = node_channels(model, layer);
    if (item->op == OP_BATCH_NORM)
        return variable == 0 && norm_channels(model, item) == channels;
    bool arithmetic = item->op == OP_ADD || item->op == OP_SUBTRACT || item->op == OP_MULTIPLY ||
                      (item->op == OP_DIVIDE && variable == 0);
    if (!arithmetic || !node_is_complete(item) || is_quantised(&model->tensors[item->output]))
        return false;
    const tensor *values = &model->tensors[item->inputs[!variable]];
    const shape *form = &values->shape;
    /* A constant of higher rank would raise that of the result. */
    if (!is_float_constant(values) || form->rank > model->tensors[layer->inputs[1]].shape.rank)
        return false;
    size_t count = shape_elements(form);
    return count == 1 || (count == channels && (size_t)form->dims[form->rank - 1] == channels);
}

static bool is_finite(const graph *model, const node *item, int variable, size_t channels)
{
    for (size_t channel = 0; channel < channels; channel++) {
        line step = line_of(model, item, variable, channel);
        if (!isfinite((float)step.scale) || !isfinite((float)step.shift))
            return false;
    }
    return true;
}

/* `pending` has, for each layer, what is still to be applied to its channels, so that its weights
 * are rewritten once however many nodes it absorbs. */
typedef struct folder {
    graph *model;
    usage *uses;
    line **pending;
    region memory;
} folder;

static bool absorb(folder *work, node *item, int variable, cnn_error *error)
{
    graph *model = work->model;
    usage use = work->uses[item->inputs[variable]];
    if (use.producer == NO_NODE || use.readers != 1)
        return true;
    node *layer = &model->nodes[use.producer];
    if (!node_is_float_layer(model, layer) || !is_linear(model, item, variable, layer))
        return true;
    size_t channels = node_channels(model, layer);
    if (!is_finite(model, item, variable, channels))
        return true;
    bool first = !work->pending[use.producer];
    if (first)
        work->pending[use.producer] = region_new(&work->memory, channels, sizeof(line), error);
    line *lines = work->pending[use.producer];
    if (!lines)
        return false;
    for (size_t channel = 0; channel < channels; channel++) {
        line before = first ? (line){1, 0} : lines[channel];
        line step = line_of(model, item, variable, channel);
        lines[channel] = (line){before.scale * step.scale, before.shift * step.scale + step.shift};
    }
    layer->output = item->output;
    work->uses[item->output].producer = use.producer;
    node_remove(item);
    return true;
}

static bool scale_weights(graph *model, node *layer, const line *lines, cnn_error *error)
{
    size_t channels = node_channels(model, layer);
    bool changes = false;
    for (size_t channel = 0; channel < channels; channel++)
        changes = changes || lines[channel].scale != 1;
    if (!changes)
        return true;
    tensor old = model->tensors[layer->inputs[1]];
    int index = add_derived_constant(model, layer->inputs[1], "folded", DTYPE_F32, old.shape,
                                     old.data, error);
    if (index == NO_TENSOR)
        return false;
    float *weights = fresh_data(model, index);
    size_t count = shape_elements(&old.shape);
    for (size_t row = 0; row < count; row += channels)
        for (size_t channel = 0; channel < channels; channel++)
            weights[row + channel] = (float)(weights[row + channel] * lines[channel].scale);
    return node_set_input(model, layer, 1, index, error);
}

static bool shift_bias(graph *model, node *layer, const line *lines, cnn_error *error)
{
    size_t channels = node_channels(model, layer);
    const void *old = layer->input_count > 2 ? model->tensors[layer->inputs[2]].data : NULL;
    int index = add_derived_constant(model, layer->output, "bias", DTYPE_F32,
                                     SHAPE((int64_t)channels), old, error);
    if (index == NO_TENSOR)
        return false;
    float *bias = fresh_data(model, index);
    for (size_t channel = 0; channel < channels; channel++)
        bias[channel] = (float)(bias[channel] * lines[channel].scale + lines[channel].shift);
    return node_set_input(model, layer, 2, index, error);
}

/* A max-pool ignores its padding, which comes to the same as zeros where no input is below them. */
static bool pools_alike(const folder *work, const node *pad, const window *padded)
{
    return node_is_never_negative(usage_producer(work->uses, work->model->nodes, pad->inputs[0])) &&
           !is_quantised(&work->model->tensors[pad->inputs[0]]) &&
           window_always_meets_image(padded);
}

static void absorb_padding(const folder *work, node *layer)
{
    const node *pad = usage_producer(work->uses, work->model->nodes, layer->inputs[0]);
    window padded = layer->attributes.window;
    if (!pad || padded.padding != PADDING_VALID || pad->attributes.alpha != 0 ||
        !node_is_border(work->model, pad, LARGEST_FOLDED_PADDING, &padded) ||
        (layer->op == OP_MAX_POOL && !pools_alike(work, pad, &padded)))
        return;
    padded.padding = PADDING_EXPLICIT;
    layer->attributes.window = padded;
    layer->inputs[0] = pad->inputs[0];
}

static bool fold_into_layers(graph *model, cnn_error *error)
{
    folder work = {model, usage_of(model, error)};
    work.pending =
        (line **)region_new(&work.memory, (size_t)model->node_count, sizeof(line *), error);
    bool ok = work.uses && work.pending;
    for (int i = 0; ok && i < model->node_count; i++) {
        node *item = &model->nodes[i];
        if (op_convolves(item->op) || item->op == OP_MAX_POOL)
            absorb_padding(&work, item);
        for (int k = 0; ok && k < MIN(item->input_count, 2) && item->output != NO_TENSOR; k++)
            ok = absorb(&work, item, k, error);
    }
    for (int i = 0; ok && i < model->node_count; i++)
        ok = !work.pending[i] || (scale_weights(model, &model->nodes[i], work.pending[i], error) &&
                                  shift_bias(model, &model->nodes[i], work.pending[i], error));
    free(work.uses);
    region_free(&work.memory);
    return ok && pass_prune(model, error);
}

static bool append_decomposed(graph *model, const node *norm, cnn_error *error)
{
    size_t channels = norm_channels(model, norm);
    shape form = SHAPE((int64_t)channels);
    int scale = add_derived_constant(model, norm->output, "scale", DTYPE_F32, form, NULL, error);
    int shift = add_derived_constant(model, norm->output, "shift", DTYPE_F32, form, NULL, error);
    const char *name = derived_name(model, norm->output, "scaled", error);
    if (scale == NO_TENSOR || shift == NO_TENSOR || !name)
        return false;
    for (size_t channel = 0; channel < channels; channel++) {
        line step = line_of(model, norm, 0, channel);
        ((float *)fresh_data(model, scale))[channel] = (float)step.scale;
        ((float *)fresh_data(model, shift))[channel] = (float)step.shift;
    }
    int scaled =
        graph_add_node(model, OP_MULTIPLY, name, (int[]){norm->inputs[0], scale}, 2, NULL, error);
    return scaled != NO_TENSOR &&
           graph_append_node(model, &(node){OP_ADD, 2, (int[]){scaled, shift}, norm->output},
                             error);
}

static bool decompose_norms(graph *model, cnn_error *error)
{
    int count;
    node *nodes = take_nodes(model, &count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = norm_channels(model, &nodes[i]) ? append_decomposed(model, &nodes[i], error)
                                             : graph_append_node(model, &nodes[i], error);
    free(nodes);
    return ok && pass_prune(model, error);
}

bool pass_fold_layers(graph *model, cnn_error *error)
{
    return fold_into_layers(model, error) && decompose_norms(model, error);
}
