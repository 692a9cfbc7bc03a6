/* What every Check program shares: its main function, scratch files and common assertions. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "base/error.h"
#include "base/random.h"

#include <check.h>
#include <stddef.h>
#include <string.h>

/* Each program defines this, to add its tests. */
void test_cases(TCase *cases);

/* For calls under test; the assertions below read it. */
extern cnn_error test_error;

#define ASSERT_OK(call) ck_assert_msg((call), "%s: %s", #call, test_error.message)

/* The call returns false or NULL, with `text` in its message. */
#define ASSERT_FAILS(call, text)                                                                   \
    do {                                                                                           \
        ck_assert_msg(!(call), "%s succeeded", #call);                                             \
        ck_assert_msg(strstr(test_error.message, (text)), "'%s' lacks '%s'", test_error.message,   \
                      (text));                                                                     \
    } while (0)

/* Zeroed memory that lasts until the test ends. */
void *test_memory(size_t count, size_t size);

/* `name` in a folder that is empty when the test starts and is removed afterwards. The variable
 * XDG_CACHE_HOME points into it too. */
const char *test_path(const char *name);
/* Writes such a file, making its folders, and returns its path. */
const char *test_write(const char *name, const void *data, size_t size);

/* One of the files that releases stored, which every later one must open. */
const char *test_stored(const char *name);
/* `name` under ../shared, or NULL after saying that the test was skipped. */
const char *test_shared(const char *name);

/* `count` numbers from -1 to 1. */
float *test_random_floats(rng *stream, size_t count);

/* The largest difference as a share of the largest expected magnitude; infinite after a NaN. */
double test_relative_error(const float *actual, const float *expected, size_t count);

#endif
