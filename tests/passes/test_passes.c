/* The passes keep a graph's results and names, and make the changes that they promise. */
#include "passes/passes.h"
#include "tests/ops/draft.h"

enum {
    CHANNELS = 4
};
#define IMAGES SHAPE(3, 6, 5, CHANNELS)

/* A test builds `before`, and a pass changes `after`. */
static draft before, after;
static int images;

static void start(void)
{
    before = draft_start(1);
    after.model = NULL;
    images = draft_input(&before, DTYPE_F32, IMAGES, NULL);
    before.model->tensors[images].shape.dims[0] = UNKNOWN;
}

static void finish(void)
{
    graph_free(after.model);
    graph_free(before.model);
}

static graph *copy(void)
{
    graph_free(after.model);
    after = draft_copy(&before);
    return after.model;
}

static void assert_same_outputs(void)
{
    ASSERT_OK(graph_validate(after.model, &test_error));
    ck_assert_int_eq(after.model->output_count, before.model->output_count);
    ck_assert_str_eq(after.model->tensors[after.model->inputs[0]].name, "input");
    for (int i = 0; i < before.model->output_count; i++) {
        tensor expected = draft_run(&before, before.model->outputs[i]);
        tensor actual = draft_run(&after, after.model->outputs[i]);
        ck_assert_int_eq(graph_find(after.model, expected.name), after.model->outputs[i]);
        ck_assert(shape_equal(&actual.shape, &expected.shape));
        ck_assert_double_lt(
            test_relative_error(actual.data, expected.data, shape_elements(&actual.shape)), 1e-4);
    }
}

/* Optimises the graph that ends in `last`, and returns the number of nodes that remain. */
static int optimised(int last)
{
    draft_output(&before, last, "result");
    ASSERT_OK(pass_optimise(copy(), &test_error));
    assert_same_outputs();
    return after.model->node_count;
}

static int channel_values(float low, float high)
{
    return draft_uniform(&before, SHAPE(CHANNELS), low, high);
}

static int layer(op_kind kind, int x, padding_kind padding)
{
    shape form = kind == OP_DENSE ? SHAPE(CHANNELS, CHANNELS)
                                  : SHAPE(3, 3, CHANNELS, kind == OP_CONV ? CHANNELS : 1);
    return NODE_WITH(&before, kind, draft_window(0, 1, padding), x,
                     draft_uniform(&before, form, -0.3F, 0.3F));
}

static int conv(int x)
{
    return layer(OP_CONV, x, PADDING_SAME);
}

static int norm(int x)
{
    return NODE_WITH(&before, OP_BATCH_NORM, WITH(.alpha = 0.1F), x, channel_values(-2, 2),
                     channel_values(-1, 1), channel_values(-1, 1), channel_values(0.1F, 2));
}

/* As Keras spells it: a reshape to [shape(x)[0], product(shape(x)[1:])]. */
static int flatten(int x)
{
    int dims = NODE_WITH(&before, OP_SHAPE, WITH(.type = DTYPE_I32), x);
    int zero = INTEGERS(&before, 0), one = INTEGERS(&before, 1);
    int batch = NODE_WITH(&before, OP_STRIDED_SLICE, WITH(.shrink_mask = 1), dims, zero, one, one);
    int rest = NODE_WITH(&before, OP_STRIDED_SLICE, WITH(.end_mask = 1), dims, one, zero, one);
    int size = NODE(&before, OP_PRODUCT, rest, zero);
    return NODE(&before, OP_RESHAPE, x, NODE(&before, OP_PACK, batch, size));
}

START_TEST(norm_and_arithmetic_fold_into_each_layer)
{
    int x = NODE(&before, OP_ADD, channel_values(-1, 1), layer(_i, images, PADDING_SAME));
    x = NODE(&before, OP_SUBTRACT, channel_values(-1, 1), NODE(&before, OP_DROPOUT, norm(x)));
    x = NODE(&before, OP_MULTIPLY, x, NODE(&before, OP_RSQRT, channel_values(1, 2)));
    x = NODE(&before, OP_DIVIDE, x, draft_uniform(&before, (shape){0}, 2, 3));
    ck_assert_int_eq(optimised(x), 1);
    ck_assert_int_eq(after.model->tensor_count, 4);
}
END_TEST

