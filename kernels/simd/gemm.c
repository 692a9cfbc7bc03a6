/* The GEMM micro-kernel: a tile of C stays in registers while single elements of A meet rows of a
 * panel of B. A is read where it lies, so it needs no packing. */
#include "kernels/simd/simd.h"

/* One panel of a block. */
typedef struct gemm_panel {
    const gemm_block *block;
    const float *b, *bias, *residual;
    float *c;
    size_t last_lanes; /* of the last vector */
    lookahead *soon;
    bool has_ceiling; /* as ReLU6 does, but not ReLU */
} gemm_panel;

typedef struct tile_shape {
    int rows, vectors;
    bool partial; /* the last vector has panel->last_lanes */
} tile_shape;

INLINE size_t lanes_of(const gemm_panel *panel, tile_shape tile, int vector)
{
    return tile.partial && vector == tile.vectors - 1 ? panel->last_lanes % LANES : LANES;
}

/* Loops over the sums of a tile, as row i and vector j. */
#define EACH_SUM(tile)                                                                             \
    UNROLL                                                                                         \
    for (int i = 0; i < (tile).rows; i++)                                                          \
        UNROLL                                                                                     \
    for (int j = 0; j < (tile).vectors; j++)

INLINE void add_tile(const gemm_panel *panel, tile_shape tile, const float *from, size_t stride,
                     vec sums[TILE_ROWS][TILE_VECTORS])
{
    UNROLL
    for (int i = 0; i < tile.rows; i++, from += stride) {
        OPAQUE(from);
        UNROLL
        for (int j = 0; j < tile.vectors; j++)
            sums[i][j] += vec_get(from + (size_t)j * LANES, lanes_of(panel, tile, j));
    }
}

/* Takes up to `lines` cache lines off the list. Returns NULL if it is empty. */
INLINE const float *take_lines(lookahead *list, size_t lines)
{
    if (!list || list->first == list->count)
        return NULL;
    struct lookahead_rows *next = &list->pending[list->first];
    const float *start = next->start + list->done;
    list->done += lines * LINE_FLOATS;
    if (list->done >= next->columns) {
        list->done = 0;
        next->start += next->stride;
        list->first += --next->rows == 0;
    }
    return start;
}

/* One step of depth. One pointer into A serves three rows through scaled addressing. */
INLINE void multiply_step(const gemm_panel *panel, tile_shape tile, const float **a,
                          const float **b, vec sums[TILE_ROWS][TILE_VECTORS])
{
    const gemm_block *block = panel->block;
    vec columns[TILE_VECTORS];
    UNROLL
    for (int j = 0; j < tile.vectors; j++)
        columns[j] = vec_get(*b + (size_t)j * LANES, lanes_of(panel, tile, j));
    EACH_SUM (tile)
        sums[i][j] =
            vec_fma(vec_splat(a[i / 3][(size_t)(i % 3) * block->a_row]), columns[j], sums[i][j]);
    *b += block->b_depth;
    UNROLL
    for (int i = 0; i < tile.rows; i += 3) {
        a[i / 3] += block->a_depth;
        OPAQUE(a[i / 3]);
    }
}

INLINE void multiply_tile(const gemm_panel *panel, size_t row, tile_shape tile)
{
    const gemm_block *block = panel->block;

    const size_t c_row = block->c_row;
    const float *b = panel->b;
    OPAQUE(row);
    float *c = panel->c + row * c_row;

    const float *a[(TILE_ROWS + 2) / 3];
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < tile.rows; i++) {
        if (i % 3 == 0)
            a[i / 3] = block->a + (row + (size_t)i) * block->a_row;
    }
    EACH_SUM (tile)
        sums[i][j] = i ? sums[0][j]
                       : vec_get_or(panel->bias, (size_t)j * LANES, lanes_of(panel, tile, j), 0);

    /* The residual is read last, and its rows lie too far apart for the CPU to foresee. */
    if (panel->residual) {
        EACH_SUM (tile)
            __builtin_prefetch(panel->residual + (row + (size_t)i) * c_row + (size_t)j * LANES, 0,
                               2);
    }

    const size_t pairs = block->depth / 2;
    /* Short tiles are few, so each has to fetch more of a wide panel. Memory then limits them, and
     * it delivers more to four streams, one in each quarter of those lines, than to one. */
    const size_t lines = PANEL > LINE_FLOATS && tile.rows < TILE_ROWS ? 2 : 1;
    const float *soon = take_lines(panel->soon, lines * pairs);
    const ptrdiff_t advance = soon ? LINE_FLOATS : 0;
    ptrdiff_t hop = lines > 1 ? (ptrdiff_t)(pairs / 2) * advance : advance;
    soon = soon ? soon : c;
    for (size_t left = pairs; left; left--) {
        __builtin_prefetch(soon, 0, 2);
        multiply_step(panel, tile, a, &b, sums);
        if (lines > 1)
            __builtin_prefetch(soon + (ptrdiff_t)pairs * advance, 0, 2);
        multiply_step(panel, tile, a, &b, sums);
        soon += hop;
        if (lines > 1)
            hop = advance - hop; /* back to the other quarter, a line further on */
    }
    if (block->depth % 2)
        multiply_step(panel, tile, a, &b, sums);

    if (block->accumulate)
        add_tile(panel, tile, c, c_row, sums);
    if (panel->residual)
        add_tile(panel, tile, panel->residual + row * c_row, c_row, sums);
    if (block->clamp) {
        vec low = vec_splat(block->clamp->low);
        EACH_SUM (tile)
            sums[i][j] = vec_max(low, sums[i][j]);
    }
    if (panel->has_ceiling) {
        vec high = vec_splat(block->clamp->high);
        EACH_SUM (tile)
            sums[i][j] = vec_min(high, sums[i][j]);
    }
    UNROLL
    for (int i = 0; i < tile.rows; i++, c += c_row) {
        OPAQUE(c);
        UNROLL
        for (int j = 0; j < tile.vectors; j++)
            vec_put(c + (size_t)j * LANES, sums[i][j], lanes_of(panel, tile, j));
    }
}

