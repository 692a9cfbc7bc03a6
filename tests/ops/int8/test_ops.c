/* Each integer op gives what its float op gives on the dequantised inputs, to the nearest step, and
 * the same bits on every level. */
#include "ops/quantised.h"
#include "tests/ops/draft.h"
#include "tests/ops/int8/levels.h"

#include <math.h>

enum {
    ROUNDS = 12
};

static draft work;
static dtype type;
static int8_level levels[MOST_LEVELS], *level;

/* In place of the library's, so that the ops also run on the emulated levels. */
int8_kernels int8_kernels_for(const kernel_table *floats)
{
    return level && floats != kernels_reference() ? level->kernels : int8_reference;
}

static void start(int round)
{
    work = draft_start((uint64_t)round);
    type = round % 3 ? DTYPE_I8 : DTYPE_U8;
}

static int pick(int low, int high)
{
    return draft_pick(&work, low, high);
}

static int with_scale(int index, float scale)
{
    int middle = type == DTYPE_U8 ? 128 : 0;
    return draft_quantise(&work, index, type, scale * rng_uniform(&work.stream, 0.7F, 1.4F),
                          middle + pick(-50, 50));
}

/* Some have their zero at the bottom, like the result of a ReLU. */
static int input(shape form)
{
    int index = draft_input(&work, type, form, NULL);
    return pick(0, 2) ? with_scale(index, 0.03F)
                      : draft_quantise(&work, index, type, 0.015F, type == DTYPE_U8 ? 0 : INT8_MIN);
}

/* The same nodes between float tensors. */
static int float_twin(int index)
{
    int count = work.model->node_count, previous = NO_TENSOR, twin = NO_TENSOR;
    for (int i = 0; i < count && previous != index; i++) {
        node item = work.model->nodes[i];
        int inputs[DRAFT_INPUTS];
        for (int k = 0; k < item.input_count; k++) {
            int from = item.inputs[k];
            bool quantised = work.model->tensors[from].quantisation.count > 0;
            inputs[k] = from == previous ? twin
                        : quantised      ? NODE(&work, OP_DEQUANTISE, from)
                                         : from;
        }
        twin = draft_node(&work, item.op, item.attributes, inputs, item.input_count);
        previous = item.output;
    }
    return twin;
}

static tensor run_on_every_level(int index)
{
    tensor plain = draft_try(&work, index, "reference", 1);
    ASSERT_OK(plain.data);
    int count = int8_levels(levels);
    for (level = levels; level < levels + count; level++) {
        tensor fast = draft_try(&work, index, "auto", pick(1, DRAFT_THREADS));
        ASSERT_OK(fast.data);
        ck_assert_msg(memcmp(fast.data, plain.data, tensor_bytes(&fast)) == 0, "%s", level->name);
    }
    level = NULL;
    return plain;
}

/* Checks the chain of all nodes so far, which ends in `index`, and frees the draft. */
static void check(int index)
{
    tensor fast = run_on_every_level(index);
    tensor real = draft_run(&work, float_twin(index));
    ck_assert(shape_equal(&fast.shape, &real.shape));
    double lowest = quantised_real(&fast, quantised_value(&fast, -INFINITY));
    double highest = quantised_real(&fast, quantised_value(&fast, INFINITY)), worst = 0;
    for (size_t i = 0; i < shape_elements(&fast.shape); i++) {
        double wanted = fmin(fmax(((const float *)real.data)[i], lowest), highest);
        double found = quantised_real(&fast, (int32_t)element_integer(fast.type, fast.data, i));
        worst = fmax(worst, fabs(found - wanted));
    }
    ck_assert_double_le(worst / fast.quantisation.scales[0], 0.51);
    graph_free(work.model);
}

/* Sometimes adds a ReLU or ReLU6 with the same quantisation, as converters do. */
static int maybe_clamped(int index)
{
    if (pick(0, 1))
        return index;
    quantisation mapping = work.model->tensors[index].quantisation;
    int clamped = NODE(&work, pick(0, 1) ? OP_RELU : OP_RELU6, index);
    return draft_quantise(&work, clamped, type, *mapping.scales, *mapping.zero_points);
}

/* int8 weights get a scale for each channel; uint8 ones have one, and a zero point. */
static int layer(op_kind kind, attributes settings, int x, shape form, int channels)
{
    int weights = with_scale(draft_constant(&work, type, form, NULL), 0.01F);
    int bias = draft_constant(&work, DTYPE_I32, SHAPE(channels), NULL);
    tensor *tensors = work.model->tensors;
    float *scales = test_memory((size_t)channels, sizeof(float));
    float *bias_scales = test_memory((size_t)channels, sizeof(float));
    int32_t *zeros = test_memory((size_t)channels, sizeof(int32_t));
    for (int c = 0; c < channels; c++) {
        scales[c] = type == DTYPE_I8 ? rng_uniform(&work.stream, 0.005F, 0.02F)
                                     : *tensors[weights].quantisation.scales;
        bias_scales[c] = scales[c] * *tensors[x].quantisation.scales;
        ((int32_t *)tensors[bias].data)[c] = pick(-9999, 9999);
    }
    if (type == DTYPE_I8)
        tensors[weights].quantisation = (quantisation){
            channels, form.rank - 1 - (form.dims[form.rank - 1] == 1), scales, zeros};
    tensors[bias].quantisation = (quantisation){channels, 0, bias_scales, zeros};
    int result = draft_node(&work, kind, settings, (int[]){x, weights, bias}, pick(0, 3) ? 3 : 2);
    size_t terms = shape_elements(&form) / (size_t)channels;
    return maybe_clamped(with_scale(result, 0.05F * sqrtf((float)terms)));
}

