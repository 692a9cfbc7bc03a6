/* The plan of a Winograd convolution, and the transforms of its filter.
 *
 * Each of the span x span positions is a matrix product of its own: tiles x in by in x out. A
 * thread takes a block of tiles all the way from the input transform to the output transform,
 * because passing transformed values between cores costs more than making them twice. Threads
 * divide the tiles, and where the filter is large beside the image also the channels that a pass
 * writes, so that each reads only its slice of the filter.
 *
 * In training, each of those threads also sums a gradient of the whole filter. With many threads
 * and few tiles that outweighs the products, so a *staged* plan keeps all tiles in one shared
 * block instead. Threads divide the tiles for a transform, and the positions for the products. */
#ifndef OPS_LAYERS_WINOGRAD_H
#define OPS_LAYERS_WINOGRAD_H

#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

/* The transformed values of one block's inputs or outputs. */
typedef struct domain {
    size_t at, position_stride, tile_stride;
} domain;

/* The forward pass goes from inputs to outputs, and the backward pass the other way. */
typedef struct winograd_pass {
    size_t depth;   /* the channels that it starts from */
    packing filter; /* at each position; transposed in the backward pass, and in pairs if rounded */
    size_t position_stride, piece_rows;
    domain from, to; /* within a thread's block; `to` holds one slice */
} winograd_pass;

typedef struct winograd_plan {
    geometry sizes;
    winograd_form form;
    bool rounded; /* the products are those of ops/half/pairs.h */
    bool staged;
    size_t positions, tiles_down, tiles_across, tiles;
    size_t block;       /* the most tiles in one */
    size_t slices;      /* of the channels */
    size_t shares;      /* of the tiles: with the slices, they make as many tasks for each thread */
    size_t parts;       /* of the batch in the backward pass, each with its own sums of gradients */
    size_t stage_parts; /* if staged: of the rows of tiles, each with its own sums of the bias */

    winograd_pass forward, backward;
    winograd_pass sums;       /* the layout of the filter's gradient, which is never in pairs */
    size_t domain_floats;     /* of the larger pass's two domains */
    size_t pairs_at;          /* within a thread's block */
    const float *transformed; /* NULL if the filter is transformed in each call */

    /* Offsets into the scratch memory, which starts with the transformed filter. */
    size_t shared_at, blocks_at, block_floats, sums_at, sum_floats, biases_at, bias_floats,
        tap_buffer_at, tap_buffer_floats;
} winograd_plan;

/* Picks the form, the block, the slices and the tasks for a thread. */
conv_estimate winograd_estimate(const op_site *site, const geometry *sizes);
/* A plan with the fields up to `parts`. */
winograd_plan winograd_arrange(const op_site *site, const geometry *sizes,
                               const conv_estimate *chosen);

/* The floats that winograd_transpose_piece needs for each thread. */
size_t winograd_tap_buffer_floats(const winograd_plan *plan);

/* The filter is transformed in pieces, which are independent tasks. */
size_t winograd_piece_rows(const winograd_pass *pass, size_t threads);
size_t winograd_filter_pieces(const winograd_pass *pass);
void winograd_transform_piece(const winograd_plan *plan, const compute *target, const float *filter,
                              float *transformed, size_t index);
/* Puts a piece of the transposed, transformed filter at the start of the scratch memory. */
void winograd_transpose_piece(const op_call *call, size_t index, int thread);
/* Adds up the parts' sums and transforms them back into the filter's gradient. */
void winograd_finish_gradient(const op_call *call);

#endif
