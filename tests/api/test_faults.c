/* Fails each allocation in turn through loading, predicting, exporting and training. Every failure
 * must give CNN_ERROR_MEMORY or do no harm; LeakSanitizer sees what is left behind. The linker
 * sends the library's allocations here. */
#include "formats/cnn/cnn_file.h"
#include "tests/formats/tiny_model.h"

#include "base/size.h"

#include <cnn/train.h>
#include <errno.h>

static long allowed = -1; /* allocations before the one that fails; negative for no failure */
static bool has_failed;

static bool should_fail(void)
{
    if (allowed < 0 || allowed-- > 0)
        return false;
    return has_failed = true;
}

#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return should_fail() ? (errno = ENOMEM, NULL) : __real_##name arguments;                   \
    }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(strdup, (const char *text), (text))
/* A region seldom asks the system, so its own allocations fail too. */
void *__real_region_new(region *memory, size_t count, size_t size, cnn_error *error);
void *__wrap_region_new(region *memory, size_t count, size_t size, cnn_error *error);
void *__wrap_region_new(region *memory, size_t count, size_t size, cnn_error *error)
{
    if (!should_fail())
        return __real_region_new(memory, count, size, error);
    (void)FAIL_MEMORY(error);
    return NULL;
}

static const char *const names[] = {"m.cnn", "m.pb", "m.tflite"};
static const char *path;
static cnn_model *loaded;
static const uint8_t pixels[12][TINY_SIDE][TINY_SIDE][3] = {{{{200}}}};

static void fail_each_allocation(cnn_status (*work)(void))
{
    long count = 0;
    for (has_failed = true; has_failed; count++) {
        has_failed = false;
        allowed = count;
        cnn_status status = work();
        allowed = -1;
        ck_assert_msg(status == CNN_OK || (has_failed && status == CNN_ERROR_MEMORY),
                      "allocation %ld: status %d, %s", count, status, test_error.message);
    }
    ck_assert_int_gt(count, 10);
}

static void export_tiny_model(const char *name)
{
    graph *model = tiny_model("c", 1);
    ASSERT_OK(cnn_file_write(test_path("tiny.cnn"), model, NULL, 0, &test_error));
    graph_free(model);
    path = test_path(name);
    ASSERT_OK(cnn_model_load(test_path("tiny.cnn"), NULL, &loaded, &test_error) == CNN_OK);
    ASSERT_OK(cnn_export(loaded, path, NULL, &test_error) == CNN_OK);
}

static cnn_status load_and_predict(void)
{
    cnn_model *model;
    cnn_context *context = NULL;
    const cnn_prediction *best;
    cnn_tensor input = {"input", pixels, CNN_UINT8, 4, {2, TINY_SIDE, TINY_SIDE, 3}};
    cnn_status status = cnn_model_load(path, NULL, &model, &test_error);
    if (status == CNN_OK)
        status = cnn_context_new(model, &context, &test_error);
    if (status == CNN_OK)
        status = cnn_predict_pixels(context, pixels[0][0][0], 5, 7, 3, 0, &best, &test_error);
    if (status == CNN_OK)
        status = cnn_run(context, &input, 1, &(cnn_tensor){"softmax"}, 1, &test_error);
    cnn_context_free(context);
    cnn_model_free(model);
    return status;
}

START_TEST(loading_and_predicting)
{
    export_tiny_model(names[_i]);
    cnn_model_free(loaded);
    fail_each_allocation(load_and_predict);
}
END_TEST

static bytes earlier;

static cnn_status export_again(void)
{
    cnn_status status = cnn_export(loaded, path, NULL, &test_error);
    allowed = -1;
    bytes now = test_read(path);
    ck_assert(now.size == earlier.size && memcmp(now.data, earlier.data, now.size) == 0);
    return status;
}

START_TEST(exporting)
{
    export_tiny_model(names[_i]);
    earlier = test_read(path);
    fail_each_allocation(export_again);
    cnn_model_free(loaded);
}
END_TEST

static cnn_status train_briefly(void)
{
    static const int32_t labels[COUNT_OF(pixels)] = {0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1};
    cnn_train_options options = {sizeof options,
                                 .train = {pixels[0][0][0], labels, COUNT_OF(labels)},
                                 .height = TINY_SIDE,
                                 .width = TINY_SIDE,
                                 .channels = 3,
                                 .class_count = 2,
                                 .net_text = "conv 3x3 4 bn\npool\ndense classes\n",
                                 .epochs = 1,
                                 .batch = 4,
                                 .threads = 1};
    cnn_model *model;
    cnn_status status = cnn_train(&options, &model, &test_error);
    cnn_model_free(model);
    return status;
}

START_TEST(training)
{
    fail_each_allocation(train_briefly);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, loading_and_predicting, 0, COUNT_OF(names));
    tcase_add_loop_test(cases, exporting, 0, COUNT_OF(names));
    tcase_add_test(cases, training);
}
