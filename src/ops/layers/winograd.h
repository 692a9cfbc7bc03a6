/* The plan of a Winograd convolution, and the transforms of its filter.
 *
 * Each of the span x span positions is a matrix product of its own: tiles x in by in x out. Tiles
 * go through in blocks, under one of two schedules. In the private one a thread takes a block from
 * the input transform to the output transform, so that it stays in that core's cache. In the shared
 * one all threads work on one block and divide the positions, so that each reads only its part of
 * the filter; that wins where the filter is large beside the image. */
#ifndef OPS_LAYERS_WINOGRAD_H
#define OPS_LAYERS_WINOGRAD_H

#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

/* The transformed values of one block's inputs or outputs. */
typedef struct domain {
    size_t at, position_stride, tile_stride;
} domain;

/* A transformed filter: a packed matrix for each position. */
typedef struct filter_domain {
    packing layout;
    size_t position_stride;
} filter_domain;

typedef struct winograd_plan {
    geometry sizes;
    winograd_form form;
    size_t positions, tiles_down, tiles_across, tiles;
    bool shared;
    size_t block; /* the most tiles in one */
    size_t parts; /* of the batch in the backward pass, each with its own sums of gradients */

    filter_domain filter, transposed;
    const float *transformed; /* NULL if the filter is transformed in each call */

    /* Offsets into the scratch memory, which starts with the transformed filter. */
    domain inputs, outputs; /* within a block's memory */
    size_t blocks_at, block_floats, sums_at, sum_floats, bias_at, staging_at, staging_floats;
} winograd_plan;

/* Picks the form, the schedule and the block, and returns their cost, or INFINITY. */
double winograd_choose(const op_site *site, const geometry *sizes, winograd_plan *plan);

/* The floats that winograd_transpose_filter needs for each thread. */
size_t winograd_staging_floats(const winograd_plan *plan);

void winograd_transform_filter(const winograd_plan *plan, const kernel_table *kernels,
                               const float *filter, float *transformed, pool *workers);
/* Puts the transposed, transformed filter at the start of the scratch memory. */
void winograd_transpose_filter(const op_call *call);
/* Adds up the parts' sums and transforms them back into the filter's gradient. */
void winograd_finish_gradient(const op_call *call);

#endif
