/* The integer product for 64-bit ARM with the dot-product extension. */
#include "kernels/int8/neon.h"

INLINE void multiply_rows(const int8_product *product, size_t first, int rows)
{
    const int8_t *x[INT8_ROWS];
    int32x4_t sums[INT8_ROWS][QUARTERS];
    UNROLL
    for (int row = 0; row < rows; row++) {
        x[row] = (const int8_t *)product->x + product->pixels[first + row];
        UNROLL
        for (int q = 0; q < QUARTERS; q++)
            sums[row][q] = vld1q_s32(product->channels->bias + q * LANES);
    }
    const int8_t *next = product->weights;
    for (size_t tap = 0; tap < product->tap_count; tap++) {
        size_t at = product->taps[tap], end = at + product->run;
        for (; at < end; at += INT8_QUAD, next += INT8_QUAD * INT8_BLOCK) {
            int8x16_t weights[QUARTERS];
            UNROLL
            for (int q = 0; q < QUARTERS; q++)
                weights[q] = vld1q_s8(next + q * LANES * INT8_QUAD);
            UNROLL
            for (int row = 0; row < rows; row++) {
                float quad; /* a float is loaded straight into a vector register */
                memcpy(&quad, x[row] + at, sizeof quad);
                /* The intrinsic would first spread the quad over a vector. */
                UNROLL
                for (int q = 0; q < QUARTERS; q++)
                    __asm__("sdot %0.4s, %1.16b, %2.4b[0]"
                            : "+w"(sums[row][q])
                            : "w"(weights[q]), "w"(quad));
            }
        }
    }
    store_rows(product, first, rows, sums);
}

void int8_neon_multiply_bytes(const int8_product *product)
{
    enum {
        ROWS = 4
    };
    size_t done = 0;
    for (; done + ROWS <= product->pixel_count; done += ROWS)
        multiply_rows(product, done, ROWS);
    for (; done < product->pixel_count; done++)
        multiply_rows(product, done, 1);
}
