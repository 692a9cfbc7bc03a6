/* Makes the graph of a net. */
#include "base/size.h"
#include "graph/builder.h"
#include "graph/net_words.h"

#include <stdio.h>
#include <stdlib.h>

#define NORM_EPSILON 1e-5F
#define PIXEL_RANGE 255.0F

typedef struct net_builder {
    graph_builder nodes;
    int current;
    int other; /* in a residual block, the branch that is not being built */
} net_builder;

static shape batch_of(const shape *image)
{
    shape form = {image->rank + 1, {UNKNOWN}};
    memcpy(form.dims + 1, image->dims, (size_t)image->rank * sizeof *form.dims);
    return form;
}

static shape current_shape(const net_builder *build)
{
    return build->current == NO_TENSOR ? SHAPE(1)
                                       : build->nodes.model->tensors[build->current].shape;
}

typedef enum weight_role {
    ROLE_WEIGHTS,
    ROLE_BIAS,
    ROLE_SCALE,
    ROLE_OFFSET,
    ROLE_MEAN,
    ROLE_VARIANCE
} weight_role;

/* The constant has PyTorch's name for it if the layer is `stored` under one. */
static int add_weights(net_builder *build, const char *stored, weight_role role, shape form)
{
    static const char *const own[] = {"/weights", "/bias", "/scale",
                                      "/offset",  "/mean", "/variance"};
    static const char *const theirs[] = {".weight", ".bias",         ".weight",
                                         ".bias",   ".running_mean", ".running_var"};
    const char *scope = build->nodes.scope;
    build->nodes.scope = stored ? stored : scope;
    int index = build_constant(&build->nodes, (stored ? theirs : own)[role], DTYPE_F32, form, NULL);
    build->nodes.scope = scope;
    return index;
}

/* Applies `op` to the current tensor and up to four operands. */
static void apply(net_builder *build, op_kind op, const char *part, const int *operands, int count,
                  attributes settings, shape result)
{
    int inputs[5] = {build->current};
    for (int i = 0; i < count; i++)
        inputs[i + 1] = operands[i];
    build->current = build_named(&build->nodes, part, op, inputs, count + 1, &settings);
    if (build->current == NO_TENSOR)
        return;
    tensor *output = &build->nodes.model->tensors[build->current];
    output->shape = result;
    output->type = op == OP_ARG_MAX ? DTYPE_I64 : DTYPE_F32;
}

static void add_standardisation(net_builder *build, const net_request *request)
{
    shape form = current_shape(build);
    build->nodes.scope = "standardise";
    if (request->standardise == STANDARDISE_IMAGE) {
        /* The floor on the deviation is TensorFlow's for pixels from 0 to 255. */
        apply(build, OP_STANDARDISE, "", NULL, 0, (attributes){.alpha = 1 / PIXEL_RANGE}, form);
    } else if (request->standardise == STANDARDISE_DATASET) {
        float gains[3];
        for (int i = 0; i < request->channels; i++)
            gains[i] = 1 / MAX(request->deviation[i], 1 / PIXEL_RANGE);
        int mean = build_constant(&build->nodes, "/mean", DTYPE_F32, SHAPE(request->channels),
                                  request->mean);
        int gain =
            build_constant(&build->nodes, "/gain", DTYPE_F32, SHAPE(request->channels), gains);
        apply(build, OP_SUBTRACT, "/centre", &mean, 1, (attributes){0}, form);
        apply(build, OP_MULTIPLY, "/scale", &gain, 1, (attributes){0}, form);
    }
}

static void add_flatten(net_builder *build)
{
    shape form = current_shape(build);
    if (form.rank <= 2)
        return;
    int32_t sizes[2] = {-1, (int32_t)(form.dims[1] * form.dims[2] * form.dims[3])};
    int target = build_constant(&build->nodes, "/flat_shape", DTYPE_I32, SHAPE(2), sizes);
    apply(build, OP_RESHAPE, "/flatten", &target, 1, (attributes){0}, SHAPE(UNKNOWN, sizes[1]));
}

static void add_batch_norm(net_builder *build, const char *stored, shape result)
{
    int operands[4];
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        operands[i] = add_weights(build, stored, (weight_role)(ROLE_SCALE + i),
                                  SHAPE(result.dims[result.rank - 1]));
    apply(build, OP_BATCH_NORM, "/norm", operands, COUNT_OF(operands),
          (attributes){.alpha = NORM_EPSILON}, result);
}

static void add_activation(net_builder *build, layer_activation kind)
{
    static const op_kind ops[ACTIVATION_COUNT] = {OP_RELU, OP_RELU6, OP_SWISH, OP_HARD_SWISH};
    apply(build, ops[kind], kind ? "/activation" : "/relu", NULL, 0, (attributes){0},
          current_shape(build));
}

