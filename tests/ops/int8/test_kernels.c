/* The tuned integer kernels give the bits of the plain ones, and write nothing else. */
#include "kernels/int8/tables.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROUNDS = 150,
    ROOM = 4096 /* elements in every array */
};

static const int8_kernels *tuned;
static rng stream;
/* The results of the plain and of the tuned kernel, over the same junk. */
static uint8_t *expected, *actual;

static void *random_bytes(size_t size)
{
    uint8_t *junk = test_memory(size, 1);
    for (size_t i = 0; i < size; i++)
        junk[i] = (uint8_t)rng_next(&stream);
    return junk;
}

static void start(void)
{
    const kernel_table *floats;
    ck_assert_int_eq(kernels_find("auto", &floats), KERNELS_OK);
    tuned = int8_kernels_for(floats);
#ifdef __arm__
    /* QEMU 7 runs these instructions, but does not tell a 32-bit program so. */
    if (getenv("CNN_TEST_DOT_PRODUCT"))
        tuned = &int8_neon_dot;
#endif
    stream = rng_keyed(1, RANDOM_TRIAL, 0, 0);
    expected = random_bytes(ROOM);
    actual = memcpy(test_memory(ROOM, 1), expected, ROOM);
}

static int pick(int low, int high)
{
    return low + (int)rng_below(&stream, (uint32_t)(high - low + 1));
}

static int8_coding random_coding(void)
{
    int zero = pick(0, UINT8_MAX);
    bool clamps = pick(0, 1);
    return (int8_coding){pick(0, 1) ? 128 : 0, zero, clamps ? zero : 0,
                         clamps ? pick(zero, UINT8_MAX) : UINT8_MAX};
}

static void assert_same(void)
{
    ck_assert(memcmp(actual, expected, ROOM) == 0);
}

START_TEST(the_back_end_decides_the_table)
{
    const kernel_table *floats;
    ck_assert_ptr_eq(int8_kernels_for(kernels_reference()), &int8_reference);
    if (kernels_find("avx2", &floats) == KERNELS_OK || kernels_find("neon", &floats) == KERNELS_OK)
        ck_assert_str_eq(tuned->name, floats->name);
}
END_TEST

START_TEST(encoding_rounds_to_even_and_saturates)
{
    const int8_coding coding = {128, 138, 0, UINT8_MAX};
    const float steps[] = {0.5F, 1.5F, -2.5F, 2.51F, 1e30F, -INFINITY};
    const int8_t stored[] = {10, 12, 8, 13, INT8_MAX, INT8_MIN};
    for (size_t i = 0; i < sizeof stored; i++)
        ck_assert_int_eq((int8_t)int8_encode(steps[i], coding), stored[i]);
}
END_TEST

START_TEST(widen_and_quantise)
{
    const uint8_t *junk = random_bytes(ROOM);
    float *reals = test_memory(ROOM, sizeof *reals);
    const float odd[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F};
    for (size_t i = 0; i < ROOM; i++)
        reals[i] = pick(0, 9) ? (float)pick(-1200, 1200) / 4 : odd[pick(0, 4)];
    for (size_t count = 0; count < ROUNDS; count++) {
        int8_coding coding = random_coding();
        int8_reference.widen(junk + count, (int16_t *)expected, count, coding);
        tuned->widen(junk + count, (int16_t *)actual, count, coding);
        assert_same();
        float factor = count % 2 ? 1 : rng_uniform(&stream, 0.01F, 2);
        int8_reference.quantise(reals + count, expected, count, factor, coding);
        tuned->quantise(reals + count, actual, count, factor, coding);
        assert_same();
    }
}
END_TEST

/* Half of the values are the extremes, where a saturating instruction would go wrong. */
static int16_t *random_levels(size_t count)
{
    int16_t *levels = test_memory(count, sizeof *levels);
    for (size_t i = 0; i < count; i++)
        levels[i] = (int16_t)(pick(0, 1)   ? pick(-UINT8_MAX, UINT8_MAX)
                              : pick(0, 1) ? UINT8_MAX
                                           : -UINT8_MAX);
    return levels;
}

START_TEST(products)
{
    enum {
        MOST_PIXELS = 20,
        MOST_TAPS = 10,
        MOST_PAIRS = 9
    };
    const int16_t *x = random_levels(ROOM), *weights = random_levels(ROOM);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t pixels[MOST_PIXELS], taps[MOST_TAPS];
        int8_channels channels;
        for (int i = 0; i < MOST_PIXELS; i++)
            pixels[i] = taps[i % MOST_TAPS] = (uint32_t)pick(0, ROOM / 3);
        for (int c = 0; c < INT8_BLOCK; c++) {
            channels.bias[c] = pick(0, 9) ? pick(-99999, 99999) : (int32_t)rng_next(&stream);
            channels.scales[c] = pick(0, 9) ? rng_uniform(&stream, 0, 5e-4F) : 256;
        }
        int8_product plain = {x,
                              pixels,
                              taps,
                              pick(1, MOST_PIXELS),
                              2 * pick(1, MOST_TAPS / 2),
                              2 * pick(1, MOST_PAIRS),
                              weights,
                              &channels,
                              random_coding(),
                              expected,
                              pick(INT8_BLOCK, 40),
                              pick(0, 1) ? INT8_BLOCK : pick(1, INT8_BLOCK),
                              (int8_t)(pick(0, 1) ? pick(INT8_MIN, INT8_MAX) : 0)};
        int8_product fast = plain;
        fast.y = actual;
        int8_reference.multiply(&plain);
        tuned->multiply(&fast);
        assert_same();
        int8_reference.multiply_narrow(&plain);
        tuned->multiply_narrow(&fast);
        assert_same();
        int8_reference.depthwise(&plain);
        tuned->depthwise(&fast);
        assert_same();
        if (tuned->multiply_bytes) {
            plain.run = fast.run = 2 * plain.run;
            int8_reference.multiply_bytes(&plain);
            tuned->multiply_bytes(&fast);
            assert_same();
        }
    }
}
END_TEST

START_TEST(sums_and_maxima)
{
    const int largest_factor = 1 << 21;
    const uint8_t *a = random_bytes(ROOM), *b = random_bytes(ROOM);
    for (size_t count = 1; count < ROUNDS; count++) {
        int8_sum sum = {{pick(0, largest_factor), pick(-largest_factor, largest_factor)},
                        pick(-(1 << 28), 0),
                        pick(0, 4) ? 21 : pick(1, 30),
                        {random_coding().flip, random_coding().flip},
                        random_coding()};
        int8_reference.add(&sum, a, b, expected, count);
        tuned->add(&sum, a, b, actual, count);
        assert_same();
        int8_window area = {a, 5 * count, pick(1, 3), pick(1, 4), count, sum.flips[0]};
        int8_reference.window_max(&area, expected);
        tuned->window_max(&area, actual);
        assert_same();
    }
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, start, NULL);
    tcase_add_test(cases, the_back_end_decides_the_table);
    tcase_add_test(cases, encoding_rounds_to_even_and_saturates);
    tcase_add_test(cases, widen_and_quantise);
    tcase_add_test(cases, products);
    tcase_add_test(cases, sums_and_maxima);
}
