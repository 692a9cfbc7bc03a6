/* Builds small graphs with random weights for the runtime's tests. */
#include "tests/runtime/sketch.h"

#include <math.h>

enum {
    STAGES = 2,
    NODES_IN_STAGE = 8
};

sketch sketch_start(uint64_t seed, int height, int width, int channels)
{
    sketch draft = {graph_new(&test_error), rng_keyed(seed, RANDOM_TRIAL, 0, 0)};
    ASSERT_OK(draft.model);
    draft.input.shape = SHAPE(SKETCH_BATCH, height, width, channels);
    draft.input.tensor = graph_add_input(draft.model, "input", DTYPE_F32,
                                         SHAPE(UNKNOWN, height, width, channels), &test_error);
    return draft;
}

int sketch_weights(sketch *draft, shape form, float scale)
{
    size_t count = shape_elements(&form);
    float *values = test_random_floats(&draft->stream, count);
    for (size_t i = 0; i < count; i++)
        values[i] *= scale;
    return graph_add_constant(draft->model, "weights", DTYPE_F32, form, values, &test_error);
}

int sketch_node(sketch *draft, op_kind kind, const int *inputs, int count, attributes settings)
{
    int result = graph_add_node(draft->model, kind, "node", inputs, count, &settings, &test_error);
    if (draft->unfusable)
        result = graph_add_node(draft->model, OP_IDENTITY, "fence", &result, 1, NULL, &test_error);
    else /* keeps the tensors' indices, on which dropout's masks depend */
        graph_add_tensor(draft->model, "gap", DTYPE_F32, SHAPE(1), &test_error);
    ASSERT_OK(result != NO_TENSOR);
    return result;
}

int sketch_unary(sketch *draft, op_kind kind, int x)
{
    return sketch_node(draft, kind, &x, 1, (attributes){.alpha = 0.25F});
}

int sketch_conv(sketch *draft, int x, int size, int in, int out)
{
    int filter = sketch_weights(draft, SHAPE(size, size, in, out), 2 / sqrtf(size * size * in));
    int bias = sketch_weights(draft, SHAPE(out), 0.5F);
    const window cells = {.stride = {1, 1}, .dilation = {1, 1}, .padding = PADDING_SAME};
    return sketch_node(draft, OP_CONV, (int[]){x, filter, bias}, 3, (attributes){cells});
}

int sketch_norm(sketch *draft, int x, int channels)
{
    int inputs[5] = {x};
    for (int i = 1; i < 5; i++)
        inputs[i] = sketch_weights(draft, SHAPE(channels), 1);
    float *variance = (float *)draft->model->tensors[inputs[4]].data;
    for (int i = 0; i < channels; i++)
        variance[i] += 2;
    return sketch_node(draft, OP_BATCH_NORM, inputs, 5, (attributes){.alpha = 1e-2F});
}

int sketch_pool(sketch *draft, op_kind kind, int x, padding_kind padding)
{
    const window cells = {{2, 2}, {2, 2}, {1, 1}, padding};
    return sketch_node(draft, kind, &x, 1, (attributes){cells});
}

int sketch_global_pool(sketch *draft, int x)
{
    int axes = graph_add_constant(draft->model, "axes", DTYPE_I32, SHAPE(2), (int32_t[]){1, 2},
                                  &test_error);
    return sketch_node(draft, OP_MEAN, (int[]){x, axes}, 2, (attributes){0});
}

int sketch_dense(sketch *draft, int x, int in, int out, float scale)
{
    int weights = sketch_weights(draft, SHAPE(in, out), scale);
    int bias = sketch_weights(draft, SHAPE(out), scale);
    return sketch_node(draft, OP_DENSE, (int[]){x, weights, bias}, 3, (attributes){0});
}

void sketch_finish(sketch *draft, int x, int channels)
{
    draft->logits = sketch_dense(draft, sketch_global_pool(draft, x), channels, SKETCH_CLASSES, 1);
}

static int random_activation(sketch *draft, int x)
{
    op_kind kind = rng_below(&draft->stream, 2) ? OP_RELU : OP_RELU6;
    return sketch_unary(draft, draft->smooth ? OP_TANH : kind, x);
}

static int random_block(sketch *draft, int x, int residual, int channels)
{
    x = sketch_conv(draft, x, 3, channels, channels);
    x = rng_below(&draft->stream, 2) ? sketch_norm(draft, x, channels) : x;
    x = sketch_node(draft, OP_ADD, (int[]){x, residual}, 2, (attributes){0});
    return random_activation(draft, x);
}

/* `earlier` has the shape of `x`, and may be the same tensor. */
static int random_node(sketch *draft, int x, int earlier, int channels)
{
    switch (rng_below(&draft->stream, 9)) {
    case 0:
        return sketch_conv(draft, x, 1 + 2 * (int)rng_below(&draft->stream, 3), channels, channels);
    case 1:
        return sketch_norm(draft, x, channels);
    case 2:
        return sketch_node(draft, OP_ADD, (int[]){earlier, x}, 2, (attributes){0});
    case 3: /* a residual that is computed after the branch that it is added to */
        x = sketch_conv(draft, x, 3, channels, channels);
        earlier = sketch_unary(draft, OP_SIGMOID, earlier);
        return sketch_node(draft, OP_ADD, (int[]){x, earlier}, 2, (attributes){0});
    case 4:
        return random_block(draft, x, earlier, channels);
    case 5:
        earlier = sketch_unary(draft, OP_SIGMOID, earlier);
        return sketch_node(draft, OP_MULTIPLY, (int[]){x, earlier}, 2, (attributes){0});
    case 6:
        return sketch_unary(draft, OP_DROPOUT, x);
    case 7:
        return sketch_unary(draft, OP_IDENTITY, x);
    default:
        return random_activation(draft, x);
    }
}

sketch sketch_random(uint64_t seed, bool smooth, bool unfusable)
{
    int channels = seed % 2 ? 1 : 3;
    sketch draft = sketch_start(seed, 6 + (int)(seed % 5), 6 + (int)(seed % 3), channels);
    draft.smooth = smooth;
    draft.unfusable = unfusable;
    int x = draft.input.tensor;
    for (int stage = 0; stage < STAGES; stage++) {
        int wider = 2 + (int)rng_below(&draft.stream, 18);
        x = sketch_conv(&draft, x, 3, channels, wider);
        channels = wider;
        x = rng_below(&draft.stream, 3) ? x : sketch_norm(&draft, x, channels);
        x = rng_below(&draft.stream, 3) ? random_activation(&draft, x)
                                        : random_block(&draft, x, x, channels);
        x = sketch_pool(&draft, smooth ? OP_AVERAGE_POOL : OP_MAX_POOL, x,
                        rng_below(&draft.stream, 2) ? PADDING_SAME : PADDING_VALID);
        int history[NODES_IN_STAGE];
        for (uint32_t i = 0; i < NODES_IN_STAGE; i++) {
            history[i] = x;
            x = random_node(&draft, x, history[rng_below(&draft.stream, i + 1)], channels);
        }
    }
    sketch_finish(&draft, x, channels);
    return draft;
}

void sketch_fill(const sketch *draft, uint64_t step, float *batch)
{
    rng stream = rng_keyed(0, RANDOM_TRIAL, step, 1);
    for (size_t i = 0; i < shape_elements(&draft->input.shape); i++)
        batch[i] = rng_uniform(&stream, -1, 1);
}

compute sketch_compute(void)
{
    compute machine;
    ASSERT_OK(compute_select(&machine, NULL, NULL, 1, &test_error));
    machine.threads = SKETCH_THREADS;
    return machine;
}
