/* Quantised graphs stay close to the float ones, and obey the TFLite specification. */
#include "ops/quantised.h"
#include "passes/quantise.h"
#include "tests/ops/draft.h"

#include <math.h>
#include <stdlib.h>

enum {
    WIDTH = 16,
    CLASSES = 5
};
#define IMAGES SHAPE(4, 10, 10, 3)

static draft real, narrow;
static int first_filter, first_bias;

static int conv(int x, int in)
{
    return NODE_WITH(&real, OP_CONV, draft_window(0, 1, PADDING_SAME), x,
                     draft_uniform(&real, SHAPE(3, 3, in, WIDTH), -0.2F, 0.2F),
                     draft_uniform(&real, SHAPE(WIDTH), -0.2F, 0.2F));
}

/* A net with a residual, a concat, and an ELU, which has no integer form. */
static void start(void)
{
    real = draft_start(1);
    int x = draft_input(&real, DTYPE_F32, IMAGES, NULL);
    x = conv(NODE(&real, OP_DIVIDE, x, draft_uniform(&real, SHAPE(3), 0.5F, 1)), 3);
    first_filter = real.model->nodes[1].inputs[1];
    first_bias = real.model->nodes[1].inputs[2];
    x = NODE(&real, OP_RELU, x);
    x = NODE(&real, OP_RELU6, NODE(&real, OP_ADD, conv(x, WIDTH), x));
    x = NODE_WITH(&real, OP_MAX_POOL, draft_window(2, 2, PADDING_SAME), x);
    int side = NODE_WITH(&real, OP_DEPTHWISE, draft_window(0, 1, PADDING_SAME), x,
                         draft_uniform(&real, SHAPE(3, 3, WIDTH, 8), -0.3F, 0.3F));
    x = NODE_WITH(&real, OP_CONCAT, WITH(.axis = 3), x, NODE(&real, OP_ELU, side));
    x = NODE(&real, OP_MEAN, x, INTEGERS(&real, 1, 2));
    x = NODE(&real, OP_DENSE, x, draft_uniform(&real, SHAPE(9 * WIDTH, CLASSES), -0.1F, 0.1F));
    draft_output(&real, NODE(&real, OP_SOFTMAX, x), "softmax");
    draft_output(&real, NODE_WITH(&real, OP_ARG_MAX, WITH(.axis = 1, .type = DTYPE_I64), x),
                 "output");
    narrow = draft_copy(&real);
}

static void finish(void)
{
    graph_free(narrow.model);
    graph_free(real.model);
}

/* The data of a constant, which the two graphs share. */
static float *values_of(int index)
{
    return (float *)real.model->tensors[index].data;
}

static bool fill(void *user, size_t index, float *batch, cnn_error *error)
{
    if (user)
        return FAIL(error, CNN_ERROR_IO, "%s", (const char *)user);
    rng stream = rng_keyed(2, RANDOM_TRIAL, index, 0);
    for (size_t i = 0; i < shape_elements(&IMAGES); i++)
        batch[i] = rng_uniform(&stream, -1, 1);
    return true;
}

static bool quantise(dtype boundary, size_t batches, const char *failure)
{
    calibration samples = {IMAGES, batches, fill, (void *)failure};
    ASSERT_OK(compute_select(&samples.compute, NULL, NULL, 1, &test_error));
    return quantise_fully(narrow.model, &samples, boundary, &test_error);
}

static double probability_error(void)
{
    graph *model = narrow.model;
    ASSERT_OK(graph_validate(model, &test_error));
    ck_assert_int_eq(graph_find(model, "input"), model->inputs[0]);
    ck_assert_int_eq(graph_find(model, "softmax"), model->outputs[0]);
    ck_assert_int_eq(graph_find(model, "output"), model->outputs[1]);
    const tensor *input = &model->tensors[model->inputs[0]];
    if (input->type != DTYPE_F32) {
        void *stored = test_memory(tensor_bytes(input), 1);
        tensor_from_floats(input, real.values[0], stored, NULL);
        narrow.values[0] = stored;
    }
    tensor result = draft_run(&narrow, model->outputs[0]);
    ck_assert_int_eq(result.type, input->type);
    size_t count = shape_elements(&result.shape);
    float *values = test_memory(count, sizeof *values);
    tensor_to_floats(&result, result.data, values, NULL);
    return test_relative_error(values, draft_run(&real, real.model->outputs[0]).data, count);
}

static void assert_symmetric(const tensor *weights, size_t channels)
{
    ck_assert_int_eq(weights->type, DTYPE_I8);
    ck_assert_int_eq(weights->quantisation.count, channels);
    for (size_t c = 0; c < channels; c++) {
        int largest = 0;
        for (size_t i = c; i < shape_elements(&weights->shape); i += channels)
            largest = MAX(largest, abs(((const int8_t *)weights->data)[i]));
        ck_assert_int_eq(largest, INT8_MAX);
        ck_assert_int_eq(weights->quantisation.zero_points[c], 0);
    }
}

