/* Decoding's refusals and rare formats, preparation and thumbnails. tests/python/test_images.py
 * compares the decoders with Pillow, and test_digits.py tries the digit clean-up on scenes. */
#include "../support/support.h"

#include "base/size.h"
#include "image/decode.h"
#include "image/prepare.h"
#include "image/thumbnail.h"

#define LITERAL(text) ((bytes){(const uint8_t *)(text), sizeof(text) - 1})

static image random_picture(int height, int width, int channels)
{
    image picture = {height, width, channels};
    picture.pixels = test_memory(image_bytes(&picture), 1);
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < image_bytes(&picture); i++)
        picture.pixels[i] = (uint8_t)rng_next(&stream);
    return picture;
}

static void expect_pixels(bytes file, const uint8_t *levels, size_t count)
{
    image picture;
    ASSERT_OK(image_decode(file, 0, &picture, &test_error));
    ck_assert_uint_eq(image_bytes(&picture), count);
    ck_assert_mem_eq(picture.pixels, levels, count);
    image_free(&picture);
}

START_TEST(pnm_is_scaled_by_its_white)
{
    expect_pixels(LITERAL("P2 # note\r\n3 1\n15\n0 5 15"), (uint8_t[]){0, 85, 255}, 3);
    expect_pixels(LITERAL("P5 2 1 1023\n\x03\xff\x01\x00"), (uint8_t[]){255, 64}, 2);
    expect_pixels(LITERAL("P1 3 1 101"), (uint8_t[]){0, 255, 0}, 3);
}
END_TEST

START_TEST(refusals_name_the_cause)
{
    const struct {
        bytes file;
        const char *cause;
    } cases[] = {
        {LITERAL(""), "empty"},
        {LITERAL("\n<!DOCTYPE html>"), "web page"},
        {LITERAL("BMW and other makes of car"), "not a picture"},
        {LITERAL("II*\0\10\0\0\0"), "TIFF"},
        {LITERAL("\0\0\0\x14"
                 "ftypmif1\0\0\0\0avif"),
         "AVIF"},
        {LITERAL("\0\0\0\x10"
                 "ftypheic\0\0\0\0"),
         "HEIC"},
        {LITERAL("P5 60000 60000 255\n"), "megapixels"},
        {LITERAL("P5 0 4 255\n"), "no pixels"},
        {LITERAL("GIF89a\xff\xff\xff\xff\0\0\0"), "megapixels"},
        {LITERAL("\xff\xd8\xff\xc0\0\x0b\x08\xff\0\xff\0\1\1\x11\0\xff\xda\0\3\0"), "megapixels"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        image picture;
        const char *path = test_write("odd.jpg", cases[i].file.data, cases[i].file.size);
        ASSERT_FAILS(image_read(path, 0, &picture, &test_error), cases[i].cause);
        ck_assert(strstr(test_error.message, "odd.jpg"));
    }
}
END_TEST

START_TEST(our_png_decodes_to_what_was_encoded)
{
    for (int channels = 1; channels <= 3; channels += 2) {
        image original = random_picture(13, 7, channels);
        buffer png = {0};
        ASSERT_OK(image_encode_png(&original, &png, &test_error));
        expect_pixels((bytes){png.data, png.size}, original.pixels, image_bytes(&original));
        buffer_free(&png);
    }
}
END_TEST

START_TEST(a_thumbnail_is_shrunk_to_fit)
{
    image picture = random_picture(40, 80, 3);
    buffer uri = {0};
    ASSERT_OK(thumbnail_data_uri(&picture, 16, &uri, &test_error));
    /* The signature, and a header for 16 by 8 pixels. */
    const char *start = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAABAAAAAI";
    ck_assert_mem_eq(buffer_text(&uri), start, strlen(start));
    ck_assert_uint_eq((uri.size - strlen("data:image/png;base64,")) % 4, 0);
    buffer_free(&uri);
}
END_TEST

START_TEST(each_channel_has_its_mean_and_deviation)
{
    image picture = random_picture(9, 5, 3);
    preprocessing steps = {true, 9, 5, 3, .mean = {1, 20, 100}, .deviation = {2, 50, 255}};
    float input[9 * 5 * 3];
    bool blank = true;
    ASSERT_OK(input_from_image(&picture, &steps, false, input, &blank, &test_error));
    ck_assert(!blank);
    for (size_t i = 0; i < COUNT_OF(input); i++)
        ck_assert_float_eq_tol(
            input[i], ((float)picture.pixels[i] - steps.mean[i % 3]) / steps.deviation[i % 3],
            1e-5);
    steps.channels = 2;
    ASSERT_FAILS(input_from_image(&picture, &steps, false, input, NULL, &test_error), "2 channels");
}
END_TEST

START_TEST(raw_leaves_out_the_digit_clean_up)
{
    image page = random_picture(60, 60, 1);
    preprocessing steps = {true, 28, 28, 1, .digit = true, .deviation = {255}};
    float input[28 * 28];
    bool blank = false;
    memset(page.pixels, UINT8_MAX, image_bytes(&page));
    ASSERT_OK(input_from_image(&page, &steps, false, input, &blank, &test_error));
    ck_assert(blank);

    for (int y = 10; y < 40; y++)
        *image_at(&page, y, 12) = 0;
    ASSERT_OK(input_from_image(&page, &steps, false, input, &blank, &test_error));
    ck_assert(!blank && input[0] == 0 && input[14 * 28 + 14] > 0.7F);
    ASSERT_OK(input_from_image(&page, &steps, true, input, &blank, &test_error));
    ck_assert(!blank && input[0] == 1);
}
END_TEST

START_TEST(the_clean_up_takes_any_shape)
{
    static const int sides[] = {1, 2, 29, 700};
    preprocessing steps = {true, 28, 28, 1, .digit = true};
    uint8_t pixels[28 * 28];
    for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(sides); i++) {
        image picture = random_picture(sides[i / COUNT_OF(sides)], sides[i % COUNT_OF(sides)], 3);
        ASSERT_OK(prepare_image(&picture, &steps, pixels, NULL, &test_error));
    }
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, pnm_is_scaled_by_its_white);
    tcase_add_test(cases, refusals_name_the_cause);
    tcase_add_test(cases, our_png_decodes_to_what_was_encoded);
    tcase_add_test(cases, a_thumbnail_is_shrunk_to_fit);
    tcase_add_test(cases, each_channel_has_its_mean_and_deviation);
    tcase_add_test(cases, raw_leaves_out_the_digit_clean_up);
    tcase_add_test(cases, the_clean_up_takes_any_shape);
}
