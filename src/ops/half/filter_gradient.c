/* Makes the operands of a filter's gradient, multiplies them, and puts the sums in place. */
#include "ops/half/filter_gradient.h"

#include "ops/half/band.h"

enum {
    MOST_DEPTH = 640 /* at which two groups of rows of A still stay in the first cache */
};

/* The values of a plane of the input's copy that the first half of `cells` reads. */
static size_t paired_values(const half_grid *grid, size_t cells)
{
    size_t halo = grid->down.halo * grid->along.cells + grid->along.halo;
    return round_up((cells / 2 + halo) * grid->cell, HALF_PANEL) + HALF_PANEL;
}

bool filter_gradient_plan(const op_site *site, const half_grid *grid, filter_gradient *plan,
                          region *memory, cnn_error *error)
{
    size_t run_rows = grid->input.run_taps * grid->sizes.in_channels;
    size_t cells = filter_gradient_cells(grid, (span){0, grid->band_lines});
    *plan = (filter_gradient){.grid = grid,
                              .target = &site->compute,
                              .panels = grid->run_count * divide_up(run_rows, HALF_PANEL),
                              .transposed_row = half_odd_stride(cells),
                              .paired_plane = half_odd_stride(2 * paired_values(grid, cells))};
    plan->paired_at = round_up(grid->sizes.out_channels, HALF_PANEL) * plan->transposed_row;
    plan->operand_values = plan->paired_at + grid->down.phases * plan->paired_plane;
    size_t *offsets = region_new(memory, plan->panels, sizeof *offsets, error);
    span *rows = offsets ? region_new(memory, plan->panels, sizeof *rows, error) : NULL;
    if (!rows)
        return false;
    plan->offsets = offsets;
    plan->filter_rows = rows;
    /* All the taps of two panels of channels come together, since they read the same lines. */
    for (size_t pair = 0; pair < run_rows; pair += (size_t)2 * HALF_PANEL)
        for (size_t run = 0; run < grid->run_count; run++) {
            size_t start = half_grid_run(grid, run);
            size_t end = MIN(pair + (size_t)2 * HALF_PANEL, run_rows);
            for (size_t first = pair; first < end; first += HALF_PANEL) {
                *offsets++ =
                    start / grid->plane * plan->paired_plane + 2 * (start % grid->plane + first);
                *rows++ =
                    (span){run * run_rows + first, run * run_rows + MIN(first + HALF_PANEL, end)};
            }
        }
    return true;
}

void filter_gradient_transpose(const filter_gradient *plan, span lines, const uint16_t *gradient,
                               uint16_t *operands)
{
    const half_grid *grid = plan->grid;
    plan->target->half->transpose_pairs(
        gradient, grid->gradient.pixel, filter_gradient_cells(grid, lines) / 2,
        round_up(grid->sizes.out_channels, HALF_PANEL), operands, plan->transposed_row);
}

void filter_gradient_pair(const filter_gradient *plan, span lines, const op_call *call,
                          uint16_t *spare, uint16_t *operands)
{
    const half_grid *grid = plan->grid;
    size_t cells = filter_gradient_cells(grid, lines);
    half_grid_copy_input(grid, call, lines, cells - (lines.end - lines.begin) * grid->along.cells,
                         spare);
    for (size_t phase = 0; phase < grid->down.phases; phase++, spare += grid->plane)
        plan->target->half->interleave(spare, spare + cells / 2 * grid->cell,
                                       paired_values(grid, cells),
                                       operands + plan->paired_at + phase * plan->paired_plane);
}

void filter_gradient_sum(const filter_gradient *plan, span lines, const uint16_t *operands,
                         const filter_sums *sums, bool accumulate, const half_soon soon[2])
{
    const half_kernels *kernels = plan->target->half;
    size_t cells = filter_gradient_cells(plan->grid, lines);
    size_t slabs = MAX(divide_up(cells, MOST_DEPTH), 1);
    for (size_t slab = 0; slab < slabs; slab++) {
        span depth = span_shard(cells, HALF_LINE, slab, slabs);
        kernels->product(&(half_product){
            .groups = half_groups(kernels, sums->channels.end - sums->channels.begin),
            .a = operands + sums->channels.begin * plan->transposed_row + depth.begin,
            .a_row = plan->transposed_row,
            .run_count = 1,
            .run_depth = depth.end - depth.begin,
            .b = operands + plan->paired_at + depth.begin * plan->grid->cell,
            .panels = sums->panels.end - sums->panels.begin,
            .panel_offsets = plan->offsets + sums->panels.begin,
            .b_pair = 2 * plan->grid->cell,
            .c = sums->values,
            .c_row = sums->stride,
            .accumulate = accumulate || slab > 0,
            .soon = {half_soon_share(soon[0], slab, slabs),
                     half_soon_share(soon[1], slab, slabs)}});
    }
}

void filter_gradient_reads(const filter_gradient *plan, const uint16_t *operands,
                           const filter_sums *sums, half_soon soon[2])
{
    const half_grid *grid = plan->grid;
    size_t channels = sums->channels.end - sums->channels.begin;
    soon[0] = (half_soon){operands + sums->channels.begin * plan->transposed_row,
                          channels * plan->transposed_row * sizeof *operands};
    /* The panels' input channels, in every pixel of the first plane. */
    size_t pixel = 2 * grid->input.pixel, pixels = plan->paired_plane / pixel;
    size_t run_rows = grid->input.run_taps * grid->sizes.in_channels;
    size_t first = plan->filter_rows[sums->panels.begin].begin % run_rows / HALF_LINE * HALF_LINE;
    size_t end =
        round_up((plan->filter_rows[sums->panels.end - 1].end - 1) % run_rows + 1, HALF_LINE);
    size_t row_bytes = MIN(2 * (end - first), pixel) * sizeof *operands;
    bool whole = row_bytes == pixel * sizeof *operands || grid->input.run_taps > 1;
    soon[1] = (half_soon){operands + plan->paired_at + (whole ? 0 : 2 * first), pixels * row_bytes,
                          row_bytes, whole ? 0 : pixel * sizeof *operands};
}

/* A transposition writes to too many rows at once for the CPU to fetch them ahead by itself. */
static void fetch_rows(const float *gradient, size_t out, span rows, span channels)
{
    for (size_t row = rows.begin; row < rows.end; row++)
        for (size_t channel = channels.begin; channel < channels.end; channel += LINE_FLOATS)
            __builtin_prefetch(gradient + row * out + channel, 1, 2);
}

void filter_gradient_store(const filter_gradient *plan, const filter_sums *sums, float *gradient)
{
    size_t out = plan->grid->sizes.out_channels;
    for (size_t panel = sums->panels.begin; panel < sums->panels.end; panel++) {
        span rows = plan->filter_rows[panel];
        fetch_rows(gradient, out, rows, sums->channels);
        plan->target->kernels->transpose(sums->values + (panel - sums->panels.begin) * HALF_PANEL,
                                         sums->stride, sums->channels.end - sums->channels.begin,
                                         rows.end - rows.begin,
                                         gradient + rows.begin * out + sums->channels.begin, out);
    }
}
