/* Augments in three passes over 8-bit pixels: one affine map for all that moves them, one for
 * light and colour, and the cutout. */
#include "datasets/augment.h"

#include "base/bytes.h"
#include "base/size.h"

#include <math.h>

enum {
    ONE = 1 << 16, /* coordinates are fixed-point */
    UNIT = 256,    /* and so are weights and gains */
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
    for (int y = 0; y < source->height; y++) {
        for (int x = 0; x < source->width; x++) {
            const uint8_t *from =
                pixel_or_border(source, map.y / ONE + y, map.x / ONE + step * x, black_border);
            *to++ = from[0];
            if (source->channels == 3) {
                *to++ = from[1];
                *to++ = from[2];
            }
        }
    }
}

/* Up to four values side by side in 16 bits each, so that one multiplication weighs them all. */
static uint64_t blend(uint64_t first, uint64_t second, int64_t coordinate)
{
    uint64_t weight = (uint64_t)coordinate / (ONE / UNIT) % UNIT;
    return (first * (UNIT - weight) + second * weight + 0x0080008000800080U) / UNIT &
           0x00ff00ff00ff00ffU;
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

/* From the bytes red, green, blue to the lanes red, blue, green. */
static uint64_t to_lanes(uint64_t rgb)
{
    return (rgb & 0xff00ff) | (rgb & 0xff00) << 24;
}

static uint64_t blend_neighbours(const uint8_t *pair, int64_t x)
{
    return blend(to_lanes(load_u32(pair)), to_lanes(load_u32(pair + 2) >> 8), x);
}

/* The same for what matters most, RGB that continues its edges, with the channels at once. */
static void warp_photo(const image *source, affine map, uint8_t *restrict to)
{
    const uint8_t *pixels = source->pixels;
    int width = source->width, height = source->height;
    int64_t last_x = (int64_t)(width - 1) * ONE - 1, last_y = (int64_t)(height - 1) * ONE - 1;
    ptrdiff_t stride = (ptrdiff_t)3 * width;
    for (int row = 0; row < height; row++, map.x += map.x_down, map.y += map.y_down) {
        int64_t x = map.x, y = map.y;
        for (int column = 0; column < width; column++, x += map.x_along, y += map.y_along) {
            int64_t inside_x = clamp(x, last_x), inside_y = clamp(y, last_y);
            const uint8_t *above = pixels + (inside_y >> 16) * stride + (inside_x >> 16) * 3;
            uint64_t lanes = blend(blend_neighbours(above, inside_x),
                                   blend_neighbours(above + stride, inside_x), inside_y);
            *to++ = (uint8_t)lanes;
            *to++ = (uint8_t)(lanes >> 32);
            *to++ = (uint8_t)(lanes >> 16);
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

static uint8_t to_level(int scaled)
{
    return (uint8_t)(MIN(MAX(scaled, 0), UINT8_MAX * UNIT) / UNIT);
}

static void change_light(const image *picture, const augmentation *amounts, rng *stream)
{
    float contrast = 1 + spread(stream, amounts->contrast);
    float brightness = spread(stream, amounts->brightness) * UINT8_MAX;
    float saturation = 1 + spread(stream, amounts->saturation);
    int offset = (int)lrintf((brightness + (1 - contrast) * mean_level(picture) + 0.5F) * UNIT);
    int gain = (int)lrintf(contrast * UNIT);
    uint8_t *pixel = picture->pixels, *end = pixel + image_bytes(picture);
    if (picture->channels == 1) {
        for (; pixel < end; pixel++)
            *pixel = to_level(*pixel * gain + offset);
        return;
    }
    int own_gain = (int)lrintf(contrast * saturation * UNIT);
    for (; pixel < end; pixel += 3) {
        int red = pixel[0], green = pixel[1], blue = pixel[2];
        int base = (red + 2 * green + blue) * (gain - own_gain) / 4 + offset;
        pixel[0] = to_level(red * own_gain + base);
        pixel[1] = to_level(green * own_gain + base);
        pixel[2] = to_level(blue * own_gain + base);
    }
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
