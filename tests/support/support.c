/* The main function and the fixtures of the Check programs. */
#include "tests/support/support.h"

#include "base/file.h"
#include "base/path.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

cnn_error test_error;

static region memory;
static char run_folder[1024], test_folder[1100];

void *test_memory(size_t count, size_t size)
{
    void *result = region_new(&memory, count, size, &test_error);
    ASSERT_OK(result);
    return result;
}

const char *test_path(const char *name)
{
    return path_join(&memory, test_folder, name, &test_error);
}

const char *test_write(const char *name, const void *data, size_t size)
{
    const char *path = test_path(name);
    ASSERT_OK(path_make_folder(path_beside(&memory, path, ".", &test_error), &test_error));
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert(!size || fwrite(data, 1, size, file) == size);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

static const char *source_path(const char *folder, const char *name)
{
    const char *source = getenv("CNN_SOURCE_DIR");
    return region_format(&memory, &test_error, "%s/%s/%s", source ? source : ".", folder, name);
}

const char *test_stored(const char *name)
{
    return source_path("tests/formats/cnn/stored", name);
}

const char *test_shared(const char *name)
{
    const char *path = source_path("../shared", name);
    char *absolute = test_memory(PATH_MAX, 1); /* a test may change its folder */
    if (path && realpath(path, absolute))
        return absolute;
    printf("SKIPPED %s: ../shared/%s is absent\n", tcase_name(), name);
    fflush(stdout);
    return NULL;
}

float *test_random_floats(rng *stream, size_t count)
{
    float *values = test_memory(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = rng_uniform(stream, -1, 1);
    return values;
}

double test_relative_error(const float *actual, const float *expected, size_t count)
{
    double difference = 0, magnitude = 1e-30;
    for (size_t i = 0; i < count; i++) {
        if (isnan(actual[i]) || isnan(expected[i]))
            return INFINITY;
        difference = fmax(difference, fabs((double)actual[i] - expected[i]));
        magnitude = fmax(magnitude, fabs((double)expected[i]));
    }
    return difference / magnitude;
}

static void set_up(void)
{
    snprintf(test_folder, sizeof test_folder, "%s/XXXXXX", run_folder);
    ck_assert_ptr_nonnull(mkdtemp(test_folder));
    setenv("XDG_CACHE_HOME", test_path(".cache"), 1);
    setenv("CNN_DATA_MIRROR", "none", 1); /* no test may reach the real mirrors */
}

static void tear_down(void)
{
    region_free(&memory);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(int argc, char **argv)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(run_folder, sizeof run_folder, "%s/cnn-test-XXXXXX", temporary ? temporary : "/tmp");
    if (argc < 1 || !mkdtemp(run_folder))
        return EXIT_FAILURE;

    TCase *cases = tcase_create("all");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_set_timeout(cases, 600); /* only to end a hang, even under emulation */
    test_cases(cases);
    Suite *suite = suite_create(path_name(argv[0]));
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
    srunner_free(runner);

    nftw(run_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
