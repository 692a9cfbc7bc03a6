/* Applies the rewritings that a target's demands call for: of the batch, the outputs and the ops.
 */
#include "formats/targets/lower.h"

#include "base/size.h"
#include "formats/model_io.h"
#include "formats/targets/lowering.h"
#include "ops/operands.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "runtime/infer.h"

/* A padding value at or below this stands for minus infinity. */
#define NEVER_THE_MAXIMUM (-1e30F)

enum {
    TRIAL_BATCH = 7,
    MOST_MICRO_PARTS = 10, /* of a concatenation */
};

bool model_is_our_net(const graph *model)
{
    return graph_property(model, "split_seed") != NULL; /* training records it in every model */
}

int64_t target_batch(const graph *model, const target_profile *runtime)
{
    if (!(runtime->demands & TARGET_FIXED_SHAPES) || !model->input_count)
        return 0;
    const shape *form = &model->tensors[model->inputs[0]].shape;
    picture_layout layout;
    return form->rank < 1 || form->dims[0] == UNKNOWN ||
           ((runtime->demands & TARGET_TAKES_PIXELS) &&
            layout_of_shape(form, &model->preprocessing, &layout) && layout.batch > 1);
}

/* Whether, with its batch opened, the first axis of every activation is the batch. Otherwise the
 * model would fail on a batch, or mix its pictures. False with `error` set on a lack of memory. */
static bool takes_any_batch(const graph *model, cnn_error *error)
{
    graph *open = graph_copy(model, false, error);
    bool ok = open && pass_set_batch(open, UNKNOWN, error);
    feed *feeds =
        ok ? region_new(&open->memory, (size_t)open->input_count, sizeof *feeds, error) : NULL;
    for (int i = 0; feeds && i < open->input_count; i++) {
        feeds[i] = (feed){open->inputs[i], open->tensors[open->inputs[i]].shape};
        if (feeds[i].shape.rank > 1)
            feeds[i].shape.dims[0] = TRIAL_BATCH;
    }
    const tensor *tensors =
        feeds ? infer_tensors(open, &(plan_request){feeds, .feed_count = open->input_count},
                              &open->memory, error)
              : NULL;
    ok = tensors != NULL;
    for (int i = 0; ok && i < open->node_count; i++) {
        const node *item = &open->nodes[i];
        const tensor *result = &tensors[item->output];
        ok = result->data || tensors[item->inputs[0]].data ||
             (result->shape.rank > 0 && result->shape.dims[0] == TRIAL_BATCH);
    }
    graph_free(open);
    return ok;
}

bool target_open_batch(graph *model, const observer *watcher, cnn_error *error)
{
    cnn_error reason = {CNN_OK};
    if (takes_any_batch(model, &reason))
        return pass_set_batch(model, UNKNOWN, error);
    if (reason.status == CNN_ERROR_MEMORY)
        return FAIL_MEMORY(error);
    observer_notice(watcher, NOTICE_WARNING,
                    "the batch is not open, since the model does not keep the pictures of a batch "
                    "apart; --batch sets its size");
    for (int i = 0; i < model->input_count; i++) {
        shape *form = &model->tensors[model->inputs[i]].shape;
        if (form->rank > 1 && form->dims[0] == UNKNOWN)
            form->dims[0] = 1;
    }
    return pass_simplify(model, error);
}

static bool is_class_index(const graph *model, int index)
{
    const node *origin = origin_of(model, index);
    return origin && origin->op == OP_ARG_MAX;
}

static bool lower_outputs(graph *model, const target_profile *runtime, const observer *watcher,
                          cnn_error *error)
{
    int scores = scores_tensor(model), kept = 0;
    bool has_no_index = (runtime->demands & TARGET_NO_CLASS_INDEX) ||
                        ((runtime->demands & TARGET_ONNX_CONVENTIONS) && model_is_our_net(model));
    if (!has_no_index || scores == NO_TENSOR)
        return true;
    for (int i = 0; i < model->output_count; i++) {
        int index = model->outputs[i];
        if (is_class_index(model, index))
            continue;
        if (index != scores && (runtime->demands & TARGET_ONE_OUTPUT))
            observer_notice(watcher, NOTICE_WARNING,
                            "%s gives one output, so '%s' is left out; --output chooses another",
                            runtime->title, model->tensors[index].name);
        else
            model->outputs[kept++] = index;
    }
    if (kept == 0)
        model->outputs[kept++] = scores;
    model->output_count = kept;
    return pass_prune(model, error);
}

