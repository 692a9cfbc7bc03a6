/* Depthwise convolution, with channels as the vector. */
#include "kernels/simd/simd.h"

enum {
    GROUP = 4
};

/* `count` neighbouring outputs from `first` on, for any filter. Unless `checked`, all their taps
 * lie on the image. */
INLINE void convolve_any(const depthwise_row *row, size_t first, size_t count, bool checked,
                         size_t c, size_t lanes)
{
    const size_t channels = row->channels, step = row->stride * channels;
    vec sums[GROUP];
    UNROLL
    for (size_t p = 0; p < count; p++)
        sums[p] = vec_get_or(row->bias, c, lanes, 0);
    for (size_t j = 0; j < row->filter_width; j++) {
        size_t column = first * row->stride + j * row->dilation - row->pad_left;
        if (checked && column >= row->width)
            continue;
        for (size_t i = 0; i < row->filter_rows; i++) {
            const float *x = row->x + i * row->x_row + column * channels + c;
            vec weight = vec_get(row->filter + (i * row->filter_width + j) * channels + c, lanes);
            UNROLL
            for (size_t p = 0; p < count; p++)
                sums[p] = vec_fma(vec_get(x + p * step, lanes), weight, sums[p]);
        }
    }
    UNROLL
    for (size_t p = 0; p < count; p++)
        vec_put(row->y + (first + p) * channels + c, vec_clamp(sums[p], vec_limits_of(row->clamp)),
                lanes);
}

static void depthwise_any(depthwise_row row)
{
    size_t reach = (GROUP - 1) * row.stride + (row.filter_width - 1) * row.dilation + 1;
    for (size_t out = 0; out < row.out_width;) {
        size_t start = out * row.stride;
        if (out + GROUP <= row.out_width && start >= row.pad_left &&
            start - row.pad_left + reach <= row.width) {
            EACH_VECTOR(c, lanes, 0, row.channels, convolve_any(&row, out, GROUP, false, c, lanes));
            out += GROUP;
        } else {
            EACH_VECTOR(c, lanes, 0, row.channels, convolve_any(&row, out, 1, true, c, lanes));
            out++;
        }
    }
}

/* A filter three wide stays in registers while it slides along the row. Each column of input is
 * loaded once, and adds to all the outputs that are still open. */
INLINE void slide(const depthwise_row *row, size_t rows, size_t stride, size_t c)
{
    const size_t channels = row->channels;
    const vec_limits clamp = vec_limits_of(row->clamp);
    const vec bias = vec_get_or(row->bias, c, LANES, 0);
    vec weights[3][3];
    UNROLL
    for (size_t tap = 0; tap < rows * 3; tap++)
        weights[tap / 3][tap % 3] = vec_load(row->filter + tap * channels + c);

    /* open[age] is the output that began that many steps ago. */
    vec open[3] = {bias, bias, bias};
    /* The rows that the next call will be the first to read; neighbouring vectors share lines. */
    const size_t below = (rows + c / LANES % stride) * row->x_row + c;
    float *y = row->y + c;
    size_t column = 0 - row->pad_left;
    for (size_t step = 0, steps = row->out_width + 2 / stride; step < steps; step++) {
        UNROLL
        for (size_t phase = 0; phase < stride; phase++, column++) {
            if (!__builtin_expect(column < row->width, 1))
                continue;
            prefetch(row->x, below + column * channels);
            UNROLL
            for (size_t i = 0; i < rows; i++) {
                vec x = vec_load(row->x + i * row->x_row + column * channels + c);
                UNROLL
                for (size_t j = phase; j < 3; j += stride)
                    open[j / stride] = vec_fma(x, weights[i][j], open[j / stride]);
            }
        }
        if (__builtin_expect(step >= 2 / stride, 1)) {
            vec_store(y, vec_clamp(open[2 / stride], clamp));
            y += channels;
        }
        open[2] = open[1];
        open[1] = open[0];
        open[0] = bias;
    }
}

INLINE void slide_all(depthwise_row row, size_t rows)
{
    for (size_t c = 0; c < row.channels; c += LANES) {
        if (row.stride == 1)
            slide(&row, rows, 1, c);
        else
            slide(&row, rows, 2, c);
    }
}

static void depthwise(const depthwise_row *row)
{
    bool slides = row->filter_width == 3 && row->dilation == 1 && row->stride <= 2 &&
                  row->channels % LANES == 0;
    if (slides && row->filter_rows == 3)
        slide_all(*row, 3);
    else if (slides && row->filter_rows == 2)
        slide_all(*row, 2);
    else
        depthwise_any(*row);
}

void SIMD_NAME(fill_depthwise)(kernel_table *table)
{
    table->depthwise = depthwise;
}
