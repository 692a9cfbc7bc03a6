/* Works a model's pixel range out from its input's quantisation, from the arithmetic before its
 * first layer, or from the habits of the program that exported it, in that order. */
#include "formats/pixel_range.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/model_io.h"
#include "ops/operands.h"

enum {
    LEAST_BYTE_SCALE = 50, /* ImageNet's deviation is 57 */
    TEACHABLE_MACHINE_SIDE = 224,
};

/* The length of a first layer's filter is around 1, and so around 0.004 once it is divided by 255.
 */
#define TINY_FILTER 0.02
/* Fractions of a range: by how much a quantisation may exceed it through rounding, and how little
 * of it the pictures of a calibration may have reached. */
#define QUANTISATION_SLACK 0.04F
#define LEAST_COVER 0.55F

const usual_range usual_ranges[USUAL_RANGE_COUNT] = {
    [RANGE_SIGNED] = {"-1 to 1", 0, {127.5F, 127.5F, 127.5F}, {127.5F, 127.5F, 127.5F}},
    [RANGE_UNIT] = {"0 to 1", 0, {0, 0, 0}, {255, 255, 255}},
    [RANGE_BYTES] = {"0 to 255", 0, {0, 0, 0}, {1, 1, 1}},
    [RANGE_IMAGENET] = {"ImageNet's mean and deviation",
                        3,
                        {123.675F, 116.28F, 103.53F},
                        {58.395F, 57.12F, 57.375F}},
    [RANGE_CENTRED_BYTES] = {"0 to 255 less ImageNet's mean",
                             3,
                             {123.675F, 116.28F, 103.53F},
                             {1, 1, 1}},
};

void pixel_range_apply(const usual_range *range, bool bgr, preprocessing *steps)
{
    steps->bgr = bgr;
    for (int i = 0; i < 3; i++) {
        steps->mean[i] = range->mean[bgr ? 2 - i : i];
        steps->deviation[i] = range->deviation[bgr ? 2 - i : i];
    }
}

pixel_range_text pixel_range_format(const preprocessing *steps)
{
    pixel_range_text result;
    snprintf(result.text, sizeof result.text, "from %.3g to %.3g",
             (0 - steps->mean[0]) / steps->deviation[0],
             (UINT8_MAX - steps->mean[0]) / steps->deviation[0]);
    return result;
}

/* What a model does to its input before the first layer. */
typedef struct front {
    double gain, offset;     /* the first channel has become gain * input + offset */
    bool takes_bytes;        /* some step makes sense only for pixels from 0 to 255 */
    const tensor *quantised; /* the input in integers, before any arithmetic; or NULL */
} front;

static bool has_tiny_filters(const tensor *filters)
{
    if (!filters->data || filters->type != DTYPE_F32 || filters->shape.rank < 2)
        return false;
    const float *weights = filters->data;
    double squares = 0, outputs = (double)filters->shape.dims[filters->shape.rank - 1];
    for (size_t i = 0, count = shape_elements(&filters->shape); i < count; i++)
        squares += (double)weights[i] * weights[i];
    return squares > 0 && squares < TINY_FILTER * TINY_FILTER * outputs;
}

static bool is_byte_sized(double value)
{
    return fabs(value) >= LEAST_BYTE_SCALE && fabs(value) <= UINT8_MAX + 2;
}

/* False unless the node adds a constant to `x`, or multiplies it by one. */
static bool follow_arithmetic(const graph *model, const node *item, int x, front *seen)
{
    if (item->input_count != 2)
        return false;
    bool is_left = item->inputs[0] == x;
    const tensor *operand = &model->tensors[item->inputs[is_left]];
    if (!operand->data || !shape_elements(&operand->shape))
        return false;
    double value = tensor_get_real(operand, operand->data, 0);
    if (item->op == OP_MULTIPLY || (item->op == OP_DIVIDE && is_left)) {
        double factor = item->op == OP_MULTIPLY ? value : 1 / value;
        seen->gain *= factor;
        seen->offset *= factor;
    } else if (item->op == OP_ADD || (item->op == OP_SUBTRACT && is_left)) {
        seen->offset += item->op == OP_ADD ? value : -value;
    } else {
        return false;
    }
    seen->takes_bytes |= is_byte_sized(1 / seen->gain) || is_byte_sized(seen->offset / seen->gain);
    return true;
}

static bool keeps_range(op_kind kind)
{
    return op_has(kind, TRAIT_MOVES_DATA) || kind == OP_RESIZE_BILINEAR || kind == OP_CAST ||
           kind == OP_QUANTISE || kind == OP_DEQUANTISE;
}

static bool reads_values_of(const node *item, int x)
{
    return item->op != OP_SHAPE && ((item->input_count > 0 && item->inputs[0] == x) ||
                                    (item->input_count > 1 && item->inputs[1] == x));
}

static front front_of(const graph *model)
{
    int x = model->inputs[0];
    front seen = {.gain = 1};
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        if (!reads_values_of(item, x))
            continue;
        bool untouched = seen.gain == 1 && seen.offset == 0;
        if (untouched && !seen.quantised && is_quantised(&model->tensors[x]))
            seen.quantised = &model->tensors[x];
        /* A converter folds Keras's Rescaling into the first layer. */
        if (untouched && (item->op == OP_CONV || item->op == OP_DENSE) && item->input_count > 1)
            seen.takes_bytes = has_tiny_filters(&model->tensors[item->inputs[1]]);
        if (!keeps_range(item->op) && !follow_arithmetic(model, item, x, &seen))
            break;
        x = item->output;
    }
    return seen;
}