static void add_mean(net_builder *build, const char *part, shape result)
{
    int axes = build_constant(&build->nodes, "/axes", DTYPE_I32, SHAPE(2), (int32_t[]){1, 2});
    apply(build, OP_MEAN, part, &axes, 1, (attributes){.keep_dims = result.rank == 4}, result);
}

/* As a max-pool, which every runtime has. */
static void add_global_maximum(net_builder *build)
{
    shape form = current_shape(build);
    window whole = layer_default_window(LAYER_MAX_POOL, (int)form.dims[1], (int)form.dims[2]);
    whole.padding = PADDING_VALID;
    apply(build, OP_MAX_POOL, "", NULL, 0, (attributes){whole}, SHAPE(UNKNOWN, 1, 1, form.dims[3]));
    add_flatten(build);
}

static void add_excite(net_builder *build, const net_layer *layer, shape result)
{
    int picture = build->current;
    const int64_t widths[] = {result.dims[3], layer->units, result.dims[3]};
    add_mean(build, "/squeeze", SHAPE(UNKNOWN, 1, 1, widths[0]));
    for (int i = 0; i < 2; i++) {
        int operands[2] = {add_weights(build, layer->stored[i], ROLE_WEIGHTS,
                                       SHAPE(1, 1, widths[i], widths[i + 1]))};
        operands[1] = add_weights(build, layer->stored[i], ROLE_BIAS, SHAPE(widths[i + 1]));
        apply(build, OP_CONV, i ? "/expand" : "/reduce", operands, 2,
              (attributes){layer_default_window(LAYER_CONV, 0, 0)},
              SHAPE(UNKNOWN, 1, 1, widths[i + 1]));
        if (i == 0)
            add_activation(build, layer->activation);
    }
    apply(build, layer->hard_gate ? OP_HARD_SIGMOID : OP_SIGMOID, "/gate", NULL, 0,
          (attributes){.alpha = 1.0F / 6, .beta = 0.5F}, current_shape(build));
    int gate = build->current;
    build->current = picture;
    apply(build, OP_MULTIPLY, "", &gate, 1, (attributes){0}, result);
}

static void add_weighted(net_builder *build, const net_layer *layer, bool rectified, shape result)
{
    if (layer->kind == LAYER_DENSE)
        add_flatten(build);
    shape input = current_shape(build);
    int64_t channels = input.dims[input.rank - 1], units = result.dims[result.rank - 1];
    attributes settings = {.window = layer->window};
    op_kind op = OP_DENSE;
    shape form = SHAPE(channels, units);
    if (layer->kind != LAYER_DENSE) {
        op = layer->kind == LAYER_CONV ? OP_CONV : OP_DEPTHWISE;
        form = SHAPE(layer->window.size[0], layer->window.size[1], channels,
                     op == OP_CONV ? units : 1);
        settings.window.size[0] = settings.window.size[1] = 0;
    }
    int operands[2] = {add_weights(build, layer->stored[0], ROLE_WEIGHTS, form)};
    /* Batch norm would cancel a bias. */
    if (!layer->batch_norm)
        operands[1] = add_weights(build, layer->stored[0], ROLE_BIAS, SHAPE(units));
    apply(build, op, "", operands, layer->batch_norm ? 1 : 2, settings, result);
    if (layer->batch_norm)
        add_batch_norm(build, layer->stored[1], result);
    if (rectified || layer->activation)
        add_activation(build, layer->activation);
}

/* Each filter has its negative beside it, so that the ReLU loses nothing. */
static void add_whitening(net_builder *build, const net_layer *layer, shape result)
{
    attributes settings = {.window = layer->window};
    int32_t *size = settings.window.size;
    int64_t units = result.dims[3];
    int operands[2] = {add_weights(build, NULL, ROLE_WEIGHTS,
                                   SHAPE(size[0], size[1], current_shape(build).dims[3], units))};
    operands[1] = add_weights(build, NULL, ROLE_BIAS, SHAPE(units));
    for (int64_t i = 0; operands[0] != NO_TENSOR && i < units / 2; i++) {
        float *row = (float *)build->nodes.model->tensors[operands[0]].data + i * units;
        row[i] = 1;
        row[units / 2 + i] = -1;
    }
    size[0] = size[1] = 0;
    apply(build, OP_CONV, "", operands, 2, settings, result);
    add_activation(build, ACTIVATION_USUAL);
}

