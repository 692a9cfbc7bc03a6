/* Filters over pictures of one channel, each in time proportional to the area. */
#include "image/digit/stages.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

/* Each pixel becomes the lightest within `radius` along the line. `queue` holds the positions that
 * may yet be the lightest, in falling order of value. */
static void dilate_line(line run, int radius, uint8_t *values, int *queue)
{
    int head = 0, tail = 0;
    for (int i = 0; i < run.count + radius; i++) {
        if (i < run.count) {
            values[i] = run.pixels[i * run.stride];
            while (tail > head && values[queue[tail - 1]] <= values[i])
                tail--;
            queue[tail++] = i;
        }
        head += queue[head] < i - 2 * radius;
        if (i >= radius)
            run.pixels[(i - radius) * run.stride] = values[queue[head]];
    }
}

bool plane_close(const image *plane, int radius, bool extend, cnn_error *error)
{
    int margin = extend ? radius : 0;
    image wide;
    if (!image_new(&wide, plane->height + 2 * margin, plane->width + 2 * margin, 1, error))
        return false;
    uint8_t *values = memory_new((size_t)longer_side(&wide), 1, error);
    int *queue = memory_new((size_t)longer_side(&wide), sizeof *queue, error);
    bool ok = values && queue;
    for (int y = 0; y < wide.height; y++) {
        const uint8_t *row = image_at(plane, MIN(MAX(y - margin, 0), plane->height - 1), 0);
        for (int x = 0; x < wide.width; x++)
            *image_at(&wide, y, x) = row[MIN(MAX(x - margin, 0), plane->width - 1)];
    }
    /* The second pass dilates the negative, which erodes. */
    for (int pass = 0; ok && pass < 2; pass++) {
        for (int index = 0; index < wide.height + wide.width; index++)
            dilate_line(line_of(&wide, index), radius, values, queue);
        plane_invert(&wide);
    }
    for (int y = 0; y < plane->height; y++)
        memcpy(image_at(plane, y, 0), image_at(&wide, y + margin, margin), (size_t)plane->width);
    free(values);
    free(queue);
    image_free(&wide);
    return ok;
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
    for (size_t i = 0; i < image_area(plane); i++)
        histogram[plane->pixels[i]]++;
}
