/* Loading: the cache, damaged files and duplicates. */
#include "fixture.h"

#include "image/prepare.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Loads the set, and tells whether that took decoding. */
static uint64_t fingerprint_of_load(bool *decoded)
{
    told.decoded = 0;
    dataset *data = load_set("set");
    uint64_t fingerprint = data->fingerprint;
    dataset_free(data);
    *decoded = told.decoded > 0;
    return fingerprint;
}

/* The one file in the cache folder, hidden ones included, or NULL if there is none. */
static const char *cache_file(void)
{
    static char path[1024];
    snprintf(path, sizeof path, "%s/cnn/images/*[!.]", getenv("XDG_CACHE_HOME"));
    glob_t found;
    if (glob(path, GLOB_PERIOD, NULL, &found) != 0)
        return NULL;
    ck_assert_uint_eq(found.gl_pathc, 1);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

START_TEST(files_are_decoded_once_until_they_change)
{
    write_pictures("cat/*.jpg dog/*.jpg", 20);
    bool decoded;
    uint64_t first = fingerprint_of_load(&decoded);
    ck_assert(decoded);
    ck_assert(fingerprint_of_load(&decoded) == first && !decoded);
    options.seed = 1;
    ck_assert(fingerprint_of_load(&decoded) != first && !decoded);
    options.seed = 0;

    ck_assert(!truncate(cache_file(), 100));
    ck_assert(fingerprint_of_load(&decoded) == first && decoded);
    write_text("set/cat/0.jpg", "P6 1 1 255\nrgb");
    ck_assert(fingerprint_of_load(&decoded) != first && decoded);
    ck_assert(cache_file());
}
END_TEST

START_TEST(runs_at_the_same_time_do_not_disturb_each_other)
{
    write_pictures("cat/*.jpg dog/*.jpg", 500);
    pid_t other = fork();
    dataset *data = load_set("set");
    if (!other)
        _exit(data->counts[SPLIT_TRAIN] != 800);
    int status;
    ck_assert(waitpid(other, &status, 0) == other && status == 0);
    uint8_t before[4 * 4 * 3];
    memcpy(before, dataset_picture(data, SPLIT_TEST, 0).pixels, sizeof before);
    write_picture("cat/!.jpg", 1);
    dataset_free(load_set("set"));
    ck_assert(cache_file());
    ck_assert_mem_eq(before, dataset_picture(data, SPLIT_TEST, 0).pixels, sizeof before);
    dataset_free(data);
}
END_TEST

START_TEST(a_cancelled_load_leaves_nothing)
{
    write_pictures("cat/*.jpg dog/*.jpg", 20);
    dataset *data = open_set("set");
    told.cancel = true;
    ASSERT_FAILS(dataset_load(data, &small_photos, NULL, &test_error), "interrupted");
    ck_assert(!cache_file());
    dataset_free(data);
}
END_TEST

START_TEST(an_unusable_cache_folder_is_only_a_warning)
{
    write_pictures("cat/*.jpg dog/*.jpg", 5);
    setenv("XDG_CACHE_HOME", write_text("a-file", ""), 1);
    expect_classes(load_set("set"), "cat 4+1, dog 4+1");
    ASSERT_TOLD("will not be kept");
}
END_TEST

START_TEST(damaged_files_get_one_warning_on_every_run)
{
    write_pictures("train/cat/*.jpg train/dog/*.jpg test/cat/*.jpg", 2);
    write_text("set/train/cat/empty.jpg", "");
    write_text("set/train/dog/cut.png", "P6 8 6 255\nabc");
    write_text("set/test/cat/scan.jxl", "....JXL ");
    ck_assert(!symlink("nowhere", test_path("set/train/dog/link.jpg")));
    for (int run = 0; run < 2; run++) {
        told = (heard){0};
        expect_classes(load_set("set"), "cat 2+2, dog 2+0");
        ASSERT_TOLD("warning: skipped 4 images");
        ASSERT_TOLD("train/cat/empty.jpg: the file is empty");
        ASSERT_TOLD("cut.png: the PNM file is cut short");
        ASSERT_TOLD("scan.jxl: JPEG XL");
        ASSERT_TOLD("link.jpg");
        ck_assert(!strstr(strstr(told.notices, "warning") + 1, "warning"));
    }
    write_text("set/train/dog/0.jpg", "");
    write_text("set/train/dog/1.jpg", "");
    dataset *data = open_set("set");
    ASSERT_FAILS(dataset_load(data, &small_photos, NULL, &test_error), "too few images");
    dataset_free(data);
}
END_TEST

START_TEST(copies_across_the_split_are_reported)
{
    write_pictures("train/cat/*.jpg train/dog/*.jpg test/cat/*.jpg", 3);
    write_picture("train/cat/a.jpg", 1);
    write_picture("train/cat/b.jpg", 1);
    dataset_free(load_set("set"));
    ASSERT_NO_WARNING();
    write_picture("test/cat/c.jpg", 1);
    dataset_free(load_set("set"));
    ASSERT_TOLD("1 test image is identical to a training image (such as test/cat/c.jpg and");
}
END_TEST

START_TEST(training_and_prediction_see_the_same_numbers)
{
    const char *folder = _i % 2 ? test_shared("data/cats-dogs") : test_path("set");
    if (!folder)
        return;
    write_pictures("cat/*.jpg dog/*.jpg", 5);
    preprocessing steps = {true,    20,        24,          _i < 3 ? 3 : 1, (resize_mode)(_i % 3),
                           _i == 5, {1, 2, 3}, {255, 99, 7}};
    dataset *data = dataset_open(folder, &options, &test_error);
    ASSERT_OK(data);
    dataset_limit(data, SPLIT_TRAIN, 6);
    dataset_limit(data, SPLIT_TEST, 1);
    ASSERT_OK(dataset_load(data, &steps, NULL, &test_error));
    for (uint32_t i = 0; i < 6; i++) {
        float trained[20 * 24 * 3], predicted[20 * 24 * 3];
        char path[1024];
        snprintf(path, sizeof path, "%s/%s", folder, dataset_file(data, SPLIT_TRAIN, i));
        dataset_fill(data, &(batch_request){SPLIT_TRAIN, i, 1}, NULL, trained, NULL);
        ASSERT_OK(input_from_file(path, &steps, false, predicted, NULL, &test_error));
        ck_assert_mem_eq(trained, predicted, prepared_size(&steps) * sizeof(float));
    }
    dataset_free(data);
}
END_TEST

void cache_cases(TCase *cases)
{
    tcase_add_test(cases, files_are_decoded_once_until_they_change);
    tcase_add_test(cases, runs_at_the_same_time_do_not_disturb_each_other);
    tcase_add_test(cases, a_cancelled_load_leaves_nothing);
    tcase_add_test(cases, an_unusable_cache_folder_is_only_a_warning);
    tcase_add_test(cases, damaged_files_get_one_warning_on_every_run);
    tcase_add_test(cases, copies_across_the_split_are_reported);
    tcase_add_loop_test(cases, training_and_prediction_see_the_same_numbers, 0, 6);
}