int net_fixed_nodes(const graph *model)
{
    int filters = graph_find(model, WHITENING_FILTERS);
    for (int i = 0; filters != NO_TENSOR && i + 2 < model->node_count; i++)
        if (model->nodes[i].op == OP_CONV && model->nodes[i].input_count > 1 &&
            model->nodes[i].inputs[1] == filters)
            return i + 2;
    return 0;
}

static void add_layer(net_builder *build, const net_layer *layer, bool rectified, shape result)
{
    int before = build->current;
    switch (layer->kind) {
    case LAYER_MAX_POOL:
    case LAYER_AVERAGE_POOL:
        apply(build, layer->kind == LAYER_MAX_POOL ? OP_MAX_POOL : OP_AVERAGE_POOL, "", NULL, 0,
              (attributes){.window = layer->window}, result);
        break;
    case LAYER_GLOBAL_POOL:
        if (layer->maximum)
            add_global_maximum(build);
        else
            add_mean(build, "", result);
        break;
    case LAYER_WHITEN:
        add_whitening(build, layer, result);
        break;
    case LAYER_EXCITE:
        add_excite(build, layer, result);
        break;
    case LAYER_DROPOUT:
        apply(build, OP_DROPOUT, "", NULL, 0, (attributes){.alpha = layer->rate}, result);
        break;
    case LAYER_SHORTCUT:
        build->current = build->other;
        build->other = before;
        break;
    case LAYER_RESIDUAL:
        build->other = before;
        break;
    case LAYER_END:
        apply(build, OP_ADD, "/add", &build->other, 1, (attributes){0}, result);
        if (!layer->linear)
            add_activation(build, ACTIVATION_USUAL);
        break;
    default:
        add_weighted(build, layer, rectified, result);
    }
}

/* The logits have no ReLU, and a residual block has its own after the sum. */
static bool is_rectified(const net *design, int index)
{
    if (design->layers[index].linear || index == design->layer_count - 1)
        return false;
    layer_kind next = design->layers[index + 1].kind;
    return next != LAYER_SHORTCUT && next != LAYER_END;
}

static bool add_output(net_builder *build, op_kind op, const char *name, attributes settings,
                       shape result)
{
    build->nodes.scope = name;
    apply(build, op, "", NULL, 0, settings, result);
    return build->current != NO_TENSOR &&
           graph_mark_output(build->nodes.model, build->current, build->nodes.error);
}

static bool fill(graph *model, const net *design, const net_request *request,
                 const layer_cost *costs, cnn_error *error)
{
    model->preprocessing = (preprocessing){.known = true,
                                           .height = request->height,
                                           .width = request->width,
                                           .channels = request->channels,
                                           .deviation = {PIXEL_RANGE, PIXEL_RANGE, PIXEL_RANGE}};
    shape input = SHAPE(UNKNOWN, request->height, request->width, request->channels);
    net_builder build = {{model, error}, graph_add_input(model, "input", DTYPE_F32, input, error)};
    add_standardisation(&build, request);
    int counts[LAYER_KIND_COUNT] = {0};
    char name[32];
    for (int i = 0; i < design->layer_count && build.current != NO_TENSOR; i++) {
        layer_kind kind = design->layers[i].kind;
        snprintf(name, sizeof name, "%s%d", kind == LAYER_END ? "block" : layer_word(kind),
                 ++counts[kind]);
        build.nodes.scope = i == design->layer_count - 1 ? "logits" : name;
        add_layer(&build, &design->layers[i], is_rectified(design, i), batch_of(&costs[i].output));
    }
    return add_output(&build, OP_SOFTMAX, "softmax", (attributes){0}, current_shape(&build)) &&
           add_output(&build, OP_ARG_MAX, "output", (attributes){.axis = 1, .type = DTYPE_I64},
                      SHAPE(UNKNOWN));
}

graph *net_build(const net *design, const net_request *request, cnn_error *error)
{
    net_request complete;
    layer_cost total;
    graph *model = NULL;
    layer_cost *costs = memory_new((size_t)design->layer_count, sizeof *costs, error);
    if (costs && net_complete_request(design, request, &complete, error) &&
        net_measure(design, &complete, costs, &total, error))
        model = graph_new(error);
    if (model && !fill(model, design, &complete, costs, error)) {
        graph_free(model);
        model = NULL;
    }
    free(costs);
    return model;
}

graph *net_create(const char *name, uint64_t seed, cnn_error *error)
{
    net *design = net_load(name, error);
    graph *model = design ? net_build(design, &(net_request){0}, error) : NULL;
    net_free(design);
    if (model)
        net_initialise(model, net_fixed_nodes(model), INITIALISE_HE, seed);
    return model;
}
