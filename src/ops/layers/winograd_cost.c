/* The cost model that picks a Winograd form, a schedule and a block size. Costs are cycles of one
 * core; the constants are fitted to bench/kernels on Zen 3. */
#include "ops/layers/winograd.h"

#include <stdlib.h>

enum {
    PRIVATE_BLOCK_FLOATS = 100000,
    SHARED_BLOCK_FLOATS = 1000000
};
enum {
    FEWEST_TILES = 24,
    MOST_TILES = 96,
    MOST_SHARED_TILES = 192
};

static const double TRANSFORM_CYCLES = 2.6; /* for one vector at one position */
static const double SPILL_CYCLES = 1.0;     /* more, when the block leaves the core's cache */
static const double SHARE_CYCLES = 1.0;     /* more again, when it passes between cores */
/* To move one float of a transformed filter, from the last cache or from beyond it. */
static const double FILTER_CYCLES = 0.25, LARGE_FILTER_CYCLES = 0.6, LARGE_FILTER_FLOATS = 2e6;

static const winograd_form forms[] = {{2, 3}, {4, 3}, {6, 3}, {2, 5}, {4, 5}};

/* Every input must lie under a tile, and no tile wholly in the padding. */
static bool suits(const sweep *axis, winograd_form form)
{
    return axis->taps == (size_t)form.taps && axis->stride == 1 && axis->dilation == 1 &&
           axis->before < axis->taps;
}

static winograd_plan arrange(const op_site *site, const geometry *sizes, winograd_form form,
                             bool shared)
{
    winograd_plan plan = {.sizes = *sizes, .form = form, .shared = shared};
    plan.positions = (size_t)winograd_span(form) * (size_t)winograd_span(form);
    plan.tiles_down = divide_up(sizes->down.out, (size_t)form.outputs);
    plan.tiles_across = divide_up(sizes->along.out, (size_t)form.outputs);
    plan.tiles = sizes->batch * plan.tiles_down * plan.tiles_across;
    plan.parts = shared ? 1 : MAX(MIN((size_t)site->compute.threads, sizes->batch), 1);

    size_t tile_rows = site->compute.kernels->tile_rows;
    size_t room = shared ? SHARED_BLOCK_FLOATS : PRIVATE_BLOCK_FLOATS;
    size_t block = room / plan.positions / (sizes->in_channels + sizes->out_channels);
    block = shared ? MIN(MAX(block, MOST_TILES), MOST_SHARED_TILES)
                   : MIN(MAX(block, FEWEST_TILES), MOST_TILES);
    if (getenv("WB"))
        block = (size_t)atoi(getenv("WB"));
    plan.block = round_up(MIN(block, MAX(plan.tiles, 1)), tile_rows);
    return plan;
}

static double cycles(const op_site *site, const winograd_plan *plan)
{
    const kernel_table *kernels = site->compute.kernels;
    const geometry *sizes = &plan->sizes;
    size_t threads = (size_t)site->compute.threads;
    double passes = conv_passes(site), tiles = (double)plan->tiles;
    double in = (double)divide_up(sizes->in_channels, kernels->lanes);
    double out = (double)divide_up(sizes->out_channels, kernels->lanes);

    double products = passes * conv_product_cycles(kernels, tiles, (double)sizes->in_channels,
                                                   sizes->out_channels);
    bool spills =
        (double)plan->block * (double)plan->positions * (in + out) * (double)kernels->lanes >
        1.5 * PRIVATE_BLOCK_FLOATS;
    double transforms = tiles * (passes * in + (site->training ? 2 : 1) * out) *
                        (TRANSFORM_CYCLES + (spills ? SPILL_CYCLES : 0) +
                         (plan->shared && threads > 1 ? SHARE_CYCLES : 0));

    /* The filter is read for each block, mostly in the shadow of the products, except that each
     * thread waits for its first reading. In training it is also written twice, and each part's
     * sums are written and read. */
    double readers = plan->shared ? 1 : (double)threads;
    double moves = passes * (readers + 0.4 * tiles / (double)plan->block);
    if (!conv_constant_filter(site))
        moves += site->training ? 3 + 2 * (double)plan->parts : 1.5;
    double weights = (double)sizes->in_channels * (double)sizes->out_channels;
    bool large = weights * (double)plan->positions > LARGE_FILTER_FLOATS;
    double filter = moves * weights * (large ? LARGE_FILTER_CYCLES : FILTER_CYCLES);

    /* The time is that of the busiest thread. */
    size_t pieces = site->training ? sizes->batch : divide_up(plan->tiles, kernels->tile_rows);
    pieces = MAX(plan->shared ? plan->positions : pieces, 1);
    double imbalance = (double)round_up(pieces, threads) / (double)pieces;
    return (double)plan->positions * (products + transforms + filter) * imbalance;
}

double winograd_choose(const op_site *site, const geometry *sizes, winograd_plan *plan)
{
    double lowest = INFINITY;
    for (size_t i = 0; sizes->groups == 1 && i < 2 * COUNT_OF(forms); i++) {
        if (!suits(&sizes->down, forms[i / 2]) || !suits(&sizes->along, forms[i / 2]))
            continue;
        if (getenv("WF") && atoi(getenv("WF")) != forms[i / 2].outputs &&
            !(forms[i / 2].taps == 5 && forms[i / 2].outputs == 4 && atoi(getenv("WF")) == 6))
            continue;
        if (getenv("WS") && atoi(getenv("WS")) != (int)(i % 2))
            continue;
        winograd_plan candidate = arrange(site, sizes, forms[i / 2], i % 2);
        double cost = cycles(site, &candidate);
        if (cost < lowest) {
            lowest = cost;
            *plan = candidate;
        }
    }
    return lowest;
}
