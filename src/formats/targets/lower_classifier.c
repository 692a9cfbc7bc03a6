/* Fits a classifier to a runtime that prepares the picture and reads the scores by itself.
 * Functions that return an int give a tensor, or NO_TENSOR with the error set. */
#include "formats/targets/lower.h"

#include "formats/model_io.h"
#include "graph/builder.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <math.h>
#include <stdlib.h>

enum {
    RGB = 3
};

/* ITU-R BT.601, as when a picture is turned gray for training. */
static const float luma[RGB] = {0.299F, 0.587F, 0.114F};

static int add_reshape(graph_builder *build, int x, shape form)
{
    int32_t dims[MAX_RANK];
    for (int axis = 0; axis < form.rank; axis++)
        dims[axis] = (int32_t)form.dims[axis];
    int inputs[] = {x, build_constant(build, "/shape", DTYPE_I32, SHAPE(form.rank), dims)};
    return build_named(build, "/reshaped", OP_RESHAPE, inputs, 2, NULL);
}

static bool has_one_range(const preprocessing *pixels)
{
    return target_has_one_range(pixels->mean, pixels->deviation, pixels->channels);
}

static bool has_colours_as_given(const preprocessing *pixels)
{
    return pixels->channels == RGB && !pixels->bgr && has_one_range(pixels);
}

/* A 1x1 convolution from RGB in the range of `given` to what the model was `trained` on. */
static int add_colour_mix(graph_builder *build, int x, const preprocessing *given,
                          const preprocessing *trained)
{
    int outputs = trained->channels;
    float filter[RGB * RGB] = {0}, bias[RGB] = {0};
    for (int to = 0; to < outputs; to++) {
        float gain = given->deviation[0] / trained->deviation[to];
        int colour = trained->bgr ? RGB - 1 - to : to;
        for (int from = 0; from < RGB; from++)
            filter[from * outputs + to] =
                gain * (outputs == 1 ? luma[from] : (float)(from == colour));
        bias[to] = (given->mean[0] - trained->mean[to]) / trained->deviation[to];
    }
    int inputs[] = {x, build_constant(build, "/mix", DTYPE_F32, SHAPE(1, 1, RGB, outputs), filter),
                    build_constant(build, "/offset", DTYPE_F32, SHAPE(outputs), bias)};
    attributes settings = {.window = {.stride = {1, 1}, .dilation = {1, 1}}};
    return build_named(build, "/colours", OP_CONV, inputs, 3, &settings);
}

/* Appends the nodes that compute the old input from a new one. */
static bool add_front(graph *model, const picture_layout *layout, cnn_error *error)
{
    int inner = model->inputs[0];
    tensor old = model->tensors[inner];
    const preprocessing trained = model->preprocessing;
    preprocessing *given = &model->preprocessing;
    bool keeps_range = has_one_range(&trained);
    given->channels = RGB;
    given->bgr = false;
    for (int c = 0; c < RGB; c++) {
        given->mean[c] = keeps_range ? trained.mean[0] : 0;
        given->deviation[c] = keeps_range ? trained.deviation[0] : UINT8_MAX;
    }
    graph_builder *build =
        &(graph_builder){model, error, derived_name(model, inner, "prepared", error)};
    if (!build->scope || !graph_rename(model, inner, build->scope, error))
        return false;
    int x = model->inputs[0] = graph_add_tensor(
        model, old.name, DTYPE_F32, SHAPE(1, layout->height, layout->width, RGB), error);
    if (!has_colours_as_given(&trained))
        x = add_colour_mix(build, x, given, &trained);
    if (layout->channels_first) {
        int order = build_constant(build, "/order", DTYPE_I32, SHAPE(4), (int32_t[]){0, 3, 1, 2});
        x = build_named(build, "/planes", OP_TRANSPOSE, (int[]){x, order}, 2, NULL);
    } else if (old.shape.rank != 4) {
        x = add_reshape(build, x, old.shape);
    }
    op_kind kind = old.type == DTYPE_F32 ? OP_IDENTITY : OP_CAST;
    node last = {
        old.quantisation.count ? OP_QUANTISE : kind, 1, &x, inner, {.type = (int32_t)old.type}};
    return x != NO_TENSOR && graph_append_node(model, &last, error);
}

