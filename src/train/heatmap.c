/* Grad-CAM weighs each channel of the last feature map by the sum of a logit's gradient over that
 * channel. That sum is the gradient of a bias, so a layer that changes nothing is put behind the
 * map, and a learner works out the gradient of its bias. */
#include "train/heatmap.h"

#include "image/resize.h"
#include "ops/op.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "runtime/infer.h"
#include "runtime/learner.h"

#include <math.h>
#include <stdlib.h>

struct heatmapper {
    graph *model;
    picture_layout layout;
    shape map;
    size_t logit_count;
    plan *program; /* up to the map */
    context *state;
    learner *learner;
    const float *channel_weights; /* among the learner's gradients */
    float *values;
};

static bool cut_to_logits(graph *model, shape input, cnn_error *error)
{
    if (computes_in_integers(model))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the model computes in integers, which have no gradient; use the float "
                    "model that it was quantised from");
    int logits = scores_tensor(model);
    const node *last = origin_of(model, logits);
    if (last && (last->op == OP_SOFTMAX || last->op == OP_SIGMOID))
        logits = last->inputs[0];
    /* A float model that takes bytes converts them itself. */
    model->tensors[model->inputs[0]].type = DTYPE_F32;
    return pass_cut(model, NULL, 0, &logits, 1, error) &&
           pass_set_input_shape(model, 0, input, error) && pass_optimise(model, error) &&
           pass_make_trainable(model, error) && infer_graph(model, error);
}

/* The last node that computes a picture's features, rather than pools or moves them. */
static int find_last_map(const graph *model)
{
    int last = NO_NODE;
    for (int i = 0; i < model->node_count; i++) {
        op_kind kind = model->nodes[i].op;
        const shape *form = &model->tensors[model->nodes[i].output].shape;
        bool follows = kind == OP_CONCAT || op_has(kind, TRAIT_UNARY | TRAIT_BINARY);
        if ((op_convolves(kind) || (follows && last != NO_NODE)) && form->rank == 4 &&
            form->dims[1] * form->dims[2] > 1)
            last = i;
    }
    return last;
}

/* Puts a depthwise layer that changes nothing behind node `last`, and returns its bias. */
static int add_probe(graph *model, int last, cnn_error *error)
{
    int map = model->nodes[last].output, probe = NO_TENSOR, count;
    int64_t channels = model->tensors[map].shape.dims[3];
    int ones =
        graph_add_constant(model, "probe/filter", DTYPE_F32, SHAPE(1, 1, channels, 1), NULL, error);
    int bias = graph_add_constant(model, "probe/bias", DTYPE_F32, SHAPE(channels), NULL, error);
    if (ones == NO_TENSOR || bias == NO_TENSOR)
        return NO_TENSOR;
    for (int64_t i = 0; i < channels; i++)
        ((float *)fresh_data(model, ones))[i] = 1;
    node *nodes = take_nodes(model, &count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        for (int k = 0; ok && k < nodes[i].input_count; k++)
            ok = nodes[i].inputs[k] != map || node_set_input(model, &nodes[i], k, probe, error);
        ok = ok && graph_append_node(model, &nodes[i], error);
        if (ok && i == last)
            probe = graph_add_node(model, OP_DEPTHWISE, "probe", (int[]){map, ones, bias}, 3,
                                   &(attributes){{.stride = {1, 1}, .dilation = {1, 1}}}, error);
    }
    free(nodes);
    return ok && probe != NO_TENSOR ? bias : NO_TENSOR;
}

static bool start(heatmapper *maker, shape input, const compute *machine, pool *workers,
                  cnn_error *error)
{
    graph *model = maker->model;
    if (!cut_to_logits(model, input, error))
        return false;
    int last = find_last_map(model);
    if (last == NO_NODE || !layout_of_shape(&input, &model->preprocessing, &maker->layout) ||
        maker->layout.batch != 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "it needs a model with a convolution, which takes one picture at a time");
    int map = model->nodes[last].output;
    maker->map = model->tensors[map].shape;
    maker->logit_count = shape_elements(&model->tensors[model->outputs[0]].shape);
    int bias = add_probe(model, last, error);
    feed picture = {model->inputs[0], input};
    learner_request request = {picture, model->outputs[0], last + 1, OPTIMISER_NONE,
                               .compute = *machine};
    maker->learner = bias != NO_TENSOR ? learner_new(model, &request, workers, error) : NULL;
    if (!maker->learner)
        return false;
    learner_state arrays = learner_get_state(maker->learner);
    maker->channel_weights =
        arrays.gradients + ((const float *)model->tensors[bias].data - arrays.weights);
    maker->program = plan_new(model, &(plan_request){&picture, &map, 1, 1, *machine}, error);
    maker->state = maker->program ? context_new(maker->program, workers, error) : NULL;
    maker->values =
        region_new(&model->memory, shape_product(&maker->map, 1, 3), sizeof(float), error);
    return maker->state && maker->values;
}