static attributes random_window(void)
{
    attributes settings = {.window.padding = pick(PADDING_VALID, PADDING_EXPLICIT)};
    for (int axis = 0; axis < 2; axis++) {
        settings.window.size[axis] = pick(2, 4);
        settings.window.stride[axis] = pick(1, 3);
        settings.window.dilation[axis] = pick(0, 3) ? 1 : 2;
        settings.window.before[axis] = pick(0, 1);
        settings.window.after[axis] = pick(0, 1);
    }
    return settings;
}

static int images(int channels)
{
    return input(SHAPE(pick(1, 3), pick(9, 30), pick(9, 30), channels));
}

START_TEST(convolution)
{
    start(_i);
    int groups = pick(0, 2) ? 1 : pick(2, 3), in = pick(1, 19), out = groups * pick(1, 35);
    int x = images(groups * in);
    check(layer(OP_CONV, random_window(), x, SHAPE(pick(1, 4), pick(1, 4), in, out), out));
}
END_TEST

START_TEST(depthwise)
{
    start(_i);
    int in = pick(1, 40), multiplier = pick(0, 2) ? 1 : pick(2, 3), x = images(in);
    check(layer(OP_DEPTHWISE, random_window(), x, SHAPE(pick(1, 5), pick(1, 5), in, multiplier),
                in * multiplier));
}
END_TEST

/* Shapes that are cut into several panels, slices of channels or runs of columns. */
START_TEST(large_layers)
{
    static const struct {
        int height, width, in, out, size, stride;
    } shapes[] = {{9, 7, 330, 0, 3, 1},  {9, 70, 136, 0, 5, 2},  {5, 150, 24, 0, 3, 1},
                  {5, 7, 128, 80, 3, 1}, {25, 31, 24, 40, 1, 1}, {6, 5, 72, 200, 1, 2}};
    start(_i / (int)COUNT_OF(shapes));
    int k = _i % (int)COUNT_OF(shapes), in = shapes[k].in, out = shapes[k].out;
    int x = input(SHAPE(1, shapes[k].height, shapes[k].width, in)), size = shapes[k].size;
    check(layer(out ? OP_CONV : OP_DEPTHWISE, draft_window(size, shapes[k].stride, PADDING_SAME), x,
                SHAPE(size, size, in, out ? out : 1), out ? out : in));
}
END_TEST

START_TEST(sums_too_large_for_an_integer_saturate)
{
    start(1);
    int x = draft_quantise(&work, draft_input(&work, type, SHAPE(1, 1), (int8_t[]){1}), type, 1, 0);
    int weights = draft_constant(&work, type, SHAPE(1, 2), (int8_t[]){1, -1});
    int bias = draft_constant(&work, DTYPE_I32, SHAPE(2), (int32_t[]){1 << 30, -(1 << 30)});
    int y = NODE(&work, OP_DENSE, x, draft_quantise(&work, weights, type, 1, 0), bias);
    ASSERT_VALUES(run_on_every_level(draft_quantise(&work, y, type, 0.01F, 0)), SHAPE(1, 2),
                  INT8_MAX, INT8_MIN);
    graph_free(work.model);
}
END_TEST

START_TEST(dense)
{
    start(_i);
    int in = pick(1, 300), out = pick(1, 70), x = input(SHAPE(_i % 2 ? 1 : pick(2, 60), in));
    check(layer(OP_DENSE, WITH(0), x, SHAPE(in, out), out));
}
END_TEST

START_TEST(pools)
{
    start(_i);
    int x = images(pick(1, 300));
    check(with_scale(NODE_WITH(&work, _i % 2 ? OP_MAX_POOL : OP_AVERAGE_POOL, random_window(), x),
                     0.03F));
}
END_TEST

START_TEST(mean)
{
    start(_i);
    int x = images(pick(1, 300)), axis = pick(0, 3);
    check(with_scale(
        NODE(&work, OP_MEAN, x, _i % 2 ? INTEGERS(&work, 1, 2) : INTEGERS(&work, 1, axis)), 0.02F));
}
END_TEST

