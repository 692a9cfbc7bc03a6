/* Fills the disk at each step of each write in turn: once, and for good. There must be an error or
 * a warning, no stray file, and the earlier files as they were. The linker sends the library's
 * writes here. */
#include "tests/formats/tiny_model.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/export.h"
#include "formats/load.h"
#include "formats/npy/npy.h"
#include "train/train.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>

static long allowed = -1; /* steps before the disk is full; negative for no limit */
static bool stays_full, has_failed, was_warned;

static bool is_full(void)
{
    if (allowed < 0 || (allowed > 0 && allowed--))
        return false;
    allowed = stays_full ? 0 : -1;
    errno = ENOSPC;
    return has_failed = true;
}

#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

WRAP(FILE *, fdopen, (int descriptor, const char *mode))
{
    return *mode == 'w' && is_full() ? NULL : __real_fdopen(descriptor, mode);
}

WRAP(size_t, fwrite, (const void *data, size_t size, size_t count, FILE *stream))
{
    return __real_fwrite(data, size, size && count && is_full() ? count / 2 : count, stream);
}

WRAP(int, fflush, (FILE * stream))
{
    return is_full() ? EOF : __real_fflush(stream);
}

WRAP(int, fsync, (int descriptor))
{
    (void)descriptor; /* really waiting for the disk would only slow the test */
    return is_full() ? -1 : 0;
}

WRAP(int, mkdir, (const char *path, mode_t mode))
{
    return !path_is_folder(path) && is_full() ? -1 : __real_mkdir(path, mode);
}

static void note_warning(void *user, notice_level level, const char *message)
{
    (void)user;
    was_warned |= level == NOTICE_WARNING && strstr(message, strerror(ENOSPC));
}

static const observer watcher = {.notice = note_warning};

static uint64_t folder_hash;

static int add_to_hash(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    ck_assert_msg(!strstr(path + walk->base, "cnn-"), "%s was left behind", path);
    bytes contents = kind == FTW_F ? test_read(path) : (bytes){(const uint8_t *)"", 0};
    folder_hash += hash_bytes(hash_bytes(0, path, strlen(path)), contents.data, contents.size);
    return 0;
}

/* Of all names and contents in the test's folder, which must hold nothing temporary. */
static uint64_t survey_folder(void)
{
    folder_hash = 0;
    ck_assert_int_eq(nftw(test_path("."), add_to_hash, 8, FTW_PHYS), 0);
    return folder_hash;
}

/* Returns whether the work succeeded. */
static bool run_with_room(bool (*work)(void), long steps)
{
    has_failed = was_warned = false;
    allowed = steps;
    bool ok = work();
    allowed = -1;
    ck_assert_msg(ok ? has_failed == was_warned
                     : test_error.status == CNN_ERROR_IO &&
                           strstr(test_error.message, strerror(ENOSPC)),
                  "step %ld: %s", steps, ok ? "the failure went unnoticed" : test_error.message);
    return ok;
}

static void expect_all_or_nothing(bool (*work)(void))
{
    uint64_t before = survey_folder();
    long steps = 0;
    for (; !run_with_room(work, steps); steps++)
        ck_assert_msg(survey_folder() == before, "step %ld changed the folder", steps);
    ck_assert(!has_failed && steps > 2 && survey_folder() != before);
}

static graph *model;
static model_format format;

static bool export_model(void)
{
    return model_export(model, test_path("model"), &(export_options){format}, &test_error);
}

START_TEST(exporting)
{
    stays_full = _i % 2;
    format = (model_format)(_i / 2);
    /* The second finds the files of the first. */
    for (uint64_t seed = 1; seed <= 2; seed++) {
        model = tiny_model(seed == 1 ? "first" : "second", seed);
        expect_all_or_nothing(export_model);
        graph_free(model);
    }
}
END_TEST

static bool write_array(void)
{
    tensor array = {"", DTYPE_F32, SHAPE(2), .data = (float[]){1, 2}};
    return npy_write(test_path("y.npy"), &array, &test_error);
}

START_TEST(writing_an_array)
{
    stays_full = _i;
    test_write_text("y.npy", "earlier");
    expect_all_or_nothing(write_array);
}
END_TEST