/* Earlier exports have the padding as a node of its own. Returns the pool's real input. */
static int absorb_padding(const lowering *work, int x, window *frame)
{
    const node *pad = lowering_producer(work, x);
    window padded = *frame;
    if (frame->padding != PADDING_VALID || !pad || !(pad->attributes.alpha <= NEVER_THE_MAXIMUM) ||
        !node_is_border(work->build.model, pad, INT32_MAX, &padded))
        return x;
    padded.padding = PADDING_EXPLICIT;
    *frame = padded;
    return pad->inputs[0];
}

/* Whether the padding is what SAME gives at a stride of 1. */
static bool is_centred(const window *frame)
{
    return frame->before[0] == (frame->size[0] - 1) / 2 && frame->after[0] == frame->size[0] / 2 &&
           frame->before[1] == (frame->size[1] - 1) / 2 && frame->after[1] == frame->size[1] / 2;
}

static bool append_pool(lowering *work, int x, window frame, int output)
{
    return lowering_append(work, &(node){OP_MAX_POOL, 1, &x, output, {.window = frame}});
}

static bool pad_with_zeros(lowering *work, int x, window frame, int output)
{
    int32_t amounts[4][2] = {
        {0, 0}, {frame.before[0], frame.after[0]}, {frame.before[1], frame.after[1]}, {0, 0}};
    int inputs[] = {x, build_constant(&work->build, "/padding", DTYPE_I32, SHAPE(4, 2), amounts)};
    window valid = {{frame.size[0], frame.size[1]}, {frame.stride[0], frame.stride[1]}, {1, 1}};
    return append_pool(work, build_named(&work->build, "/padded", OP_PAD, inputs, 2, NULL), valid,
                       output);
}

/* Spares a max-pool the padding with -FLT_MAX, which OpenCV refuses, and from which a converter
 * that quantises the model later takes a scale of 1e36. */
static bool lower_pool(lowering *work, node *item)
{
    if (item->op != OP_MAX_POOL || !node_is_complete(item) ||
        is_quantised(&work->build.model->tensors[item->output]))
        return lowering_append(work, item);
    window frame = item->attributes.window;
    int x = absorb_padding(work, item->inputs[0], &frame);
    if (frame.padding != PADDING_EXPLICIT || !window_always_meets_image(&frame))
        return lowering_append(work, item);
    window same = {{frame.size[0], frame.size[1]}, {1, 1}, {1, 1}, PADDING_SAME};
    if (is_centred(&frame) && frame.stride[0] == 1 && frame.stride[1] == 1)
        return append_pool(work, x, same, item->output);
    if (node_is_never_negative(lowering_producer(work, x)))
        return pad_with_zeros(work, x, frame, item->output);
    if (!is_centred(&frame))
        return lowering_append(work, item);
    /* The maximum around every pixel, of which a second pool picks those at the stride. */
    int all = build_named(&work->build, "/all", OP_MAX_POOL, &x, 1, &(attributes){.window = same});
    return append_pool(work, all, (window){{1, 1}, {frame.stride[0], frame.stride[1]}, {1, 1}},
                       item->output);
}

/* Turns the addition of a constant for each channel into the bias of a 1x1 convolution that
 * changes nothing. OpenCV 4 adds a lone one along the batch, if that has the same length. */
static bool lower_shift(lowering *work, node *item)
{
    graph_builder *build = &work->build;
    if (item->op != OP_ADD && item->op != OP_SUBTRACT)
        return lowering_append(work, item);
    int side = item->op == OP_ADD && build->model->tensors[item->inputs[0]].data;
    tensor x = build->model->tensors[item->inputs[side]];
    tensor shift = build->model->tensors[item->inputs[!side]];
    int64_t channels = x.shape.rank == 4 ? x.shape.dims[3] : 0;
    if (channels < 2 || !is_float_constant(&shift) ||
        shape_elements(&shift.shape) != (size_t)channels ||
        shift.shape.dims[shift.shape.rank - 1] != channels)
        return lowering_append(work, item);
    int ones = build_constant(build, "/ones", DTYPE_F32, SHAPE(1, 1, channels, 1), NULL);
    int bias = build_constant(build, "/bias", DTYPE_F32, SHAPE(channels), shift.data);
    for (int64_t c = 0; !build->failed && c < channels; c++) {
        ((float *)build_data(build, ones))[c] = 1;
        ((float *)build_data(build, bias))[c] *= item->op == OP_ADD ? 1.0F : -1.0F;
    }
    int inputs[] = {item->inputs[side], ones, bias};
    attributes settings = {.window = {.stride = {1, 1}, .dilation = {1, 1}}};
    return lowering_append(work, &(node){OP_DEPTHWISE, 3, inputs, item->output, settings});
}

