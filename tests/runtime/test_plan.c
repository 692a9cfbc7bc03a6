/* Shape inference, and running plans. */
#include "base/half.h"
#include "runtime/infer.h"
#include "tests/runtime/sketch.h"

#include <pthread.h>

enum {
    LOGITS = SKETCH_BATCH * SKETCH_CLASSES
};

static plan *try_plan(const sketch *draft, const int *fetches, int count)
{
    const plan_request request = {&draft->input, fetches, 1, count, sketch_compute()};
    return plan_new(draft->model, &request, &test_error);
}

/* Runs twice, since the first run leaves the arena dirty, and returns a copy of the first fetch. */
static float *run(const sketch *draft, const int *fetches, int count, pool *workers, int *steps)
{
    plan *program = try_plan(draft, fetches, count);
    ASSERT_OK(program);
    context *state = context_new(program, workers, &test_error);
    ASSERT_OK(state);
    sketch_fill(draft, 0, context_feed(state, 0));
    size_t size = tensor_bytes(plan_tensor(program, fetches[0]));
    float *result = test_memory(size, 1);
    context_run(state);
    memcpy(result, context_fetch(state, 0), size);
    context_run(state);
    ck_assert_mem_eq(result, context_fetch(state, 0), size);
    if (steps)
        *steps = plan_step_count(program);
    context_free(state);
    plan_free(program);
    return result;
}

/* Fetching every tensor rules out both fusion and shared memory. */
START_TEST(fusion_and_shared_memory_change_nothing)
{
    sketch draft = sketch_random((uint64_t)_i, false, false);
    int count = draft.model->node_count, fused_steps, plain_steps;
    int *all = test_memory((size_t)count, sizeof *all);
    for (int i = 0; i < count; i++)
        all[i] = draft.model->nodes[count - 1 - i].output;
    pool *workers = pool_new(SKETCH_THREADS, &test_error);
    ASSERT_OK(workers);
    const float *plain = run(&draft, all, count, NULL, &plain_steps);
    const float *fused = run(&draft, all, 1, workers, &fused_steps);
    ck_assert_int_lt(fused_steps, plain_steps);
    ck_assert_double_lt(test_relative_error(fused, plain, LOGITS), 1e-4);
    pool_free(workers);
    graph_free(draft.model);
}
END_TEST

START_TEST(any_tensor_can_be_fetched_and_fed)
{
    sketch draft = sketch_start(1, 4, 4, 2);
    int conv = sketch_conv(&draft, draft.input.tensor, 3, 2, 2), steps;
    int relu = sketch_unary(&draft, OP_RELU, conv);
    const size_t count = shape_elements(&draft.input.shape);
    const float *before = run(&draft, (int[]){conv, relu}, 2, NULL, &steps);
    ck_assert_int_eq(steps, 2);
    const float *after = run(&draft, &relu, 1, NULL, &steps);
    ck_assert_int_eq(steps, 1);
    ck_assert_double_gt(test_relative_error(after, before, count), 0.1);

    draft.input.tensor = conv;
    float *fed = test_memory(count, sizeof *fed);
    sketch_fill(&draft, 0, fed);
    after = run(&draft, &relu, 1, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq(after[i], fed[i] > 0 ? fed[i] : 0);
    graph_free(draft.model);
}
END_TEST

START_TEST(narrow_and_computed_weights_become_float_constants)
{
    sketch draft = sketch_start(1, 1, 1, 2);
    graph *model = draft.model;
    uint16_t halves[4];
    for (int i = 0; i < 4; i++)
        halves[i] = half_from_float((float[]){1, 4, 3, 16}[i]);
    const shape square = SHAPE(2, 2);
    int weights[] = {
        graph_add_constant(model, "w", DTYPE_F32, square, (float[]){1, 4, 3, 16}, &test_error),
        graph_add_constant(model, "w", DTYPE_F16, square, halves, &test_error),
        graph_add_constant(model, "w", DTYPE_I8, square, (int8_t[]){2, 3, 6, 9}, &test_error),
        graph_add_constant(model, "w", DTYPE_F32, square, (float[]){1, 16, 9, 256}, &test_error),
        NO_TENSOR};
    model->tensors[weights[2]].quantisation =
        (quantisation){2, 1, (float[]){0.5F, 2}, (int32_t[]){0, 1}};
    weights[3] = sketch_unary(&draft, OP_SQRT, weights[3]);
    weights[4] = sketch_unary(&draft, OP_DEQUANTISE, weights[2]);
    const float *results[5];
    for (int i = 0, steps; i < 5; i++) {
        int dense = sketch_node(&draft, OP_DENSE, (int[]){draft.input.tensor, weights[i]}, 2,
                                (attributes){0});
        results[i] = run(&draft, &dense, 1, NULL, &steps);
        ck_assert_int_eq(steps, 1);
        ck_assert_mem_eq(results[i], results[0], sizeof(float) * 2 * SKETCH_BATCH);
    }
    graph_free(model);
}
END_TEST

START_TEST(a_node_whose_shape_alone_is_read_does_not_run)
{
    sketch draft = sketch_start(1, 4, 4, 2);
    int conv = sketch_conv(&draft, draft.input.tensor, 3, 2, 7), steps;
    int form = sketch_node(&draft, OP_SHAPE, &conv, 1, (attributes){.type = DTYPE_I32});
    ck_assert_mem_eq(run(&draft, &form, 1, NULL, &steps), ((int32_t[]){SKETCH_BATCH, 4, 4, 7}), 16);
    ck_assert_int_eq(steps, 0);
    graph_free(draft.model);
}
END_TEST

START_TEST(memory_does_not_grow_with_depth)
{
    sketch draft = sketch_start(1, 16, 16, 8);
    int x = draft.input.tensor;
    for (int i = 0; i < 200; i++)
        x = sketch_unary(&draft, OP_TANH, x);
    plan *program = try_plan(&draft, &x, 1);
    ASSERT_OK(program);
    ck_assert_uint_lt(plan_context_bytes(program), 4 * tensor_bytes(plan_tensor(program, x)));
    plan_free(program);
    graph_free(draft.model);
}
END_TEST

static void *run_often(void *state)
{
    for (int i = 0; i < 20; i++)
        context_run(state);
    return NULL;
}

START_TEST(threads_share_a_plan)
{
    sketch draft = sketch_random(5, false, false);
    plan *program = try_plan(&draft, &draft.logits, 1);
    ASSERT_OK(program);
    pthread_t threads[4];
    context *states[4];
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(states[i] = context_new(program, NULL, &test_error));
        sketch_fill(&draft, (uint64_t)i, context_feed(states[i], 0));
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_often, states[i]), 0);
    }
    float together[4][LOGITS];
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        memcpy(together[i], context_fetch(states[i], 0), sizeof together[i]);
    }
    for (int i = 0; i < 4; i++) {
        context_run(states[i]);
        ck_assert_mem_eq(together[i], context_fetch(states[i], 0), sizeof together[i]);
        context_free(states[i]);
    }
    plan_free(program);
    graph_free(draft.model);
}
END_TEST

