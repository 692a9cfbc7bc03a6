/* The table of loops over raw float arrays. It starts as plain C, and an instruction set
 * overwrites the entries that it improves. Kernels allocate nothing, need no alignment, and touch
 * nothing outside the extents they are given. Strides count floats. */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include "kernels/convolution.h"
#include "kernels/cpu.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The inference-only library leaves out what only training calls: code under WITH_TRAINING, and a
 * table's entries that are FOR_TRAINING. */
#ifdef CNN_INFERENCE_ONLY
#define WITH_TRAINING false
#else
#define WITH_TRAINING true
#endif
#define FOR_TRAINING(function) (WITH_TRAINING ? (function) : NULL)

enum {
    LINE_FLOATS = 16 /* in a cache line */
};

/* Memory that the caller will need soon. A GEMM is bound by arithmetic, so it fetches a little of
 * this in every step and takes it off the list. Start from {0}. */
typedef struct lookahead {
    struct lookahead_rows {
        const float *start;
        size_t rows, columns, stride;
    } pending[4];
    size_t first, count;
    size_t done; /* floats of the first pending row */
} lookahead;

static inline void lookahead_add(lookahead *list, const float *start, size_t rows, size_t columns,
                                 size_t stride)
{
    if (rows && columns)
        list->pending[list->count++] = (struct lookahead_rows){start, rows, columns, stride};
}

/* C = clamp([C +] [bias +] A B [+ residual]). The caller blocks for the caches. */
typedef struct gemm_block {
    size_t rows, columns, depth;
    const float *a; /* A(i, k) = a[i * a_row + k * a_depth], and one of the strides is 1 */
    size_t a_row, a_depth;
    /* B and C are cut into panels of kernel_table.panel columns, b_panel and c_panel apart. A
     * panel stride of 0 means a plain row-major matrix. */
    const float *b;
    size_t b_depth, b_panel;
    float *c;
    size_t c_row, c_panel;
    const float *bias;     /* one for each column, or NULL */
    const float *residual; /* laid out as C, or NULL */
    const limits *clamp;   /* or NULL */
    bool accumulate;
    lookahead *soon; /* or NULL, for the next panel of B */
} gemm_block;

/* Adam: m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2;
 *       w = keep w - rate m / (sqrt(v) + epsilon), with the bias correction in rate and epsilon.
 * SGD:  m = beta1 m + g;  w = keep w - rate m. */
typedef struct update_rule {
    bool adam;
    float rate, keep, beta1, beta2, epsilon;
} update_rule;

/* Batch norm's backward pass. g is the output's gradient where `forward` did not clamp, else 0. */
typedef struct norm_gradient {
    affine forward; /* norm_input_gradient needs its scale */
    const float *mean;
    const float *slope, *intercept; /* dx = g * scale + (x - mean) * slope + intercept */
} norm_gradient;

/* How a max-pool's window goes along a row. Its cells are numbered row by row, and a choice is the
 * first that held the maximum, or POOL_MOST_CELLS where the clamp stops the gradient. */
typedef struct pool_sweep {
    size_t channels, width, pooled_width;
    size_t taps, stride, before;
    size_t first_cell; /* the number of the first cell in the window's row at hand */
} pool_sweep;

enum {
    POOL_MOST_CELLS = 127,
    GATE_TERMS = 5,
    GATE_REACH = 100 /* beyond this a gate is fully open or shut, and its powers could overflow */
};

/* Rows that are each normalised by their own mean and variance, and then scaled and offset. */
typedef struct norm_rows {
    const float *x;
    size_t rows, channels;
    const float *scale, *offset;
    float epsilon;
} norm_rows;

/* Where the pixels of a row come from in a picture. Coordinates count 65536ths of a pixel. */
typedef struct rgb_warp {
    const uint8_t *pixels;
    int32_t height, width; /* from 2 to WARP_MOST_SIDE, as are all the coordinates in pixels */
    int32_t x, y, x_along, y_along;
} rgb_warp;

enum {
    WARP_MOST_SIDE = 8192
};

/* level = own * level + gray * (the pixel's gray) + offset, clamped to a byte. The gains count
 * 8192ths, and the offset 16ths of a level. */
typedef struct lighting {
    int32_t own, gray, offset;
} lighting;

/* The two parts of that sum, in 16ths. They serve vectors too. */
#define LIGHT_OWN(light, level) ((level) * (light).own >> 9)
#define LIGHT_ADDED(light, red, green, blue)                                                       \
    ((((red) + 2 * (green) + (blue)) * (light).gray >> 11) + (light).offset)

