/* What the element-wise, reducing and shape ops compute, and what they refuse. */
#include "ops/op.h"
#include "tests/ops/draft.h"

#include <math.h>

#define SCALAR ((shape){0})

static draft work;

static void start(void)
{
    work = draft_start(1);
}

static void finish(void)
{
    graph_free(work.model);
}

static tensor run(int index)
{
    return draft_run(&work, index);
}

/* An input that holds 0, 1, 2 and so on. */
static int counting(dtype type, shape form)
{
    void *values = test_memory(shape_elements(&form), dtype_size(type));
    for (size_t i = 0; i < shape_elements(&form); i++)
        element_set_real(type, values, i, (double)i);
    return draft_input(&work, type, form, values);
}

#define ASSERT_REFUSED(index, text) ASSERT_FAILS(draft_try(&work, index, "auto", 1).data, text)

static const dtype numeric_types[] = {DTYPE_F32, DTYPE_F16, DTYPE_F64, DTYPE_I8,
                                      DTYPE_U8,  DTYPE_I16, DTYPE_I32, DTYPE_I64};

START_TEST(every_kind_has_an_op)
{
    for (int kind = 0; kind < OP_COUNT; kind++)
        ck_assert(op_of(kind) && op_of(kind)->name && op_of(kind)->infer);
    ck_assert_ptr_null(op_of(OP_COUNT));
}
END_TEST

START_TEST(functions_of_one_element)
{
    int x = draft_input(&work, DTYPE_F32, SHAPE(4), (float[]){-4, -0.5F, 1, 9});
    ASSERT_VALUES(run(NODE(&work, OP_RELU, x)), SHAPE(4), 0, 0, 1, 9);
    ASSERT_VALUES(run(NODE(&work, OP_RELU6, x)), SHAPE(4), 0, 0, 1, 6);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_LEAKY_RELU, WITH(.alpha = 0.25F), x)), SHAPE(4), -1,
                  -0.125, 1, 9);
    ASSERT_VALUES(run(NODE(&work, OP_ELU, x)), SHAPE(4), -0.981684, -0.393469, 1, 9);
    ASSERT_VALUES(run(NODE(&work, OP_SIGMOID, x)), SHAPE(4), 0.017986, 0.377541, 0.731059,
                  0.999877);
    ASSERT_VALUES(run(NODE(&work, OP_TANH, x)), SHAPE(4), -0.999329, -0.462117, 0.761594, 1);
    ASSERT_VALUES(run(NODE(&work, OP_HARD_SWISH, x)), SHAPE(4), 0, -1.25 / 6, 4.0 / 6, 9);
    ASSERT_VALUES(run(NODE(&work, OP_NEGATE, x)), SHAPE(4), 4, 0.5, -1, -9);
    ASSERT_VALUES(run(NODE(&work, OP_SQUARE, x)), SHAPE(4), 16, 0.25, 1, 81);
    ASSERT_VALUES(run(NODE(&work, OP_FLOOR, x)), SHAPE(4), -4, -1, 1, 9);
    int size = NODE(&work, OP_ABS, x), logarithm = NODE(&work, OP_LOG, size);
    ASSERT_VALUES(run(NODE(&work, OP_SQRT, size)), SHAPE(4), 2, M_SQRT1_2, 1, 3);
    ASSERT_VALUES(run(NODE(&work, OP_RSQRT, size)), SHAPE(4), 0.5, M_SQRT2, 1, 1.0 / 3);
    ASSERT_VALUES(run(logarithm), SHAPE(4), 2 * M_LN2, -M_LN2, 0, 2.197225);
    ASSERT_VALUES(run(NODE(&work, OP_EXP, logarithm)), SHAPE(4), 4, 0.5, 1, 9);
    ASSERT_REFUSED(NODE(&work, OP_EXP, counting(DTYPE_I32, SHAPE(2))), "cannot be int32");
}
END_TEST

