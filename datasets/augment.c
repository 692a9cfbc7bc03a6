/* Augments in three passes over 8-bit pixels: one affine map for all that moves them, one for
 * light and colour, and the cutout. */
#include "datasets/augment.h"

#include "base/size.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ONE = 1 << 16, /* coordinates are fixed-point */
    UNIT = 256,    /* and so are weights */
    GAIN_ONE = 1 << 13,
    LEVEL_ONE = 1 << 4,
    CUTOUT_GRAY = 128,
};

/* The source coordinates of the first output pixel, and their steps along a row and down. */
typedef struct warp_map {
    int64_t x, y, x_along, y_along, x_down, y_down;
} warp_map;

static float spread(rng *stream, float amount)
{
    return rng_uniform(stream, -amount, amount);
}

static int64_t fixed(float value)
{
    return llrintf(value * ONE);
}

static int whole_shift(rng *stream, int most)
{
    return (int)rng_below(stream, 2 * (uint32_t)most + 1) - most;
}

static warp_map draw_map(const image *source, const image *result, const augmentation *amounts,
                         rng *stream)
{
    float width = (float)source->width, height = (float)source->height;
    float window = 1 - rng_uniform(stream, 0, amounts->zoom);
    float step = window / (1 + spread(stream, amounts->scale));
    float stretch = sqrtf(1 + spread(stream, amounts->aspect));
    float angle = spread(stream, amounts->rotation) * (float)(M_PI / 180);
    float step_x = step * stretch * (width / (float)result->width);
    float step_y = step / stretch * (height / (float)result->height);
    if (amounts->always_flip || (amounts->flip && rng_below(stream, 2)))
        step_x = -step_x;
    float centre_x = (width - 1) / 2 + spread(stream, (1 - window) * width / 2);
    float centre_y = (height - 1) / 2 + spread(stream, (1 - window) * height / 2);
    centre_x += (float)whole_shift(stream, amounts->shift);
    centre_y += (float)whole_shift(stream, amounts->shift);

    warp_map map = {.x_along = fixed(step_x * cosf(angle)),
                    .y_along = fixed(step_x * sinf(angle)),
                    .x_down = fixed(-step_y * sinf(angle)),
                    .y_down = fixed(step_y * cosf(angle))};
    map.x = fixed(centre_x) -
            (map.x_along * (result->width - 1) + map.x_down * (result->height - 1)) / 2;
    map.y = fixed(centre_y) -
            (map.y_along * (result->width - 1) + map.y_down * (result->height - 1)) / 2;
    return map;
}

static int64_t clamp(int64_t value, int64_t most)
{
    return MIN(MAX(value, 0), most);
}

/* The pixel at any coordinates, within the picture or not. */
static const uint8_t *pixel_or_border(const image *source, int64_t y, int64_t x, bool black_border)
{
    static const uint8_t black[3] = {0};
    int64_t row = clamp(y, source->height - 1), column = clamp(x, source->width - 1);
    return black_border && (row != y || column != x) ? black
                                                     : image_at(source, (int)row, (int)column);
}

/* For a map that only shifts by whole pixels and mirrors. */
static void copy_shifted(const image *source, warp_map map, bool black_border, uint8_t *restrict to)
{
    int64_t step = map.x_along / ONE;
    int channels = source->channels;
    for (int64_t y = map.y / ONE; y < map.y / ONE + source->height; y++) {
        bool row_inside = !black_border || (y >= 0 && y < source->height);
        const uint8_t *row = pixel_or_border(source, y, 0, black_border);
        int64_t x = map.x / ONE;
        for (int left = source->width; left; left--, x += step, to += channels) {
            bool inside = row_inside && x >= 0 && x < source->width;
            const uint8_t *from =
                inside ? row + x * channels : pixel_or_border(source, y, x, black_border);
            if (channels == 3)
                memcpy(to, from, 3);
            else
                *to = *from;
        }
    }
}

static int blend(int first, int second, int64_t coordinate)
{
    int weight = (uint16_t)coordinate / (ONE / UNIT);
    return (first * UNIT + (second - first) * weight + UNIT / 2) / UNIT;
}

/* Bilinear sampling at any point of any picture. */
static void sample(const image *source, int64_t x, int64_t y, bool black_border, uint8_t *to)
{
    int64_t left = x >> 16, top = y >> 16;
    const uint8_t *corners[] = {pixel_or_border(source, top, left, black_border),
                                pixel_or_border(source, top, left + 1, black_border),
                                pixel_or_border(source, top + 1, left, black_border),
                                pixel_or_border(source, top + 1, left + 1, black_border)};
    for (int c = 0; c < source->channels; c++)
        to[c] = (uint8_t)blend(blend(corners[0][c], corners[2][c], y),
                               blend(corners[1][c], corners[3][c], y), x);
}