INLINE size_t multiply_tiles(const gemm_panel *panel, size_t row, size_t end, tile_shape tile)
{
    for (; row + (size_t)tile.rows <= end; row += (size_t)tile.rows)
        multiply_tile(panel, row, tile);
    return row;
}

/* A tile needs about two thirds of the full height to keep the FMA units busy. So a few tiles of
 * that height, or of one row more, make up the remainder wherever they can. */
INLINE void multiply_panel(const gemm_panel *panel, int vectors, bool partial)
{
    enum {
        MEDIUM = TILE_ROWS * 2 / 3,
        STEP = TILE_ROWS - MEDIUM
    };
    size_t rows = panel->block->rows, odd_rows = rows % STEP * (MEDIUM + 1);
    if (odd_rows > rows || rows - odd_rows == STEP)
        odd_rows = 0;
    size_t row = multiply_tiles(panel, 0, odd_rows, (tile_shape){MEDIUM + 1, vectors, partial});
    size_t left = (rows - row) % TILE_ROWS, full_end = rows - left;
    if (full_end > row && left < MEDIUM && left + TILE_ROWS >= (size_t)2 * MEDIUM && left > 0)
        full_end -= TILE_ROWS;
    row = multiply_tiles(panel, row, full_end, (tile_shape){TILE_ROWS, vectors, partial});
    row = multiply_tiles(panel, row, rows, (tile_shape){MEDIUM, vectors, partial});
    row = multiply_tiles(panel, row, rows, (tile_shape){3, vectors, partial});
    row = multiply_tiles(panel, row, rows, (tile_shape){2, vectors, partial});
    multiply_tiles(panel, row, rows, (tile_shape){1, vectors, partial});
}

INLINE gemm_panel panel_at(const gemm_block *block, size_t column)
{
    size_t index = column / PANEL, within = column % PANEL;
    size_t c_offset = index * (block->c_panel ? block->c_panel : PANEL) + within;
    return (gemm_panel){
        .block = block,
        .b = block->b + index * (block->b_panel ? block->b_panel : PANEL) + within,
        .bias = block->bias ? block->bias + column : NULL,
        .residual = block->residual ? block->residual + c_offset : NULL,
        .c = block->c + c_offset,
        .last_lanes = block->columns - column,
        .soon = block->soon,
        .has_ceiling = block->clamp && block->clamp->high < INFINITY,
    };
}

static void gemm(const gemm_block *shared_block)
{
    /* Stores to C cannot change a local copy, so its fields stay in registers. */
    const gemm_block block = *shared_block;
    size_t column = 0;
    for (; column + PANEL <= block.columns; column += PANEL) {
        gemm_panel panel = panel_at(&block, column);
        lookahead next_panel;
        if (!panel.soon && block.b_panel && column + PANEL < block.columns) {
            next_panel.first = next_panel.count = next_panel.done = 0;
            lookahead_add(&next_panel, panel.b + block.b_panel, 1, block.depth * PANEL, 0);
            panel.soon = &next_panel;
        }
        multiply_panel(&panel, TILE_VECTORS, false);
    }
    if (LANES > 8 && column + LANES < block.columns) { /* such as 24 channels */
        gemm_panel panel = panel_at(&block, column);
        multiply_panel(&panel, TILE_VECTORS, true);
        return;
    }
    EACH_VECTOR(at, lanes, column, block.columns, {
        gemm_panel panel = panel_at(&block, at);
        multiply_panel(&panel, 1, lanes != LANES);
    });
}

static double burn(size_t rounds, float *sink)
{
    enum {
        CHAINS = TILE_ROWS * TILE_VECTORS
    };
    vec sums[CHAINS], factor = vec_splat(*sink), total = vec_zero();
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vec_splat((float)i);
    for (size_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vec_fma(factor, sums[i], sums[i]);
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    vec_store_part(sink, total * factor, 1);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

void SIMD_NAME(fill_gemm)(kernel_table *table)
{
    table->gemm = gemm;
    table->burn = burn;
}
