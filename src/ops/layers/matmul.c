/* Packing and cache blocking around the GEMM micro-kernel. */
#include "ops/layers/matmul.h"

enum {
    MOST_TILES = 16
};

packing packing_of(const kernel_table *kernels, size_t depth, size_t columns)
{
    size_t width = kernels->panel ? kernels->panel : MAX(columns, 1);
    size_t panels = divide_up(columns, width);
    return (packing){.depth = depth,
                     .columns = columns,
                     .width = width,
                     .panels = panels,
                     .panel_stride = kernels->panel ? depth * width : 0,
                     .floats = panels * depth * width};
}

static size_t panel_columns(const packing *layout, size_t panel)
{
    return MIN(layout->width, layout->columns - panel * layout->width);
}

void pack_panels(const kernel_table *kernels, const packing *layout, span panels, const float *from,
                 size_t from_row, float *to)
{
    /* A few rows at a time, so that the source is read as that many plain streams. */
    const size_t streams = 8;
    for (size_t row = 0; row < layout->depth; row += streams)
        for (size_t panel = panels.begin; panel < panels.end; panel++)
            kernels->copy(from + row * from_row + panel * layout->width, from_row,
                          MIN(streams, layout->depth - row), panel_columns(layout, panel),
                          to + panel * layout->panel_stride + row * layout->width, layout->width);
}

void pack_transposed(const kernel_table *kernels, const packing *layout, span panels,
                     const float *from, size_t from_row, float *to)
{
    for (size_t panel = panels.begin; panel < panels.end; panel++)
        kernels->transpose(from + panel * layout->width * from_row, from_row,
                           panel_columns(layout, panel), layout->depth,
                           to + panel * layout->panel_stride, layout->width);
}

/* A panel of B stays in the first cache while a block of A streams past it from the second. */
void matmul_by(void (*gemm)(const gemm_block *), const compute *target, const gemm_block *product)
{
    const kernel_table *kernels = target->kernels;
    size_t panel_floats = compute_first_cache_floats(target) / 2;
    bool one_block = product->depth * kernels->panel <= panel_floats &&
                     product->rows <= MOST_TILES * kernels->tile_rows;
    if (!kernels->panel || one_block) {
        gemm(product);
        return;
    }
    size_t slices = MAX(divide_up(product->depth, panel_floats / kernels->panel), 1);
    size_t slice_depth = MAX(divide_up(product->depth, slices), 1);
    size_t block_floats = compute_second_cache_floats(target) / 4;
    size_t tiles = MIN(block_floats / slice_depth / kernels->tile_rows, MOST_TILES);
    size_t bands = divide_up(product->rows, tiles * kernels->tile_rows);
    for (size_t band = 0; band < bands; band++) {
        span rows = span_shard(product->rows, kernels->tile_rows, band, bands);
        for (size_t slice = 0; slice < slices; slice++) {
            span depth = span_shard(product->depth, 1, slice, slices);
            bool last = slice + 1 == slices;
            gemm_block block = *product;
            block.rows = rows.end - rows.begin;
            block.depth = depth.end - depth.begin;
            block.a += rows.begin * block.a_row + depth.begin * block.a_depth;
            block.b += depth.begin * block.b_depth;
            block.c += rows.begin * block.c_row;
            block.accumulate |= slice > 0;
            block.bias = last ? block.bias : NULL;
            block.clamp = last ? block.clamp : NULL;
            block.residual =
                last && block.residual ? block.residual + rows.begin * block.c_row : NULL;
            gemm(&block);
        }
    }
}

void matmul_in_slabs(const compute *target, const gemm_block *product, size_t slab_depth,
                     float *packed)
{
    const kernel_table *kernels = target->kernels;
    if (!kernels->panel) {
        kernels->gemm(product);
        return;
    }
    for (size_t k = 0; k < product->depth; k += slab_depth) {
        packing layout = packing_of(kernels, MIN(slab_depth, product->depth - k), product->columns);
        pack_panels(kernels, &layout, all_panels(&layout), product->b + k * product->b_depth,
                    product->b_depth, packed);
        lookahead soon = {0};
        size_t next = k + layout.depth;
        lookahead_add(&soon, product->b + next * product->b_depth,
                      MIN(slab_depth, product->depth - next), product->columns, product->b_depth);
        gemm_block slab = *product;
        slab.a += k * slab.a_depth;
        slab.accumulate |= k > 0;
        slab.soon = &soon;
        use_packed(&slab, &layout, packed);
        matmul(target, &slab);
    }
}
