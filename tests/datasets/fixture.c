/* The shared parts of the data set suite. */
#include "fixture.h"

#include "base/buffer.h"
#include "base/name_map.h"

#include <stdio.h>
#include <stdlib.h>

heard told;
dataset_options options;
const preprocessing small_photos = {true, 4, 4, 3, .deviation = {255, 255, 255}};

static bool on_progress(void *user, const char *task, uint64_t done, uint64_t total,
                        const char *unit)
{
    (void)user;
    ck_assert(*task && *unit && (done <= total || !total));
    told.done = done;
    if (strcmp(task, "decoding") == 0)
        told.decoded = total;
    return !told.cancel;
}

static void on_notice(void *user, notice_level level, const char *message)
{
    (void)user;
    size_t used = strlen(told.notices);
    snprintf(told.notices + used, sizeof told.notices - used, "%s%s\n",
             level == NOTICE_WARNING ? "warning: " : "", message);
}

static void reset(void)
{
    static const observer watcher = {on_progress, on_notice};
    told = (heard){0};
    options = (dataset_options){.watcher = &watcher};
    setenv("CNN_DATA_MIRROR", "none", 1);
}

void write_picture(const char *name, uint64_t seed)
{
    static const char header[] = "P6 8 6 255\n";
    uint8_t file[sizeof header - 1 + (size_t)8 * 6 * 3];
    rng stream = rng_keyed(seed, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < sizeof file; i++)
        file[i] = i < sizeof header - 1 ? (uint8_t)header[i] : (uint8_t)rng_next(&stream);
    char path[256];
    snprintf(path, sizeof path, "set/%s", name);
    test_write(path, file, sizeof file);
}

void write_pictures(const char *names, int count)
{
    for (const char *at = names; *at; at += strspn(at, " ")) {
        int before = (int)strcspn(at, "*"), after = (int)strcspn(at + before + 1, " ");
        for (int i = 0; i < count; i++) {
            char name[200];
            snprintf(name, sizeof name, "%.*s%d%.*s", before, at, i, after, at + before + 1);
            write_picture(name, hash_bytes(0, name, strlen(name)));
        }
        at += before + 1 + after;
    }
}

const char *write_text(const char *name, const char *text)
{
    return test_write(name, text, strlen(text));
}

dataset *open_set(const char *name)
{
    dataset *data = dataset_open(test_path(name), &options, &test_error);
    ASSERT_OK(data);
    return data;
}

dataset *load_set(const char *name)
{
    dataset *data = open_set(name);
    ASSERT_OK(dataset_load(data, &small_photos, NULL, &test_error));
    return data;
}

void expect_classes(dataset *data, const char *expected)
{
    buffer text = {0};
    for (int label = 0; label < data->label_count; label++) {
        int counts[SPLIT_COUNT] = {0};
        for (dataset_split part = 0; part < SPLIT_COUNT; part++)
            for (uint32_t i = 0; i < data->counts[part]; i++)
                counts[part] += dataset_label(data, part, i) == label;
        buffer_printf(&text, "%s%s %d+%d", label ? ", " : "", data->labels[label],
                      counts[SPLIT_TRAIN], counts[SPLIT_TEST]);
    }
    ck_assert_str_eq(buffer_text(&text), expected);
    buffer_free(&text);
    dataset_free(data);
}

void expect_refusal(const char *name, const char *cause)
{
    ASSERT_FAILS(dataset_open(test_path(name), &options, &test_error), cause);
}

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, reset, NULL);
    binary_cases(cases);
    folder_cases(cases);
    csv_cases(cases);
    cache_cases(cases);
    batch_cases(cases);
    download_cases(cases);
}
