/* Finds a classifier's features and cuts it off there, and gives that body a new input and head. */
#include "train/transfer/body.h"

#include "base/size.h"
#include "formats/model_io.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <stdlib.h>

enum {
    MOST_TAPS = 8,
    MOST_TAPPED_PICTURES = 20000,
    MOST_TAPPED_CLASSES = 128,
};

static bool is_conv_or_dense(op_kind op)
{
    return op == OP_CONV || op == OP_DENSE;
}

static bool is_pool(op_kind op)
{
    return op == OP_MEAN || op == OP_AVERAGE_POOL || op == OP_MAX_POOL || op == OP_REDUCE_MAX;
}

/* Linear layers in a row add nothing that one new layer could not learn, so they all go. So does a
 * narrower hidden layer after a global pool: it was made for the old classes. */
static int find_features(const graph *model, const usage *uses, const node *last_layer)
{
    int features = last_layer->inputs[0];
    const node *item;
    while ((item = usage_producer(uses, model->nodes, features)) &&
           (op_only_reshapes(item->op) ||
            (is_conv_or_dense(item->op) && tensor_is_vector(model, item->output))))
        features = item->inputs[0];
    for (int at = features;
         tensor_is_vector(model, at) && (item = usage_producer(uses, model->nodes, at));
         at = item->inputs[0])
        if (is_pool(item->op))
            return tensor_width(model, at) > tensor_width(model, features) ? at : features;
    return features;
}

static int add_with_integers(graph *model, op_kind op, const char *name, int x,
                             const int32_t *values, int count, cnn_error *error)
{
    int operand = add_derived_constant(model, x, name, DTYPE_I32, SHAPE(count), values, error);
    return graph_add_node(model, op, name, (int[]){x, operand}, 2, NULL, error);
}

/* A model that was published for fine-tuning has lost its head already: its last convolution is
 * followed by more than a softmax or a change of shape, or keeps a height and width. */
static bool has_head(const graph *model, const node *last_layer)
{
    const node *origin = origin_of(model, model->outputs[0]);
    return last_layer->op == OP_DENSE || !origin || origin->op == OP_SOFTMAX ||
           origin->op == OP_SIGMOID ||
           (origin == last_layer && tensor_is_vector(model, origin->output));
}

/* An average pool that covers its input becomes a mean, which suits any size. */
static int add_feature_vector(graph *model, const usage *uses, const node *last_layer,
                              cnn_error *error)
{
    bool headed = has_head(model, last_layer);
    int x = headed ? find_features(model, uses, last_layer) : model->outputs[0];
    const node *item = usage_producer(uses, model->nodes, x);
    const shape *before = item ? &model->tensors[item->inputs[0]].shape : NULL;
    bool covers = item && item->op == OP_AVERAGE_POOL && tensor_is_vector(model, x) &&
                  item->attributes.window.padding == PADDING_VALID &&
                  item->attributes.window.size[0] == before->dims[1] &&
                  item->attributes.window.size[1] == before->dims[2];
    /* SqueezeNet and its like classify every place, and pool afterwards. */
    if (covers || (!tensor_is_vector(model, headed ? last_layer->output : x) &&
                   model->tensors[x].shape.rank == 4))
        return add_with_integers(model, OP_MEAN, "global_pool", covers ? item->inputs[0] : x,
                                 (int32_t[]){1, 2}, 2, error);
    if (model->tensors[x].shape.rank == 2)
        return x;
    return add_with_integers(model, OP_RESHAPE, "flatten", x,
                             (int32_t[]){-1, (int32_t)tensor_width(model, x)}, 2, error);
}

static const node *last_layer_of(const graph *model)
{
    for (int i = model->node_count; i-- > 0;)
        if (is_conv_or_dense(model->nodes[i].op))
            return &model->nodes[i];
    return NULL;
}

static bool cut_head(graph *model, cnn_error *error)
{
    const node *last_layer = last_layer_of(model);
    if (last_layer) {
        usage *uses = usage_of(model, error);
        int features = uses ? add_feature_vector(model, uses, last_layer, error) : NO_TENSOR;
        free(uses);
        if (features == NO_TENSOR || !pass_cut(model, NULL, 0, &features, 1, error))
            return false;
    }
    return last_layer_of(model) ||
           FAIL(error, CNN_ERROR_UNSUPPORTED,
                "the model has no layer before its last one, so there is nothing to start from");
}

static bool check_float(graph *model, cnn_error *error)
{
    if (computes_in_integers(model))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the model computes in integers, and only a float one can be trained "
                    "further; use the model that it was quantised from");
    tensor *input = &model->tensors[model->inputs[0]];
    /* A float model that takes bytes converts them itself. */
    if (input->type == DTYPE_U8) {
        input->type = DTYPE_F32;
        model->preprocessing = (preprocessing){.known = true, .deviation = {1, 1, 1}};
    }
    return input->type == DTYPE_F32 ||
           FAIL(error, CNN_ERROR_UNSUPPORTED, "the input '%s' is %s, not a float32 picture",
                input->name, dtype_name(input->type));
}

