/* Fails each allocation in turn through loading, predicting, exporting and training. Every failure
 * must give CNN_ERROR_MEMORY or do no harm; LeakSanitizer sees what is left behind. The linker
 * sends the library's allocations here. */
#include "formats/cnn/cnn_file.h"
#include "tests/formats/tiny_model.h"

#include "base/size.h"
#include "tests/fuzz/target.h"
#include "train/train.h"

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
int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size)
{
    return should_fail() ? ENOMEM : __real_posix_memalign(block, alignment, size);
}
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

/* Thousands of files are written, and waiting for the disk would take most of the time. */
int __wrap_fsync(int descriptor);
int __wrap_fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}

static const char *const names[] = {"m.cnn", "m.pb", "m.tflite", "saved/"};
static const char *path;
static cnn_model *loaded;
static const uint8_t pixels[12][TINY_SIDE][TINY_SIDE][3] = {{{{200}}}};

static void fail_allocations(cnn_status (*work)(void), long first, long stride)
{
    has_failed = true;
    for (long count = first; has_failed; count += stride) {
        has_failed = false;
        allowed = count;
        cnn_status status = work();
        allowed = -1;
        ck_assert_msg(status == CNN_OK || (has_failed && status == CNN_ERROR_MEMORY),
                      "allocation %ld: status %d, %s", count, status, test_error.message);
    }
}

static void fail_each_allocation(cnn_status (*work)(void))
{
    has_failed = false;
    allowed = 0;
    work();
    ck_assert(has_failed); /* so the linker has done its part */
    fail_allocations(work, 0, 1);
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

static bytes read_export(void)
{
    return test_read(path[strlen(path) - 1] == '/' ? test_path("saved/saved_model.pb") : path);
}

static cnn_status export_again(void)
{
    cnn_status status = cnn_export(loaded, path, NULL, &test_error);
    allowed = -1;
    bytes now = read_export();
    ck_assert(now.size == earlier.size && memcmp(now.data, earlier.data, now.size) == 0);
    return status;
}

START_TEST(exporting)
{
    export_tiny_model(names[_i]);
    earlier = read_export();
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

static cnn_status build_net(void)
{
    cnn_train_options options = {
        sizeof options, .net_text = "input 4x4x1\nconv 3 2\ndense classes\n", .class_count = 2};
    cnn_model *model;
    cnn_status status = cnn_build(&options, &model, &test_error);
    cnn_model_free(model);
    return status;
}

START_TEST(building)
{
    fail_each_allocation(build_net);
}
END_TEST

static train_job job;

static cnn_status train_with_files(void)
{
    train_outcome outcome;
    graph *model = train(&job, &outcome, &test_error);
    cnn_status status = model ? CNN_OK : test_error.status;
    graph_free(model);
    return status;
}

START_TEST(training_from_a_folder_with_every_file)
{
    test_write_text("set/a/1.pgm", "P2 1 1 9 1\n");
    test_write_text("set/a/2.pgm", "P2 1 1 9 2\n");
    test_write_text("set/b/1.pgm", "P2 1 1 9 3\n");
    test_write_text("set/b/2.pgm", "P2 1 1 9 4\n");
    job = (train_job){test_path("set"),
                      .net_text = "input 2x2x1\ndense classes\n",
                      .settings = SETTINGS_UNSET,
                      .out = test_path("run.cnn"),
                      .report = true,
                      .checkpoint_every = 1,
                      .export_every = 1,
                      .logdir = test_path("logs")};
    job.settings.epochs = 1;
    ASSERT_OK(compute_select(&job.compute, NULL, NULL, 1, &test_error));
    fail_each_allocation(train_with_files);
}
END_TEST

static const fuzz_target *target;
static workshop shop;
static bytes seed;

static cnn_status read_seed(void)
{
    if (fuzz_target_run(target, &shop, seed, false))
        return CNN_OK;
    test_error = shop.error;
    return shop.error.status;
}

/* The seeds of a format share most of their allocations, so they share out the failures. */
START_TEST(reading_every_format)
{
    target = fuzz_targets[_i];
    shop = (workshop){.folder = test_path(".")};
    ck_assert_msg(target->make_seeds(&shop), "%s", shop.error.message);
    for (int i = 0; i < shop.seed_count; i++) {
        seed = shop.seeds[i];
        fail_allocations(read_seed, i, shop.seed_count);
    }
    region_free(&shop.memory);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, loading_and_predicting, 0, COUNT_OF(names));
    tcase_add_loop_test(cases, exporting, 0, COUNT_OF(names));
    tcase_add_test(cases, training);
    tcase_add_test(cases, building);
    tcase_add_test(cases, training_from_a_folder_with_every_file);
    tcase_add_loop_test(cases, reading_every_format, 0, fuzz_target_count);
}
