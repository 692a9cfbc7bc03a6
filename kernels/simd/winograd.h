/* The one-dimensional pieces of Winograd's transforms, and the walk over tiles.
 * reference/winograd.c states the matrices. Here the points come in pairs p and -p, whose rows
 * share their even and odd halves. Every coefficient is a constant once the loops are unrolled. */
#ifndef KERNELS_SIMD_WINOGRAD_H
#define KERNELS_SIMD_WINOGRAD_H

#include "kernels/simd/simd.h"

enum {
    SIDE = WINOGRAD_MAX_SPAN,
    MAX_PAIRS = SIDE / 2 - 1
};

INLINE float point_power(int points, int pair, int exponent)
{
    float power = 1;
    UNROLL
    for (int i = 0; i < SIDE; i++)
        power *= i < exponent ? winograd_point(points, pair) : 1;
    return power;
}

/* The coefficient of x^(2 * k) in the product of x^2 - p^2 over a span's pairs but `without`, which
 * is MAX_PAIRS for none. */
INLINE float coefficient(int points, int without, int k)
{
    static const float table[3][MAX_PAIRS + 1][MAX_PAIRS + 1] = {
        {{1}, {0}, {0}, {-1, 1}},
        {{-2.25F, 1}, {-0.5625F, 1}, {0}, {1.265625F, -2.8125F, 1}},
        {{1, -4.25F, 1}, {0.25F, -1.25F, 1}, {4, -5, 1}, {-1, 5.25F, -5.25F, 1}},
    };
    return table[points / 2 - 2][without][k];
}

/* The values at the points of the polynomial with `count` coefficients. */
INLINE void evaluate(int points, int count, const vec *in, vec *out)
{
    out[0] = in[0];
    UNROLL
    for (int pair = 0; pair < points / 2 - 1; pair++) {
        vec even = in[0], odd = in[1];
        UNROLL
        for (int k = 2; k < count; k++)
            *(k % 2 ? &odd : &even) += vec_splat(point_power(points, pair, k - k % 2)) * in[k];
        out[2 * pair + 1] = even + vec_splat(winograd_point(points, pair)) * odd;
        out[2 * pair + 2] = even + vec_splat(-winograd_point(points, pair)) * odd;
    }
    out[points - 1] = in[count - 1];
}

INLINE void evaluate_adjoint(int points, int count, const vec *in, vec *out)
{
    UNROLL
    for (int pair = 0; pair < points / 2 - 1; pair++) {
        vec even = in[2 * pair + 1] + in[2 * pair + 2], odd = in[2 * pair + 1] - in[2 * pair + 2];
        UNROLL
        for (int k = 0; k < count; k++) {
            vec term = vec_splat(point_power(points, pair, k)) * (k % 2 ? odd : even);
            out[k] = pair ? out[k] + term : term;
        }
    }
    out[0] += in[0];
    out[count - 1] += in[points - 1];
}

/* Each position is a stream of its own, more than a processor follows by itself. These two access
 * one and fetch a little ahead in it. */
enum {
    AHEAD_FLOATS = 16
};

INLINE vec load_position(const float *values, size_t lanes)
{
    prefetch(values, AHEAD_FLOATS);
    return vec_get(values, lanes);
}

INLINE void store_position(float *values, vec value)
{
    prefetch(values, AHEAD_FLOATS);
    vec_store(values, value);
}

/* A tile's image, the row and column of its first output, and its transformed values. */
typedef struct tile_place {
    size_t image, row, column;
    float *values;
} tile_place;

INLINE tile_place first_tile(const winograd_tiles *tiles)
{
    size_t outputs = (size_t)tiles->form.outputs, line = tiles->first / tiles->tiles_across;
    return (tile_place){line / tiles->tiles_down, line % tiles->tiles_down * outputs,
                        tiles->first % tiles->tiles_across * outputs, tiles->values};
}

INLINE void next_tile(const winograd_tiles *tiles, tile_place *at)
{
    size_t outputs = (size_t)tiles->form.outputs;
    at->values += tiles->tile_stride;
    at->column += outputs;
    if (at->column < tiles->tiles_across * outputs)
        return;
    at->column = 0;
    at->row += outputs;
    if (at->row < tiles->tiles_down * outputs)
        return;
    at->row = 0;
    at->image++;
}

/* Calls `function` with the form, as a constant, before the other arguments. */
#define WITH_FORM(form, function, ...)                                                             \
    do {                                                                                           \
        if ((form).taps == 5 && (form).outputs == 4)                                               \
            function((winograd_form){4, 5}, __VA_ARGS__);                                          \
        else if ((form).taps == 5)                                                                 \
            function((winograd_form){2, 5}, __VA_ARGS__);                                          \
        else if ((form).outputs == 6)                                                              \
            function((winograd_form){6, 3}, __VA_ARGS__);                                          \
        else if ((form).outputs == 4)                                                              \
            function((winograd_form){4, 3}, __VA_ARGS__);                                          \
        else                                                                                       \
            function((winograd_form){2, 3}, __VA_ARGS__);                                          \
    } while (0)

#endif
