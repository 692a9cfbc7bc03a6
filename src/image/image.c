/* Allocating pictures, within the limits. */
#include "image/image.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A blank PNG of one bit a pixel reaches half of this. */
    MOST_PIXELS_A_BYTE = 1 << 14,
    PIXELS_ON_TRUST = 1 << 24,
};

bool image_check_size(int64_t height, int64_t width, cnn_error *error)
{
    if (height < 1 || width < 1)
        return FAIL(error, CNN_ERROR_INVALID, "the picture has no pixels");
    if (height > MAX_IMAGE_SIDE || width > MAX_IMAGE_SIDE || height * width > MAX_IMAGE_PIXELS)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the picture is %lld pixels wide and %lld high; the limits are %d a side and "
                    "%d megapixels",
                    (long long)width, (long long)height, MAX_IMAGE_SIDE,
                    MAX_IMAGE_PIXELS / 1000000);
    return true;
}

bool image_check_stated_size(bytes data, int64_t height, int64_t width, cnn_error *error)
{
    if (!image_check_size(height, width, error))
        return false;
    int64_t area = height * width;
    return area <= PIXELS_ON_TRUST || (uint64_t)area / MOST_PIXELS_A_BYTE <= data.size ||
           FAIL(error, CNN_ERROR_INVALID,
                "the file is cut short or damaged: its %zu bytes are too few for a picture %lld "
                "pixels wide and %lld high",
                data.size, (long long)width, (long long)height);
}

bool image_new(image *picture, int height, int width, int channels, cnn_error *error)
{
    *picture = (image){height, width, channels, NULL};
    if (!image_check_size(height, width, error))
        return false;
    picture->pixels = memory_new(image_bytes(picture), 1, error);
    return picture->pixels != NULL;
}

void image_free(image *picture)
{
    free(picture->pixels);
    *picture = (image){0};
}

void image_copy_pixels(const image *from, const image *to)
{
    size_t count = image_area(from);
    if (from->channels == to->channels) {
        memcpy(to->pixels, from->pixels, image_bytes(from));
    } else if (to->channels == 1) {
        for (size_t i = 0; i < count; i++)
            to->pixels[i] = image_luma(from->pixels + 3 * i);
    } else {
        for (size_t i = 0; i < count; i++)
            memset(to->pixels + 3 * i, from->pixels[i], 3);
    }
}
