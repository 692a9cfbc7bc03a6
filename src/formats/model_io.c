/* Finds a model's picture shape and its scores. */
#include "formats/model_io.h"

#include "base/size.h"
#include "ops/operands.h"
#include "runtime/infer.h"

#include <math.h>

/* Tried in this order on a model that states no size. A net that takes any size gets the first. */
static const int usual_sides[] = {224, 28, 32, 299, 128, 96, 64, 48, 150, 160, 192, 227, 256};
static const int round_steps[] = {16, 10};

enum {
    LARGEST_SIDE_TRIED = 512,
    MOST_OUTPUTS_COMPARED = 32,
};

static bool is_channels(int64_t size)
{
    return size == 1 || size == 3;
}

static bool layout_as_stated(double size, const preprocessing *stated, picture_layout *layout)
{
    if ((double)stated->height * stated->width * stated->channels != size)
        return false;
    layout->height = stated->height;
    layout->width = stated->width;
    layout->channels = stated->channels;
    return true;
}

static bool layout_of_flat(int64_t size, const preprocessing *stated, picture_layout *layout)
{
    if (layout_as_stated((double)size, stated, layout))
        return true;
    for (layout->channels = 1; layout->channels <= 3; layout->channels += 2) {
        int side = (int)lround(sqrt((double)size / layout->channels));
        layout->height = layout->width = side;
        if ((int64_t)side * side * layout->channels == size)
            return true;
    }
    return false;
}

bool layout_of_shape(const shape *form, const preprocessing *stated, picture_layout *layout)
{
    int dims[MAX_RANK] = {0};
    for (int axis = 0; axis < form->rank; axis++)
        if ((dims[axis] = (int)form->dims[axis]) < 1)
            return false;
    *layout = (picture_layout){.batch = form->rank > 1 ? dims[0] : 1};
    switch (form->rank) {
    case 1:
    case 2:
        return layout_of_flat(dims[form->rank - 1], stated, layout);
    case 3:
        /* [N, H * W, C] and [N, H, W * C] look like other pictures. */
        if (layout_as_stated((double)dims[1] * dims[2], stated, layout))
            return true;
        *layout = is_channels(dims[2]) ? (picture_layout){dims[0], dims[1], dims[2], 1}
                                       : (picture_layout){dims[1], dims[2], 1, dims[0]};
        return true;
    case 4:
        *layout = is_channels(dims[3]) ? (picture_layout){dims[1], dims[2], dims[3], dims[0]}
                                       : (picture_layout){dims[2], dims[3], dims[1], dims[0], true};
        return is_channels(layout->channels);
    default:
        return false;
    }
}

static bool keeps_values(op_kind kind)
{
    return op_only_reshapes(kind) || kind == OP_CAST || kind == OP_QUANTISE ||
           kind == OP_DEQUANTISE;
}

const node *origin_of(const graph *model, int index)
{
    for (int i = model->node_count - 1; i >= 0; i--) {
        const node *item = &model->nodes[i];
        if (item->output != index)
            continue;
        if (!item->input_count || !keeps_values(item->op))
            return item;
        index = item->inputs[0];
    }
    return NULL;
}

/* From the likeliest to the least likely to be a classifier's scores. */
typedef enum output_kind {
    OUTPUT_SOFTMAX,
    OUTPUT_SIGMOID,
    OUTPUT_LOGITS,
    OUTPUT_FEATURES,
    OUTPUT_OTHER, /* a feature map, an integer, or a row that does not have a score a class */
} output_kind;

typedef struct output_facts {
    int tensor;
    bool is_picked_from; /* it is no output itself, but an ArgMax of it is */
    output_kind kind;
    size_t width; /* for one picture; 0 if that is unknown */
} output_facts;

/* The type and shape for one picture of a usual size; the rank is UNKNOWN if that fails. */
static tensor tensor_for_one(const graph *model, int index)
{
    region memory = {0};
    cnn_error unused;
    feed *feeds = region_new(&memory, (size_t)model->input_count, sizeof *feeds, &unused);
    for (int i = 0; feeds && i < model->input_count; i++) {
        feeds[i] = (feed){model->inputs[i], model->tensors[model->inputs[i]].shape};
        for (int axis = 0; axis < feeds[i].shape.rank; axis++)
            if (feeds[i].shape.dims[axis] == UNKNOWN)
                feeds[i].shape.dims[axis] = axis == 0 ? 1 : usual_sides[0];
    }
    plan_request request = {feeds, &index, model->input_count, 1};
    const tensor *tensors = feeds ? infer_tensors(model, &request, &memory, &unused) : NULL;
    tensor result = tensors ? tensors[index] : (tensor){.shape.rank = UNKNOWN};
    region_free(&memory);
    return result;
}

