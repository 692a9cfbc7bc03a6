/* The shapes, parameters and FLOPs of a net's layers. */
#include "graph/net_words.h"

#define MISTAKE(error, ...) FAIL(error, CNN_ERROR_INVALID, __VA_ARGS__)

bool net_complete_request(const net *design, const net_request *request, net_request *complete,
                          cnn_error *error)
{
    *complete = *request;
    if (!request->height || !request->width) {
        complete->height = design->height;
        complete->width = design->width;
    }
    if (!request->channels)
        complete->channels = design->channels ? design->channels : 3;
    if (!request->classes)
        complete->classes = design->classes;
    if (complete->height < 1 || complete->width < 1)
        return MISTAKE(error, "%s: the size is unknown; start the net with 'input 64x64x3' or such",
                       design->name);
    if (complete->height > MAX_NET_SIDE || complete->width > MAX_NET_SIDE)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "an input is at most %d pixels a side",
                    MAX_NET_SIDE);
    if (complete->channels != 1 && complete->channels != 3)
        return FAIL(error, CNN_ERROR_ARGUMENT, "an input has 1 channel or 3");
    if (complete->classes < 1 || complete->classes > MAX_NET_UNITS)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a net has 1 to %d classes", MAX_NET_UNITS);
    return true;
}

static bool slide(const net_layer *layer, shape *form, cnn_error *error)
{
    const window *frame = &layer->window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t side = form->dims[axis], stride = frame->stride[axis];
        int64_t reach = (int64_t)(frame->size[axis] - 1) * frame->dilation[axis] + 1;
        if (frame->before[axis] >= reach)
            return MISTAKE(error, "the padding must be smaller than the window");
        int64_t room = frame->padding == PADDING_SAME
                           ? side - 1
                           : side + frame->before[axis] + frame->after[axis] - reach;
        if (room < 0)
            return MISTAKE(error, "a window of %lld does not fit in a side of %lld pixels",
                           (long long)reach, (long long)side);
        form->dims[axis] = room / stride + 1;
    }
    return true;
}

/* Each output element is a sum over `fan_in` inputs. */
static bool count_weights(const net_layer *layer, double fan_in, layer_cost *cost, cnn_error *error)
{
    double units = (double)cost->output.dims[cost->output.rank - 1];
    if (fan_in * units > MAX_ELEMENTS)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the layer would have %.0f weights, and the limit is %d; pool before it, or "
                    "use a smaller size",
                    fan_in * units, MAX_ELEMENTS);
    cost->parameters = layer->kind == LAYER_WHITEN
                           ? 0
                           : (uint64_t)((fan_in + (layer->batch_norm ? 2 : 1)) * units);
    cost->flops = 2 * fan_in * (double)shape_elements(&cost->output);
    return true;
}

static bool measure_layer(const net_layer *layer, const shape *input, int classes, layer_cost *cost,
                          cnn_error *error)
{
    *cost = (layer_cost){.output = *input};
    if (layer->kind == LAYER_DENSE) {
        cost->output = SHAPE(layer->units == UNITS_OF_CLASSES ? classes : layer->units);
        return count_weights(layer, (double)shape_elements(input), cost, error);
    }
    if (layer->kind >= LAYER_DROPOUT && layer->kind != LAYER_EXCITE)
        return true;
    if (input->rank != 3)
        return MISTAKE(error, "'%s' needs an image, so it cannot follow dense or globalpool",
                       layer_word(layer->kind));
    if (layer->kind == LAYER_EXCITE) {
        uint64_t channels = (uint64_t)input->dims[2], units = (uint64_t)layer->units;
        cost->parameters = 2 * channels * units + channels + units;
        cost->flops = 4 * (double)(channels * units);
        return shape_check(&SHAPE(input->dims[2], layer->units), error);
    }
    if (layer->kind == LAYER_GLOBAL_POOL) {
        cost->output = SHAPE(input->dims[2]);
        return true;
    }
    double fan_in = (double)layer->window.size[0] * layer->window.size[1];
    if (layer->kind == LAYER_CONV || layer->kind == LAYER_WHITEN) {
        fan_in *= (double)input->dims[2];
        cost->output.dims[2] = layer->kind == LAYER_CONV ? layer->units : 2 * (int64_t)fan_in;
    }
    return slide(layer, &cost->output, error) && shape_check(&cost->output, error) &&
           (layer_is_pool(layer->kind) || count_weights(layer, fan_in, cost, error));
}

/* `other` is the block's input in the main branch, and the main branch's result in the shortcut. */
static bool follow_branches(layer_kind kind, shape *current, shape *other, cnn_error *error)
{
    shape before = *current;
    if (kind == LAYER_SHORTCUT)
        *current = *other;
    if (kind == LAYER_SHORTCUT || kind == LAYER_RESIDUAL)
        *other = before;
    if (kind == LAYER_END && !shape_equal(current, other))
        return MISTAKE(error,
                       "the block's branches give %s and %s, which cannot be added; give it a "
                       "shortcut with a 1x1 conv of the same channels and stride",
                       shape_format(current).text, shape_format(other).text);
    return true;
}

bool net_measure(const net *design, const net_request *request, layer_cost *layers,
                 layer_cost *total, cnn_error *error)
{
    net_request sizes;
    if (!net_complete_request(design, request, &sizes, error))
        return false;
    *total = (layer_cost){.output = SHAPE(sizes.height, sizes.width, sizes.channels)};
    shape other = total->output;
    for (int i = 0; i < design->layer_count; i++) {
        const net_layer *layer = &design->layers[i];
        layer_cost cost;
        if (!follow_branches(layer->kind, &total->output, &other, error) ||
            !measure_layer(layer, &total->output, sizes.classes, &cost, error))
            return FAIL_IN(error, "%s, line %d", design->name, layer->line);
        total->output = cost.output;
        total->parameters += cost.parameters;
        total->flops += cost.flops;
        if (layers)
            layers[i] = cost;
    }
    if (total->output.dims[0] != sizes.classes)
        return MISTAKE(error,
                       "%s, line %d: the last layer has %lld units for %d classes; write 'dense "
                       "classes'",
                       design->name, design->layers[design->layer_count - 1].line,
                       (long long)total->output.dims[0], sizes.classes);
    return true;
}