START_TEST(arithmetic_in_every_type)
{
    dtype type = numeric_types[_i];
    int a = counting(type, SHAPE(2, 1)), b = counting(type, SHAPE(3));
    int sum = NODE(&work, OP_ADD, a, b);
    ASSERT_VALUES(run(sum), SHAPE(2, 3), 0, 1, 2, 1, 2, 3);
    ASSERT_VALUES(run(NODE(&work, OP_SUBTRACT, sum, b)), SHAPE(2, 3), 0, 0, 0, 1, 1, 1);
    ASSERT_VALUES(run(NODE(&work, OP_MULTIPLY, sum, b)), SHAPE(2, 3), 0, 1, 4, 0, 2, 6);
    ASSERT_VALUES(run(NODE(&work, OP_MAXIMUM, a, b)), SHAPE(2, 3), 0, 1, 2, 1, 1, 2);
    ASSERT_VALUES(run(NODE(&work, OP_MINIMUM, a, b)), SHAPE(2, 3), 0, 0, 0, 0, 1, 1);
    ASSERT_VALUES(run(NODE(&work, OP_SQUARED_DIFFERENCE, a, b)), SHAPE(2, 3), 0, 1, 4, 1, 0, 1);
    ASSERT_VALUES(run(NODE(&work, OP_RELU, sum)), SHAPE(2, 3), 0, 1, 2, 1, 2, 3);
    ck_assert_int_eq(run(sum).type, type);
}
END_TEST

START_TEST(integer_division_never_traps)
{
    int a = draft_input(&work, DTYPE_I64, SHAPE(3), (int64_t[]){-7, 5, INT64_MIN});
    int b = draft_input(&work, DTYPE_I64, SHAPE(3), (int64_t[]){2, 0, -1});
    ASSERT_VALUES(run(NODE(&work, OP_DIVIDE, a, b)), SHAPE(3), -3, 0, (double)INT64_MIN);
}
END_TEST

/* The element of `form` that is broadcast to element `index` of `whole`. */
static size_t broadcast_index(const shape *form, const shape *whole, size_t index)
{
    size_t result = 0, stride = 1;
    for (int back = 1; back <= form->rank; back++) {
        size_t length = (size_t)form->dims[form->rank - back];
        size_t whole_length = (size_t)whole->dims[whole->rank - back];
        result += index % whole_length % length * stride;
        index /= whole_length;
        stride *= length;
    }
    return result;
}

/* Large enough for tasks to begin in the middle of rows. */
START_TEST(broadcasting_matches_plain_indexing)
{
    const shape full = SHAPE(3, 37, 53, 7);
    const shape pairs[][2] = {
        {full, full},
        {full, SHAPE(7)},
        {SHAPE(7), full},
        {full, SCALAR},
        {SHAPE(1), full},
        {full, SHAPE(3, 1, 1, 7)},
        {full, SHAPE(53, 1)},
        {SHAPE(61, 700), SHAPE(700)},
        {SHAPE(3, 1, 53, 1), SHAPE(37, 1, 70)},
        {SHAPE(30, 1), SHAPE(30, 1100)},
    };
    const shape *forms = pairs[_i];
    int a = draft_input(&work, DTYPE_F32, forms[0], NULL);
    int b = draft_input(&work, DTYPE_F32, forms[1], NULL);
    tensor clamped = run(NODE(&work, OP_RELU, NODE(&work, OP_ADD, a, b)));
    const float *products = run(NODE(&work, OP_MULTIPLY, a, b)).data;
    const float *quotients = run(NODE(&work, OP_DIVIDE, a, b)).data;
    size_t wrong = 0;
    for (size_t i = 0; i < shape_elements(&clamped.shape); i++) {
        float x = ((const float *)work.values[0])[broadcast_index(&forms[0], &clamped.shape, i)];
        float y = ((const float *)work.values[1])[broadcast_index(&forms[1], &clamped.shape, i)];
        wrong += ((const float *)clamped.data)[i] != fmaxf(x + y, 0) || products[i] != x * y ||
                 quotients[i] != x / y;
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

START_TEST(reductions_in_every_type)
{
    int x = counting(numeric_types[_i], SHAPE(2, 3, 2));
    ASSERT_VALUES(run(NODE(&work, OP_MEAN, x, INTEGERS(&work, 1))), SHAPE(2, 2), 2, 3, 8, 9);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_SUM, WITH(.keep_dims = 1), x, INTEGERS(&work, 0, -1))),
                  SHAPE(1, 3, 1), 14, 22, 30);
    ASSERT_VALUES(run(NODE(&work, OP_PRODUCT, x, INTEGERS(&work, 2, 2))), SHAPE(2, 3), 0, 6, 20, 42,
                  72, 110);
    ASSERT_VALUES(run(NODE(&work, OP_REDUCE_MAX, x, INTEGERS(&work, 0, 1, 2))), SCALAR, 11);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_ARG_MAX, WITH(.axis = 1, .type = DTYPE_I64), x)),
                  SHAPE(2, 2), 2, 2, 2, 2);
}
END_TEST

