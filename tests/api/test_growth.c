/* A program that predicts for ever does not grow. */
#include "routes.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    WARM_UP = 1000,
    PREDICTIONS = 100000,
    CYCLES = 1000,
    /* glibc counts the few freed blocks of each size that a thread keeps at hand as live. The least
     * leak, 16 bytes, exceeds this if it recurs a thousand times. */
    SLACK = 8 << 10
};

/* A sanitizer has a heap of its own, of which glibc knows nothing. */
size_t sanitizer_live_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes")
    __attribute__((weak));

/* Of the whole process, so that decoders in other libraries count too. */
static size_t live_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return sanitizer_live_bytes ? sanitizer_live_bytes() : heap.uordblks + heap.hblkhd;
}

START_TEST(the_count_sees_an_allocation)
{
    size_t before = live_bytes();
    void *volatile block = malloc((size_t)2 * SLACK);
    size_t during = live_bytes();
    free(block);
    ck_assert_uint_gt(during, before + SLACK);
}
END_TEST

/* Returns how many succeeded. A refusal follows each round of the routes. */
static int predict(cnn_context *context, int count)
{
    int succeeded = 0;
    for (int i = 0; i < count; i++) {
        const cnn_prediction *best;
        succeeded += answer_by((route)(i % ROUTE_COUNT), context, (uint32_t)i) != NULL;
        if (i % ROUTE_COUNT == 0)
            succeeded += cnn_predict_encoded(context, "P6 8 8 255\n", 11, &best, NULL) == CNN_OK;
    }
    return succeeded;
}

START_TEST(predictions_do_not_grow_memory)
{
    cnn_model *model = load_model_kind(0);
    cnn_context *context;
    ASSERT_OK(cnn_context_new(model, &context, &test_error) == CNN_OK);
    ck_assert_int_eq(predict(context, WARM_UP), WARM_UP);
    size_t before = live_bytes();
    int succeeded = predict(context, PREDICTIONS);
    size_t after = live_bytes();
    ck_assert_int_eq(succeeded, PREDICTIONS);
    ck_assert_uint_le(after, before + SLACK);
    cnn_context_free(context);
    cnn_model_free(model);
}
END_TEST

/* Another output than the call before needs another plan. */
static int replan(cnn_context *context, int count)
{
    static const float blank[TINY_SIDE][TINY_SIDE][3];
    cnn_tensor input = {"input", blank, CNN_FLOAT32, 4, {1, TINY_SIDE, TINY_SIDE, 3}};
    int succeeded = 0;
    for (int i = 0; i < count; i++) {
        cnn_tensor output = {i % 2 ? "logits" : "softmax"};
        succeeded += cnn_run(context, &input, 1, &output, 1, NULL) == CNN_OK;
    }
    return succeeded;
}

START_TEST(new_plans_replace_old_ones)
{
    cnn_model *model = load_model_kind(0);
    cnn_context *context;
    ASSERT_OK(cnn_context_new(model, &context, &test_error) == CNN_OK);
    ck_assert_int_eq(replan(context, WARM_UP), WARM_UP);
    size_t before = live_bytes();
    int succeeded = replan(context, CYCLES);
    size_t after = live_bytes();
    ck_assert_int_eq(succeeded, CYCLES);
    ck_assert_uint_le(after, before + SLACK);
    cnn_context_free(context);
    cnn_model_free(model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, the_count_sees_an_allocation);
    tcase_add_test(cases, predictions_do_not_grow_memory);
    tcase_add_test(cases, new_plans_replace_old_ones);
}
