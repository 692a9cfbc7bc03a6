/* Truncates and flips bytes in sound files of every format. Each must be read or refused with a
 * message; the sanitizers see the rest. */
#include "tests/support/support.h"

#include "base/size.h"
#include "tests/fuzz/target.h"

enum {
    TRIALS = 1000, /* of each kind of damage */
    MOST_FLIPS = 3,
};

static workshop shop;

static void start(const fuzz_target *target)
{
    shop = (workshop){.folder = test_path(".")};
    ck_assert_msg(target->make_seeds(&shop), "%s: %s", target->name, shop.error.message);
    ck_assert_int_gt(shop.seed_count, 0);
}

/* Even trials cut the file short, odd ones change it in place. The result is never the original. */
static bytes damage(int trial, buffer *copy)
{
    rng stream = rng_keyed(1, RANDOM_TRIAL, (uint64_t)trial, 0);
    bytes sound = shop.seeds[trial / 2 % shop.seed_count];
    copy->size = 0;
    buffer_append(copy, sound.data, sound.size);
    ASSERT_OK(buffer_check(copy, &test_error));
    if (trial % 2 == 0)
        return (bytes){copy->data, rng_below(&stream, (uint32_t)sound.size)};
    for (uint32_t flips = 1 + rng_below(&stream, MOST_FLIPS); flips > 0; flips--) {
        uint32_t at = rng_below(&stream, (uint32_t)sound.size);
        uint32_t bits = flips % 2 ? 1U << rng_below(&stream, 8) : 1 + rng_below(&stream, UINT8_MAX);
        copy->data[at] = (uint8_t)(sound.data[at] ^ bits);
    }
    return (bytes){copy->data, sound.size};
}

static int count_refusals(const fuzz_target *target, bool repair)
{
    int refused = 0;
    buffer copy = {0};
    for (int trial = 0; trial < 2 * TRIALS; trial++) {
        if (fuzz_target_run(target, &shop, damage(trial, &copy), repair))
            continue;
        refused++;
        if (!shop.error.message[0] || shop.error.status == CNN_OK)
            ck_abort_msg("%s: trial %d was refused without a message", target->name, trial);
    }
    buffer_free(&copy);
    return refused;
}

START_TEST(sound_files_are_read_and_damaged_ones_do_no_harm)
{
    const fuzz_target *target = fuzz_targets[_i];
    start(target);
    for (int i = 0; i < shop.seed_count; i++)
        ck_assert_msg(fuzz_target_run(target, &shop, shop.seeds[i], false), "%s, seed %d: %s",
                      target->name, i, shop.error.message);
    ck_assert_int_lt(count_refusals(target, true), 2 * TRIALS);
    region_free(&shop.memory);
}
END_TEST

static const fuzz_target *const our_formats[] = {&cnn_target, &checkpoint_target};

START_TEST(every_damaged_file_of_ours_is_refused)
{
    start(our_formats[_i]);
    ck_assert_int_eq(count_refusals(our_formats[_i], false), 2 * TRIALS);
    region_free(&shop.memory);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, sound_files_are_read_and_damaged_ones_do_no_harm, 0,
                        fuzz_target_count);
    tcase_add_loop_test(cases, every_damaged_file_of_ours_is_refused, 0, COUNT_OF(our_formats));
}