START_TEST(what_is_not_linear_in_channels_stays)
{
    int x = NODE(&before, OP_ADD, conv(images), draft_uniform(&before, SHAPE(5, 1), -1, 1));
    x = NODE(&before, OP_DIVIDE, channel_values(1, 2),
             NODE(&before, OP_ADD, conv(x), channel_values(20, 21)));
    x = NODE(&before, OP_ADD, conv(x), draft_uniform(&before, SHAPE(1, 1, 1, 1, CHANNELS), -1, 1));
    ck_assert_int_eq(optimised(x), 6);
}
END_TEST

START_TEST(a_layer_with_other_readers_keeps_its_result)
{
    int raw = draft_output(&before, conv(images), "raw");
    ck_assert_int_eq(optimised(norm(raw)), 3);
    ck_assert_int_eq(count_nodes(after.model, OP_BATCH_NORM), 0);
}
END_TEST

START_TEST(shared_weights_are_not_changed)
{
    int first = conv(images), filter = before.model->nodes[0].inputs[1];
    int second = NODE_WITH(&before, OP_CONV, draft_window(0, 1, PADDING_SAME), norm(first), filter);
    ck_assert_int_eq(optimised(second), 2);
}
END_TEST

START_TEST(only_zero_borders_fold)
{
    int border = INTEGERS(&before, 0, 0, 0, 1, 2, 3, 0, 0);
    int x = layer(OP_CONV, NODE(&before, OP_PAD, images, border), PADDING_VALID);
    x = layer(OP_DEPTHWISE, NODE(&before, OP_PAD, x, border), PADDING_VALID);
    x = layer(OP_CONV, NODE_WITH(&before, OP_PAD, WITH(.alpha = 1), x, border), PADDING_VALID);
    x = conv(NODE(&before, OP_PAD, x, border));
    x = layer(OP_CONV, NODE(&before, OP_PAD, x, INTEGERS(&before, 1, 0, 1, 1, 1, 1, 0, 0)),
              PADDING_VALID);
    optimised(x);
    ck_assert_int_eq(count_nodes(after.model, OP_PAD), 3);
}
END_TEST

START_TEST(zeros_fold_into_a_max_pool_only_after_a_relu)
{
    int border = INTEGERS(&before, 0, 0, 1, 1, 1, 0, 0, 0);
    int wide = INTEGERS(&before, 0, 0, 2, 0, 0, 0, 0, 0);
    const attributes frame = draft_window(2, 1, PADDING_VALID);
    int x = NODE_WITH(&before, OP_MAX_POOL, frame, NODE(&before, OP_PAD, images, border));
    for (int i = 0; i < 2; i++) {
        x = NODE(&before, OP_RELU, conv(x));
        x = NODE_WITH(&before, OP_MAX_POOL, frame, NODE(&before, OP_PAD, x, i ? wide : border));
    }
    optimised(x);
    ck_assert_int_eq(count_nodes(after.model, OP_PAD), 2);
}
END_TEST

START_TEST(outputs_keep_their_names)
{
    int x = NODE(&before, OP_RELU, images);
    draft_output(&before, NODE(&before, OP_IDENTITY, NODE(&before, OP_IDENTITY, x)), "first");
    draft_output(&before, NODE(&before, OP_DROPOUT, x), "second");
    draft_output(&before, NODE(&before, OP_NEGATE, channel_values(1, 2)), "fixed");
    ck_assert_int_eq(optimised(NODE(&before, OP_IDENTITY, images)), 3);
    ck_assert_int_eq(count_nodes(after.model, OP_DROPOUT), 0);
}
END_TEST

START_TEST(a_computed_reshape_keeps_the_batch_open)
{
    ck_assert_int_eq(optimised(flatten(conv(images))), 2);
    ASSERT_VALUES(after.model->tensors[after.model->nodes[1].inputs[1]], SHAPE(2), -1, 120);
}
END_TEST