typedef struct kernel_table {
    const char *name;
    cpu_flags flags;  /* what the CPU has and the level allows; the other tables follow these */
    size_t lanes;     /* floats in a vector */
    size_t tile_rows; /* the rows of C that the GEMM works on at once */
    size_t panel;     /* and its columns; 0 if it packs for itself and takes only plain matrices */

    void (*gemm)(const gemm_block *block);
    /* y += x W, not reading the rows of W for which x is 0. */
    void (*gemv)(const float *x, const float *w, size_t w_row, size_t depth, size_t columns,
                 float *y);
    void (*copy)(const float *from, size_t from_row, size_t rows, size_t columns, float *to,
                 size_t to_row);
    /* As `copy`, but adds. The rows of `to` may overlap. */
    void (*add_rows)(const float *from, size_t from_row, size_t rows, size_t columns, float *to,
                     size_t to_row);
    /* `rows` and `columns` are those of the source. */
    void (*transpose)(const float *from, size_t from_row, size_t rows, size_t columns, float *to,
                      size_t to_row);

    /* Element-wise: the result may be one of the operands. In `add`, b may be NULL. */
    void (*add)(const float *a, const float *b, float *y, size_t count, limits clamp);
    void (*multiply)(const float *a, const float *b, float *y, size_t count);
    /* dx = dy where low < y < high, else 0. */
    void (*clamp_gradient)(const float *dy, const float *y, float *dx, size_t count, limits clamp);
    void (*sigmoid)(const float *x, float *y, size_t count);
    void (*swish)(const float *x, float *y, size_t count, swish_kind kind); /* not SWISH_NONE */
    void (*hard_swish_gradient)(const float *x, const float *dy, float *dx, size_t count);
    /* x * sigmoid(x * p(x^2)), or with `dy` that times its slope. p starts at the highest power. */
    void (*gate)(const float p[GATE_TERMS], const float *x, const float *dy, float *result,
                 size_t count);
    void (*softmax)(const float *x, float *y, size_t count);
    /* `second` is not used by SGD. */
    void (*update)(const update_rule *rule, const float *gradient, float *weights, float *first,
                   float *second, size_t count);

    /* Over `rows` pixels. The residual, added before the clamp, may be NULL. Sums are added to. */
    void (*scale_shift)(const affine *map, const float *x, const float *residual, float *y,
                        size_t rows);
    void (*column_sums)(const float *x, size_t x_row, size_t rows, size_t columns, float *sums);
    /* Of x - centre, and of its square. */
    void (*moments)(const float *x, const float *centre, size_t rows, size_t channels, float *sums,
                    float *squares);
    /* Of g, and of g * (x - mean). */
    void (*norm_sums)(const norm_gradient *norm, const float *x, const float *dy, size_t rows,
                      float *sums, float *products);
    void (*norm_input_gradient)(const norm_gradient *norm, const float *x, const float *dy,
                                float *dx, size_t rows);

    void (*layer_norm)(const norm_rows *block, float *y);
    /* `dx` may be `dy`. Adds the scale's gradient to `sums`, and after it the offset's. */
    void (*layer_norm_gradient)(const norm_rows *block, const float *dy, float *dx, float *sums);

    /* One row of any max-pool of map(x), from the `height` rows that its windows have on the image.
     * `choices` may be NULL. */
    void (*max_pool)(const pool_sweep *sweep, const affine *map, const float *x, size_t height,
                     float *y, uint8_t *choices);
    /* Adds its gradient with respect to one of those rows to `dx`. */
    void (*max_unpool)(const pool_sweep *sweep, const float *dy, const uint8_t *choices, float *dx);
    /* One row of a 2x2 max-pool of map(x), from `height` (1 or 2) rows of `width` pixels.
     * `choices` may be NULL. */
    void (*pool_row)(const affine *map, const float *x, size_t height, size_t width,
                     size_t pooled_width, float *y, uint8_t *choices);
    /* Its gradient with respect to map(x), for all of those pixels. */
    void (*unpool_row)(const float *dy, const uint8_t *choices, size_t height, size_t width,
                       size_t pooled_width, size_t channels, float *dx);

    winograd_kernels winograd;
    void (*direct)(const direct_band *band, const conv_result *result);
    /* Adds to the filter's gradient, laid out as [out][filter row][direct_run_room()], and to the
     * bias's. Reads only the gradient and the choices of a pooled `result`. */
    void (*direct_pooled_gradient)(const direct_band *band, const conv_result *result,
                                   float *filter_gradient);
    void (*depthwise)(const depthwise_block *block);
    /* Adds to `sums`, which are laid out as the filter. The block's `y` holds the gradient. */
    void (*depthwise_filter_gradient)(const depthwise_block *block, float *sums);

    /* These two are NULL in plain C, which datasets/augment.c has for pictures of any kind. The
     * first samples a row bilinearly, with the picture's edges continued. */
    void (*warp_rgb)(const rgb_warp *row, size_t count, uint8_t *to);
    void (*light_rgb)(const lighting *light, uint8_t *pixels, size_t count);

    /* Does nothing but independent multiply-adds, and returns their FLOPs, to measure the peak. */
    double (*burn)(size_t rounds, float *sink);
} kernel_table;

typedef enum kernels_status {
    KERNELS_OK,
    KERNELS_UNKNOWN_NAME,
    KERNELS_NOT_BUILT,
    KERNELS_NO_CPU,     /* this CPU lacks the instructions */
    KERNELS_NO_LIBRARY, /* OpenBLAS could not be loaded */
} kernels_status;

#define KERNELS_NAMES                                                                              \
    "auto|reference|openblas|avx2|avx-vnni|avx512|avx512-vnni|avx512-bf16|amx|neon|neon-fp16|"     \
    "neon-i8mm"

/* `name` is one of KERNELS_NAMES. Tables last as long as the process. */
kernels_status kernels_find(const char *name, const kernel_table **table);
const kernel_table *kernels_reference(void);

/* OpenBLAS's name for the CPU that it has tuned for, or NULL if it cannot be loaded. */
const char *kernels_openblas_core(void);

#endif
