/* Draws a graph's first weights. */
#include "base/random.h"
#include "graph/net.h"

#include <math.h>

#define TUTORIAL_DEVIATION 0.1F
#define TUTORIAL_BIAS 0.1F
#define TRUNCATION 2.0F

/* Variances, times the fan-in. A ReLU halves the variance, and He's factor restores it. Batch norm
 * makes the scale irrelevant to the output, and smaller weights then learn sooner. Small logits
 * start the loss at that of a fair guess. */
#define GAIN_RECTIFIED 2.0F
#define GAIN_NORMALISED (1.0F / 3)
#define GAIN_LOGITS (1.0F / 3)

static void fill(tensor *item, float value)
{
    float *values = (float *)item->data;
    for (size_t i = 0, count = shape_elements(&item->shape); i < count; i++)
        values[i] = value;
}

static float truncated_normal(rng *stream)
{
    float value = rng_normal(stream);
    while (fabsf(value) > TRUNCATION)
        value = rng_normal(stream);
    return value;
}

static float gain_of(const graph *model, int index)
{
    op_kind next = index + 1 < model->node_count ? model->nodes[index + 1].op : OP_SOFTMAX;
    if (next == OP_BATCH_NORM)
        return GAIN_NORMALISED;
    return next == OP_SOFTMAX || next == OP_SIGMOID ? GAIN_LOGITS : GAIN_RECTIFIED;
}

/* With no more inputs than this, a layer sees pixels and not features. */
enum {
    MOST_PIXEL_CHANNELS = 8
};

static void start_as_identity(const node *item, tensor *filter)
{
    const int64_t *dims = filter->shape.dims;
    size_t inputs = (size_t)dims[2], outputs = (size_t)dims[3];
    size_t count = shape_elements(&filter->shape), centre = 4 * inputs;
    const int32_t *stride = item->attributes.window.stride;
    float *values = (float *)filter->data;
    if (dims[0] == 3 && dims[1] == 3 && stride[0] == 1 && stride[1] == 1 &&
        inputs > MOST_PIXEL_CHANNELS && inputs <= outputs)
        for (size_t row = 0; row < count / outputs; row++)
            for (size_t column = 0; column < inputs; column++)
                values[row * outputs + column] = (float)(row == centre + column);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += values[i] * values[i];
    for (size_t i = 0; i < count; i++)
        values[i] *= (float)sqrt((double)outputs / squares);
}

static void draw_weights(graph *model, int index, initialiser kind, rng stream)
{
    const node *item = &model->nodes[index];
    tensor *weights = &model->tensors[item->inputs[1]];
    int summed_axes = item->op == OP_DEPTHWISE ? 2 : weights->shape.rank - 1;
    float fan_in = (float)shape_product(&weights->shape, 0, summed_axes);
    /* A uniform distribution has a third of its limit squared as its variance. */
    float limit = sqrtf(3 * gain_of(model, index) / fan_in);

    float *values = (float *)weights->data;
    for (size_t i = 0, count = shape_elements(&weights->shape); i < count; i++)
        values[i] = kind == INITIALISE_TUTORIAL ? TUTORIAL_DEVIATION * truncated_normal(&stream)
                                                : rng_uniform(&stream, -limit, limit);
    if (kind == INITIALISE_IDENTITY && item->op == OP_CONV && index + 1 < model->node_count &&
        item[1].op == OP_BATCH_NORM)
        start_as_identity(item, weights);
    if (item->input_count > 2)
        fill(&model->tensors[item->inputs[2]], kind == INITIALISE_TUTORIAL ? TUTORIAL_BIAS : 0);
}

void net_initialise(graph *model, int first_node, initialiser kind, uint64_t seed)
{
    /* Keyed by the layer's number, so that standardisation leaves the weights as they are. */
    uint64_t layer = 0;
    for (int i = first_node; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        if (op_convolves(item->op) || item->op == OP_DENSE) {
            draw_weights(model, i, kind, rng_keyed(seed, RANDOM_WEIGHTS, layer++, 0));
        } else if (item->op == OP_BATCH_NORM) {
            static const float scale_offset_mean_variance[] = {1, 0, 0, 1};
            for (int j = 1; j < item->input_count; j++)
                fill(&model->tensors[item->inputs[j]], scale_offset_mean_variance[j - 1]);
        }
    }
}
