/* Layer normalisation: each row of the last axis by its own mean and variance. */
#include "graph/builder.h"
#include "ops/layers/layer.h"

#include <string.h>

enum {
    X,
    SCALE,
    OFFSET,
    INPUT_COUNT
};

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    const shape *x = &site->inputs[X]->shape;
    for (int i = SCALE; i < INPUT_COUNT; i++)
        if (x->rank < 1 || shape_elements(&site->inputs[i]->shape) != (size_t)x->dims[x->rank - 1])
            return FAIL(error, CNN_ERROR_INVALID, "the weights %s do not suit the input %s",
                        shape_format(&site->inputs[i]->shape).text, shape_format(x).text);
    output->shape = *x;
    return layer_require_float(site, output, error);
}

static size_t channels_of(const op_site *site)
{
    return shape_elements(&site->inputs[SCALE]->shape);
}

static size_t rows_of(const op_site *site)
{
    return shape_product(&site->output->shape, 0, site->output->shape.rank - 1);
}

static size_t count_parts(const op_site *site)
{
    return layer_task_count(site, rows_of(site), channels_of(site));
}

/* In the backward pass each part has its own sums of the scale's and the offset's gradients. */
static size_t part_floats(const op_site *site)
{
    return round_up(2 * channels_of(site), LINE_FLOATS);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    (void)memory, (void)error;
    result->keeps_input = site->training;
    if (site->training)
        result->scratch_bytes = count_parts(site) * part_floats(site) * sizeof(float);
    return true;
}

static void part_task(void *argument, size_t part, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const op_site *site = call->site;
    size_t channels = channels_of(site);
    span rows = span_shard(rows_of(site), 1, part, count_parts(site));
    size_t at = rows.begin * channels;
    norm_rows block = {(const float *)call->inputs[X] + at,
                       rows.end - rows.begin,
                       channels,
                       call->inputs[SCALE],
                       call->inputs[OFFSET],
                       site->node->attributes.alpha};
    if (!call->output_gradient) {
        site->compute.kernels->layer_norm(&block, (float *)call->output + at);
        return;
    }
    float *sums = (float *)call->scratch + part * part_floats(site);
    float *dx = call->input_gradients[X] ? call->input_gradients[X] : call->output_gradient;
    memset(sums, 0, part_floats(site) * sizeof *sums);
    site->compute.kernels->layer_norm_gradient(&block, call->output_gradient + at, dx + at, sums);
}

static void forward(const op_call *call)
{
    pool_run(call->workers, part_task, (void *)call, count_parts(call->site));
}

static void backward(const op_call *call)
{
    const op_site *site = call->site;
    pool_run(call->workers, part_task, (void *)call, count_parts(site));
    for (int i = SCALE; i < INPUT_COUNT; i++)
        if (call->input_gradients[i])
            layer_sum_parts(call, (float *)call->scratch + (size_t)(i - SCALE) * channels_of(site),
                            part_floats(site), count_parts(site), channels_of(site),
                            call->input_gradients[i]);
}

static int decompose(graph_builder *build, const node *item)
{
    const int32_t last = -1;
    int x = build_standardised(build, item->inputs[X], &last, 1, item->attributes.alpha);
    x = build_binary(build, OP_MULTIPLY, x, item->inputs[SCALE]);
    return build_binary(build, OP_ADD, x, item->inputs[OFFSET]);
}

const op op_layer_norm = {"layer_norm",
                          INPUT_COUNT,
                          INPUT_COUNT,
                          infer,
                          NULL,
                          prepare,
                          forward,
                          FOR_TRAINING(backward),
                          .last_parameter = OFFSET,
                          .decompose = decompose};
