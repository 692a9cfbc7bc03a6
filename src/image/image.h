/* A picture in memory. */
#ifndef IMAGE_IMAGE_H
#define IMAGE_IMAGE_H

#include "base/bytes.h"
#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_IMAGE_SIDE = 65535,
    MAX_IMAGE_PIXELS = 1 << 28,
};

/* Rows from the top, without padding. 1 channel is gray, 3 are RGB. */
typedef struct image {
    int height, width, channels;
    uint8_t *pixels;
} image;

/* A part of a picture, in pixels, where the first covers 0 to 1. */
typedef struct image_window {
    double top, left, height, width;
} image_window;

/* Refuses an empty picture, and one beyond the limits above. */
bool image_check_size(int64_t height, int64_t width, cnn_error *error);
/* The same, and then whether a file of this length can hold so many pixels. */
bool image_check_stated_size(bytes data, int64_t height, int64_t width, cnn_error *error);

/* A black picture. */
bool image_new(image *picture, int height, int width, int channels, cnn_error *error);
/* Harmless on {0}, which it leaves behind. */
void image_free(image *picture);

/* Copies between pictures of one height and width, turning gray to RGB or back as needed. */
void image_copy_pixels(const image *from, const image *to);

static inline size_t image_area(const image *picture)
{
    return (size_t)picture->height * (size_t)picture->width;
}

static inline size_t image_bytes(const image *picture)
{
    return image_area(picture) * (size_t)picture->channels;
}

static inline image_window image_whole(const image *picture)
{
    return (image_window){0, 0, picture->height, picture->width};
}

static inline uint8_t *image_at(const image *picture, int y, int x)
{
    size_t pixel = (size_t)y * (size_t)picture->width + (size_t)x;
    return picture->pixels + pixel * (size_t)picture->channels;
}

/* Brightness by ITU-R BT.601, rounded as Pillow rounds it. */
static inline uint8_t image_luma(const uint8_t *rgb)
{
    return (uint8_t)((19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 0x8000U) >> 16);
}

#endif