/* Points well within a gray picture, which has no vector kernel, take a short cut. */
static void warp(const image *source, warp_map map, bool black_border, const image *result)
{
    uint8_t *restrict to = result->pixels;
    const uint8_t *pixels = source->pixels;
    const int channels = source->channels;
    const uint64_t width = (uint64_t)source->width, height = (uint64_t)source->height;
    for (int row = result->height; row; row--, map.x += map.x_down, map.y += map.y_down) {
        int64_t x = map.x, y = map.y;
        for (int column = result->width; column; column--, x += map.x_along, y += map.y_along) {
            uint64_t left = (uint64_t)(x >> 16), top = (uint64_t)(y >> 16);
            if (channels == 1 && left < width - 1 && top < height - 1) {
                const uint8_t *at = pixels + top * width + left;
                *to = (uint8_t)blend(blend(at[0], at[width], y), blend(at[1], at[width + 1], y), x);
            } else {
                sample(source, x, y, black_border, to);
            }
            to += channels;
        }
    }
}

/* Whether rgb_warp can hold the picture, and the coordinates that a vector runs over to. */
static bool suits_kernel(const image *source, const warp_map *map)
{
    int64_t side = MAX(source->height, source->width);
    int64_t steps =
        llabs(map->x_along) + llabs(map->y_along) + llabs(map->x_down) + llabs(map->y_down);
    return source->channels == 3 && MIN(source->height, source->width) > 1 &&
           side <= WARP_MOST_SIDE &&
           llabs(map->x) + llabs(map->y) + steps * (side + MAX_LANES) < INT32_MAX;
}

static void move_pixels(const kernel_table *kernels, const image *source, warp_map map,
                        bool black_border, const image *result)
{
    uint8_t *to = result->pixels;
    bool upright = image_area(result) == image_area(source) &&
                   (map.x_along == ONE || map.x_along == -ONE) && map.y_down == ONE &&
                   !map.x_down && !map.y_along;
    if (upright && map.x % ONE == 0 && map.y % ONE == 0) {
        copy_shifted(source, map, black_border, to);
    } else if (!kernels->warp_rgb || black_border || !suits_kernel(source, &map)) {
        warp(source, map, black_border, result);
    } else {
        for (int row = 0; row < result->height; row++, to += (size_t)3 * result->width)
            kernels->warp_rgb(&(rgb_warp){source->pixels, source->height, source->width,
                                          (int32_t)(map.x + row * map.x_down),
                                          (int32_t)(map.y + row * map.y_down), (int32_t)map.x_along,
                                          (int32_t)map.y_along},
                              (size_t)result->width, to);
    }
}

static float mean_level(const image *picture)
{
    enum {
        STRIDE = 7 /* meets every channel in turn */
    };
    uint64_t sum = 0;
    size_t size = image_bytes(picture);
    for (size_t i = 0; i < size; i += STRIDE)
        sum += picture->pixels[i];
    return (float)sum / (float)divide_up(size, STRIDE);
}

static void light_plainly(lighting light, const image *picture)
{
    uint8_t *pixel = picture->pixels;
    for (size_t left = image_area(picture); left; left--, pixel += picture->channels) {
        int added = picture->channels == 3 ? LIGHT_ADDED(light, pixel[0], pixel[1], pixel[2])
                                           : light.offset;
        for (int c = 0; c < picture->channels; c++)
            pixel[c] = (uint8_t)clamp((LIGHT_OWN(light, pixel[c]) + added) >> 4, UINT8_MAX);
    }
}

static void change_light(const kernel_table *kernels, const image *picture,
                         const augmentation *amounts, rng *stream)
{
    float contrast = 1 + spread(stream, MIN(amounts->contrast, 1));
    float brightness = spread(stream, MIN(amounts->brightness, 1)) * UINT8_MAX;
    float saturation = 1 + spread(stream, picture->channels == 3 ? MIN(amounts->saturation, 1) : 0);
    lighting light = {
        (int)MIN(lrintf(contrast * saturation * GAIN_ONE), INT16_MAX),
        (int)lrintf(contrast * (1 - saturation) * GAIN_ONE),
        (int)lrintf((brightness + (1 - contrast) * mean_level(picture) + 0.5F) * LEVEL_ONE),
    };
    if (kernels->light_rgb && picture->channels == 3)
        kernels->light_rgb(&light, picture->pixels, image_area(picture));
    else
        light_plainly(light, picture);
}

/* The square's centre is anywhere in the picture, so it may hang over an edge. */
static void cut_out(const image *picture, float fraction, uint8_t level, rng *stream)
{
    int side = (int)lrintf(fraction * (float)MIN(picture->height, picture->width));
    int top = (int)rng_below(stream, (uint32_t)picture->height) - side / 2;
    int left = (int)rng_below(stream, (uint32_t)picture->width) - side / 2;
    int width = MIN(left + side, picture->width) - MAX(left, 0);
    for (int y = MAX(top, 0); y < MIN(top + side, picture->height); y++)
        memset(image_at(picture, y, MAX(left, 0)), level,
               (size_t)width * (size_t)picture->channels);
}

void augment(const kernel_table *kernels, const image *source, const augmentation *amounts,
             rng *stream, const image *result)
{
    move_pixels(kernels, source, draw_map(source, result, amounts, stream), amounts->black_border,
                result);
    if (amounts->brightness > 0 || amounts->contrast > 0 || amounts->saturation > 0)
        change_light(kernels, result, amounts, stream);
    if (amounts->cutout > 0 && rng_below(stream, 2))
        cut_out(result, amounts->cutout, amounts->black_border ? 0 : CUTOUT_GRAY, stream);
}
