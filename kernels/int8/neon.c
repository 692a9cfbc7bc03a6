/* The integer kernels for NEON, on 64-bit and 32-bit ARM. */
#include "kernels/int8/neon.h"

enum {
    DEPTHWISE_ROWS = ROWS / 2
};

INLINE uint8x16_t load_levels(const uint8_t *from, uint8_t flip)
{
    return veorq_u8(vld1q_u8(from), vdupq_n_u8(flip));
}

INLINE int16x8_t widen_half(uint8x16_t levels, int half)
{
    return vreinterpretq_s16_u16(vmovl_u8(half ? vget_high_u8(levels) : vget_low_u8(levels)));
}

INLINE int16x4_t half_of(int16x8_t values, int half)
{
    return half ? vget_high_s16(values) : vget_low_s16(values);
}

static void widen(const uint8_t *x, int16_t *y, size_t count, int8_coding coding)
{
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) {
        uint8x16_t levels = load_levels(x + i, coding.flip);
        vst1q_s16(y + i, vsubq_s16(widen_half(levels, 0), vdupq_n_s16(coding.zero)));
        vst1q_s16(y + i + HALF, vsubq_s16(widen_half(levels, 1), vdupq_n_s16(coding.zero)));
    }
    int8_reference.widen(x + i, y + i, count - i, coding);
}

static void quantise(const float *x, uint8_t *y, size_t count, float factor, int8_coding coding)
{
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) {
        int32x4_t steps[QUARTERS];
        UNROLL
        for (int q = 0; q < QUARTERS; q++) {
            float32x4_t values = vld1q_f32(x + i + q * LANES);
            steps[q] = vandq_s32(round_steps(vmulq_n_f32(values, factor)),
                                 vreinterpretq_s32_u32(vceqq_f32(values, values)));
        }
        vst1q_u8(y + i, encode(steps, coding));
    }
    int8_reference.quantise(x + i, y + i, count - i, factor, coding);
}

INLINE void start_rows(const int8_product *product, size_t first, int rows, const int16_t *x[],
                       int32x4_t sums[][QUARTERS])
{
    UNROLL
    for (int row = 0; row < rows; row++) {
        x[row] = (const int16_t *)product->x + product->pixels[first + row];
        UNROLL
        for (int q = 0; q < QUARTERS; q++)
            sums[row][q] = vld1q_s32(product->channels->bias + q * LANES);
    }
}

/* The weights of one pair, parted: [first or second of the pair][half of the block]. */
INLINE void load_weights(const void *from, bool narrow, int16x8_t weights[2][2])
{
    UNROLL
    for (int half = 0; half < 2; half++) {
        if (narrow) {
            int8x8x2_t both = vld2_s8((const int8_t *)from + half * INT8_BLOCK);
            weights[0][half] = vmovl_s8(both.val[0]);
            weights[1][half] = vmovl_s8(both.val[1]);
        } else {
            int16x8x2_t both = vld2q_s16((const int16_t *)from + half * INT8_BLOCK);
            weights[0][half] = both.val[0];
            weights[1][half] = both.val[1];
        }
    }
}

INLINE void multiply_rows(const int8_product *product, size_t first, int rows, bool narrow)
{
    const int16_t *x[ROWS];
    int32x4_t sums[ROWS][QUARTERS];
    start_rows(product, first, rows, x, sums);
    const char *next = product->weights;
    size_t pair_bytes = INT8_PAIR_WEIGHTS * (narrow ? sizeof(int8_t) : sizeof(int16_t));
    for (size_t tap = 0; tap < product->tap_count; tap++) {
        size_t at = product->taps[tap], end = at + product->run;
        for (; at < end; at += 2, next += pair_bytes) {
            int16x8_t weights[2][2];
            load_weights(next, narrow, weights);
            UNROLL
            for (int row = 0; row < rows; row++) {
                uint32_t both;
                memcpy(&both, x[row] + at, sizeof both);
                int16x4_t pair = vreinterpret_s16_u32(vdup_n_u32(both));
                UNROLL
                for (int q = 0; q < QUARTERS; q++)
                    sums[row][q] =
                        vmlal_lane_s16(sums[row][q], half_of(weights[0][q / 2], q % 2), pair, 0);
                UNROLL
                for (int q = 0; q < QUARTERS; q++)
                    sums[row][q] =
                        vmlal_lane_s16(sums[row][q], half_of(weights[1][q / 2], q % 2), pair, 1);
            }
        }
    }
    store_rows(product, first, rows, sums);
}