/* Whether the front centres numbers from 0 to 1, as 2 * x - 1 does, or makes bytes of them. */
static bool takes_fractions(const front *seen)
{
    return (seen->gain > 1 && fabs(seen->offset / seen->gain + 0.5) < 0.25) ||
           is_byte_sized(seen->gain);
}

/* Spreads the pixels over all the values of an integer tensor. */
static void spread_over(const tensor *item, preprocessing *steps)
{
    const quantisation *stored = &item->quantisation;
    float lowest = item->type == DTYPE_I8 ? INT8_MIN : 0;
    for (size_t i = 0; i < COUNT_OF(steps->mean); i++) {
        steps->mean[i] = (stored->count ? (float)stored->zero_points[0] : 0) - lowest;
        steps->deviation[i] = stored->count ? 1 / stored->scales[0] : 1;
    }
}

/* Whether the values of `spread` lie within the range, and cover that fraction of it. */
static bool covers(const preprocessing *spread, const usual_range *range, float fraction)
{
    float low = INFINITY, high = -INFINITY;
    for (int i = 0; i < 3; i++) {
        low = fminf(low, -range->mean[i] / range->deviation[i]);
        high = fmaxf(high, (UINT8_MAX - range->mean[i]) / range->deviation[i]);
    }
    float first = -spread->mean[0] / spread->deviation[0], width = UINT8_MAX / spread->deviation[0];
    float slack = QUANTISATION_SLACK * (high - low);
    return first >= low - slack && first + width <= high + slack &&
           width >= fraction * (high - low);
}

/* The integers span what calibration saw. Where they are the input itself, apps feed them bytes as
 * they are, which only a range that differs between the channels rules out. Keras and Caffe, whose
 * habit it is to take off ImageNet's mean alone, also put blue first. */
static void read_quantisation(const tensor *item, bool is_input, preprocessing *steps)
{
    spread_over(item, steps);
    for (int i = 0; i < USUAL_RANGE_COUNT; i++) {
        const usual_range *range = &usual_ranges[i];
        bool suits = range->channels ? range->channels == steps->channels : !is_input;
        if (suits && covers(steps, range, range->channels ? 1 - QUANTISATION_SLACK : LEAST_COVER)) {
            pixel_range_apply(range, i == RANGE_CENTRED_BYTES, steps);
            return;
        }
    }
}

static bool has_name_with(const graph *model, const char *part)
{
    for (int i = 0; i < model->tensor_count; i++)
        if (strstr(model->tensors[i].name, part))
            return true;
    return false;
}

static bool ends_are(const graph *model, const char *input, const char *output)
{
    return graph_find(model, input) == model->inputs[0] &&
           graph_find(model, output) == model->outputs[0];
}

static const char *follow_habits(const graph *model, const char *path, preprocessing *steps)
{
    /* A module of TensorFlow Hub has the names of the net inside it too, so it comes first. */
    static const struct {
        const char *part_of_name;
        int range;
        const char *evidence;
    } families[] = {
        {"module_apply_default/", RANGE_UNIT, "what TensorFlow Hub's modules take"},
        {"keras_layer", RANGE_UNIT, "what TensorFlow Hub's modules take"},
        {"MobilenetV1/", RANGE_SIGNED, "what TensorFlow's MobileNets take"},
        {"MobilenetV2/", RANGE_SIGNED, "what TensorFlow's MobileNets take"},
        {"InceptionV", RANGE_SIGNED, "what TensorFlow's Inception nets take"},
        {"mixed_10/join", RANGE_SIGNED, "what TensorFlow's Inception nets take"},
    };
    if ((path && strstr(path_name(path), "model_unquant")) ||
        (steps->height == TEACHABLE_MACHINE_SIDE && has_name_with(model, "dense_Dense2"))) {
        pixel_range_apply(&usual_ranges[RANGE_SIGNED], false, steps);
        return "what Teachable Machine's exports take";
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (has_name_with(model, families[i].part_of_name)) {
            pixel_range_apply(&usual_ranges[families[i].range], false, steps);
            return families[i].evidence;
        }
    }
    return NULL;
}

void pixel_range_default(const graph *model, preprocessing *steps)
{
    const tensor *input = &model->tensors[model->inputs[0]];
    int range = front_of(model).takes_bytes ? RANGE_BYTES : RANGE_UNIT;
    pixel_range_apply(&usual_ranges[range], false, steps);
    if (!dtype_is_real(input->type))
        spread_over(input, steps);
}

const char *pixel_range_infer(const graph *model, const char *path, preprocessing *steps)
{
    const tensor *input = &model->tensors[model->inputs[0]];
    front seen = front_of(model);
    pixel_range_default(model, steps);
    if (seen.quantised) {
        read_quantisation(seen.quantised, seen.quantised == input, steps);
        return "what the input's quantisation shows";
    }
    if (!dtype_is_real(input->type))
        return "what the input's type shows";
    /* Nothing but its names shows that an early export of Custom Vision takes blue first. */
    bool is_early = ends_are(model, "Placeholder", "loss");
    if (steps->channels == 3 && (is_early || ends_are(model, "Placeholder", "model_outputs"))) {
        pixel_range_apply(&usual_ranges[RANGE_BYTES], is_early, steps);
        return "what Custom Vision's exports take";
    }
    if (seen.takes_bytes || takes_fractions(&seen))
        return "what the model's own rescaling shows";
    return follow_habits(model, path, steps);
}