static output_facts describe_output(const graph *model, int index)
{
    const node *origin = origin_of(model, index);
    output_facts facts = {index, origin && origin->op == OP_ARG_MAX && origin->input_count};
    if (facts.is_picked_from)
        origin = origin_of(model, facts.tensor = origin->inputs[0]);
    op_kind last = origin ? origin->op : OP_IDENTITY;
    facts.kind = last == OP_SOFTMAX      ? OUTPUT_SOFTMAX
                 : last == OP_SIGMOID    ? OUTPUT_SIGMOID
                 : op_gives_logits(last) ? OUTPUT_LOGITS
                                         : OUTPUT_FEATURES;
    tensor result = tensor_for_one(model, facts.tensor);
    if (result.shape.rank == UNKNOWN)
        return facts;
    int long_axes = 0;
    for (int axis = result.shape.rank > 1; axis < result.shape.rank; axis++)
        long_axes += result.shape.dims[axis] > 1;
    facts.width = shape_product(&result.shape, result.shape.rank > 1, result.shape.rank);
    if (long_axes > 1 || !(dtype_is_real(result.type) || is_quantised(&result)))
        facts.kind = OUTPUT_OTHER;
    return facts;
}

static int demerit(const output_facts *facts, size_t classes)
{
    bool fits = !classes || !facts->width || MAX(facts->width, 2) == classes;
    return 2 * (int)(fits ? facts->kind : OUTPUT_OTHER) + facts->is_picked_from;
}

int scores_tensor(const graph *model)
{
    if (model->output_count < 1)
        return NO_TENSOR;
    const node *first = origin_of(model, model->outputs[0]);
    if (model->output_count == 1 || (first && first->op == OP_SOFTMAX))
        return first && first->op == OP_ARG_MAX && first->input_count ? first->inputs[0]
                                                                      : model->outputs[0];
    output_facts all[MOST_OUTPUTS_COMPARED];
    int count = MIN(model->output_count, MOST_OUTPUTS_COMPARED), best = 0;
    size_t classes = (size_t)model->label_count;
    for (int i = 0; i < count; i++) {
        all[i] = describe_output(model, model->outputs[i]);
        if (!classes && all[i].is_picked_from && all[i].kind != OUTPUT_OTHER)
            classes = all[i].width;
    }
    for (int i = 1; i < count; i++)
        if (demerit(&all[i], classes) < demerit(&all[best], classes))
            best = i;
    return all[best].tensor;
}

int scores_output(const graph *model)
{
    int scores = scores_tensor(model);
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i] == scores)
            return i;
    return 0;
}

typedef struct shape_search {
    const graph *model;
    int input, scores;
    shape found;
    cnn_error failure;
} shape_search;

/* Three channels pass through a gray model's first filter as three groups, which is not meant. */
static bool first_filter_fits(const graph *model, const tensor *tensors)
{
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        if (item->op != OP_CONV || item->input_count < 2)
            continue;
        const shape *x = &tensors[item->inputs[0]].shape, *filter = &tensors[item->inputs[1]].shape;
        return x->rank != 4 || filter->rank != 4 || x->dims[3] == filter->dims[2];
    }
    return true;
}

/* True when the search is over: the shape works, or memory ran out. */
static bool try_shape(shape_search *search, shape form)
{
    if (!shape_fits(&search->model->tensors[search->input].shape, &form))
        return false;
    feed picture = {search->input, form};
    plan_request request = {&picture, &search->scores, 1, 1};
    region memory = {0};
    search->failure.status = CNN_OK;
    const tensor *tensors = infer_tensors(search->model, &request, &memory, &search->failure);
    const shape *result = tensors ? &tensors[search->scores].shape : NULL;
    bool works = result && result->rank > 0 && shape_product(result, 0, result->rank - 1) == 1 &&
                 first_filter_fits(search->model, tensors);
    region_free(&memory);
    if (works)
        search->found = form;
    return works || search->failure.status == CNN_ERROR_MEMORY;
}