static void assert_follows_specification(const graph *model, const node *item)
{
    const tensor *x = &model->tensors[item->inputs[0]], *y = &model->tensors[item->output];
    if (item->op == OP_CONV) {
        const tensor *filter = &model->tensors[item->inputs[1]],
                     *bias = &model->tensors[item->inputs[2]];
        assert_symmetric(filter, WIDTH);
        ck_assert_int_eq(bias->type, DTYPE_I32);
        ck_assert_float_eq(bias->quantisation.scales[1],
                           *x->quantisation.scales * filter->quantisation.scales[1]);
    } else if (item->op == OP_SOFTMAX) {
        ck_assert(*y->quantisation.scales == 1.0F / 256 &&
                  *y->quantisation.zero_points == INT8_MIN);
    } else if (item->op == OP_RELU || item->op == OP_RELU6 || item->op == OP_MAX_POOL ||
               item->op == OP_CONCAT) {
        for (int k = 0; k < item->input_count; k++) {
            const quantisation *own = &model->tensors[item->inputs[k]].quantisation;
            ck_assert(*own->scales == *y->quantisation.scales &&
                      *own->zero_points == *y->quantisation.zero_points);
        }
    }
    if (item->op != OP_QUANTISE && item->op != OP_DEQUANTISE)
        ck_assert_int_eq(x->type, item->op == OP_ELU ? DTYPE_F32 : DTYPE_I8);
}

START_TEST(full_quantisation)
{
    const dtype boundaries[] = {DTYPE_F32, DTYPE_I8, DTYPE_U8};
    ASSERT_OK(quantise(boundaries[_i], 8, NULL));
    ck_assert_int_eq(narrow.model->tensors[narrow.model->inputs[0]].type, boundaries[_i]);
    ck_assert_double_lt(probability_error(), 0.03);
    for (int i = 0; i < narrow.model->node_count; i++)
        assert_follows_specification(narrow.model, &narrow.model->nodes[i]);
    ASSERT_FAILS(quantise(DTYPE_F32, 1, NULL), "quantised already");
}
END_TEST

START_TEST(faint_weights_keep_their_bias)
{
    for (size_t i = 0; i < shape_elements(&real.model->tensors[first_filter].shape); i++)
        values_of(first_filter)[i] *= i % 2 ? 1e-12F : 0;
    ASSERT_OK(quantise(DTYPE_F32, 2, NULL));
    ck_assert_double_lt(probability_error(), 0.03);
}
END_TEST

START_TEST(a_dead_layer_has_a_scale)
{
    for (size_t c = 0; c < WIDTH; c++)
        values_of(first_bias)[c] = -100;
    ASSERT_OK(quantise(DTYPE_F32, 2, NULL));
    ck_assert_double_lt(probability_error(), 0.03);
}
END_TEST

START_TEST(weights_alone)
{
    dtype type = _i ? DTYPE_I8 : DTYPE_F16;
    ASSERT_OK(quantise_weights(narrow.model, type, &test_error));
    ck_assert_int_eq(count_nodes(narrow.model, OP_DEQUANTISE), _i ? 2 : 4);
    const tensor *stored = &narrow.model->tensors[narrow.model->nodes[1].inputs[0]];
    ck_assert_int_eq(stored->type, type);
    if (type == DTYPE_I8)
        assert_symmetric(stored, 8 * WIDTH);
    ck_assert_double_lt(probability_error(), _i ? 1e-2 : 1e-3);
}
END_TEST

START_TEST(failures_name_their_cause)
{
    ASSERT_FAILS(quantise(DTYPE_F32, 0, NULL), "no data");
    ASSERT_FAILS(quantise(DTYPE_I32, 1, NULL), "int32");
    ASSERT_FAILS(quantise(DTYPE_F32, 1, "the disk is gone"), "the disk is gone");
    values_of(first_filter)[0] = NAN;
    ASSERT_FAILS(quantise(DTYPE_F32, 1, NULL), "NaN");
    values_of(first_filter)[0] = 1e6F;
    ASSERT_FAILS(quantise_weights(narrow.model, DTYPE_F16, &test_error), "too large for float16");
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, start, finish);
    tcase_add_loop_test(cases, full_quantisation, 0, 3);
    tcase_add_test(cases, faint_weights_keep_their_bias);
    tcase_add_test(cases, a_dead_layer_has_a_scale);
    tcase_add_loop_test(cases, weights_alone, 0, 2);
    tcase_add_test(cases, failures_name_their_cause);
}