START_TEST(bad_requests_name_their_cause)
{
    sketch draft = sketch_start(1, 4, 4, 2);
    int x = draft.input.tensor, good = sketch_conv(&draft, x, 3, 2, 2);
    int bad = sketch_conv(&draft, x, 3, 5, 2), lonely = sketch_unary(&draft, OP_ADD, x);
    int other = graph_add_input(draft.model, "other", DTYPE_F32, SHAPE(1), &test_error);
    int loose = graph_add_tensor(draft.model, "loose", DTYPE_F32, SHAPE(1), &test_error);
    ASSERT_FAILS(try_plan(&draft, &bad, 1), "node 'node_1'");
    ASSERT_FAILS(try_plan(&draft, &lonely, 1), "too few inputs");
    ASSERT_FAILS(try_plan(&draft, &other, 1), "input 'other' needs a value");
    ASSERT_FAILS(try_plan(&draft, &loose, 1), "nothing computes 'loose'");
    ASSERT_FAILS(try_plan(&draft, (int[]){99}, 1), "no tensor number 99");

    plan *program = try_plan(&draft, &good, 1);
    pool *crowd = pool_new(SKETCH_THREADS + 1, &test_error);
    ASSERT_OK(program && crowd);
    ASSERT_FAILS(context_new(program, crowd, &test_error), "threads");
    pool_free(crowd);
    plan_free(program);

    draft.input.shape.dims[1] = 5;
    ASSERT_FAILS(try_plan(&draft, &good, 1), "[?, 4, 4, 2], but was given [3, 5, 4, 2]");
    graph_free(draft.model);
}
END_TEST

START_TEST(open_dimensions_stay_open)
{
    sketch draft = sketch_start(1, UNKNOWN, 10, 3);
    int conv = sketch_conv(&draft, draft.input.tensor, 3, 3, 8);
    int pooled = sketch_pool(&draft, OP_MAX_POOL, conv, PADDING_VALID);
    sketch_finish(&draft, pooled, 8);
    graph *model = draft.model;
    ASSERT_OK(infer_graph(model, &test_error));
    ck_assert(shape_equal(&model->tensors[pooled].shape, &SHAPE(UNKNOWN, UNKNOWN, 5, 8)));
    ck_assert(shape_equal(&model->tensors[draft.logits].shape, &SHAPE(UNKNOWN, SKETCH_CLASSES)));
    ck_assert_double_eq(infer_flops(&model->nodes[0], model->tensors), 2 * 10 * 8 * 27);

    int row = graph_add_constant(model, "row", DTYPE_I32, SHAPE(1), (int32_t[]){SKETCH_CLASSES},
                                 &test_error);
    sketch_node(&draft, OP_RESHAPE, (int[]){draft.logits, row}, 2, (attributes){0});
    ASSERT_OK(infer_graph(model, &test_error));
    ck_assert(shape_equal(&model->tensors[pooled].shape, &SHAPE(1, UNKNOWN, 5, 8)));

    model->tensors[draft.input.tensor].shape.rank = UNKNOWN;
    ASSERT_FAILS(infer_graph(model, &test_error), "--input-shape");
    graph_free(model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, fusion_and_shared_memory_change_nothing, 0, 60);
    tcase_add_test(cases, any_tensor_can_be_fetched_and_fed);
    tcase_add_test(cases, narrow_and_computed_weights_become_float_constants);
    tcase_add_test(cases, a_node_whose_shape_alone_is_read_does_not_run);
    tcase_add_test(cases, memory_does_not_grow_with_depth);
    tcase_add_test(cases, threads_share_a_plan);
    tcase_add_test(cases, bad_requests_name_their_cause);
    tcase_add_test(cases, open_dimensions_stay_open);
}