START_TEST(global_pooling_matches_double_precision)
{
    int x = draft_input(&work, DTYPE_F32, SHAPE(2, 19, 17, 300), NULL),
        axes = INTEGERS(&work, 1, 2);
    int exact = NODE(&work, OP_MEAN, NODE_WITH(&work, OP_CAST, WITH(.type = DTYPE_F64), x), axes);
    tensor expected = run(NODE_WITH(&work, OP_CAST, WITH(.type = DTYPE_F32), exact));
    ck_assert_double_lt(
        test_relative_error(run(NODE(&work, OP_MEAN, x, axes)).data, expected.data, 600), 1e-5);
}
END_TEST

START_TEST(arg_max_takes_the_first_of_equals)
{
    int x = draft_input(&work, DTYPE_F32, SHAPE(2, 3), (float[]){1, 5, 5, -2, -3, -2});
    ASSERT_VALUES(run(NODE_WITH(&work, OP_ARG_MAX, WITH(.axis = -1, .type = DTYPE_I32), x)),
                  SHAPE(2), 1, 0);
}
END_TEST

START_TEST(casts_truncate_and_wrap)
{
    int x = draft_input(&work, DTYPE_F32, SHAPE(3), (float[]){-1.9F, 0, 300.5F});
    int whole = NODE_WITH(&work, OP_CAST, WITH(.type = DTYPE_I32), x);
    ASSERT_VALUES(run(whole), SHAPE(3), -1, 0, 300);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_CAST, WITH(.type = DTYPE_U8), whole)), SHAPE(3), 255, 0,
                  44);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_CAST, WITH(.type = DTYPE_BOOL), whole)), SHAPE(3), 1, 0,
                  1);
}
END_TEST

START_TEST(local_response_normalisation)
{
    int x = draft_input(&work, DTYPE_F32, SHAPE(1, 1, 2, 3), (float[]){1, 2, 3, 0, 0, 2});
    attributes settings = {.radius = 1, .bias = 1, .alpha = 2, .beta = 0.5F};
    ASSERT_VALUES(run(NODE_WITH(&work, OP_LRN, settings, x)), SHAPE(1, 1, 2, 3), 1 / sqrt(11),
                  2 / sqrt(29), 3 / sqrt(27), 0, 0, 2.0 / 3);
}
END_TEST

START_TEST(moving_elements_of_every_type)
{
    int x = counting(numeric_types[_i], SHAPE(2, 3));
    int turned = NODE(&work, OP_TRANSPOSE, x, INTEGERS(&work, 1, 0));
    ASSERT_VALUES(run(turned), SHAPE(3, 2), 0, 3, 1, 4, 2, 5);
    int flat = NODE(&work, OP_RESHAPE, turned, INTEGERS(&work, -1, 1, 3));
    ASSERT_VALUES(run(flat), SHAPE(2, 1, 3), 0, 3, 1, 4, 2, 5);
    int other = NODE(&work, OP_SQUEEZE, flat);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_EXPAND_DIMS, WITH(.axis = -1), other)), SHAPE(2, 3, 1), 0,
                  3, 1, 4, 2, 5);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_CONCAT, WITH(.axis = 1), x, other)), SHAPE(2, 6), 0, 1, 2,
                  0, 3, 1, 3, 4, 5, 4, 2, 5);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_PACK, WITH(.axis = -1), x, other)), SHAPE(2, 3, 2), 0, 0,
                  1, 3, 2, 1, 3, 4, 4, 2, 5, 5);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_PAD, WITH(.alpha = 9), x, INTEGERS(&work, 1, 0, 0, 1))),
                  SHAPE(3, 4), 9, 9, 9, 9, 0, 1, 2, 9, 3, 4, 5, 9);
    ASSERT_VALUES(run(NODE_WITH(&work, OP_SHAPE, WITH(.type = DTYPE_I64), flat)), SHAPE(3), 2, 1,
                  3);
}
END_TEST

