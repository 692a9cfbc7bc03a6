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

/* Multiplying by this puts a number in each 16 bits of 64. */
static const uint64_t EACH_LANE = 0x0001000100010001U;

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

static int blend(int first, int second, int64_t coordinate)
{
    int weight = (uint16_t)coordinate / (ONE / UNIT);
    return (first * UNIT + (second - first) * weight + UNIT / 2) / UNIT;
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
                *to++ = (uint8_t)blend(blend(corners[0][c], corners[2][c], y),
                                       blend(corners[1][c], corners[3][c], y), x);
        }
    }
}

/* The compiler's own vectors, which it builds for any CPU. Each half serves one output pixel. */
typedef uint16_t lanes __attribute__((vector_size(16)));
typedef uint64_t halves __attribute__((vector_size(16)));

/* blend() for 16 bytes at once. `fractions` are the low 16 bits of the coordinates. */
static inline halves blend_bytes(halves first, halves second, lanes fractions)
{
    lanes a = (lanes)first, b = (lanes)second, weights = fractions >> 8;
    lanes even = (a << 8) + ((b & 0xff) - (a & 0xff)) * weights + UNIT / 2;
    lanes odd = (a & 0xff00) + ((b >> 8) - (a >> 8)) * weights + UNIT / 2;
    return (halves)(even >> 8 | (odd & 0xff00));
}

static lanes fractions_of(int64_t first, int64_t second)
{
    return (lanes)(halves){(uint16_t)first * EACH_LANE, (uint16_t)second * EACH_LANE};
}

/* Two rows that each start with the two RGB pixels on either side of a point. */
typedef struct square {
    uint64_t above, below;
} square;

static uint64_t pair_at_edge(const uint8_t *row, int64_t left, int width)
{
    const uint8_t *first = row + 3 * clamp(left, width - 1),
                  *second = row + 3 * clamp(left + 1, width - 1);
    return load_u16(first) | (uint64_t)first[2] << 16 | (uint64_t)load_u16(second) << 24 |
           (uint64_t)second[2] << 40;
}

static inline square square_at(image source, int64_t x, int64_t y)
{
    int64_t left = x >> 16, top = y >> 16, stride = (int64_t)3 * source.width;
    if ((uint64_t)left < (uint64_t)source.width - 2 &&
        (uint64_t)top < (uint64_t)source.height - 1) {
        const uint8_t *above = source.pixels + top * stride + 3 * left;
        return (square){load_u64(above), load_u64(above + stride)};
    }
    return (square){
        pair_at_edge(source.pixels + clamp(top, source.height - 1) * stride, left, source.width),
        pair_at_edge(source.pixels + clamp(top + 1, source.height - 1) * stride, left,
                     source.width)};
}

/* The same as warp() for what matters most: RGB that continues its edges, two pixels at a time. */
static void warp_photo(image source, affine map, uint8_t *restrict to)
{
    lanes x_step = fractions_of(2 * map.x_along, 2 * map.x_along),
          y_step = fractions_of(2 * map.y_along, 2 * map.y_along);
    for (int row = 0; row < source.height; row++, map.x += map.x_down, map.y += map.y_down) {
        int64_t x = map.x, y = map.y;
        lanes across = fractions_of(x, x + map.x_along), down = fractions_of(y, y + map.y_along);
        for (int left = source.width; left > 0; left -= 2, across += x_step, down += y_step) {
            square first = square_at(source, x, y),
                   second = square_at(source, x + map.x_along, y + map.y_along);
            x += 2 * map.x_along;
            y += 2 * map.y_along;
            halves pairs = blend_bytes((halves){first.above, second.above},
                                       (halves){first.below, second.below}, down);
            halves pixels = blend_bytes(pairs, pairs >> 24, across);
            uint64_t both = (pixels[0] & 0xffffff) | pixels[1] << 24;
            if (left > 1)
                memcpy(to, &both, 6);
            else
                memcpy(to, &both, 3);
            to += left > 1 ? 6 : 3;
        }
    }
}

static void move_pixels(const image *source, affine map, bool black_border, uint8_t *to)
{
    bool upright = (map.x_along == ONE || map.x_along == -ONE) && map.y_down == ONE &&
                   !map.x_down && !map.y_along;
    if (upright && map.x % ONE == 0 && map.y % ONE == 0)
        copy_shifted(source, map, black_border, to);
    else if (source->channels == 3 && !black_border && source->width > 1)
        warp_photo(*source, map, to);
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
        uint64_t copies = sum * EACH_LANE;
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