heatmapper *heatmapper_new(const graph *model, shape input, const compute *machine, pool *workers,
                           cnn_error *error)
{
    heatmapper *maker = memory_new(1, sizeof *maker, error);
    compute exact = *machine;
    if (maker && compute_select_precision(&exact, "f32", false, error))
        maker->model = graph_copy(model, false, error);
    if (maker && maker->model && start(maker, input, &exact, workers, error))
        return maker;
    heatmapper_free(maker);
    error_prefix(error, "no heat map can be made");
    return NULL;
}

void heatmapper_free(heatmapper *maker)
{
    if (!maker)
        return;
    context_free(maker->state);
    plan_free(maker->program);
    learner_free(maker->learner);
    graph_free(maker->model);
    free(maker);
}

heatmap heatmapper_run(heatmapper *maker, const float *prepared, int label)
{
    layout_feed(maker->layout, &(tensor){.type = DTYPE_F32}, learner_input(maker->learner),
                prepared, 1);
    learner_forward(maker->learner, 0);
    float *gradient = learner_logit_gradient(maker->learner);
    for (size_t i = 0; i < maker->logit_count; i++)
        gradient[i] = (float)(i == (size_t)label);
    /* A lone score speaks for the second class, and against the first. */
    if (maker->logit_count == 1)
        *gradient = label ? 1 : -1;
    learner_backward(maker->learner, NULL, NULL, NULL);

    layout_feed(maker->layout, &(tensor){.type = DTYPE_F32}, context_feed(maker->state, 0),
                prepared, 1);
    context_run(maker->state);
    const float *features = context_fetch(maker->state, 0);
    size_t cells = shape_product(&maker->map, 1, 3), channels = (size_t)maker->map.dims[3];
    float highest = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        float sum = 0;
        for (size_t c = 0; c < channels; c++)
            sum += maker->channel_weights[c] * *features++;
        maker->values[cell] = isfinite(sum) ? fmaxf(sum, 0) : 0;
        highest = fmaxf(highest, maker->values[cell]);
    }
    for (size_t cell = 0; highest > 0 && cell < cells; cell++)
        maker->values[cell] /= highest;
    return (heatmap){(int)maker->map.dims[1], (int)maker->map.dims[2], maker->values};
}

/* From dark through red to yellow, so that it also reads without colour vision. */
static void tint(uint8_t *pixel, float heat)
{
    const float colour[3] = {fminf(2 * heat, 1), fmaxf(2 * heat - 1, 0), 0.3F * (1 - heat)};
    float gray = image_luma(pixel);
    for (int c = 0; c < 3; c++)
        pixel[c] = (uint8_t)((gray + UINT8_MAX * colour[c]) / 2);
}

bool heatmap_overlay(const heatmap *map, const image *picture, int side, image *result,
                     cnn_error *error)
{
    image cells = {0}, heat = {0};
    bool ok = image_scaled(picture, side, 3, result, error) &&
              image_new(&cells, map->height, map->width, 1, error) &&
              image_new(&heat, result->height, result->width, 1, error);
    for (size_t i = 0; ok && i < image_area(&cells); i++)
        cells.pixels[i] = (uint8_t)lrintf(map->values[i] * UINT8_MAX);
    ok = ok && image_resize(&cells, RESIZE_STRETCH, &heat, error);
    for (size_t i = 0; ok && i < image_area(&heat); i++)
        tint(result->pixels + 3 * i, (float)heat.pixels[i] / UINT8_MAX);
    image_free(&cells);
    image_free(&heat);
    return ok;
}