START_TEST(arithmetic)
{
    const shape full = SHAPE(2, 9, 3, 333);
    const shape others[] = {full,
                            SHAPE(333),
                            SHAPE(3, 1),
                            {0},
                            SHAPE(2, 1, 1, 333),
                            SHAPE(9, 1, 333),
                            SHAPE(2, 1, 1, 1)};
    for (op_kind kind = OP_ADD; kind <= OP_MAXIMUM; kind++) {
        if (kind == OP_DIVIDE)
            continue;
        start(_i);
        int a = input(full), b = input(others[_i % COUNT_OF(others)]);
        check(maybe_clamped(
            with_scale(pick(0, 1) ? NODE(&work, kind, a, b) : NODE(&work, kind, b, a), 0.06F)));
    }
}
END_TEST

START_TEST(activations)
{
    start(_i);
    int x = images(5);
    check(with_scale(NODE_WITH(&work, _i, WITH(.alpha = 0.1F), x), 0.01F));
}
END_TEST

START_TEST(swish_in_one_table_gives_the_bits_of_two_steps)
{
    start(_i);
    int x = images(7), gate = with_scale(NODE(&work, OP_SIGMOID, x), 0.01F);
    int y = with_scale(NODE(&work, OP_MULTIPLY, _i % 2 ? x : gate, _i % 2 ? gate : x), 0.02F);
    tensor fused = run_on_every_level(y), gates = draft_run(&work, gate);
    int given = draft_quantise(&work, draft_input(&work, type, gates.shape, gates.data), type,
                               *gates.quantisation.scales, *gates.quantisation.zero_points);
    tensor apart = draft_run(&work, draft_quantise(&work, NODE(&work, OP_MULTIPLY, x, given), type,
                                                   *fused.quantisation.scales,
                                                   *fused.quantisation.zero_points));
    ck_assert(memcmp(fused.data, apart.data, tensor_bytes(&apart)) == 0);
    graph_free(work.model);
}
END_TEST

START_TEST(softmax)
{
    start(_i);
    int x = with_scale(draft_input(&work, type, SHAPE(7, pick(1, 1001)), NULL), 0.2F);
    check(draft_quantise(&work, NODE(&work, OP_SOFTMAX, x), type, 1.0F / 256,
                         type == DTYPE_I8 ? -128 : 0));
}
END_TEST

START_TEST(joining_and_padding)
{
    start(_i);
    int a = input(SHAPE(2, 5, 7)), b = input(SHAPE(2, 5, 7));
    check(with_scale(
        NODE_WITH(&work, _i % 2 ? OP_CONCAT : OP_PACK, WITH(.axis = pick(-1, 2)), a, b), 0.03F));
    start(_i);
    a = input(SHAPE(2, 5));
    check(NODE_WITH(&work, OP_PAD, WITH(.alpha = _i % 2), a, INTEGERS(&work, 1, 0, 2, 3)));
}
END_TEST

START_TEST(quantising_and_back)
{
    start(1);
    int x = draft_input(&work, DTYPE_F32, SHAPE(5), (float[]){-100, -0.3F, NAN, 0.75F, 100});
    int narrow = draft_quantise(&work, NODE(&work, OP_QUANTISE, x), DTYPE_I8, 0.5F, -3);
    ASSERT_VALUES(draft_run(&work, narrow), SHAPE(5), -128, -4, -3, -1, 127);
    ASSERT_VALUES(draft_run(&work, NODE_WITH(&work, OP_ARG_MAX, WITH(.type = DTYPE_I32), narrow)),
                  (shape){0}, 4);
    int other = draft_quantise(&work, NODE(&work, OP_QUANTISE, narrow), DTYPE_U8, 0.5F, 125);
    ASSERT_VALUES(draft_run(&work, other), SHAPE(5), 0, 124, 125, 127, 255);
    ASSERT_VALUES(draft_run(&work, NODE(&work, OP_DEQUANTISE, other)), SHAPE(5), -62.5, -0.5, 0, 1,
                  65);
    int wide = draft_quantise(&work, NODE(&work, OP_QUANTISE, x), DTYPE_I16, 0.125F, 0);
    ASSERT_VALUES(draft_run(&work, wide), SHAPE(5), -800, -2, 0, 6, 800);
    graph_free(work.model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, convolution, 0, 3 * ROUNDS);
    tcase_add_loop_test(cases, depthwise, 0, 2 * ROUNDS);
    tcase_add_loop_test(cases, large_layers, 0, 18);
    tcase_add_test(cases, sums_too_large_for_an_integer_saturate);
    tcase_add_loop_test(cases, dense, 0, ROUNDS);
    tcase_add_loop_test(cases, pools, 0, ROUNDS);
    tcase_add_loop_test(cases, mean, 0, ROUNDS);
    tcase_add_loop_test(cases, arithmetic, 0, 14);
    tcase_add_loop_test(cases, activations, OP_RELU, OP_SQUARE + 1);
    tcase_add_loop_test(cases, swish_in_one_table_gives_the_bits_of_two_steps, 0, 3);
    tcase_add_loop_test(cases, softmax, 0, ROUNDS);
    tcase_add_loop_test(cases, joining_and_padding, 0, ROUNDS);
    tcase_add_test(cases, quantising_and_back);
}
