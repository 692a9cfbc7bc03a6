/* Shuffling, batches and augmentation, over arrays. */
#include "fixture.h"
#include "ops/compute.h"

#include "base/size.h"

#include <math.h>
#include <stdlib.h>

enum {
    HEIGHT = 10,
    WIDTH = 14,
    SIZE = HEIGHT * WIDTH * 3,
    COUNT = 20,
};

static const augmentation everything = {2,     0.3F, 0.1F, 0.2F, 10,  true,
                                        false, 0.1F, 0.2F, 0.2F, 0.3F};

static uint8_t *random_bytes(size_t count)
{
    uint8_t *values = test_memory(count, 1);
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint8_t)rng_next(&stream);
    return values;
}

/* Sample i has the class i % classes. */
static dataset *load_arrays(const uint8_t *pixels, int classes)
{
    int32_t *labels = test_memory(COUNT, sizeof *labels);
    for (int i = 0; i < COUNT; i++)
        labels[i] = i % classes;
    dataset_arrays arrays = {HEIGHT,  WIDTH, 3,
                             classes, NULL,  {{COUNT, pixels, labels}, {1, pixels, labels}}};
    preprocessing steps = {true, HEIGHT, WIDTH, 3, .deviation = {255, 255, 255}};
    dataset *data = dataset_from_arrays(&arrays, &options, &test_error);
    ASSERT_OK(data && dataset_load(data, &steps, NULL, &test_error));
    return data;
}

static float *draw(const dataset *data, batch_request request, pool *workers, int32_t *labels)
{
    float *inputs = test_memory(request.count, SIZE * sizeof *inputs);
    dataset_fill(data, &request, workers, inputs, labels);
    return inputs;
}

START_TEST(a_shuffle_is_a_fair_permutation)
{
    static const uint32_t counts[] = {1, 2, 5, 16, 17, 1000};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        bool *seen = test_memory(counts[i], sizeof *seen);
        for (uint32_t position = 0; position < counts[i]; position++) {
            uint32_t index = shuffled_index(position, counts[i], i);
            ck_assert(index < counts[i] && !seen[index]);
            seen[index] = true;
        }
    }
    int firsts[10] = {0};
    for (uint64_t key = 0; key < 10000; key++)
        firsts[shuffled_index(0, 10, random_mix(key))]++;
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        ck_assert_int_lt(abs(firsts[i] - 1000), 150);
}
END_TEST

START_TEST(labels_stay_with_their_pictures)
{
    const uint8_t *pixels = random_bytes((size_t)COUNT * SIZE);
    dataset *data = load_arrays(pixels, COUNT);
    int32_t labels[COUNT + 1];
    const float *inputs =
        draw(data, (batch_request){SPLIT_TRAIN, 0, COUNT + 1, true}, NULL, labels);
    for (int i = 0; i < COUNT * SIZE; i++) {
        uint8_t expected = pixels[labels[i / SIZE] * SIZE + i % SIZE];
        ck_assert_float_eq_tol(inputs[i], (float)expected / 255, 1e-7);
    }
    ck_assert_int_eq(labels[COUNT], labels[0]);
    dataset_free(data);
}
END_TEST

START_TEST(a_batch_depends_on_its_request_alone)
{
    dataset *data = load_arrays(random_bytes((size_t)COUNT * SIZE), 2);
    pool *workers = pool_new(3, &test_error);
    batch_request request = {SPLIT_TRAIN, 0, COUNT, true, 5, 2, &everything, kernels_reference()};
    const float *whole = draw(data, request, workers, NULL) + (ptrdiff_t)7 * SIZE;
    request.first = 7;
    request.count = 3;
    size_t size = sizeof(float) * 3 * SIZE;
    ck_assert_mem_eq(draw(data, request, NULL, NULL), whole, size);
    request.epoch++;
    ck_assert_mem_ne(draw(data, request, NULL, NULL), whole, size);
    pool_free(workers);
    dataset_free(data);
}
END_TEST

