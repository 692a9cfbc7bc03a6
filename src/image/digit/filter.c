/* Filters over pictures of one channel. */
#include "image/digit/stages.h"

#include "base/bytes.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK = 16 /* a fixed count, which compilers vectorise at -O2 */
};

/* A row or a column. */
typedef struct line {
    uint8_t *pixels;
    int count;
    ptrdiff_t stride;
} line;

/* The rows come first, then the columns. */
static line line_of(const image *plane, int index)
{
    if (index < plane->height)
        return (line){image_at(plane, index, 0), plane->width, 1};
    return (line){image_at(plane, 0, index - plane->height), plane->height, plane->width};
}

bool plane_copy(const image *plane, image *copy, cnn_error *error)
{
    if (!image_new(copy, plane->height, plane->width, 1, error))
        return false;
    image_copy_pixels(plane, copy);
    return true;
}

void plane_invert(const image *plane)
{
    for (size_t i = 0; i < image_area(plane); i++)
        plane->pixels[i] = UINT8_MAX - plane->pixels[i];
}

void plane_smooth(const image *plane)
{
    for (int index = 0; index < plane->height + plane->width; index++) {
        line run = line_of(plane, index);
        int before = run.pixels[0];
        for (int i = 0; i < run.count; i++) {
            uint8_t *pixel = run.pixels + i * run.stride;
            int here = *pixel, after = i + 1 < run.count ? pixel[run.stride] : here;
            *pixel = (uint8_t)((before + 2 * here + after + 2) / 4);
            before = here;
        }
    }
}

/* Each of `count` pixels becomes the lightest, or darkest, of `window` that start with it and lie
 * `stride` apart. The span covered doubles with each pass. BLOCK spare bytes must follow. */
static void spread_extreme(uint8_t *pixels, size_t count, size_t stride, size_t window,
                           bool lightest)
{
    for (size_t covered = 1; covered < window; covered += MIN(covered, window - covered)) {
        size_t ahead = MIN(covered, window - covered) * stride;
        for (size_t at = 0; at + ahead < count; at += BLOCK) {
            uint8_t here[BLOCK], there[BLOCK];
            memcpy(here, pixels + at, BLOCK);
            memcpy(there, pixels + at + ahead, BLOCK);
            if (lightest)
                for (size_t i = 0; i < BLOCK; i++)
                    pixels[at + i] = MAX(here[i], there[i]);
            else
                for (size_t i = 0; i < BLOCK; i++)
                    pixels[at + i] = MIN(here[i], there[i]);
        }
    }
}

/* Copies `plane` into the middle of `wide`, which is black, and continues its edges if asked. */
static void pad(const image *plane, int margin, bool extend, const image *wide)
{
    for (int y = extend ? -margin : 0; y < plane->height + (extend ? margin : 0); y++) {
        const uint8_t *from = image_at(plane, MIN(MAX(y, 0), plane->height - 1), 0);
        uint8_t *to = image_at(wide, margin + y, 0);
        memset(to, extend ? from[0] : 0, (size_t)margin);
        memcpy(to + margin, from, (size_t)plane->width);
        memset(to + margin + plane->width, extend ? from[plane->width - 1] : 0, (size_t)margin);
    }
}

/* Makes everything white that is not within `inner`. */
static void whiten_around(const image *plane, box inner)
{
    for (int y = 0; y < plane->height; y++) {
        bool inside = y >= inner.top && y < inner.bottom;
        memset(image_at(plane, y, 0), UINT8_MAX, (size_t)(inside ? inner.left : inner.right));
        memset(image_at(plane, y, inner.right), UINT8_MAX, (size_t)(plane->width - inner.right));
    }
}

/* Dilating and eroding each move the picture up and left by `radius`, out of its margin. */
bool plane_close(const image *plane, int radius, bool extend, cnn_error *error)
{
    image wide = {plane->height + 4 * radius, plane->width + 4 * radius, 1, NULL};
    size_t area = image_area(&wide), stride = (size_t)wide.width, window = 2 * (size_t)radius + 1;
    wide.pixels = memory_new(area + BLOCK, 1, error);
    if (!wide.pixels)
        return false;
    pad(plane, 2 * radius, extend, &wide);
    spread_extreme(wide.pixels, area, stride, window, true);
    area -= (window - 1) * stride;
    spread_extreme(wide.pixels, area, 1, window, true);
    if (!extend)
        whiten_around(&wide, (box){radius, radius, radius + plane->height, radius + plane->width});
    spread_extreme(wide.pixels, area, stride, window, false);
    area -= (window - 1) * stride;
    spread_extreme(wide.pixels, area, 1, window, false);
    for (int y = 0; y < plane->height; y++)
        memcpy(image_at(plane, y, 0), image_at(&wide, y, 0), (size_t)plane->width);
    image_free(&wide);
    return true;
}

/* One sweep of a chamfer distance transform: forward for a `step` of 1, backward for -1. */
static void sweep_distances(float *distances, int height, int width, int step)
{
    for (int y = step > 0 ? 0 : height - 1; y >= 0 && y < height; y += step) {
        for (int x = step > 0 ? 0 : width - 1; x >= 0 && x < width; x += step) {
            float *here = distances + (ptrdiff_t)y * width + x;
            if (x - step >= 0 && x - step < width)
                *here = MIN(*here, here[-step] + 1);
            if (y - step < 0 || y - step >= height)
                continue;
            for (int across = x ? -1 : 0; across <= 1 && x + across < width; across++)
                *here = MIN(*here, here[across - step * width] + (across ? (float)M_SQRT2 : 1));
        }
    }
}

bool plane_thicken(const image *plane, float radius, cnn_error *error)
{
    size_t area = image_area(plane);
    float *distances = memory_new(area, sizeof *distances, error);
    if (!distances)
        return false;
    for (size_t i = 0; i < area; i++)
        distances[i] = plane->pixels[i] ? 0 : INFINITY;
    sweep_distances(distances, plane->height, plane->width, 1);
    sweep_distances(distances, plane->height, plane->width, -1);
    for (size_t i = 0; i < area; i++)
        plane->pixels[i] = (uint8_t)(UINT8_MAX * MIN(MAX(radius + 1 - distances[i], 0), 1));
    free(distances);
    return true;
}

int histogram_rank(const size_t histogram[256], size_t rank)
{
    int value = 0;
    for (size_t below = histogram[0]; below <= rank && value < UINT8_MAX;)
        below += histogram[++value];
    return value;
}

void plane_histogram(const image *plane, size_t histogram[256])
{
    memset(histogram, 0, 256 * sizeof *histogram);
    /* Most of a plane of ink is zero, which is counted eight pixels at a time. */
    size_t area = image_area(plane), zeros = 0;
    for (size_t at = 0; at < area; at += 8) {
        if (at + 8 <= area && !load_u64(plane->pixels + at))
            zeros += 8;
        else
            for (size_t i = at; i < MIN(at + 8, area); i++)
                histogram[plane->pixels[i]]++;
    }
    histogram[0] += zeros;
}
