/* Resizes one output row at a time: down the columns first, then along the row. */
#include "image/resize.h"

#include "base/memory.h"
#include "base/size.h"

#include <math.h>
#include <string.h>

/* The neighbouring source pixels that make one output pixel. */
typedef struct taps {
    int first, count;
    const float *weights;
} taps;

/* Taps for `outputs` pixels that cover `length` from `begin`, on an axis of `size` pixels. */
static taps *plan_axis(region *memory, double begin, double length, int size, int outputs,
                       cnn_error *error)
{
    double step = length / outputs, reach = MAX(step, 1.0);
    size_t most = 2 * (size_t)ceil(reach) + 1;
    taps *axis = region_new(memory, (size_t)outputs, sizeof *axis, error);
    float *weights = region_new(memory, (size_t)outputs, most * sizeof *weights, error);
    if (!axis || !weights)
        return NULL;
    for (int i = 0; i < outputs; i++, weights += most) {
        double centre = begin + (i + 0.5) * step, total = 0;
        int first = MAX((int)floor(centre - reach + 0.5), 0);
        int end = MIN((int)floor(centre + reach + 0.5), size);
        for (int at = first; at < end; at++) {
            weights[at - first] = (float)fmax(0, 1 - fabs(at + 0.5 - centre) / reach);
            total += weights[at - first];
        }
        for (int at = first; at < end; at++)
            weights[at - first] = (float)(weights[at - first] / total);
        axis[i] = (taps){first, end - first, weights};
    }
    return axis;
}

static void add_row(float *restrict sums, const uint8_t *restrict row, float weight, size_t count)
{
    enum {
        BLOCK = 16 /* a fixed count, which compilers vectorise at -O2 */
    };
    size_t at = 0;
    for (; at + BLOCK <= count; at += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            sums[at + i] += weight * (float)row[at + i];
    for (; at < count; at++)
        sums[at] += weight * (float)row[at];
}

static void resize_row(const float *sums, const taps *columns, const image *row)
{
    int channels = row->channels;
    for (int x = 0; x < row->width; x++) {
        const float *from = sums + (ptrdiff_t)columns[x].first * channels;
        for (int c = 0; c < channels; c++) {
            float value = 0.5F;
            for (int i = 0; i < columns[x].count; i++)
                value += columns[x].weights[i] * from[i * channels + c];
            row->pixels[x * channels + c] = (uint8_t)MIN(value, UINT8_MAX);
        }
    }
}

/* In pixels, where the first covers 0 to 1. */
typedef struct window {
    double top, left, height, width;
} window;

/* The result has `height` rows and `width` columns, and goes in the middle of `target`. */
static bool resize_into(const image *source, window part, int height, int width,
                        const image *target, cnn_error *error)
{
    region memory = {0};
    size_t row_size = (size_t)source->width * (size_t)source->channels;
    const taps *rows = plan_axis(&memory, part.top, part.height, source->height, height, error);
    const taps *columns = plan_axis(&memory, part.left, part.width, source->width, width, error);
    float *sums = region_new(&memory, row_size, sizeof *sums, error);
    image row = {1, width, source->channels,
                 region_new(&memory, (size_t)width, (size_t)source->channels, error)};
    bool ok = rows && columns && sums && row.pixels;
    for (int y = 0; ok && y < height; y++) {
        memset(sums, 0, row_size * sizeof *sums);
        for (int i = 0; i < rows[y].count; i++)
            add_row(sums, image_at(source, rows[y].first + i, 0), rows[y].weights[i], row_size);
        resize_row(sums, columns, &row);
        uint8_t *to =
            image_at(target, (target->height - height) / 2 + y, (target->width - width) / 2);
        image_copy_pixels(&row, &(image){1, width, target->channels, to});
    }
    region_free(&memory);
    return ok;
}

/* Stretches a part of `source` over all of `target`, turning gray to RGB or back as needed. */
static bool resize_window(const image *source, window part, const image *target, cnn_error *error)
{
    return resize_into(source, part, target->height, target->width, target, error);
}

static int scaled_side(int side, double factor)
{
    return MAX((int)lround(side * factor), 1);
}

bool image_resize(const image *source, resize_mode mode, const image *target, cnn_error *error)
{
    if (source->height == target->height && source->width == target->width) {
        image_copy_pixels(source, target);
        return true;
    }
    window part = {0, 0, source->height, source->width};
    double down = target->height / part.height, across = target->width / part.width;
    if (mode == RESIZE_PAD) {
        double factor = MIN(down, across);
        memset(target->pixels, 0, image_bytes(target));
        return resize_into(source, part, scaled_side(source->height, factor),
                           scaled_side(source->width, factor), target, error);
    }
    if (mode == RESIZE_CROP) {
        double factor = MAX(down, across);
        double height = target->height / factor, width = target->width / factor;
        part = (window){(part.height - height) / 2, (part.width - width) / 2, height, width};
    }
    return resize_window(source, part, target, error);
}

bool image_scaled(const image *source, int side, int channels, image *scaled, cnn_error *error)
{
    double factor = (double)side / MAX(source->height, source->width);
    return image_new(scaled, scaled_side(source->height, factor),
                     scaled_side(source->width, factor), channels, error) &&
           image_resize(source, RESIZE_STRETCH, scaled, error);
}
