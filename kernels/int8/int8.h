/* The table of loops over quantised bytes. Every instruction set gives the same bits.
 *
 * Products are taken in 16 bits, from activations and weights that have had their zero points
 * subtracted. Nothing saturates, and int8 and uint8 models share the code. A CPU with a dot product
 * of bytes multiplies them as int8 instead. */
#ifndef KERNELS_INT8_INT8_H
#define KERNELS_INT8_INT8_H

#include "kernels/kernels.h"

enum {
    INT8_BLOCK = 16, /* output channels that are computed together */
    INT8_ROWS = 6,   /* pixels likewise; fewer are slower */
    INT8_PAIR_WEIGHTS = 2 * INT8_BLOCK,
    INT8_QUAD = 4
};

/* A byte ^ `flip` is its level, from 0 to 255: `flip` is 0 for uint8 and 128 for int8. Level `zero`
 * stands for 0. Results are clamped to the levels from `low` to `high`. */
typedef struct int8_coding {
    uint8_t flip, zero, low, high;
} int8_coding;

/* A channel's result is (bias + sum) * scale, in float, rounded to even. Sums wrap around. */
typedef struct int8_channels {
    int32_t bias[INT8_BLOCK];
    float scales[INT8_BLOCK];
} int8_channels;

/* One block of output channels, for some pixels. */
typedef struct int8_product {
    /* The values under a tap start at x[pixels[pixel] + taps[tap]]. */
    const void *x;
    const uint32_t *pixels, *taps;
    size_t pixel_count, tap_count;
    size_t run; /* the neighbouring values under each tap, in whole pairs; not for `depthwise` */
    const void *weights; /* [pair][channel][2] */
    const int8_channels *channels;
    int8_coding coding;
    uint8_t *y;
    size_t y_row, columns; /* the bytes from pixel to pixel, and those to write for each */
    int8_t weight_zero;    /* what `multiply_bytes` subtracts from each weight */
} int8_product;

/* y's level = coding.zero + ((bias + the levels of a and b times their factors) >> shift). */
typedef struct int8_sum {
    int32_t factors[2], bias, shift;
    uint8_t flips[2];
    int8_coding coding;
} int8_sum;

/* Some rows of pixels, each of `channels` bytes. */
typedef struct int8_window {
    const uint8_t *x;
    size_t x_row, height, width, channels;
    uint8_t flip;
} int8_window;

typedef struct int8_kernels {
    const char *name;
    /* y = level - zero. */
    void (*widen)(const uint8_t *x, int16_t *y, size_t count, int8_coding coding);
    /* y's level = zero + x * factor, rounded to even. NaN counts as 0. */
    void (*quantise)(const float *x, uint8_t *y, size_t count, float factor, int8_coding coding);
    /* Every channel sums all values under all taps. Values and weights are int16_t. */
    void (*multiply)(const int8_product *product);
    /* The same with int8_t weights, for when reading them takes most of the time. */
    void (*multiply_narrow)(const int8_product *product);
    /* The same with int8_t values and weights, in quads instead of pairs. NULL in a tuned table
     * whose CPU has no instruction for it. */
    void (*multiply_bytes)(const int8_product *product);
    /* Channel c sums value c under each tap. Taps come in pairs, all is int16_t, and a
     * whole block of values is read whatever `columns` is. */
    void (*depthwise)(const int8_product *product);
    void (*add)(const int8_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *y, size_t count);
    /* The largest of each channel. */
    void (*window_max)(const int8_window *area, uint8_t *y);
} int8_kernels;

/* Plain C for the reference table, else the best that this CPU has. */
const int8_kernels *int8_kernels_for(const kernel_table *floats);

/* The byte nearest to `steps` from zero. */
static inline uint8_t int8_encode(float steps, int8_coding coding)
{
    /* Adding this leaves no bits for a fraction, so the addition rounds. */
    const float rounder = 0x1.8p23F;
    float low = (float)(coding.low - coding.zero), high = (float)(coding.high - coding.zero);
    float rounded = (steps > high ? high : steps > low ? steps : low) + rounder;
    return (uint8_t)(((int)(rounded - rounder) + coding.zero) ^ coding.flip);
}

#endif
