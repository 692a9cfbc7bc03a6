/* Augments in three passes over 8-bit pixels: one affine map for all that moves them, one for
 * light and colour, and the cutout. */
#include "datasets/augment.h"

#include "base/bytes.h"
#include "base/size.h"

#include <math.h>

enum {
    ONE = 1 << 16, /* coordinates are fixed-point */
    UNIT = 256,    /* and so are weights */
    GAIN_ONE = 1 << 13,
    LEVEL_ONE = 1 << 4,
    LIGHT_BLOCK = 192, /* whole pixels and whole vectors */
    CUTOUT_GRAY = 128,
};

/* The source coordinates of the first output pixel, and their steps along a row and down. */
typedef struct affine {
    int64_t x, y, x_along, y_along, x_down, y_down;
} affine;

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

static affine draw_map(const image *source, const augmentation *amounts, rng *stream)
{
    float width = (float)source->width, height = (float)source->height;
    float window = 1 - rng_uniform(stream, 0, amounts->zoom);
    float step = window / (1 + spread(stream, amounts->scale));
    float stretch = sqrtf(1 + spread(stream, amounts->aspect));
    float angle = spread(stream, amounts->rotation) * (float)(M_PI / 180);
    float step_x = step * stretch, step_y = step / stretch;
    if (amounts->flip && rng_below(stream, 2))
        step_x = -step_x;
    float centre_x = (width - 1) / 2 + spread(stream, (1 - window) * width / 2);
    float centre_y = (height - 1) / 2 + spread(stream, (1 - window) * height / 2);
    centre_x += (float)whole_shift(stream, amounts->shift);
    centre_y += (float)whole_shift(stream, amounts->shift);

    affine map = {.x_along = fixed(step_x * cosf(angle)),
                  .y_along = fixed(step_x * sinf(angle)),
                  .x_down = fixed(-step_y * sinf(angle)),
                  .y_down = fixed(step_y * cosf(angle))};
    map.x = fixed(centre_x) -
            (map.x_along * (source->width - 1) + map.x_down * (source->height - 1)) / 2;
    map.y = fixed(centre_y) -
            (map.y_along * (source->width - 1) + map.y_down * (source->height - 1)) / 2;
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
static void copy_shifted(const image *source, affine map, bool black_border, uint8_t *restrict to)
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

/* The low byte of each of four 16-bit lanes. One multiplication weighs all the lanes. */
static const uint64_t LANES = 0x00ff00ff00ff00ffU;

static uint64_t blend(uint64_t first, uint64_t second, int64_t coordinate)
{
    uint64_t weight = (uint64_t)coordinate / (ONE / UNIT) % UNIT,
             half = LANES / UINT8_MAX * (UNIT / 2);
    return (first * UNIT + half + (second - first) * weight) / UNIT & LANES;
}

/* Bilinear sampling of any picture. */
static void warp(const image *source, affine map, bool black_border, uint8_t *restrict to)
{
    for (int row = 0; row < source->height; row++, map.x += map.x_down, map.y += map.y_down) {
        int64_t x = map.x, y = map.y;
        for (int column = 0; column < source->width; column++, x += map.x_along, y += map.y_along) {
            int64_t left = x >> 16, top = y >> 16;
            const uint8_t *corners[] = {pixel_or_border(source, top, left, black_border),
                                        pixel_or_border(source, top, left + 1, black_border),
                                        pixel_or_border(source, top + 1, left, black_border),
                                        pixel_or_border(source, top + 1, left + 1, black_border)};
            for (int c = 0; c < source->channels; c++)
                *to++ = (uint8_t)blend(blend(corners[0][c], corners[1][c], x),
                                       blend(corners[2][c], corners[3][c], x), y);
        }
    }
}

/* `above` and `below` each start with two RGB pixels. */
static inline void blend_square(uint64_t above, uint64_t below, int64_t x, int64_t y, uint8_t *to)
{
    uint64_t even = blend(above & LANES, below & LANES, y); /* left red, blue; right green */
    uint64_t odd =
        blend(above >> 8 & LANES, below >> 8 & LANES, y); /* left green; right red, blue */
    uint64_t left = (uint32_t)even | odd << 48, right = (uint32_t)(odd >> 16) | (even >> 32) << 48;
    uint64_t lanes = blend(left, right, x);
    to[0] = (uint8_t)lanes;
    to[1] = (uint8_t)(lanes >> 48);
    to[2] = (uint8_t)(lanes >> 16);
}

static uint64_t load_pair(const uint8_t *pixels)
{
    return load_u32(pixels) | (uint64_t)load_u16(pixels + 4) << 32;
}

/* The same for what matters most, RGB that continues its edges, with the channels at once. */
static void warp_photo(const image *source, affine map, uint8_t *restrict to)
{
    const uint8_t *pixels = source->pixels;
    int width = source->width, height = source->height;
    int64_t last_x = (int64_t)(width - 1) * ONE - 1, last_y = (int64_t)(height - 1) * ONE - 1;
    uint64_t inner_width = (uint64_t)(width - 2) * ONE; /* where 8 bytes can be read at once */
    ptrdiff_t stride = (ptrdiff_t)3 * width;
    for (int row = 0; row < height; row++, map.x += map.x_down, map.y += map.y_down) {
        int64_t x = map.x, y = map.y;
        for (const uint8_t *end = to + stride; to < end;
             to += 3, x += map.x_along, y += map.y_along) {
            if ((uint64_t)x < inner_width && (uint64_t)y <= (uint64_t)last_y) {
                const uint8_t *above = pixels + (y >> 16) * stride + (x >> 16) * 3;
                blend_square(load_u64(above), load_u64(above + stride), x, y, to);
            } else {
                int64_t edge_x = clamp(x, last_x), edge_y = clamp(y, last_y);
                const uint8_t *above = pixels + (edge_y >> 16) * stride + (edge_x >> 16) * 3;
                blend_square(load_pair(above), load_pair(above + stride), edge_x, edge_y, to);
            }
        }
    }
}

static void move_pixels(const image *source, affine map, bool black_border, uint8_t *to)
{
    bool upright = (map.x_along == ONE || map.x_along == -ONE) && map.y_down == ONE &&
                   !map.x_down && !map.y_along;
    if (upright && map.x % ONE == 0 && map.y % ONE == 0)
        copy_shifted(source, map, black_border, to);
    else if (source->channels == 3 && !black_border && MIN(source->height, source->width) > 1)
        warp_photo(source, map, to);
    else
        warp(source, map, black_border, to);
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

/* level = own * level + gray * (the pixel's gray) + offset, in 16-bit arithmetic that compilers
 * vectorise. Gains are in units of 1 / GAIN_ONE, and sums in units of 1 / LEVEL_ONE. */
typedef struct lighting {
    int16_t own;
    int gray, offset;
} lighting;

static void light_block(uint8_t levels[LIGHT_BLOCK], int channels, lighting light)
{
    int16_t added[LIGHT_BLOCK + 1];
    for (int i = 0; i < LIGHT_BLOCK; i += 3) {
        int gray = channels == 3 ? levels[i] + 2 * levels[i + 1] + levels[i + 2] : 0;
        uint16_t sum = (uint16_t)(((gray * light.gray) >> 11) + light.offset);
        uint64_t copies = sum * (LANES / UINT8_MAX);
        memcpy(added + i, &copies, sizeof copies);
    }
    for (int i = 0; i < LIGHT_BLOCK; i++) {
        int16_t scaled = (int16_t)(((int16_t)(levels[i] << 7) * light.own) >> 16);
        int16_t level = (int16_t)((int16_t)(scaled + added[i]) >> 4);
        level = (int16_t)MAX(level, 0);
        levels[i] = (uint8_t)MIN(level, UINT8_MAX);
    }
}

static void change_light(const image *picture, const augmentation *amounts, rng *stream)
{
    float contrast = 1 + spread(stream, MIN(amounts->contrast, 1));
    float brightness = spread(stream, MIN(amounts->brightness, 1)) * UINT8_MAX;
    float saturation = 1 + spread(stream, picture->channels == 3 ? MIN(amounts->saturation, 1) : 0);
    lighting light = {
        (int16_t)MIN(lrintf(contrast * saturation * GAIN_ONE), INT16_MAX),
        (int)lrintf(contrast * (1 - saturation) * GAIN_ONE),
        (int)lrintf((brightness + (1 - contrast) * mean_level(picture) + 0.5F) * LEVEL_ONE),
    };
    size_t size = image_bytes(picture), rest = size % LIGHT_BLOCK;
    for (size_t at = 0; at < size - rest; at += LIGHT_BLOCK)
        light_block(picture->pixels + at, picture->channels, light);
    uint8_t last[LIGHT_BLOCK] = {0};
    memcpy(last, picture->pixels + size - rest, rest);
    light_block(last, picture->channels, light);
    memcpy(picture->pixels + size - rest, last, rest);
}

/* The square's centre is anywhere in the picture, so it may hang over an edge. */
static void cut_out(const image *picture, float share, uint8_t level, rng *stream)
{
    int side = (int)lrintf(share * (float)MIN(picture->height, picture->width));
    int top = (int)rng_below(stream, (uint32_t)picture->height) - side / 2;
    int left = (int)rng_below(stream, (uint32_t)picture->width) - side / 2;
    int width = MIN(left + side, picture->width) - MAX(left, 0);
    for (int y = MAX(top, 0); y < MIN(top + side, picture->height); y++)
        memset(image_at(picture, y, MAX(left, 0)), level,
               (size_t)width * (size_t)picture->channels);
}

void augment(const image *source, const augmentation *amounts, rng *stream, uint8_t *pixels)
{
    image result = {source->height, source->width, source->channels, pixels};
    move_pixels(source, draw_map(source, amounts, stream), amounts->black_border, pixels);
    if (amounts->brightness > 0 || amounts->contrast > 0 || amounts->saturation > 0)
        change_light(&result, amounts, stream);
    if (amounts->cutout > 0 && rng_below(stream, 2))
        cut_out(&result, amounts->cutout, amounts->black_border ? 0 : CUTOUT_GRAY, stream);
}
