/* The table of TensorFlow Mobile's kernels, and that the repair keeps the promises of the check. */
#include "base/size.h"
#include "base/text.h"
#include "check/mobile_table.h"
#include "check/repair.h"
#include "check/summary.h"
#include "formats/listing/edit.h"
#include "tests/support/support.h"

START_TEST(releases_are_read_as_build_files_spell_them)
{
    static const char *const good[] = {"1.13", "1.13.0", "v1.13", " 1.13 ", "1.13.+", "1.13.0-rc2"};
    static const char *const bad[] = {"",     "1",        "latest",       "1.x",
                                      "1,13", "1.13.0.1", "1.99999999999"};
    int release;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        ASSERT_OK(release_parse(good[i], &release, &test_error));
        ck_assert_int_eq(release, RELEASE(1, 13, 0));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ASSERT_FAILS(release_parse(bad[i], &release, &test_error), "not a release");
}
END_TEST

START_TEST(ops_match_as_whole_words)
{
    ck_assert(word_among("Add", "BiasAdd AddN Add"));
    ck_assert(!word_among("Add", "BiasAdd AddN"));
    ck_assert(!word_among("", "Add"));
    ck_assert(!word_among("Add Sub", "Add Sub"));
}
END_TEST

static const struct {
    const char *op;
    listing_type type;
    bool has_kernel, repairable;
} pairs[] = {
    {"Slice", TYPE_BOOL, true},
    {"Reshape", TYPE_UINT8, true},
    {"Mul", TYPE_INT32, true},
    {"Slice", TYPE_UINT8, false, true},
    {"Add", TYPE_UINT8, false, true},
    {"Maximum", TYPE_UINT8, false, true},
    {"Less", TYPE_INT32, false, true},
    {"Mean", TYPE_UINT8, false, false},
    {"Relu", TYPE_FLOAT64, false, false},
    {"Pow", TYPE_INT32, false, false},
};

START_TEST(what_is_called_repairable_is_repaired)
{
    listing *list = listing_new(LISTING_GRAPH_DEF, &test_error);
    ASSERT_OK(list && listing_append(list, "x", "Placeholder", NULL, NULL, &test_error) == 0 &&
              listing_append(list, "y", pairs[_i].op, "x", "x", &test_error) == 1 &&
              listing_set_type(list, 0, "dtype", pairs[_i].type, &test_error) &&
              listing_set_type(list, 1, "T", pairs[_i].type, &test_error) &&
              listing_relink(list, &test_error));
    ck_assert_int_eq(mobile_missing_type(&list->nodes[1]) == TYPE_UNKNOWN, pairs[_i].has_kernel);
    if (!pairs[_i].has_kernel)
        ck_assert_int_eq(repair_fixes_type(&list->nodes[1], pairs[_i].type), pairs[_i].repairable);

    ASSERT_OK(repair_uint8(list, &test_error) && repair_int32(list, &test_error));
    bool runs = true;
    for (int i = 0; i < list->node_count; i++)
        runs &= mobile_kernel_for(list->nodes[i].op) &&
                mobile_missing_type(&list->nodes[i]) == TYPE_UNKNOWN;
    ck_assert_int_eq(runs, pairs[_i].has_kernel || pairs[_i].repairable);
    ck_assert_int_eq(list->fault_count, 0);
    ck_assert_int_ne(listing_find(list, "y"), NO_TENSOR);
    listing_free(list);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, releases_are_read_as_build_files_spell_them);
    tcase_add_test(cases, ops_match_as_whole_words);
    tcase_add_loop_test(cases, what_is_called_repairable_is_repaired, 0, (int)COUNT_OF(pairs));
}