/* The runtime copies a picture's bytes into a uint8 input, whatever the metadata says. */
static bool takes_type_as_given(const tensor *input, const preprocessing *pixels)
{
    const quantisation *mapping = &input->quantisation;
    return input->type == DTYPE_F32 ||
           (input->type == DTYPE_U8 &&
            target_takes_plain_bytes(mapping->count ? mapping->scales[0] : 1,
                                     mapping->count ? mapping->zero_points[0] : 0, pixels->mean[0],
                                     pixels->deviation[0]));
}

static bool lower_input(graph *model, const target_profile *runtime, cnn_error *error)
{
    const tensor *input = &model->tensors[model->inputs[0]];
    preprocessing *pixels = &model->preprocessing;
    picture_layout layout;
    if (!layout_of_shape(&input->shape, pixels, &layout) || layout.batch != 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s feeds one picture, and the input '%s' has the shape %s; choose another "
                    "with --input, or export for --target tflite",
                    runtime->title, input->name, shape_format(&input->shape).text);
    if (!pixels->known)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s needs the range of the pixels, which the model does not state; give --mean "
                    "and --std",
                    runtime->title);
    pixels->channels = layout.channels;
    if (input->shape.rank == 4 && !layout.channels_first && has_colours_as_given(pixels) &&
        takes_type_as_given(input, pixels))
        return true;
    int count;
    node *nodes = take_nodes(model, &count);
    bool ok = add_front(model, &layout, error);
    for (int i = 0; ok && i < count; i++)
        ok = graph_append_node(model, &nodes[i], error);
    free(nodes);
    return ok;
}

/* A lone probability p becomes those of two classes, 1 - p and p. */
static int add_other_class(graph_builder *build, int x)
{
    int other = build_binary(build, OP_SUBTRACT, build_scalar(build, DTYPE_F32, 1), x);
    return build_named(build, "/classes", OP_CONCAT, (int[]){other, x}, 2,
                       &(attributes){.axis = 1});
}

static bool lower_scores(graph *model, const target_profile *runtime, cnn_error *error)
{
    int x = model->outputs[0];
    tensor old = model->tensors[x];
    graph_builder *build = &(graph_builder){model, error, old.name};
    int64_t count = shape_is_known(&old.shape) ? (int64_t)shape_elements(&old.shape) : 0;
    bool is_row = count == 1;
    for (int axis = 0; axis < old.shape.rank; axis++)
        is_row |= old.shape.dims[axis] == count;
    if (!is_row || count < 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s reads one score a class, and the output '%s' has the shape %s; choose "
                    "another with --output",
                    runtime->title, old.name, shape_format(&old.shape).text);
    const node *origin = origin_of(model, x);
    bool is_logits = origin && op_gives_logits(origin->op);
    bool has_form = shape_equal(&old.shape, &SHAPE(1, count));
    if (has_form && !is_logits && count > 1 && (runtime->output_types & TARGET_BIT(old.type)))
        return true;

    if (old.type != DTYPE_F32)
        x = build_named(build, "/float", old.quantisation.count ? OP_DEQUANTISE : OP_CAST, &x, 1,
                        &(attributes){.type = DTYPE_F32});
    if (!has_form)
        x = add_reshape(build, x, SHAPE(1, count));
    if (is_logits)
        x = build_named(build, "/probabilities", count == 1 ? OP_SIGMOID : OP_SOFTMAX, &x, 1, NULL);
    if (count == 1)
        x = add_other_class(build, x);
    if (x == NO_TENSOR)
        return false;
    model->outputs[0] = x;
    return is_logits || graph_rename(model, x, old.name, error);
}

static void warn_of_own_steps(const preprocessing *pixels, const target_profile *runtime,
                              const observer *watcher)
{
    if (pixels->digit)
        observer_notice(watcher, NOTICE_WARNING,
                        "%s only stretches a picture; the app must first clean the digit up, as in "
                        "MNIST, or the answers will be wrong",
                        runtime->title);
    else if (pixels->resize != RESIZE_STRETCH)
        observer_notice(watcher, NOTICE_WARNING,
                        "%s stretches a picture; the app must first %s it to the model's shape",
                        runtime->title, pixels->resize == RESIZE_CROP ? "crop" : "pad");
}

bool target_lower_classifier(graph *model, const target_profile *runtime, const observer *watcher,
                             cnn_error *error)
{
    warn_of_own_steps(&model->preprocessing, runtime, watcher);
    return infer_graph(model, error) && lower_scores(model, runtime, error) &&
           lower_input(model, runtime, error) && pass_simplify(model, error);
}