static void multiply(const int8_product *product)
{
    size_t done = 0;
    for (; done + ROWS <= product->pixel_count; done += ROWS)
        multiply_rows(product, done, ROWS, false);
    for (; done < product->pixel_count; done++)
        multiply_rows(product, done, 1, false);
}

static void multiply_narrow(const int8_product *product)
{
    for (size_t pixel = 0; pixel < product->pixel_count; pixel++)
        multiply_rows(product, pixel, 1, true);
}

INLINE void depthwise_rows(const int8_product *product, size_t first, int rows)
{
    const int16_t *x[DEPTHWISE_ROWS];
    int32x4_t sums[DEPTHWISE_ROWS][QUARTERS];
    start_rows(product, first, rows, x, sums);
    const int16_t *next = product->weights;
    for (size_t tap = 0; tap < product->tap_count; tap += 2, next += INT8_PAIR_WEIGHTS) {
        int16x8_t weights[2][2];
        load_weights(next, false, weights);
        UNROLL
        for (int odd = 0; odd < 2; odd++) {
            UNROLL
            for (int row = 0; row < rows; row++) {
                const int16_t *values = x[row] + product->taps[tap + odd];
                UNROLL
                for (int q = 0; q < QUARTERS; q++)
                    sums[row][q] = vmlal_s16(sums[row][q], half_of(weights[odd][q / 2], q % 2),
                                             half_of(vld1q_s16(values + q / 2 * HALF), q % 2));
            }
        }
    }
    store_rows(product, first, rows, sums);
}

static void depthwise(const int8_product *product)
{
    size_t done = 0;
    for (; done + DEPTHWISE_ROWS <= product->pixel_count; done += DEPTHWISE_ROWS)
        depthwise_rows(product, done, DEPTHWISE_ROWS);
    for (; done < product->pixel_count; done++)
        depthwise_rows(product, done, 1);
}

static void add(const int8_sum *given, const uint8_t *a, const uint8_t *b, uint8_t *y, size_t count)
{
    const int8_sum sum = *given; /* which `y` cannot point into, so it stays in registers */
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) {
        uint8x16_t levels[] = {load_levels(a + i, sum.flips[0]), load_levels(b + i, sum.flips[1])};
        int32x4_t steps[QUARTERS];
        UNROLL
        for (int q = 0; q < QUARTERS; q++) {
            int32x4_t total = vdupq_n_s32(sum.bias);
            UNROLL
            for (int k = 0; k < 2; k++)
                total = vmlaq_n_s32(total, vmovl_s16(half_of(widen_half(levels[k], q / 2), q % 2)),
                                    sum.factors[k]);
            steps[q] = vshlq_s32(total, vdupq_n_s32(-sum.shift));
        }
        vst1q_u8(y + i, encode(steps, sum.coding));
    }
    int8_reference.add(given, a + i, b + i, y + i, count - i);
}

static void window_max(const int8_window *area, uint8_t *y)
{
    size_t c = 0;
    for (; c + INT8_BLOCK <= area->channels; c += INT8_BLOCK) {
        uint8x16_t largest = vdupq_n_u8(0);
        for (size_t row = 0; row < area->height; row++) {
            const uint8_t *x = area->x + row * area->x_row + c;
            for (size_t column = 0; column < area->width; column++)
                largest = vmaxq_u8(largest, load_levels(x + column * area->channels, area->flip));
        }
        vst1q_u8(y + c, veorq_u8(largest, vdupq_n_u8(area->flip)));
    }
    if (c < area->channels)
        int8_window_max_from(area, c, y);
}

const int8_kernels int8_neon = {"neon", widen,     quantise, multiply,  multiply_narrow,
                                NULL,   depthwise, add,      window_max};

const int8_kernels int8_neon_dot = {
    "neon",    widen, quantise,  multiply, multiply_narrow, int8_neon_multiply_bytes,
    depthwise, add,   window_max};
