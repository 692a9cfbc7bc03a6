/* Properties of the memory plan. */
#include "base/memory.h"
#include "runtime/arena.h"
#include "tests/support/support.h"

START_TEST(buffers_that_live_together_never_overlap)
{
    rng stream = rng_keyed((uint64_t)_i, RANDOM_TRIAL, 0, 0);
    /* The first case has more buffers than share memory. */
    size_t count = _i == 0 ? 4500 : 1 + rng_below(&stream, 100), clashes = 0;
    arena_slot *slots = test_memory(count, sizeof *slots);
    arena layout = {0};
    for (size_t i = 0; i < count; i++) {
        int moment = (int)rng_below(&stream, 40);
        arena_use(&layout, &slots[i], rng_below(&stream, 5000), moment);
        arena_use(&layout, &slots[i], 1, moment + (int)rng_below(&stream, 9) - 4);
    }
    ASSERT_OK(arena_lay_out(&layout, &test_error));
    for (const arena_slot *a = slots; a < slots + count; a++) {
        ck_assert(a->offset % CACHE_LINE == 0 && a->offset + a->bytes <= layout.bytes);
        for (const arena_slot *b = slots; b < a; b++)
            clashes += a->first <= b->last && b->first <= a->last &&
                       a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
    }
    ck_assert_uint_eq(clashes, 0);
}
END_TEST

START_TEST(a_chain_needs_two_buffers)
{
    arena_slot slots[50] = {0};
    arena layout = {0};
    for (int i = 0; i < 50; i++) {
        arena_use(&layout, &slots[i], 1024, i);
        arena_use(&layout, &slots[i], 1024, i + 1);
    }
    ASSERT_OK(arena_lay_out(&layout, &test_error));
    ck_assert_uint_eq(layout.bytes, 2048);
}
END_TEST

START_TEST(sizes_that_overflow_are_refused)
{
    arena_slot slots[4] = {0};
    arena layout = {0};
    for (int i = 0; i < 4; i++)
        arena_use(&layout, &slots[i], _i ? SIZE_MAX / 4 + 1 : SIZE_MAX, 0);
    ASSERT_FAILS(arena_lay_out(&layout, &test_error), "more memory");
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, buffers_that_live_together_never_overlap, 0, 30);
    tcase_add_test(cases, a_chain_needs_two_buffers);
    tcase_add_loop_test(cases, sizes_that_overflow_are_refused, 0, 2);
}