static void write_pictures(const char *pixels)
{
    static const char *const names[] = {"set/a/1.pgm", "set/a/2.pgm", "set/b/1.pgm", "set/b/2.pgm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char file[32];
        snprintf(file, sizeof file, "P2 2 2 99\n%zu %s\n", i, pixels);
        test_write_text(names[i], file);
    }
    setenv("TMPDIR", test_path("."), 1);
}

static uint8_t last_pixel;

static bool load_pictures(void)
{
    dataset *data =
        dataset_open(test_path("set"), &(dataset_options){.watcher = &watcher}, &test_error);
    bool ok = data && dataset_load(data, &(preprocessing){true, 2, 2, 1}, NULL, &test_error);
    if (ok)
        last_pixel = dataset_picture(data, SPLIT_TRAIN, 0).pixels[3];
    dataset_free(data);
    return ok;
}

START_TEST(caching_pictures)
{
    stays_full = _i;
    write_pictures("0 0 0");
    ASSERT_OK(load_pictures());
    write_pictures("0 0 99");
    uint64_t before = survey_folder();
    for (long steps = 0;; steps++) {
        if (run_with_room(load_pictures, steps))
            ck_assert_int_eq(last_pixel, UINT8_MAX);
        if (!has_failed)
            break;
        ck_assert_msg(survey_folder() == before, "step %ld changed the folder", steps);
    }
    ck_assert(survey_folder() != before);
}
END_TEST

static int epochs;

static bool train_with_every_file(void)
{
    train_job job = {test_path("set"),
                     .net_text = "input 2x2x1\ndense classes\n",
                     .settings = SETTINGS_UNSET,
                     .out = test_path("run.cnn"),
                     .report = true,
                     .checkpoint_every = 1,
                     .export_every = 1,
                     .logdir = test_path("logs"),
                     .watcher = &watcher};
    job.settings.epochs = epochs;
    train_outcome outcome;
    bool selected = compute_select(&job.compute, NULL, NULL, 1, &test_error);
    graph *trained = selected ? train(&job, &outcome, &test_error) : NULL;
    bool ok = trained != NULL;
    graph_free(trained);
    return ok;
}

enum {
    MODEL,
    CHECKPOINT,
    FROZEN,
    SIDECAR,
    REPORT,
    FILE_COUNT
};

static bytes earlier[FILE_COUNT];

static bool is_earlier(const char *name, int which)
{
    bytes now = test_read(test_path(name));
    return now.size == earlier[which].size && memcmp(now.data, earlier[which].data, now.size) == 0;
}

static bool is_model(const char *name)
{
    graph *loaded = model_load(test_path(name), NULL, NULL, &test_error);
    bool is_whole = loaded && loaded->label_count == 2;
    graph_free(loaded);
    return is_whole;
}

START_TEST(training)
{
    static const char *const names[] = {"run.cnn", "run.ckpt", "run.pb", "run.pb.preprocessing.txt",
                                        "run.html"};
    stays_full = _i;
    write_pictures("0 0 0");
    epochs = 2;
    ASSERT_OK(train_with_every_file());
    for (int i = 0; i < FILE_COUNT; i++)
        earlier[i] = test_read(test_path(names[i]));
    epochs = 1;
    long steps = 0;
    do {
        remove(test_path("run.ckpt.old"));
        remove(test_path("run.cnn.old"));
        for (int i = 0; i < FILE_COUNT; i++)
            test_write(names[i], earlier[i].data, earlier[i].size);
        bool ok = run_with_room(train_with_every_file, steps++);
        survey_folder();
        ck_assert(is_model("run.cnn") && is_earlier(ok ? "run.cnn.old" : "run.cnn", MODEL));
        ck_assert(is_model("run.pb"));
        ck_assert(has_failed == is_earlier("run.html", REPORT));
        bool moved = path_is_file(test_path("run.ckpt.old"));
        ck_assert(is_earlier(moved ? "run.ckpt.old" : "run.ckpt", CHECKPOINT));
        ck_assert(!moved || !path_is_file(test_path("run.ckpt")) || is_model("run.ckpt"));
    } while (has_failed);
    ck_assert_int_gt(steps, 20);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, exporting, 0, 2 * (FORMAT_SAVED_MODEL + 1));
    tcase_add_loop_test(cases, writing_an_array, 0, 2);
    tcase_add_loop_test(cases, caching_pictures, 0, 2);
    tcase_add_loop_test(cases, training, 0, 2);
}
