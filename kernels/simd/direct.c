/* Direct convolution for a first layer, whose few input channels cannot fill a vector. */
#include "kernels/simd/result.h"

enum {
    WIDEST = 2,
    GRADIENT_SUMS = 6
};

/* A 2x2 block of pixels, by `vectors` of output channels, stays in registers over all the taps. */
INLINE void convolve_rows(const direct_band *band, const conv_result *result, bool pooled,
                          size_t row, size_t channel, int vectors, size_t lanes)
{
    const size_t taps = band->filter_rows * band->run;
    const quad first = quad_at(result, 0, row, 0);
    const vec_limits clamp = vec_limits_of(result->clamp);
    for (size_t column = 0; column < first.columns; column += 2) {
        const float *x = band->x + row * band->step_down + column * band->step_along;
        const float *filter = band->filter + channel;
        vec sums[WIDEST][4], weights[WIDEST];
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v][0] = sums[v][1] = sums[v][2] = sums[v][3] =
                vec_get_or(result->bias, channel + (size_t)v * LANES, lanes, 0);
        for (size_t tap = 0; tap < taps; tap++, filter += result->channels) {
            const float *cells = x + band->offsets[tap];
            UNROLL
            for (int v = 0; v < vectors; v++)
                weights[v] = vec_get(filter + (size_t)v * LANES, lanes);
            UNROLL
            for (size_t cell = 0; cell < 4; cell++) {
                vec value =
                    vec_splat(cells[cell / 2 * band->step_down + cell % 2 * band->step_along]);
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[v][cell] = vec_fma(value, weights[v], sums[v][cell]);
            }
        }
        UNROLL
        for (int v = 0; v < vectors; v++) {
            quad block = quad_after(result, pooled, first, 0, column);
            block.at += channel + (size_t)v * LANES;
            quad_write(result, pooled, block, clamp, sums[v], lanes);
        }
    }
}

INLINE void convolve(direct_band band, conv_result result, bool pooled)
{
    for (size_t row = 0; row < result.height; row += 2) {
        size_t channel = 0;
        for (; channel + (size_t)WIDEST * LANES <= result.channels;
             channel += (size_t)WIDEST * LANES)
            convolve_rows(&band, &result, pooled, row, channel, WIDEST, LANES);
        EACH_VECTOR(c, lanes, channel, result.channels,
                    convolve_rows(&band, &result, pooled, row, c, 1, lanes));
    }
}

static void direct(const direct_band *band, const conv_result *result)
{
    if (result->pooled_width)
        convolve(*band, *result, true);
    else
        convolve(*band, *result, false);
}

/* After the pool, only one cell of four has a gradient, and which one differs from channel to
 * channel. So here the vector runs along a filter row of one channel: each pooled gradient meets
 * just the patch that won. `count` such vectors, numbered from `first`, are summed at once. */
INLINE void gather_patches(const direct_band *band, const conv_result *result, size_t first,
                           size_t count, float *filter_gradient)
{
    const size_t in_run = (band->run + LANES - 1) / LANES, room = direct_run_room(band);
    const size_t channels = result->channels;
    const size_t moves[POOL_DEAD + 1] = {0, band->step_along, band->step_down,
                                         band->step_down + band->step_along, 0};
    static const float passes[POOL_DEAD + 1] = {1, 1, 1, 1, 0};
    size_t sources[GRADIENT_SUMS], targets[GRADIENT_SUMS];
    UNROLL
    for (size_t i = 0; i < count; i++) {
        size_t filter_row = (first + i) / in_run, along = (first + i) % in_run * LANES;
        sources[i] = filter_row * band->row_stride + along;
        targets[i] = filter_row * room + along;
    }
    for (size_t c = 0; c < channels; c++) {
        vec sums[GRADIENT_SUMS], total = vec_zero();
        UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_zero();
        for (size_t row = 0, at = c; row < result->pooled_height; row++) {
            const float *x = band->x + 2 * row * band->step_down;
            for (size_t left = result->pooled_width; left; left--, at += channels) {
                uint8_t choice = result->choices[at];
                vec g = vec_splat(result->gradient[at]) * vec_splat(passes[choice]);
                const float *patch = x + moves[choice];
                total += g;
                UNROLL
                for (size_t i = 0; i < count; i++)
                    sums[i] = vec_fma(g, vec_load(patch + sources[i]), sums[i]);
                x += 2 * band->step_along;
            }
        }
        UNROLL
        for (size_t i = 0; i < count; i++)
            vec_add_to(filter_gradient + c * band->filter_rows * room + targets[i], sums[i], LANES);
        if (first == 0 && result->bias_gradient)
            vec_add_to(result->bias_gradient + c, total, 1);
    }
}

static void direct_pooled_gradient(const direct_band *shared_band, const conv_result *shared_result,
                                   float *filter_gradient)
{
    const direct_band band = *shared_band;
    const conv_result result = *shared_result;
    size_t vectors = band.filter_rows * ((band.run + LANES - 1) / LANES), done = 0;
    for (; done + 6 <= vectors; done += 6)
        gather_patches(&band, &result, done, 6, filter_gradient);
    for (; done + 5 <= vectors; done += 5)
        gather_patches(&band, &result, done, 5, filter_gradient);
    for (; done + 3 <= vectors; done += 3)
        gather_patches(&band, &result, done, 3, filter_gradient);
    for (; done < vectors; done++)
        gather_patches(&band, &result, done, 1, filter_gradient);
}

void SIMD_NAME(fill_direct)(kernel_table *table)
{
    table->direct = direct;
    table->direct_pooled_gradient = FOR_TRAINING(direct_pooled_gradient);
}
