/* Learners that share a batch, against one that has all of it. */
#include "base/size.h"
#include "runtime/learner.h"
#include "tests/runtime/sketch.h"

enum {
    CHANNELS = 300,
    HIDDEN = 410,
    SHARERS = 3,
    STEPS = 3
};

typedef struct sharer {
    sketch draft;
    span rows;
    learner *self;
    learner_state state;
} sharer;

/* The first layer needs no gradient of its input, and the last has factors only at batch 3. */
static sharer start(span rows, size_t batch, optimiser_kind optimiser, pool *workers)
{
    sharer one = {.draft = sketch_start(1, 1, 1, CHANNELS), .rows = rows};
    sketch *draft = &one.draft;
    int x = sketch_global_pool(draft, draft->input.tensor);
    x = sketch_unary(draft, OP_RELU, sketch_dense(draft, x, CHANNELS, HIDDEN, 0.1F));
    x = sketch_unary(draft, OP_RELU6, sketch_dense(draft, x, HIDDEN, CHANNELS, 0.1F));
    draft->input.shape.dims[0] = (int64_t)(rows.end - rows.begin);
    learner_request request = {.input = draft->input,
                               .logits = sketch_dense(draft, x, CHANNELS, SKETCH_CLASSES, 0.1F),
                               .optimiser = optimiser,
                               .separate_update = true,
                               .whole_batch = batch,
                               .first_sample = rows.begin,
                               .compute = sketch_compute()};
    one.self = learner_new(draft->model, &request, workers, &test_error);
    ASSERT_OK(one.self);
    one.state = learner_get_state(one.self);
    return one;
}

static void fill_rows(float *values, span rows, size_t width, uint64_t step)
{
    for (size_t row = rows.begin; row < rows.end; row++) {
        rng stream = rng_keyed(width, RANDOM_TRIAL, step, row);
        for (size_t i = 0; i < width; i++)
            *values++ = rng_uniform(&stream, -1, 1);
    }
}

static void find_gradients(const sharer *one, uint64_t step)
{
    fill_rows(learner_input(one->self), one->rows, CHANNELS, step);
    learner_forward(one->self, step);
    fill_rows(learner_logit_gradient(one->self), one->rows, SKETCH_CLASSES, step);
    learner_backward(one->self, NULL, NULL, NULL);
}

static void sum_gradients(const sharer *team)
{
    for (size_t i = 0; i < team->state.gradient_count; i++) {
        float sum = 0;
        for (int k = 0; k < SHARERS; k++)
            sum += team[k].state.gradients[i];
        for (int k = 0; k < SHARERS; k++)
            team[k].state.gradients[i] = sum;
    }
}

START_TEST(sharers_update_as_one_learner_does)
{
    const size_t batches[] = {SHARERS, 8, 64, 65}, batch = batches[_i / 2];
    optimiser_kind optimiser = _i % 2 ? OPTIMISER_SGD : OPTIMISER_ADAM;
    pool *workers = pool_new(SKETCH_THREADS, &test_error);
    ASSERT_OK(workers);
    sharer all[SHARERS + 1], *alone = &all[SHARERS];
    for (size_t k = 0; k < SHARERS; k++)
        all[k] = start(span_shard(batch, 1, k, SHARERS), batch, optimiser, workers);
    *alone = start((span){0, batch}, 0, optimiser, NULL);

    size_t count = alone->state.count;
    ck_assert_uint_eq(alone->state.gradient_count, count);
    ck_assert_int_eq(all[0].state.gradient_count < count / 2, batch <= 64);
    for (uint64_t step = 0; step < STEPS; step++) {
        for (int k = 0; k <= SHARERS; k++)
            find_gradients(&all[k], step);
        sum_gradients(all);
        for (int k = 0; k <= SHARERS; k++)
            learner_update(all[k].self, &(update_settings){step, 1e-3F, 0.9F, 0.99F, 1, 0.5F});
    }
    ck_assert_double_lt(
        test_relative_error(all[0].state.first_moments, alone->state.first_moments, count), 1e-5);
    ck_assert_double_lt(test_relative_error(all[0].state.weights, alone->state.weights, count),
                        1e-5);
    /* Nothing would bring ranks together again that had drifted apart. */
    for (int k = 1; k < SHARERS; k++)
        ck_assert_mem_eq(all[k].state.weights, all[0].state.weights, count * sizeof(float));
    for (int k = 0; k <= SHARERS; k++) {
        learner_free(all[k].self);
        graph_free(all[k].draft.model);
    }
    pool_free(workers);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, sharers_update_as_one_learner_does, 0, 8);
}