static tensor slice(int x, attributes masks, int begin, int end, int strides)
{
    return run(NODE_WITH(&work, OP_STRIDED_SLICE, masks, x, begin, end, strides));
}

START_TEST(slices_follow_numpy)
{
    int x = counting(DTYPE_I32, SHAPE(3, 4)), zeros = INTEGERS(&work, 0, 0),
        ones = INTEGERS(&work, 1, 1);
    /* x[1:99, -3:-1] */
    ASSERT_VALUES(slice(x, WITH(0), INTEGERS(&work, 1, -3), INTEGERS(&work, 99, -1), ones),
                  SHAPE(2, 2), 5, 6, 9, 10);
    /* x[::-2, 3:0:-2] */
    ASSERT_VALUES(slice(x, WITH(.begin_mask = 1, .end_mask = 1), INTEGERS(&work, 0, 3), zeros,
                        INTEGERS(&work, -2, -2)),
                  SHAPE(2, 2), 11, 9, 3, 1);
    /* x[..., -1] */
    ASSERT_VALUES(
        slice(x, WITH(.ellipsis_mask = 1, .shrink_mask = 2), INTEGERS(&work, 0, -1), zeros, ones),
        SHAPE(3), 3, 7, 11);
    /* x[None, 2] */
    ASSERT_VALUES(
        slice(x, WITH(.new_axis_mask = 1, .shrink_mask = 2), INTEGERS(&work, 0, 2), zeros, ones),
        SHAPE(1, 4), 8, 9, 10, 11);
    /* x[1:0, 1:0] */
    tensor empty = slice(x, WITH(0), ones, zeros, ones);
    ck_assert(shape_equal(&empty.shape, &SHAPE(0, 0)));
}
END_TEST

START_TEST(wrong_nodes_are_explained)
{
    int x = counting(DTYPE_F32, SHAPE(2, 3)), y = counting(DTYPE_F32, SHAPE(2));
    int computed = counting(DTYPE_I32, SHAPE(2)), zero = INTEGERS(&work, 0);
    ASSERT_REFUSED(NODE(&work, OP_ADD, x, y), "[2, 3] and [2] do not broadcast");
    ASSERT_REFUSED(NODE(&work, OP_ADD, y, computed), "float32 and int32");
    ASSERT_REFUSED(NODE(&work, OP_RESHAPE, x, INTEGERS(&work, 4, -1)), "cannot reshape [2, 3]");
    ASSERT_REFUSED(NODE(&work, OP_RESHAPE, x, computed), "must be constant");
    ASSERT_REFUSED(NODE(&work, OP_RESHAPE, x, y), "must be int32 or int64");
    ASSERT_REFUSED(NODE(&work, OP_SQUEEZE, x, zero), "cannot squeeze axis 0");
    ASSERT_REFUSED(NODE(&work, OP_MEAN, x, INTEGERS(&work, 2)), "no axis 2");
    ASSERT_REFUSED(NODE(&work, OP_TRANSPOSE, x, INTEGERS(&work, 1, 1)), "axis 1 twice");
    ASSERT_REFUSED(NODE(&work, OP_PAD, y, INTEGERS(&work, -1, 0)), "cannot pad by -1");
    ASSERT_REFUSED(NODE(&work, OP_PAD, y, INTEGERS(&work, INT32_MAX, 1)), "too large");
    ASSERT_REFUSED(NODE(&work, OP_CONCAT, x, y), "cannot join");
    ASSERT_REFUSED(NODE(&work, OP_STRIDED_SLICE, x, zero, zero, zero), "stride of 0");
    ASSERT_REFUSED(NODE(&work, OP_QUANTISE, x), "one scale");
}
END_TEST

