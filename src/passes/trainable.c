/* Fits a graph to training: to a backward pass, and to images of another size. */
#include "base/size.h"
#include "ops/op.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <stdlib.h>

/* Replaces an input by a copy, and returns its values. */
static float *copy_input(graph *model, node *item, int which, const char *role, cnn_error *error)
{
    tensor shared = model->tensors[item->inputs[which]];
    int own = add_derived_constant(model, item->output, role, DTYPE_F32, shared.shape, shared.data,
                                   error);
    return node_set_input(model, item, which, own, error) ? fresh_data(model, own) : NULL;
}

/* Converters merge equal constants, such as biases of zero. */
static bool unshare_weights(graph *model, node *item, const usage *uses, cnn_error *error)
{
    for (int i = 1; i < item->input_count && i <= op_of(item->op)->last_parameter; i++) {
        int index = item->inputs[i];
        if (is_float_constant(&model->tensors[index]) && uses[index].readers > 1 &&
            !copy_input(model, item, i, i == 1 ? "weights" : "bias", error))
            return false;
    }
    return true;
}

/* Keras writes the hard sigmoid with one. */
static bool replace_division(graph *model, node *item, cnn_error *error)
{
    if (item->op != OP_DIVIDE || !node_is_complete(item) ||
        !is_float_constant(&model->tensors[item->inputs[1]]))
        return true;
    size_t count = shape_elements(&model->tensors[item->inputs[1]].shape);
    float *values = copy_input(model, item, 1, "reciprocal", error);
    for (size_t i = 0; values && i < count; i++)
        values[i] = 1 / values[i];
    item->op = OP_MULTIPLY;
    return values != NULL;
}

bool pass_make_trainable(graph *model, cnn_error *error)
{
    usage *uses = usage_of(model, error);
    bool ok = uses != NULL;
    FOR_EACH (node, item, model->nodes, model->node_count)
        ok =
            ok && unshare_weights(model, item, uses, error) && replace_division(model, item, error);
    free(uses);
    return ok && pass_prune(model, error);
}

/* The max-pool that covers the last feature map, or NULL. */
static node *global_max_pool(graph *model)
{
    node *last = &model->nodes[model->node_count - 1];
    while (last > model->nodes && last->op != OP_MAX_POOL &&
           model->tensors[last->inputs[0]].shape.rank != 4)
        last--;
    while (last > model->nodes && op_only_reshapes(last->op))
        last--;
    return last->op == OP_MAX_POOL && tensor_is_vector(model, last->output) &&
                   last->attributes.window.padding == PADDING_VALID
               ? last
               : NULL;
}

bool pass_set_image_size(graph *model, int height, int width, cnn_error *error)
{
    preprocessing *steps = &model->preprocessing;
    if (height == steps->height && width == steps->width)
        return true;
    size_t features = tensor_width(model, model->outputs[0]);
    model->tensors[model->inputs[0]].shape = SHAPE(UNKNOWN, height, width, steps->channels);
    /* A reshape to the old size may take the difference for more pictures. */
    feed picture = {model->inputs[0], SHAPE(1, height, width, steps->channels)};
    region memory = {0};
    node *widest = global_max_pool(model);
    const tensor *tensors =
        widest
            ? infer_tensors(model, &(plan_request){&picture, widest->inputs, 1, 1}, &memory, error)
            : NULL;
    for (int axis = 0; tensors && axis < 2; axis++)
        widest->attributes.window.size[axis] = widest->attributes.window.stride[axis] =
            (int32_t)tensors[widest->inputs[0]].shape.dims[axis + 1];
    tensors = infer_tensors(model, &(plan_request){&picture, model->outputs, 1, 1}, &memory, error);
    bool fits = tensors && shape_elements(&tensors[model->outputs[0]].shape) == features;
    region_free(&memory);
    if (!tensors && error->status == CNN_ERROR_MEMORY)
        return false;
    if (!fits)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "its layers were made for %dx%d pictures, and do not fit --size %dx%d",
                    steps->height, steps->width, height, width);
    steps->height = height;
    steps->width = width;
    return infer_graph(model, error);
}

bool takes_image_size(const graph *model, int height, int width)
{
    cnn_error unused;
    graph *trial = graph_copy(model, false, &unused);
    bool fits = trial && pass_set_image_size(trial, height, width, &unused);
    graph_free(trial);
    return fits;
}
