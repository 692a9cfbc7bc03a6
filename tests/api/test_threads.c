/* Eight threads share one model. Each has pictures of its own, so that shared scratch memory gives
 * wrong answers even without TSan. */
#include "routes.h"

#include <pthread.h>

enum {
    THREADS = 8,
    ROUNDS = 100
};

typedef struct worker {
    const cnn_model *model;
    pthread_barrier_t *start;
    uint32_t picture;
    float expected[ROUTE_COUNT][TINY_CLASSES];
    int right;
} worker;

static void *predict_often(void *user)
{
    worker *self = user;
    cnn_context *context;
    pthread_barrier_wait(self->start);
    if (cnn_context_new(self->model, &context, NULL) != CNN_OK)
        return NULL;
    for (int i = 0; i < ROUNDS * ROUTE_COUNT; i++) {
        route way = (route)(i % ROUTE_COUNT);
        const float *answer = answer_by(way, context, self->picture);
        self->right +=
            answer && test_relative_error(answer, self->expected[way], TINY_CLASSES) == 0;
    }
    cnn_context_free(context);
    return NULL;
}

/* From a model of its own, so that the threads are the first to use the shared one. */
static void work_out_answers(int kind, worker *workers)
{
    cnn_model *model = load_model_kind(kind);
    cnn_context *context;
    ASSERT_OK(cnn_context_new(model, &context, &test_error) == CNN_OK);
    for (worker *each = workers; each < workers + THREADS; each++) {
        for (route way = 0; way < ROUTE_COUNT; way++) {
            const float *answer = answer_by(way, context, each->picture);
            ck_assert_ptr_nonnull(answer);
            memcpy(each->expected[way], answer, sizeof each->expected[way]);
        }
    }
    ck_assert(test_relative_error(workers[0].expected[0], workers[1].expected[0], TINY_CLASSES) >
              0);
    cnn_context_free(context);
    cnn_model_free(model);
}

START_TEST(threads_share_a_model)
{
    cnn_model *model = load_model_kind(_i);
    pthread_barrier_t start;
    ck_assert_int_eq(pthread_barrier_init(&start, NULL, THREADS + 1), 0);
    worker workers[THREADS];
    for (uint32_t i = 0; i < THREADS; i++)
        workers[i] = (worker){model, &start, i};
    work_out_answers(_i, workers);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, predict_often, &workers[i]), 0);
    pthread_barrier_wait(&start);
    ASSERT_OK(cnn_export(model, test_path("meanwhile.tflite"), NULL, &test_error) == CNN_OK);
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
        ck_assert_int_eq(workers[i].right, (intmax_t)ROUNDS * ROUTE_COUNT);
    }
    pthread_barrier_destroy(&start);
    cnn_model_free(model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, threads_share_a_model, 0, MODEL_KINDS);
}
