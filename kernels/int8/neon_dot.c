/* The integer product for ARM with the dot-product extension. */
#include "kernels/int8/neon.h"

/* Adds to each lane of `sums` the products of its four weights with the quad at `values`. */
INLINE int32x4_t add_products(int32x4_t sums, int8x16_t weights, const int8_t *values)
{
#ifdef __aarch64__
    float quad; /* a float is loaded straight into a vector register */
    memcpy(&quad, values, sizeof quad);
    /* The intrinsic would first spread the quad over a vector. */
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(quad));
    return sums;
#else
    uint32_t quad;
    memcpy(&quad, values, sizeof quad);
    return vdotq_lane_s32(sums, weights, vreinterpret_s8_u32(vdup_n_u32(quad)), 0);
#endif
}

/* Weights less their zero point would not fit a byte, so its products are summed apart. */
INLINE void multiply_rows(const int8_product *product, size_t first, int rows, bool has_zero)
{
    const int8_t *x[ROWS];
    int32x4_t sums[ROWS][QUARTERS], excess[ROWS];
    UNROLL
    for (int row = 0; row < rows; row++) {
        x[row] = (const int8_t *)product->x + product->pixels[first + row];
        excess[row] = vdupq_n_s32(0);
        UNROLL
        for (int q = 0; q < QUARTERS; q++)
            sums[row][q] = vld1q_s32(product->channels->bias + q * LANES);
    }
    const int8x16_t zero = vdupq_n_s8(product->weight_zero);
    const int8_t *next = product->weights;
    for (size_t tap = 0; tap < product->tap_count; tap++) {
        size_t at = product->taps[tap], end = at + product->run;
        for (; at < end; at += INT8_QUAD) {
            UNROLL
            for (int q = 0; q < QUARTERS; q++, next += LANES * INT8_QUAD) {
                int8x16_t weights = vld1q_s8(next);
                UNROLL
                for (int row = 0; row < rows; row++)
                    sums[row][q] = add_products(sums[row][q], weights, x[row] + at);
            }
            UNROLL
            for (int row = 0; row < rows; row++)
                if (has_zero)
                    excess[row] = add_products(excess[row], zero, x[row] + at);
        }
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int q = 0; q < QUARTERS; q++)
            sums[row][q] = vsubq_s32(sums[row][q], excess[row]);
    }
    store_rows(product, first, rows, sums);
}

INLINE void multiply_pixels(const int8_product *product, bool has_zero)
{
    size_t done = 0;
    for (; done + ROWS <= product->pixel_count; done += ROWS)
        multiply_rows(product, done, ROWS, has_zero);
    for (; done < product->pixel_count; done++)
        multiply_rows(product, done, 1, has_zero);
}

void int8_neon_multiply_bytes(const int8_product *product)
{
    if (product->weight_zero)
        multiply_pixels(product, true);
    else
        multiply_pixels(product, false);
}