static int random_operand(void)
{
    shape form = {.rank = draft_pick(&work, 0, 4)};
    for (int axis = 0; axis < form.rank; axis++)
        form.dims[axis] = draft_pick(&work, 0, 15) ? draft_pick(&work, 1, 2) : 0;
    int choice = draft_pick(&work, 0, 5);
    if (choice < 2) {
        int32_t values[2 * MAX_RANK];
        for (size_t i = 0; i < COUNT_OF(values); i++)
            values[i] = draft_pick(&work, 0, 30) ? draft_pick(&work, -1, 2) : INT32_MIN;
        return draft_constant(&work, DTYPE_I32, SHAPE(draft_pick(&work, 0, 4)), values);
    }
    dtype type = choice == 2   ? DTYPE_F32
                 : choice == 3 ? draft_pick(&work, 0, DTYPE_COUNT - 1)
                               : DTYPE_I8;
    int index = (work.model->tensor_count && draft_pick(&work, 0, 1)
                     ? draft_constant
                     : draft_input)(&work, type, form, NULL);
    return choice < 4
               ? index
               : draft_quantise(&work, index, type, ldexpf(1, draft_pick(&work, -99, 99)), 3);
}

static attributes random_attributes(void)
{
    int32_t words[sizeof(attributes) / sizeof(int32_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = draft_pick(&work, 0, 15) ? draft_pick(&work, 0, 5) - 1
                                            : (int32_t)rng_next(&work.stream);
    attributes settings;
    memcpy(&settings, words, sizeof settings);
    if (draft_pick(&work, 0, 1))
        settings.window = draft_window(2, 1, PADDING_SAME).window;
    return settings;
}

/* Most telling under the sanitisers. */
START_TEST(damaged_nodes_run_or_are_refused)
{
    enum {
        ROUNDS = 300,
        MOST_BYTES = 1 << 24 /* random attributes can describe a sound node of gigabytes */
    };
    op_kind kind = _i;
    for (int round = 0; round < ROUNDS; round++) {
        graph_free(work.model);
        work = draft_start((uint64_t)_i * ROUNDS + round);
        int inputs[DRAFT_INPUTS], fewest = op_of(kind)->min_inputs;
        int count = draft_pick(&work, fewest, MIN(op_of(kind)->max_inputs, fewest + 2));
        for (int i = 0; i < count; i++)
            inputs[i] = random_operand();
        int result = draft_node(&work, kind, random_attributes(), inputs, count);
        if (draft_pick(&work, 0, 1))
            draft_quantise(&work, result, DTYPE_U8, ldexpf(1, draft_pick(&work, -99, 99)), 200);
        if (draft_bytes(&work, result) <= MOST_BYTES && !draft_try(&work, result, "auto", 1).data)
            ck_assert_msg(strstr(test_error.message, "node 'node'"), "%s", test_error.message);
    }
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, start, finish);
    tcase_add_test(cases, every_kind_has_an_op);
    tcase_add_test(cases, functions_of_one_element);
    tcase_add_loop_test(cases, arithmetic_in_every_type, 0, COUNT_OF(numeric_types));
    tcase_add_test(cases, integer_division_never_traps);
    tcase_add_loop_test(cases, broadcasting_matches_plain_indexing, 0, 10);
    tcase_add_loop_test(cases, reductions_in_every_type, 0, COUNT_OF(numeric_types));
    tcase_add_test(cases, global_pooling_matches_double_precision);
    tcase_add_test(cases, arg_max_takes_the_first_of_equals);
    tcase_add_test(cases, casts_truncate_and_wrap);
    tcase_add_test(cases, local_response_normalisation);
    tcase_add_loop_test(cases, moving_elements_of_every_type, 0, COUNT_OF(numeric_types));
    tcase_add_test(cases, slices_follow_numpy);
    tcase_add_test(cases, wrong_nodes_are_explained);
    tcase_add_loop_test(cases, damaged_nodes_run_or_are_refused, 0, OP_COUNT);
}
