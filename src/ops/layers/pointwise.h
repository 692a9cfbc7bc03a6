/* A 1x1 convolution with constant weights, run on one thread on any rows of pixels. */
#ifndef OPS_LAYERS_POINTWISE_H
#define OPS_LAYERS_POINTWISE_H

#include "ops/layers/matmul.h"
#include "ops/op.h"

typedef struct pointwise {
    const op_site *site;
    size_t in, out;
    packing layout;
    const void *packed;
    /* Rounded products go through the GEMM on pairs where the CPU has one, since that writes its
     * results from registers. Otherwise they go through the 16-bit kernels' own product. */
    bool rounded, paired;
} pointwise;

/* Pixels in the form that the product reads. */
typedef struct pointwise_rows {
    const void *values;
    size_t count, stride;
    float *sums;
} pointwise_rows;

bool pointwise_prepare(pointwise *layer, const op_site *site, region *memory, cnn_error *error);

/* The scratch memory that pointwise_load needs for so many pixels. */
size_t pointwise_scratch_floats(const pointwise *layer, size_t count);

pointwise_rows pointwise_load(const pointwise *layer, const float *x, size_t x_pixel, size_t count,
                              float *scratch);

/* Some output channels, from the start of a panel on, with the site's bias, clamp and swish. `y`,
 * and `residual` if there is one, start at the first of them. A swish also passes over whatever
 * lies between the pixels of `y`. */
void pointwise_multiply(const pointwise *layer, const pointwise_rows *x, span channels,
                        const float *residual, float *y, size_t y_pixel);

#endif