START_TEST(only_digits_refuse_a_flip)
{
    dataset *data = load_arrays(random_bytes((size_t)COUNT * SIZE), 10);
    ck_assert(data->symbols);
    data->digits = _i;
    batch_request request = {SPLIT_TRAIN, 0, COUNT};
    const float *plain = draw(data, request, NULL, NULL);
    request.kernels = kernels_reference();
    request.augment = &(augmentation){.flip = true};
    double change =
        test_relative_error(draw(data, request, NULL, NULL), plain, (size_t)COUNT * SIZE);
    ck_assert((change == 0) == data->digits);
    dataset_free(data);
}
END_TEST

START_TEST(statistics_are_per_channel)
{
    uint8_t *pixels = test_memory(COUNT, SIZE);
    for (size_t i = 0; i < (size_t)COUNT * SIZE; i += 3) {
        pixels[i] = i % 2 ? 255 : 0;
        pixels[i + 1] = 51;
    }
    dataset *data = load_arrays(pixels, 2);
    float mean[3], deviation[3];
    dataset_statistics(data, mean, deviation);
    ck_assert(fabsf(mean[0] - 0.5F) + fabsf(mean[1] - 0.2F) + mean[2] + fabsf(deviation[0] - 0.5F) <
              1e-6F);
    ck_assert(deviation[1] > 0 && deviation[1] < 0.01F);
    dataset_free(data);
}
END_TEST

START_TEST(a_label_out_of_range_is_refused)
{
    dataset_arrays arrays = {1, 1, 1, 2, NULL, {{2, (uint8_t[]){0, 0}, (int32_t[]){0, 2}}}};
    ASSERT_FAILS(dataset_from_arrays(&arrays, &options, &test_error), "the label 2");
}
END_TEST

static image augmented_by(const kernel_table *kernels, const image *source, augmentation amounts,
                          uint64_t trial)
{
    image result = *source;
    result.pixels = test_memory(image_bytes(source), 1);
    rng stream = rng_keyed(trial, RANDOM_TRIAL, 0, 0);
    augment(kernels, source, &amounts, &stream, &result);
    return result;
}

static image augmented(const image *source, augmentation amounts, uint64_t trial)
{
    return augmented_by(kernels_reference(), source, amounts, trial);
}

START_TEST(shifts_and_flips_move_whole_pixels)
{
    image dot = {HEIGHT, WIDTH, 1, test_memory(HEIGHT, WIDTH)};
    *image_at(&dot, 4, 3) = 200;
    image places = {HEIGHT, WIDTH, 1, test_memory(HEIGHT, WIDTH)};
    for (uint64_t trial = 0; trial < 300; trial++) {
        image moved =
            augmented(&dot, (augmentation){.shift = 1, .flip = true, .black_border = true}, trial);
        for (size_t i = 0; i < image_area(&dot); i++)
            places.pixels[i] |= moved.pixels[i];
    }
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            ck_assert_int_eq(*image_at(&places, y, x),
                             abs(y - 4) <= 1 && (abs(x - 3) <= 1 || abs(x - 10) <= 1) ? 200 : 0);
}
END_TEST

START_TEST(a_result_of_half_the_size_has_the_mean_of_four_pixels)
{
    compute fastest;
    ASSERT_OK(compute_select(&fastest, NULL, NULL, 1, &test_error));
    const kernel_table *kernels = _i / 2 ? fastest.kernels : kernels_reference();
    int channels = _i % 2 ? 3 : 1;
    image source = {8, 12, channels, test_memory(96, 3)},
          half = {4, 6, channels, test_memory(24, 3)};
    rng stream = rng_keyed((uint64_t)_i, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < image_bytes(&source); i++)
        source.pixels[i] = (uint8_t)rng_next(&stream);
    augment(kernels, &source, &(augmentation){0}, &stream, &half);
    for (int i = 0; i < 24 * channels; i++) {
        int y = i / channels / 6 * 2, x = i / channels % 6 * 2, sum = 0;
        for (int cell = 0; cell < 4; cell++)
            sum += image_at(&source, y + cell / 2, x + cell % 2)[i % channels];
        ck_assert_double_eq_tol(half.pixels[i], sum / 4.0, 1.01);
    }
}
END_TEST

