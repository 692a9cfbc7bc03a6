/* Files, text, escaping, checksums, memory and the thread pool. */
#include "base/checksum.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/half.h"
#include "base/machine.h"
#include "base/name_map.h"
#include "base/pool.h"
#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"
#include "tests/support/support.h"

#include <dirent.h>
#include <float.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_holds(const char *path, const char *text)
{
    mapped_file file;
    ASSERT_OK(file_map(path, &file, &test_error));
    ck_assert_uint_eq(file.contents.size, strlen(text));
    ck_assert_mem_eq(file.contents.data, text, strlen(text));
    file_unmap(&file);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    ck_assert_ptr_nonnull(folder);
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

START_TEST(a_failed_write_leaves_the_old_file_and_no_other)
{
    const char *path = test_write("folder/model", "old", 3);
    struct rlimit before, small;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    small = (struct rlimit){50000, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    void *data = test_memory(100000, 1);
    setrlimit(RLIMIT_FSIZE, &small);
    bool written = file_write(path, data, 100000, &test_error);
    setrlimit(RLIMIT_FSIZE, &before);
    ASSERT_FAILS(written, "folder/model");
    assert_holds(path, "old");
    ck_assert_int_eq(count_entries(test_path("folder")), 1);
}
END_TEST

START_TEST(writing_follows_links_and_keeps_the_mode)
{
    const char *target = test_write("target", "old", 3), *link = test_path("link");
    ck_assert(symlink(target, link) == 0 && chmod(target, 0600) == 0);
    ASSERT_OK(file_write(link, "new", 3, &test_error));
    assert_holds(target, "new");
    struct stat status;
    ck_assert(stat(target, &status) == 0 && (status.st_mode & 0777) == 0600);
    ASSERT_FAILS(file_check_writable(test_path("no/model"), &test_error), "folder does not exist");
    ASSERT_FAILS(file_check_writable(test_path("."), &test_error), "directory");
}
END_TEST

START_TEST(text_is_the_same_however_it_was_saved)
{
#define SAVED(text)                                                                                \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }
    const bytes forms[] = {SAVED("\xe2\x82\xac\n\xc3\xa9"),
                           SAVED("\xef\xbb\xbf\xe2\x82\xac\r\n\xc3\xa9"), SAVED("\x80\r\xe9"),
                           SAVED("\xff\xfe\xac\x20\r\0\n\0\xe9\0"),
                           SAVED("\xfe\xff\x20\xac\0\n\0\xe9")};
    region memory = {0};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        ck_assert_pstr_eq(text_decode(&memory, forms[i], &test_error), "€\né");
    ASSERT_FAILS(text_decode(&memory, (bytes)SAVED("a\0b"), &test_error), "binary");
    region_free(&memory);
}
END_TEST

static void assert_escapes(void (*escape)(buffer *, const char *), const char *text,
                           const char *expected)
{
    buffer out = {0};
    escape(&out, text);
    ck_assert_str_eq(buffer_text(&out), expected);
    buffer_free(&out);
}

static void escape_line(buffer *out, const char *text)
{
    escape_terminal(out, text, false);
}

START_TEST(text_stays_text)
{
    assert_escapes(escape_json, "é\"\\\n\xff", "\"é\\\"\\\\\\u000a\\ufffd\"");
    assert_escapes(escape_html, "<a b='&'>", "&#60;a b=&#39;&#38;&#39;&#62;");
    assert_escapes(escape_csv, "=A1,\"x\"", "\"'=A1,\"\"x\"\"\"");
    assert_escapes(escape_csv, "-1.5", "-1.5");
    assert_escapes(escape_shell, "it's $x", "'it'\\''s $x'");
    assert_escapes(escape_line, "猫\x1b[2J\n\xff", "猫\\x1b[2J\\x0a\\xff");
}
END_TEST

START_TEST(both_crc_routines_agree_with_the_standard)
{
    ck_assert_uint_eq(crc32c(0, "123456789", 9), 0xe3069283U);
    rng stream = {1};
    const uint8_t *data = (const uint8_t *)test_random_floats(&stream, 2000);
    uint32_t bytewise = 0;
    for (size_t i = 1; i < 7996; i++)
        bytewise = crc32c_portable(bytewise, data + i, 1);
    ck_assert_uint_eq(crc32c_portable(0, data + 1, 7995), bytewise);
    ck_assert_uint_eq(crc32c(crc32c(0, data + 1, 5), data + 6, 7990), bytewise);
}
END_TEST

START_TEST(halves_round_to_the_nearest_even)
{
    int wrong = 0;
    for (uint16_t half = 0; half < 0x7bff; half++) {
        float low = half_to_float(half), middle = (low + half_to_float(half + 1)) / 2;
        wrong += half_from_float(-low) != (half | 0x8000);
        wrong += half_from_float(middle) != half + half % 2;
        wrong += half_from_float(nextafterf(middle, 0)) != half;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_float_eq(half_to_float(0x3e00), 1.5F);
    ck_assert_uint_eq(half_from_float(65520), 0x7c00);
    ck_assert(isnan(half_to_float(half_from_float(NAN))));
}
END_TEST

START_TEST(names_are_found_and_suggested)
{
    static const char *const names[] = {"--batch", "--epochs", "--seed", "net/conv1/Relu"};
    name_map map = {0};
    suggestions swapped = {.typed = "--epcohs"}, part = {.typed = "conv1/relu"},
                far = {.typed = "--colour"};
    for (int i = 0; i < (int)COUNT_OF(names); i++) {
        ASSERT_OK(name_map_put(&map, names[i], i, &test_error));
        suggestions_offer(&swapped, names[i]);
        suggestions_offer(&part, names[i]);
        suggestions_offer(&far, names[i]);
    }
    ck_assert_int_eq(name_map_find(&map, "--seed=3", 6), 2);
    ck_assert_int_eq(name_map_find(&map, "--see", 5), -1);
    ck_assert_pstr_eq(suggestions_likely(&swapped), "--epochs");
    ck_assert_pstr_eq(suggestions_likely(&part), "net/conv1/Relu");
    ck_assert_ptr_null(suggestions_likely(&far));
    name_map_free(&map);
}
END_TEST

START_TEST(regions_align_and_refuse_overflow)
{
    region memory = {0};
    for (size_t size = 1; size < 3000000; size = size * 3 + 1) {
        char *block = region_new(&memory, size, 1, &test_error);
        ck_assert(block && !block[0] && !block[size - 1]);
        ck_assert_uint_eq((uintptr_t)block % (size < 256 ? 16 : CACHE_LINE), 0);
        memset(block, 1, size);
    }
    ASSERT_FAILS(region_new(&memory, SIZE_MAX / 2, 4, &test_error), "out of memory");
    region_free(&memory);
}
END_TEST

static void count_task(void *job, size_t task, int thread)
{
    volatile float tiny = FLT_MIN;
    ((int *)job)[task] += thread < 7 && tiny / 4 == 0;
}

START_TEST(the_pool_runs_each_task_once_with_denormals_flushed)
{
    enum {
        JOBS = 300
    };
    pool *workers = pool_new(7, &test_error);
    ASSERT_OK(workers);
    int counts[JOBS] = {0};
    for (size_t job = 0; job <= JOBS; job++) {
        pool_run(workers, count_task, counts, job);
        if (job % 100 == 0)
            usleep(2000); /* so that the workers fall asleep */
    }
    pool_free(workers);
    for (int task = 0; task < JOBS; task++)
        ck_assert_int_eq(counts[task], JOBS - task);
    volatile float tiny = FLT_MIN;
    ck_assert(tiny / 4 != 0);
    ck_assert_int_eq(pool_default_threads(MAX_THREADS), MIN(machine_cores(), MAX_THREADS));
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, a_failed_write_leaves_the_old_file_and_no_other);
    tcase_add_test(cases, writing_follows_links_and_keeps_the_mode);
    tcase_add_test(cases, text_is_the_same_however_it_was_saved);
    tcase_add_test(cases, text_stays_text);
    tcase_add_test(cases, both_crc_routines_agree_with_the_standard);
    tcase_add_test(cases, halves_round_to_the_nearest_even);
    tcase_add_test(cases, names_are_found_and_suggested);
    tcase_add_test(cases, regions_align_and_refuse_overflow);
    tcase_add_test(cases, the_pool_runs_each_task_once_with_denormals_flushed);
}