START_TEST(unknown_sizes_are_not_guessed)
{
    before.model->tensors[images].shape =
        _i ? (shape){.rank = UNKNOWN} : SHAPE(UNKNOWN, UNKNOWN, UNKNOWN, CHANNELS);
    optimised(flatten(norm(conv(images))));
    ck_assert_int_eq(count_nodes(after.model, OP_SHAPE), 1);
    ck_assert_int_eq(count_nodes(after.model, OP_MULTIPLY), 0);
    ASSERT_OK(pass_set_input_shape(after.model, 0, SHAPE(UNKNOWN, 6, 5, CHANNELS), &test_error));
    ASSERT_OK(pass_optimise(after.model, &test_error));
    ck_assert_int_eq(after.model->node_count, 2);
    assert_same_outputs();
}
END_TEST

START_TEST(narrow_weights_widen)
{
    int half = NODE_WITH(&before, OP_CAST, WITH(.type = DTYPE_F16), channel_values(-1, 1));
    int bias = draft_constant(&before, DTYPE_F16, SHAPE(CHANNELS), draft_run(&before, half).data);
    int weights = draft_constant(&before, DTYPE_I8, SHAPE(CHANNELS, CHANNELS), NULL);
    before.model->tensors[weights].quantisation =
        (quantisation){CHANNELS, 1, (float[]){0.1F, 0.2F, 0.3F, 0.4F}, (int32_t[]){0, 1, 2, 3}};
    int x = NODE(&before, OP_DENSE, images, weights, NODE(&before, OP_DEQUANTISE, bias));
    ck_assert_int_eq(
        optimised(NODE(&before, OP_DENSE, x, NODE(&before, OP_DEQUANTISE, weights), bias)), 2);
    for (int i = 0; i < after.model->tensor_count; i++)
        ck_assert_int_eq(after.model->tensors[i].type, DTYPE_F32);
}
END_TEST

START_TEST(wrong_nodes_are_left_for_planning)
{
    int wrong = NODE(&before, OP_ADD, channel_values(0, 1), draft_uniform(&before, SHAPE(3), 0, 1));
    int x = NODE(&before, OP_BATCH_NORM, NODE(&before, OP_CONV, NODE(&before, OP_PAD, wrong)));
    draft_output(&before, NODE(&before, OP_RESHAPE, NODE(&before, OP_ADD, x)), "result");
    ASSERT_OK(pass_optimise(copy(), &test_error) && pass_set_batch(after.model, 3, &test_error));
    ASSERT_FAILS(draft_try(&after, after.model->outputs[0], "auto", 1).data, "do not broadcast");
}
END_TEST

START_TEST(cutting_makes_a_graph_of_the_middle)
{
    int from = layer(OP_CONV, images, PADDING_VALID), to = NODE(&before, OP_RELU, conv(from));
    draft_output(&before, conv(to), "result");
    ASSERT_OK(pass_cut(copy(), &from, 1, &to, 1, &test_error));
    ck_assert_int_eq(after.model->node_count, 2);
    ck_assert_int_eq(after.model->input_count, 1);
    ck_assert(shape_equal(&after.model->tensors[after.model->inputs[0]].shape,
                          &SHAPE(UNKNOWN, 4, 3, CHANNELS)));
    tensor middle = draft_run(&before, from), expected = draft_run(&before, to);
    after.shapes[0] = middle.shape;
    after.values[0] = middle.data;
    ck_assert_mem_eq(draft_run(&after, after.model->outputs[0]).data, expected.data,
                     tensor_bytes(&expected));
    ASSERT_FAILS(pass_cut(copy(), (int[]){from, from}, 2, NULL, 0, &test_error), "twice");
}
END_TEST

START_TEST(reshapes_follow_the_batch)
{
    int x = NODE(&before, OP_RESHAPE, conv(images), INTEGERS(&before, -1, 30, CHANNELS));
    draft_output(&before, NODE(&before, OP_RESHAPE, x, INTEGERS(&before, -1, 120)), "result");
    graph *single = copy();
    single->tensors[images].shape.dims[0] = _i ? 1 : UNKNOWN;
    single->nodes[1].inputs[1] = INTEGERS(&after, 1, 30, CHANNELS);
    single->nodes[2].inputs[1] = INTEGERS(&after, 1, -1);
    ASSERT_OK(pass_set_batch(single, _i == 1 ? 3 : UNKNOWN, &test_error));
    ck_assert_int_eq(single->tensors[single->inputs[0]].shape.dims[0], _i == 1 ? 3 : UNKNOWN);
    assert_same_outputs();
    ASSERT_FAILS(pass_set_batch(single, 0, &test_error), "0 samples");
}
END_TEST