START_TEST(the_fast_warp_agrees_with_the_plain_one)
{
    const augmentation amounts = {2, 0.3F, 0.2F, 0.2F, 20, true, false, 0.5F, 0.9F, 0.9F};
    const char *const levels[] = {"avx2", "avx512", "neon"};
    for (uint64_t trial = 0; trial < 150; trial++) {
        image photo = {1 + (int)(trial % 7), 1 + (int)trial, 3};
        photo.pixels = random_bytes(image_bytes(&photo));
        image plain = augmented(&photo, amounts, trial);
        const kernel_table *kernels;
        for (size_t i = 0; i < COUNT_OF(levels); i++)
            if (kernels_find(levels[i], &kernels) == KERNELS_OK)
                ck_assert_mem_eq(augmented_by(kernels, &photo, amounts, trial).pixels, plain.pixels,
                                 image_bytes(&photo));
    }
}
END_TEST

START_TEST(a_zoom_keeps_a_ramp_straight_and_within_its_range)
{
    image ramp = {1, 101, 1, test_memory(101, 1)};
    for (int x = 0; x < ramp.width; x++)
        ramp.pixels[x] = (uint8_t)(2 * x);
    int narrowest = 200;
    for (uint64_t trial = 0; trial < 100; trial++) {
        const uint8_t *row = augmented(&ramp, (augmentation){.zoom = 0.4F}, trial).pixels;
        ck_assert_int_le(abs(row[0] + row[100] - 2 * row[50]), 2);
        narrowest = MIN(narrowest, row[100] - row[0]);
    }
    ck_assert(narrowest >= 118 && narrowest < 128);
}
END_TEST

START_TEST(light_changes_within_its_amounts)
{
    image pair = {1, 8, 1, (uint8_t[]){100, 0, 0, 0, 0, 0, 0, 140}};
    image colour = {1, 1, 3, (uint8_t[]){140, 100, 60}};
    int brightest = 0, widest = 0, reddest = 0;
    for (uint64_t trial = 0; trial < 200; trial++) {
        const uint8_t *lit = augmented(&pair, (augmentation){.brightness = 0.2F}, trial).pixels;
        ck_assert_int_eq(lit[7] - lit[0], 40);
        brightest = MAX(brightest, lit[0]);
        lit = augmented(&pair, (augmentation){.contrast = 0.5F}, trial).pixels;
        widest = MAX(widest, lit[7] - lit[0]);
        lit = augmented(&colour, (augmentation){.saturation = 0.5F}, trial).pixels;
        ck_assert_int_eq(lit[1], 100);
        reddest = MAX(reddest, lit[0]);
    }
    ck_assert(abs(brightest - 150) <= 1 && abs(widest - 60) <= 1 && abs(reddest - 160) <= 1);
}
END_TEST

START_TEST(a_cutout_is_a_square_half_of_the_time)
{
    image black = {HEIGHT, WIDTH, 1, test_memory(HEIGHT, WIDTH)};
    int cut = 0, largest = 0;
    for (uint64_t trial = 0; trial < 200; trial++) {
        image result = augmented(&black, (augmentation){.cutout = 0.4F}, trial);
        int area = 0;
        for (size_t i = 0; i < image_area(&black); i++)
            area += result.pixels[i] != 0;
        cut += area > 0;
        largest = MAX(largest, area);
    }
    ck_assert(abs(cut - 100) < 25 && largest == 4 * 4);
}
END_TEST

void batch_cases(TCase *cases)
{
    tcase_add_test(cases, a_shuffle_is_a_fair_permutation);
    tcase_add_test(cases, labels_stay_with_their_pictures);
    tcase_add_test(cases, a_batch_depends_on_its_request_alone);
    tcase_add_loop_test(cases, only_digits_refuse_a_flip, 0, 2);
    tcase_add_test(cases, statistics_are_per_channel);
    tcase_add_test(cases, a_label_out_of_range_is_refused);
    tcase_add_test(cases, shifts_and_flips_move_whole_pixels);
    tcase_add_loop_test(cases, a_result_of_half_the_size_has_the_mean_of_four_pixels, 0, 4);
    tcase_add_test(cases, the_fast_warp_agrees_with_the_plain_one);
    tcase_add_test(cases, a_zoom_keeps_a_ramp_straight_and_within_its_range);
    tcase_add_test(cases, light_changes_within_its_amounts);
    tcase_add_test(cases, a_cutout_is_a_square_half_of_the_time);
}