static bool lower_concat(lowering *work, node *item)
{
    node rest = *item;
    while (rest.op == OP_CONCAT && rest.input_count > MOST_MICRO_PARTS) {
        int first =
            build_node(&work->build, OP_CONCAT, rest.inputs, MOST_MICRO_PARTS, &rest.attributes);
        rest.inputs += MOST_MICRO_PARTS - 1;
        rest.input_count -= MOST_MICRO_PARTS - 1;
        rest.inputs[0] = first;
    }
    return lowering_append(work, &rest);
}

/* ONNX Runtime quantises activations to uint8 and weights to int8, and TensorFlow Lite has no
 * kernel for that. The same steps in int8 are exact, unless anything sees the stored bytes. */
static bool wants_signed_bytes(const graph *model)
{
    bool is_mixed = false;
    for (int i = 0; i < model->input_count + model->output_count; i++) {
        int end =
            i < model->input_count ? model->inputs[i] : model->outputs[i - model->input_count];
        if (model->tensors[end].type == DTYPE_U8)
            return false;
    }
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        if (!item->input_count || model->tensors[item->inputs[0]].type != DTYPE_U8)
            continue;
        if (item->op == OP_CAST || !model->tensors[item->inputs[0]].quantisation.count)
            return false;
        is_mixed |= op_has(item->op, TRAIT_HAS_WEIGHTS) && item->input_count > 1 &&
                    model->tensors[item->inputs[1]].type == DTYPE_I8;
    }
    return is_mixed;
}

static bool sign_bytes(graph *model, cnn_error *error)
{
    FOR_EACH (tensor, item, model->tensors, model->tensor_count) {
        quantisation *mapping = &item->quantisation;
        if (item->type != DTYPE_U8 || !mapping->count)
            continue;
        size_t size = item->data ? tensor_bytes(item) : 0;
        int32_t *zeros = region_new(&model->memory, (size_t)mapping->count, sizeof *zeros, error);
        uint8_t *data = region_new(&model->memory, size, 1, error);
        if (!zeros || !data)
            return false;
        for (int i = 0; i < mapping->count; i++)
            zeros[i] = mapping->zero_points[i] + INT8_MIN;
        for (size_t i = 0; i < size; i++)
            data[i] = ((const uint8_t *)item->data)[i] ^ 0x80;
        mapping->zero_points = zeros;
        item->data = item->data ? data : NULL;
        item->type = DTYPE_I8;
    }
    return true;
}

bool target_lower(graph *model, const target_profile *runtime, const observer *watcher,
                  cnn_error *error)
{
    unsigned demands = runtime->demands;
    if (!lower_outputs(model, runtime, watcher, error))
        return false;
    if (runtime->format == FORMAT_TFLITE && wants_signed_bytes(model) && !sign_bytes(model, error))
        return false;
    if ((demands & TARGET_TAKES_PIXELS) && (model->input_count != 1 || model->output_count != 1))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s needs one input and one output, and the model has %d and %d; choose them "
                    "with --input and --output",
                    runtime->title, model->input_count, model->output_count);
    return (!(demands & TARGET_RGB_CLASSIFIER) ||
            target_lower_classifier(model, runtime, watcher, error)) &&
           (!(demands & TARGET_STATIC_ARENA) || lowering_walk(model, lower_concat, NULL, error)) &&
           (!(demands & TARGET_NO_LONE_SHIFT) ||
            (infer_graph(model, error) && lowering_walk(model, lower_shift, NULL, error) &&
             pass_simplify(model, error))) &&
           (!(format_of(runtime->format)->is_tensorflow || runtime->format == FORMAT_TFLITE) ||
            lowering_walk(model, lower_pool, NULL, error));
}
