/* How a convolution with 16-bit products lays out its operands and divides its work.
 *
 * The images of a batch are one flat grid of *cells*, with a cell for each output pixel and a few
 * more at the end of each row and of each image. A row of the grid is a *line*. The 16-bit copy of
 * the input has the same cells: each holds the pixels of one stride along the row, and there is a
 * plane for each row of one stride down. The spare cells hold the padding, which neighbouring rows
 * and images share. Each tap of the filter is then the same distance from every output, so a
 * product reads its rows straight from the copy, and no patch is ever gathered.
 *
 * A task takes a *band* of lines, and where bands are few, a *slice* of the channels. */
#ifndef OPS_HALF_GRID_H
#define OPS_HALF_GRID_H

#include "kernels/half/half.h"
#include "ops/layers/geometry.h"

typedef struct grid_axis {
    size_t cells;  /* of one image */
    size_t phases; /* the first positions of a stride, as far as the filter reads them */
    size_t halo;   /* the cells by which the last tap lies beyond the first */
} grid_axis;

/* A 16-bit copy of the input, or of the output's gradient. */
typedef struct grid_operand {
    size_t width, pixel; /* the values that are set in a pixel, and the distance to the next */
    /* With few channels, the taps of a filter row are one run of a product's depth. */
    size_t run_taps, run_depth;
} grid_operand;

typedef struct half_grid {
    geometry sizes;
    grid_axis down, along;
    size_t lines;
    grid_operand input, gradient;
    size_t cell;      /* values of the input's copy */
    size_t run_count; /* of the forward product */
    size_t bands, slices;
    size_t line_unit;  /* bands start at multiples of this */
    size_t band_lines; /* at most */
    size_t plane;      /* between the planes of a band's copy of the input */
    bool pooled;
} half_grid;

/* Always false in the inference-only library, which lets the compiler drop the backward plans. */
static inline bool half_is_training(const op_site *site)
{
#ifdef CNN_INFERENCE_ONLY
    return false && site;
#else
    return site->training;
#endif
}

/* False for a layer that the grid does not suit. */
bool half_grid_plan(const op_site *site, const geometry *sizes, half_grid *grid);

/* The cycles of one core over all passes, as conv_estimate counts them. */
double half_grid_cycles(const op_site *site, const half_grid *grid);

/* The lines of a band; none for a band past the last. */
span half_grid_band(const half_grid *grid, size_t band);

/* The cells of an axis whose input at one position of the stride lies on the image. */
span half_grid_inside(const sweep *axis, size_t phase);

/* Where the taps of a run of the forward product start in the input's copy. */
size_t half_grid_run(const half_grid *grid, size_t run);

/* Copies the call's input under some lines into `copy`, through any batch norm before it, and
 * clears `spare_cells` more in each plane. */
void half_grid_copy_input(const half_grid *grid, const op_call *call, span lines,
                          size_t spare_cells, uint16_t *copy);

/* The pixels of the input that lie in the cells of some lines, numbered through the batch. */
span half_grid_input_pixels(const half_grid *grid, span lines);

/* The pixel at which a line's results start, or for a line that has none, the next results. */
size_t half_grid_result_pixel(const half_grid *grid, const conv_result *result, size_t line);

/* The part of the input that some lines read first. */
half_soon half_grid_input_under(const half_grid *grid, const float *x, span lines);

/* The channels of a slice, in whole pairs of panels. */
static inline span half_grid_slice(const half_grid *grid, size_t channels, size_t slice)
{
    return span_shard(channels, (size_t)2 * HALF_PANEL, slice, grid->slices);
}

/* A stride of at least `count` values that is an odd number of cache lines. */
static inline size_t half_odd_stride(size_t count)
{
    return (divide_up(count, HALF_LINE) | 1) * HALF_LINE;
}

#endif
