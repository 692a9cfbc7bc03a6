/* Gives a body the two ends of one of our classifiers. */
#include "train/transfer/complete.h"

#include "base/size.h"
#include "passes/edit.h"
#include "runtime/infer.h"

/* Applies `op` with a number for each channel, unless all are `neutral`. */
static bool put_arithmetic_in_front(graph *model, op_kind op, const char *name, const float *values,
                                    float neutral, cnn_error *error)
{
    int channels = model->preprocessing.channels, input = model->inputs[0];
    bool needed = false;
    for (int i = 0; i < channels; i++)
        needed |= values[i] != neutral;
    if (!needed)
        return true;
    const char *operand = region_format(&model->memory, error, "%s/by", name);
    return operand && put_in_front(model, op, name, model->tensors[input].shape,
                                   graph_add_constant(model, operand, DTYPE_F32, SHAPE(channels),
                                                      values, error),
                                   error);
}

/* The new input runs from 0 to 1. */
static bool add_front(graph *model, const pixel_range *range, cnn_error *error)
{
    preprocessing *steps = &model->preprocessing;
    float mean[3] = {0}, gain[3] = {0};
    for (int i = 0; i < steps->channels; i++) {
        mean[i] = range->mean[i] / UINT8_MAX;
        gain[i] = UINT8_MAX / range->deviation[i];
    }
    steps->known = true;
    for (size_t i = 0; i < COUNT_OF(steps->mean); i++) {
        steps->mean[i] = 0;
        steps->deviation[i] = UINT8_MAX;
    }
    return put_arithmetic_in_front(model, OP_MULTIPLY, "pixels/scale", gain, 1, error) &&
           put_arithmetic_in_front(model, OP_SUBTRACT, "pixels/centre", mean, 0, error) &&
           graph_rename(model, model->inputs[0], "input", error);
}

static int add_named(graph *model, op_kind op, const char *name, const int *inputs, int count,
                     attributes settings, cnn_error *error)
{
    int index = graph_add_node(model, op, name, inputs, count, &settings, error);
    return index != NO_TENSOR && graph_rename(model, index, name, error) ? index : NO_TENSOR;
}

static bool add_head(graph *model, int classes, cnn_error *error)
{
    int features = model->outputs[0];
    int weights =
        graph_add_constant(model, "logits/weights", DTYPE_F32,
                           SHAPE(model->tensors[features].shape.dims[1], classes), NULL, error);
    if (weights == NO_TENSOR)
        return false;
    int bias = graph_add_constant(model, "logits/bias", DTYPE_F32, SHAPE(classes), NULL, error);
    int logits = add_named(model, OP_DENSE, "logits", (int[]){features, weights, bias}, 3,
                           (attributes){0}, error);
    int softmax = add_named(model, OP_SOFTMAX, "softmax", &logits, 1, (attributes){0}, error);
    int output = add_named(model, OP_ARG_MAX, "output", &softmax, 1,
                           (attributes){.axis = 1, .type = DTYPE_I64}, error);
    model->output_count = 0;
    return output != NO_TENSOR && graph_mark_output(model, softmax, error) &&
           graph_mark_output(model, output, error);
}

graph *body_complete(const graph *body, const pixel_range *range, int classes, cnn_error *error)
{
    graph *model = graph_copy(body, true, error);
    if (model && add_front(model, range, error) && add_head(model, classes, error) &&
        infer_graph(model, error)) {
        model->label_count = model->property_count = 0;
        return model;
    }
    graph_free(model);
    return NULL;
}