static bool try_picture(shape_search *search, int64_t height, int64_t width, int64_t channels)
{
    return try_shape(search, SHAPE(1, height, width, channels)) ||
           try_shape(search, SHAPE(1, height * width * channels)) ||
           (channels == 1 && try_shape(search, SHAPE(1, height, width))) ||
           try_shape(search, SHAPE(height, width, channels)) ||
           try_shape(search, SHAPE(1, channels, height, width));
}

static bool try_side(shape_search *search, int side)
{
    return try_picture(search, side, side, 3) || try_picture(search, side, side, 1);
}

/* Pooling lets several neighbouring sides through, so the roundest are tried first. */
static void try_usual_shapes(shape_search *search)
{
    for (size_t i = 0; i < COUNT_OF(usual_sides); i++)
        if (try_side(search, usual_sides[i]))
            return;
    for (size_t i = 0; i < COUNT_OF(round_steps); i++)
        for (int side = round_steps[i]; side <= LARGEST_SIDE_TRIED; side += round_steps[i])
            if (try_side(search, side))
                return;
}

/* A model that starts by resizing takes any size, and best the one that it resizes to. */
static bool try_resized_shape(shape_search *search)
{
    const graph *model = search->model;
    int x = search->input;
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        if (!item->input_count || item->inputs[0] != x || item->op == OP_SHAPE)
            continue;
        x = item->output;
        if (item->op != OP_RESIZE_BILINEAR && item->op != OP_RESIZE_NEAREST) {
            if (op_has(item->op, TRAIT_HAS_WEIGHTS | TRAIT_HAS_WINDOW))
                break;
            continue;
        }
        integer_list size;
        cnn_error unused;
        return item->input_count == 2 &&
               operand_integers(&model->tensors[item->inputs[1]], "size", &size, &unused) &&
               size.count == 2 && MAX(size.values[0], size.values[1]) <= INT16_MAX &&
               MIN(size.values[0], size.values[1]) > 0 &&
               (try_picture(search, size.values[0], size.values[1], 3) ||
                try_picture(search, size.values[0], size.values[1], 1));
    }
    return false;
}

bool likely_input_shape(const graph *model, int which, shape *form, bool *guessed, cnn_error *error)
{
    const tensor *input = &model->tensors[model->inputs[which]];
    *form = input->shape;
    *guessed = false;
    if (form->rank > 1 && form->dims[0] == UNKNOWN)
        form->dims[0] = 1;
    if (shape_is_known(form))
        return shape_check(form, error);

    shape_search search = {model, model->inputs[which], scores_tensor(model)};
    const preprocessing *stated = &model->preprocessing;
    if (search.scores != NO_TENSOR &&
        !(stated->known && stated->height > 0 &&
          try_picture(&search, stated->height, stated->width, stated->channels)) &&
        !try_resized_shape(&search)) {
        *guessed = true;
        try_usual_shapes(&search);
    }
    if (search.failure.status == CNN_ERROR_MEMORY)
        return FAIL_MEMORY(error);
    *form = search.found;
    return form->rank > 0 ||
           FAIL(error, CNN_ERROR_ARGUMENT,
                "the model leaves the shape of its input '%s' open; give it with --input-shape",
                input->name);
}

float tensor_get_real(const tensor *item, const void *data, size_t index)
{
    const quantisation *mapping = &item->quantisation;
    double stored = element_real(item->type, data, index);
    return (float)(mapping->count ? (stored - mapping->zero_points[0]) * mapping->scales[0]
                                  : stored);
}

void tensor_set_real(const tensor *item, void *data, size_t index, float value)
{
    const quantisation *mapping = &item->quantisation;
    double stored =
        mapping->count ? (double)(value / mapping->scales[0]) + mapping->zero_points[0] : value;
    element_set_real(item->type, data, index, dtype_is_real(item->type) ? stored : round(stored));
}

void layout_feed(picture_layout layout, const tensor *input, void *feed_data, const float *inputs,
                 size_t count)
{
    size_t channels = (size_t)layout.channels, cells = (size_t)layout.height * (size_t)layout.width;
    if (input->type == DTYPE_F32 && !layout.channels_first) {
        memcpy(feed_data, inputs, count * cells * channels * sizeof *inputs);
        return;
    }
    for (size_t picture = 0; picture < count; picture++) {
        for (size_t cell = 0; cell < cells; cell++) {
            for (size_t channel = 0; channel < channels; channel++) {
                size_t at =
                    layout.channels_first ? channel * cells + cell : cell * channels + channel;
                tensor_set_real(input, feed_data, picture * cells * channels + at, *inputs++);
            }
        }
    }
}
