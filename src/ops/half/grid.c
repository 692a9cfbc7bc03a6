/* Lays a convolution out on its grid, costs it, and copies its input there. */
#include "ops/half/grid.h"

#include "ops/layers/conv.h"

#include <string.h>

enum {
    MOST_REACH =
        64, /* of a filter, its padding or its stride; beyond it the grid is mostly empty */
    MOST_RUN_CHANNELS = 48,
    /* Pixels that are a multiple of this apart would share a few sets of the first cache. */
    CROWDED_PIXEL = 256,
    FEWEST_BAND_CELLS = 192,
    /* A band this long hides the reading of a filter, or of its sums, from beyond the cache. */
    AMPLE_BAND_CELLS = 512
};

/* To round a vector, to write one from a product's sums, and to pair or transpose one. */
static const double ROUND_CYCLES = 1.5, WRITE_CYCLES = 3, PAIR_CYCLES = 1.5, TRANSPOSE_CYCLES = 3;
/* To pack a weight, and to read a packed one from beyond the second cache. */
static const double PACK_CYCLES = 0.25, FILTER_CYCLES = 0.2;

static size_t reach_of(const sweep *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

static bool suits(const sweep *axis)
{
    return axis->taps <= MOST_REACH && axis->dilation <= MOST_REACH &&
           reach_of(axis) <= MOST_REACH && axis->stride <= MOST_REACH &&
           axis->before <= MOST_REACH && axis->in > 0 && axis->out > 0;
}

/* Every input has a cell, and what the last output reads past the end of a row is the padding
 * before the next. */
static grid_axis axis_of(const sweep *axis)
{
    size_t read = (axis->out - 1) * axis->stride + reach_of(axis);
    size_t positions = MAX(axis->before + axis->in, read - MIN(read, axis->before));
    return (grid_axis){.cells = MAX(axis->out, divide_up(positions, axis->stride)),
                       .phases = MIN(axis->stride, reach_of(axis)),
                       .halo = (reach_of(axis) - 1) / axis->stride};
}

/* `taps` lie side by side, and a pixel of a shared run is a multiple of `unit` values. */
static grid_operand operand_of(const half_kernels *kernels, size_t channels, size_t taps,
                               size_t unit)
{
    if (taps > 1 && channels <= MOST_RUN_CHANNELS && channels % HALF_LINE) {
        size_t pixel = round_up(channels, unit);
        return (grid_operand){pixel, pixel, taps, round_up(taps * pixel, kernels->depth_unit)};
    }
    size_t width = round_up(channels, kernels->depth_unit);
    return (grid_operand){width, width % CROWDED_PIXEL ? width : width + HALF_LINE, 1, width};
}

static double product_cycles(const op_site *site, double rows, double depth, size_t panels)
{
    const compute *target = &site->compute;
    /* A lone panel leaves the unit waiting for loads, and each tile has sums to start and store. */
    double columns = ((double)panels + (panels % 2 ? 0.5 : 0)) * HALF_PANEL;
    double overhead = 3 * target->half->speed;
    return rows * (depth + overhead) * columns /
           (2 * (double)target->kernels->lanes * target->half->speed);
}

/* The rows that the products take for the outputs of one image. A group may span spare cells. */
static double image_rows(const half_grid *grid, size_t group)
{
    double height = (double)grid->sizes.down.out, pitch = (double)grid->along.cells;
    return MIN(height * (double)round_up(grid->sizes.along.out, group), height * pitch);
}

/* The longest task of the forward pass, times the tasks that a thread takes. */
static double forward_cycles(const op_site *site, const half_grid *grid, size_t bands,
                             size_t slices)
{
    const half_kernels *kernels = site->compute.half;
    double lanes = (double)site->compute.kernels->lanes;
    double lines = (double)divide_up(grid->lines, bands);
    double rows = lines / (double)grid->down.cells * image_rows(grid, kernels->row_group);
    rows += (double)(kernels->row_group - 1) / 2;
    size_t panels = divide_up(grid->sizes.out_channels, HALF_PANEL);
    panels = MIN(round_up(divide_up(panels, slices), 2), panels);
    double depth = (double)grid->run_count * (double)grid->input.run_depth;
    double columns = (double)panels * HALF_PANEL;
    double copied = (lines + (double)grid->down.halo) * (double)grid->along.cells *
                    (double)grid->down.phases * (double)grid->cell;
    double task = product_cycles(site, rows, depth, panels) +
                  (copied * ROUND_CYCLES + rows * columns * WRITE_CYCLES) / lanes;
    /* The products hide most of the filter's reading, unless it takes longer than they do. */
    task = MAX(task, depth * columns * FILTER_CYCLES);
    return task * (double)divide_up(bands * slices, (size_t)site->compute.threads);
}

/* As many lines as leave room in the second cache for the filter and for what is fetched ahead. */
static size_t lines_that_fit(const op_site *site, const half_grid *grid)
{
    uint64_t cache = 2 * compute_second_cache_floats(&site->compute); /* in 16-bit values */
    uint64_t line = (uint64_t)grid->along.cells *
                    (grid->down.phases * grid->cell + (site->training ? grid->gradient.pixel : 0));
    uint64_t filter = (uint64_t)grid->run_count * grid->input.run_depth * grid->sizes.out_channels;
    bool large_filter = filter > cache / 4;
    size_t fewest = divide_up(site->training || large_filter ? AMPLE_BAND_CELLS : FEWEST_BAND_CELLS,
                              grid->along.cells);
    /* With no halo to copy twice, a band does best in the first cache. */
    uint64_t room = grid->down.halo || site->training || large_filter
                        ? cache / 8
                        : compute_first_cache_floats(&site->compute);
    uint64_t lines = MAX(room / line, MIN(fewest, cache / 2 / line));
    return (size_t)MAX(lines, 2 * grid->down.halo + 1);
}

static void divide_work(const op_site *site, half_grid *grid)
{
    /* Without spare cells, bands can be whole blocks of rows. */
    size_t unit = 1, block = site->compute.half->row_block;
    while (unit * grid->along.cells % block)
        unit++;
    size_t fitting = lines_that_fit(site, grid);
    size_t tasks = (size_t)site->compute.threads * layer_grain(site);
    bool whole = grid->along.cells == grid->sizes.along.out && unit <= fitting &&
                 unit * 4 * tasks <= grid->lines;
    grid->line_unit = whole ? unit : 1;
    size_t units = divide_up(grid->lines, grid->line_unit);
    size_t fewest = divide_up(units, divide_up(fitting, grid->line_unit));

    grid->bands = MIN(round_up(fewest, tasks), units);
    grid->slices = 1;
    size_t most_slices = MIN(tasks, divide_up(grid->sizes.out_channels, (size_t)2 * HALF_PANEL));
    for (size_t slices = 2; fewest < tasks && slices <= most_slices; slices++) {
        size_t bands = MIN(MAX(fewest, tasks / slices), units);
        if (forward_cycles(site, grid, bands, slices) <
            forward_cycles(site, grid, grid->bands, grid->slices)) {
            grid->bands = bands;
            grid->slices = slices;
        }
    }
    grid->band_lines = divide_up(units, grid->bands) * grid->line_unit + grid->pooled;
}

bool half_grid_plan(const op_site *site, const geometry *sizes, half_grid *grid)
{
    const half_kernels *kernels = site->compute.half;
    if (!kernels || sizes->groups != 1 || !suits(&sizes->down) || !suits(&sizes->along) ||
        !sizes->batch || !sizes->in_channels || !sizes->out_channels)
        return false;
    *grid = (half_grid){.sizes = *sizes,
                        .down = axis_of(&sizes->down),
                        .along = axis_of(&sizes->along),
                        .pooled = site->fused & FUSE_POOL};
    size_t adjacent = sizes->along.dilation == 1 ? sizes->along.taps : 1;
    grid->input = operand_of(kernels, sizes->in_channels, adjacent, 1);
    grid->gradient =
        operand_of(kernels, sizes->out_channels, sizes->along.stride == 1 ? adjacent : 1, 2);
    grid->cell = grid->along.phases * grid->input.pixel;
    grid->run_count = sizes->down.taps * sizes->along.taps / grid->input.run_taps;
    /* Offsets within the grid and the filter then fit a size_t, and a cell's number 32 bits. */
    double cells = ((double)sizes->batch * (double)grid->down.cells + MOST_REACH) *
                   ((double)grid->along.cells + MOST_REACH);
    double values = (double)grid->down.phases * (double)grid->cell + (double)grid->gradient.pixel;
    double weights = (double)grid->run_count * ((double)grid->input.run_depth + HALF_LINE) *
                     ((double)sizes->out_channels + HALF_LINE);
    if (cells > UINT32_MAX || MAX(cells * values, weights) > (double)(SIZE_MAX / 16))
        return false;
    grid->lines = sizes->batch * grid->down.cells;
    divide_work(site, grid);
    /* A product may read a group of rows, or the pairs of a whole step, past a band's end. */
    size_t plane_cells =
        (grid->band_lines + grid->down.halo) * grid->along.cells + grid->along.halo + HALF_LINE;
    grid->plane = half_odd_stride(plane_cells * grid->cell + HALF_LINE);
    return true;
}

static double backward_cycles(const op_site *site, const half_grid *grid)
{
    const geometry *sizes = &grid->sizes;
    size_t group = site->compute.half->row_group;
    double lanes = (double)site->compute.kernels->lanes;
    double cells =
        (double)grid->lines * (double)grid->along.cells + (double)grid->bands * HALF_PANEL;
    double inputs = cells * (double)grid->down.phases * (double)grid->cell / lanes;
    double gradients = cells * (double)grid->gradient.width / lanes;
    size_t panels =
        grid->run_count * divide_up(grid->input.run_taps * sizes->in_channels, HALF_PANEL);
    double cycles =
        product_cycles(site, (double)round_up(sizes->out_channels, group), cells, panels) +
        inputs * (ROUND_CYCLES + PAIR_CYCLES) +
        gradients * (ROUND_CYCLES * (double)grid->slices + TRANSPOSE_CYCLES);
    if (!site->needs_input_gradient)
        return cycles;
    double depth = (double)(sizes->down.taps * sizes->along.taps) /
                   (double)grid->gradient.run_taps * (double)grid->gradient.run_depth;
    return cycles + inputs * WRITE_CYCLES +
           product_cycles(site, (double)sizes->batch * image_rows(grid, group), depth,
                          divide_up(sizes->in_channels, HALF_PANEL));
}

double half_grid_cycles(const op_site *site, const half_grid *grid)
{
    double cycles = forward_cycles(site, grid, grid->bands, grid->slices);
    /* The other algorithms' estimates do not count the threads that a small layer leaves idle. */
    cycles *= (double)MIN((size_t)site->compute.threads, grid->bands * grid->slices);
    if (!conv_constant_filter(site))
        cycles += conv_passes(site) * PACK_CYCLES * (double)shape_elements(&site->inputs[1]->shape);
    return half_is_training(site) ? cycles + backward_cycles(site, grid) : cycles;
}

/* A band does not start between the two rows of a pool. */
static size_t band_start(const half_grid *grid, size_t band)
{
    if (band >= grid->bands)
        return grid->lines;
    size_t line = span_shard(grid->lines, grid->line_unit, band, grid->bands).begin;
    return line + (grid->pooled ? line % grid->down.cells % 2 : 0);
}

span half_grid_band(const half_grid *grid, size_t band)
{
    return (span){band_start(grid, band), band_start(grid, band + 1)};
}

span half_grid_inside(const sweep *axis, size_t phase)
{
    size_t end = axis->before + axis->in;
    return (span){divide_up(axis->before - MIN(axis->before, phase), axis->stride),
                  divide_up(end - MIN(end, phase), axis->stride)};
}

size_t half_grid_run(const half_grid *grid, size_t run)
{
    const sweep *down = &grid->sizes.down, *along = &grid->sizes.along;
    size_t tap = run * grid->input.run_taps;
    size_t row = tap / along->taps * down->dilation, column = tap % along->taps * along->dilation;
    return row % down->stride * grid->plane +
           (row / down->stride * grid->along.cells + column / along->stride) * grid->cell +
           column % along->stride * grid->input.pixel;
}

static void clear(uint16_t *values, size_t count)
{
    if (count)
        memset(values, 0, count * sizeof *values);
}

/* A line of a filter that is narrower than its stride, and so leaves some pixels out. */
static void copy_sparse_line(const half_grid *grid, const half_kernels *kernels, const affine *map,
                             const float *row, uint16_t *line)
{
    const sweep *along = &grid->sizes.along;
    size_t channels = grid->sizes.in_channels;
    size_t whole_from = half_grid_inside(along, 0).begin;
    size_t whole_to = half_grid_inside(along, grid->along.phases - 1).end;
    clear(line, whole_from * grid->cell);
    clear(line + whole_to * grid->cell, (grid->along.cells - whole_to) * grid->cell);
    for (size_t phase = 0; phase < grid->along.phases; phase++) {
        span cells = half_grid_inside(along, phase);
        if (cells.begin == cells.end)
            continue;
        size_t first = cells.begin * along->stride + phase - along->before;
        kernels->narrow(&(half_source){row + first * channels, along->stride * channels,
                                       cells.end - cells.begin, channels, map},
                        line + cells.begin * grid->cell + phase * grid->input.pixel, grid->cell,
                        grid->input.width);
    }
}

static void copy_line(const half_grid *grid, const half_kernels *kernels, const affine *map,
                      const float *row, uint16_t *line)
{
    const sweep *along = &grid->sizes.along;
    size_t channels = grid->sizes.in_channels, pixel = grid->input.pixel;
    size_t begin = along->before * pixel, count = along->in * pixel;
    clear(line, begin);
    if (pixel == channels && !map)
        kernels->narrow(&(half_source){row, 0, 1, count}, line + begin, 0, count);
    else
        kernels->narrow(&(half_source){row, channels, along->in, channels, map}, line + begin,
                        pixel, grid->input.width);
    clear(line + begin + count, grid->along.cells * grid->cell - begin - count);
}

void half_grid_copy_input(const half_grid *grid, const op_call *call, span lines,
                          size_t spare_cells, uint16_t *copy)
{
    const geometry *sizes = &grid->sizes;
    const half_kernels *kernels = call->site->compute.half;
    const float *x = call->inputs[0];
    const affine norm = call->norm_before ? batch_norm_map(call->norm_before) : (affine){0};
    const affine *map = call->norm_before ? &norm : NULL;
    size_t line_values = grid->along.cells * grid->cell;
    size_t row_floats = sizes->along.in * sizes->in_channels;
    size_t count = lines.end - lines.begin + grid->down.halo;
    size_t image = lines.begin / grid->down.cells, cell = lines.begin % grid->down.cells;
    for (size_t i = 0; i < count; i++) {
        for (size_t phase = 0; phase < grid->down.phases; phase++) {
            uint16_t *line = copy + phase * grid->plane + i * line_values;
            size_t row = cell * sizes->down.stride + phase - sizes->down.before;
            if (image >= sizes->batch || row >= sizes->down.in)
                clear(line, line_values);
            else
                (grid->along.phases < sizes->along.stride ? copy_sparse_line : copy_line)(
                    grid, kernels, map, x + (image * sizes->down.in + row) * row_floats, line);
        }
        if (++cell == grid->down.cells) {
            cell = 0;
            image++;
        }
    }
    for (size_t phase = 0; phase < grid->down.phases; phase++)
        clear(copy + phase * grid->plane + count * line_values,
              (grid->along.halo + spare_cells) * grid->cell + HALF_LINE);
}

/* The first row of the batch that lies under a line or after it. */
static size_t input_row(const half_grid *grid, size_t line)
{
    const sweep *down = &grid->sizes.down;
    line = MIN(line, grid->lines);
    size_t position = line % grid->down.cells * down->stride;
    return line / grid->down.cells * down->in +
           MIN(position - MIN(position, down->before), down->in);
}

span half_grid_input_pixels(const half_grid *grid, span lines)
{
    size_t width = grid->sizes.along.in;
    return (span){input_row(grid, lines.begin) * width, input_row(grid, lines.end) * width};
}

half_soon half_grid_input_under(const half_grid *grid, const float *x, span lines)
{
    size_t halo = grid->down.halo, channels = grid->sizes.in_channels;
    span pixels = half_grid_input_pixels(grid, (span){lines.begin + halo, lines.end + halo});
    return (half_soon){x + pixels.begin * channels,
                       (pixels.end - pixels.begin) * channels * sizeof *x};
}

size_t half_grid_result_pixel(const half_grid *grid, const conv_result *result, size_t line)
{
    size_t height = grid->pooled ? result->pooled_height : result->height;
    size_t width = grid->pooled ? result->pooled_width : result->width;
    size_t row = MIN(line % grid->down.cells >> grid->pooled, height);
    return (line / grid->down.cells * height + row) * width;
}
