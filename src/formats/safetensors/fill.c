/* Fills a net with the weights that its lines name. */
#include "formats/safetensors/fill.h"

#include "base/size.h"
#include "base/text.h"
#include "formats/safetensors/resnet.h"
#include "formats/safetensors/safetensors.h"

#include <stdlib.h>

#define PHONE_STEM "conv_stem.weight"

static const stored_tensor *find(const stored_tensor *item, const char *name, const char *part)
{
    size_t length = strlen(name);
    while (item &&
           (strncmp(item->name, name, length) != 0 || strcmp(item->name + length, part) != 0))
        item = item->next;
    return item;
}

static bool is_weight(const char *name)
{
    return text_ends_with(name, ".weight") || text_ends_with(name, ".bias") ||
           text_ends_with(name, ".running_mean") || text_ends_with(name, ".running_var");
}

/* A depthwise filter is [h, w, channels, 1], and a dense layer may be stored as a 1x1 filter. */
static bool fits(const stored_tensor *stored, const shape *own)
{
    int64_t last = own->dims[own->rank - 1];
    int64_t outputs = own->rank == 4 && last == 1 ? own->dims[2] : last;
    const shape *theirs = &stored->shape;
    return theirs->rank >= own->rank && theirs->dims[0] == outputs &&
           shape_elements(theirs) == shape_elements(own) &&
           (own->rank < 4 || theirs->dims[2] == own->dims[0]);
}

static bool fill_weights(graph *model, const stored_tensor *first, cnn_error *error)
{
    FOR_EACH (tensor, own, model->tensors, model->tensor_count) {
        if (!own->data || !is_weight(own->name))
            continue;
        const stored_tensor *stored = find(first, own->name, "");
        if (!stored || !fits(stored, &own->shape))
            return FAIL(error, CNN_ERROR_INVALID, "'%s' %s", own->name,
                        stored ? "has another shape than the net's" : "is missing");
        if (!safetensors_channels_last(stored, (float *)own->data, error))
            return false;
    }
    for (const stored_tensor *stored = first; stored; stored = stored->next)
        if (!text_ends_with(stored->name, ".num_batches_tracked") &&
            graph_find(model, stored->name) == NO_TENSOR)
            return FAIL(error, CNN_ERROR_INVALID, "'%s' has no place in the net", stored->name);
    return true;
}

static graph *fill_net(const net *design, const stored_tensor *first, cnn_error *error)
{
    net_request request = {.standardise = STANDARDISE_DATASET,
                           .mean = {IMAGENET_MEAN},
                           .deviation = {IMAGENET_DEVIATION}};
    const net_layer *last = &design->layers[design->layer_count - 1];
    const stored_tensor *head = find(first, last->stored[0], ".bias");
    if (head && head->shape.rank == 1 && head->data.size >= (size_t)head->shape.dims[0])
        request.classes = (int)MIN(head->shape.dims[0], MAX_NET_UNITS);
    graph *model = net_build(design, &request, error);
    if (model && fill_weights(model, first, error) &&
        graph_set_property(model, PROPERTY_NET, design->name, error)) {
        model->preprocessing.resize = RESIZE_CROP;
        return model;
    }
    graph_free(model);
    return NULL;
}

static graph *fill_any_builtin(const stored_tensor *first, const observer *watcher,
                               cnn_error *error)
{
    cnn_error tried = {0};
    for (int i = 0; net_builtin_name(i); i++) {
        net *design = net_load(net_builtin_name(i), error);
        bool has_names = design && net_names_weights(design);
        graph *model = has_names ? fill_net(design, first, error) : NULL;
        bool gives_up = !design || (has_names && error->status == CNN_ERROR_MEMORY);
        net_free(design);
        if (model)
            observer_notice(watcher, NOTICE_INFO,
                            "Taking the weights for timm's %s, with ImageNet's mean and std. Its "
                            "tf_ variant has the same weights' names, and would answer wrongly.",
                            net_builtin_name(i));
        if (model || gives_up)
            return model;
        if (has_names)
            error_append(&tried, "%s%s", *tried.message ? ", " : "", net_builtin_name(i));
    }
    error_set(error, CNN_ERROR_UNSUPPORTED,
              "a safetensors file holds weights but no graph, and these fit none of %s; write the "
              "net as text for --net, or export the model to ONNX",
              tried.message);
    return NULL;
}

graph *safetensors_model(bytes file, const net *design, const observer *watcher, cnn_error *error)
{
    region memory = {0};
    const stored_tensor *first;
    graph *model = NULL;
    if (safetensors_read(file, &memory, &first, error))
        model = design                        ? fill_net(design, first, error)
                : find(first, PHONE_STEM, "") ? fill_any_builtin(first, watcher, error)
                                              : resnet_read(file, error);
    region_free(&memory);
    return model;
}
