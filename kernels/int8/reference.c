/* The integer kernels in plain C. */
#include "kernels/int8/tables.h"

#include <math.h>

static void widen(const uint8_t *x, int16_t *y, size_t count, int8_coding coding)
{
    for (size_t i = 0; i < count; i++)
        y[i] = (int16_t)((x[i] ^ coding.flip) - coding.zero);
}

static void quantise(const float *x, uint8_t *y, size_t count, float factor, int8_coding coding)
{
    for (size_t i = 0; i < count; i++)
        y[i] = int8_encode(isnan(x[i]) ? 0 : x[i] * factor, coding);
}

static void store(const int8_product *product, size_t pixel, const uint32_t sums[INT8_BLOCK])
{
    const int8_channels *channels = product->channels;
    for (size_t c = 0; c < product->columns; c++) {
        int32_t total = (int32_t)(sums[c] + (uint32_t)channels->bias[c]);
        product->y[pixel * product->y_row + c] =
            int8_encode((float)total * channels->scales[c], product->coding);
    }
}

static inline int weight_at(const void *weights, bool narrow, size_t index)
{
    return narrow ? ((const int8_t *)weights)[index] : ((const int16_t *)weights)[index];
}

static inline void multiply_pixels(const int8_product *product, bool narrow)
{
    for (size_t pixel = 0; pixel < product->pixel_count; pixel++) {
        uint32_t sums[INT8_BLOCK] = {0};
        size_t next = 0;
        for (size_t tap = 0; tap < product->tap_count; tap++) {
            const int16_t *x =
                (const int16_t *)product->x + product->pixels[pixel] + product->taps[tap];
            for (size_t pair = 0; pair < product->run / 2; pair++, x += 2)
                for (size_t c = 0; c < INT8_BLOCK; c++, next += 2)
                    sums[c] += (uint32_t)(x[0] * weight_at(product->weights, narrow, next) +
                                          x[1] * weight_at(product->weights, narrow, next + 1));
        }
        store(product, pixel, sums);
    }
}

static void multiply(const int8_product *product)
{
    multiply_pixels(product, false);
}

static void multiply_narrow(const int8_product *product)
{
    multiply_pixels(product, true);
}

static void multiply_bytes(const int8_product *product)
{
    for (size_t pixel = 0; pixel < product->pixel_count; pixel++) {
        uint32_t sums[INT8_BLOCK] = {0};
        const int8_t *w = product->weights;
        for (size_t tap = 0; tap < product->tap_count; tap++) {
            const int8_t *x =
                (const int8_t *)product->x + product->pixels[pixel] + product->taps[tap];
            for (size_t quad = 0; quad < product->run / INT8_QUAD; quad++, x += INT8_QUAD)
                for (size_t c = 0; c < INT8_BLOCK; c++, w += INT8_QUAD)
                    for (size_t i = 0; i < INT8_QUAD; i++)
                        sums[c] += (uint32_t)(x[i] * (w[i] - product->weight_zero));
        }
        store(product, pixel, sums);
    }
}

static void depthwise(const int8_product *product)
{
    for (size_t pixel = 0; pixel < product->pixel_count; pixel++) {
        uint32_t sums[INT8_BLOCK] = {0};
        for (size_t tap = 0; tap < product->tap_count; tap++) {
            const int16_t *x =
                (const int16_t *)product->x + product->pixels[pixel] + product->taps[tap];
            const int16_t *weights =
                (const int16_t *)product->weights + tap / 2 * INT8_PAIR_WEIGHTS + tap % 2;
            for (size_t c = 0; c < INT8_BLOCK; c++)
                sums[c] += (uint32_t)(x[c] * weights[2 * c]);
        }
        store(product, pixel, sums);
    }
}

static void add(const int8_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *y, size_t count)
{
    int8_coding coding = sum->coding;
    for (size_t i = 0; i < count; i++) {
        int32_t total = sum->bias + (a[i] ^ sum->flips[0]) * sum->factors[0] +
                        (b[i] ^ sum->flips[1]) * sum->factors[1];
        int32_t level = (total >> sum->shift) + coding.zero;
        level = level < coding.low ? coding.low : level > coding.high ? coding.high : level;
        y[i] = (uint8_t)(level ^ coding.flip);
    }
}

void int8_window_max_from(const int8_window *area, size_t first, uint8_t *y)
{
    for (size_t c = first; c < area->channels; c++) {
        int largest = 0;
        for (size_t row = 0; row < area->height; row++) {
            for (size_t column = 0; column < area->width; column++) {
                int level = area->x[row * area->x_row + column * area->channels + c] ^ area->flip;
                largest = level > largest ? level : largest;
            }
        }
        y[c] = (uint8_t)(largest ^ area->flip);
    }
}

static void window_max(const int8_window *area, uint8_t *y)
{
    int8_window_max_from(area, 0, y);
}

const int8_kernels int8_reference = {"reference",     widen,          quantise,  multiply,
                                     multiply_narrow, multiply_bytes, depthwise, add,
                                     window_max};