START_TEST(the_input_takes_another_form)
{
    draft_output(&before, conv(images), "result");
    const shape forms[] = {SHAPE(3, 120), SHAPE(3, 30, CHANNELS), SHAPE(3, 2, 3, 5, CHANNELS, 1)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        ASSERT_OK(pass_set_input_shape(copy(), 0, forms[i], &test_error));
        after.shapes[0] = forms[i];
        assert_same_outputs();
    }
    ASSERT_FAILS(pass_set_input_shape(copy(), 0, SHAPE(1, 121), &test_error),
                 "cannot take [1, 121]");
    ASSERT_FAILS(pass_set_input_shape(copy(), 0, SHAPE(1, CHANNELS, 6, 5), &test_error),
                 "join or split");
}
END_TEST

static int random_step(int x, int earlier)
{
    switch (draft_pick(&before, 0, 7)) {
    case 0:
    case 1:
        return layer(draft_pick(&before, OP_CONV, OP_DENSE), x, PADDING_SAME);
    case 2:
        return norm(x);
    case 3:
        return NODE(&before, draft_pick(&before, OP_ADD, OP_MINIMUM), x, channel_values(0.5F, 1));
    case 4:
        return NODE(&before, OP_ADD, x, earlier);
    case 5:
        return layer(OP_CONV, NODE(&before, OP_PAD, x, INTEGERS(&before, 0, 0, 1, 1, 0, 2, 0, 0)),
                     PADDING_VALID);
    case 6:
        return NODE(&before, OP_RESHAPE, flatten(x),
                    NODE_WITH(&before, OP_SHAPE, WITH(.type = DTYPE_I64), earlier));
    default:
        return NODE(&before, draft_pick(&before, 0, 1) ? OP_IDENTITY : OP_TANH, x);
    }
}

START_TEST(random_graphs_keep_their_results)
{
    enum {
        STEPS = 14
    };
    before.stream = rng_keyed((uint64_t)_i, RANDOM_TRIAL, 1, 0);
    int made[STEPS + 1] = {images};
    for (int i = 0; i < STEPS; i++)
        made[i + 1] = random_step(made[i], made[draft_pick(&before, 0, i)]);
    draft_output(&before, made[draft_pick(&before, 1, STEPS - 1)], "tap");
    optimised(made[STEPS]);
    ck_assert_int_eq(count_nodes(after.model, OP_SHAPE) + count_nodes(after.model, OP_BATCH_NORM),
                     0);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, start, finish);
    tcase_add_loop_test(cases, norm_and_arithmetic_fold_into_each_layer, OP_CONV, OP_DENSE + 1);
    tcase_add_test(cases, what_is_not_linear_in_channels_stays);
    tcase_add_test(cases, a_layer_with_other_readers_keeps_its_result);
    tcase_add_test(cases, shared_weights_are_not_changed);
    tcase_add_test(cases, only_zero_borders_fold);
    tcase_add_test(cases, zeros_fold_into_a_max_pool_only_after_a_relu);
    tcase_add_test(cases, outputs_keep_their_names);
    tcase_add_test(cases, a_computed_reshape_keeps_the_batch_open);
    tcase_add_loop_test(cases, unknown_sizes_are_not_guessed, 0, 2);
    tcase_add_test(cases, narrow_weights_widen);
    tcase_add_test(cases, wrong_nodes_are_left_for_planning);
    tcase_add_test(cases, cutting_makes_a_graph_of_the_middle);
    tcase_add_loop_test(cases, reshapes_follow_the_batch, 0, 3);
    tcase_add_test(cases, the_input_takes_another_form);
    tcase_add_loop_test(cases, random_graphs_keep_their_results, 0, 40);
}