static bool take_pictures(graph *model, cnn_error *error)
{
    shape form;
    picture_layout layout;
    bool guessed;
    preprocessing *steps = &model->preprocessing;
    if (!likely_input_shape(model, 0, &form, &guessed, error))
        return false;
    if (form.rank < 2 || !layout_of_shape(&form, steps, &layout) || form.dims[0] != layout.batch)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the input '%s' has the shape %s, which is not that of a batch of pictures",
                    model->tensors[model->inputs[0]].name, shape_format(&form).text);
    steps->height = layout.height;
    steps->width = layout.width;
    steps->channels = layout.channels;
    shape pictures = SHAPE(UNKNOWN, layout.height, layout.width, layout.channels);
    form.dims[0] = UNKNOWN;
    if (!pass_set_input_shape(model, 0, form, error))
        return false;
    if (!layout.channels_first)
        return pass_set_input_shape(model, 0, pictures, error);
    int order = graph_add_constant(model, "channels_first/order", DTYPE_I32, SHAPE(4),
                                   (int32_t[]){0, 3, 1, 2}, error);
    return put_in_front(model, OP_TRANSPOSE, "channels_first", pictures, order, error);
}

bool body_extract(graph *model, cnn_error *error)
{
    int scores = scores_tensor(model);
    if (scores == NO_TENSOR)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the model has no output");
    if (!pass_cut(model, NULL, 0, &scores, 1, error) || !pass_optimise(model, error) ||
        !pass_cut(model, NULL, 0, NULL, 0, error))
        return false;
    if (model->input_count != 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "a classifier needs one input, the picture, and this model needs %d",
                    model->input_count);
    /* With the input's size known, more folds away. */
    return check_float(model, error) && take_pictures(model, error) &&
           pass_optimise(model, error) && pass_make_trainable(model, error) &&
           infer_graph(model, error) && cut_head(model, error) && infer_graph(model, error);
}

/* The node that ends the residual block whose sum is node `index`, or NO_NODE if it is no such sum.
 */
static int block_end(const graph *model, int index)
{
    const node *sum = &model->nodes[index];
    if (sum->op != OP_ADD || sum->input_count != 2 || tensor_is_vector(model, sum->output))
        return NO_NODE;
    for (int i = 0; i < 2; i++) {
        const tensor *branch = &model->tensors[sum->inputs[i]];
        if (branch->data || branch->shape.rank != 4 || tensor_is_vector(model, sum->inputs[i]))
            return NO_NODE;
    }
    return index + (index + 1 < model->node_count && sum[1].op == OP_RELU);
}

/* With too many blocks, only the last of each size and width counts. */
static int choose_taps(const graph *body, int ends[MOST_TAPS])
{
    int blocks = 0, count = 0;
    for (int i = 0; i < body->node_count; i++)
        blocks += block_end(body, i) != NO_NODE;
    for (int i = 0; i < body->node_count; i++) {
        int end = block_end(body, i);
        if (end == NO_NODE)
            continue;
        count -= count == MOST_TAPS ||
                 (count && blocks > MOST_TAPS &&
                  shape_equal(&body->tensors[body->nodes[ends[count - 1]].output].shape,
                              &body->tensors[body->nodes[end].output].shape));
        ends[count++] = end;
    }
    /* The features are the mean of the last block already. */
    const node *last = &body->nodes[body->node_count - 1];
    for (; last > body->nodes && op_only_reshapes(last->op);)
        last--;
    if (last->op == OP_CONCAT)
        return 0;
    return count -
           (count && last->op == OP_MEAN && last->inputs[0] == body->nodes[ends[count - 1]].output);
}

bool body_tap_blocks(graph *body, size_t pictures, int classes, cnn_error *error)
{
    int ends[MOST_TAPS], means[MOST_TAPS + 1], count = choose_taps(body, ends), made = 0, total;
    if (count == 0 || pictures > MOST_TAPPED_PICTURES || classes > MOST_TAPPED_CLASSES)
        return true;
    node *nodes = take_nodes(body, &total);
    bool ok = true;
    for (int i = 0; ok && i < total; i++) {
        ok = graph_append_node(body, &nodes[i], error);
        if (ok && made < count && ends[made] == i)
            means[made++] = add_with_integers(body, OP_MEAN, "block_mean", nodes[i].output,
                                              (int32_t[]){1, 2}, 2, error);
    }
    free(nodes);
    means[made] = body->outputs[0];
    body->outputs[0] = ok ? graph_add_node(body, OP_CONCAT, "features", means, made + 1,
                                           &(attributes){.axis = 1}, error)
                          : NO_TENSOR;
    return body->outputs[0] != NO_TENSOR && infer_graph(body, error);
}

pixel_range body_range(const graph *body)
{
    const preprocessing *steps = &body->preprocessing;
    pixel_range range = {.deviation = {UINT8_MAX, UINT8_MAX, UINT8_MAX}};
    if (steps->known) {
        memcpy(range.mean, steps->mean, sizeof range.mean);
        memcpy(range.deviation, steps->deviation, sizeof range.deviation);
    }
    return range;
}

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
