/* The cost model that picks a Winograd form, a block size and the slices. Costs are cycles of one
 * core; the constants are fitted to bench/kernels on Zen 3. */
#include "ops/layers/winograd.h"

/* To transform one vector at one position, when its block fits the core's cache and when not. */
static const double TRANSFORM_CYCLES = 2.6, SPILLED_TRANSFORM_CYCLES = 3.4;
/* To move one float of a transformed filter, from the last cache or from beyond it. */
static const double FILTER_CYCLES = 0.3, LARGE_FILTER_CYCLES = 0.6, LARGE_FILTER_FLOATS = 2e6;
/* The share of that which the products do not hide when a later block reads the filter again. */
static const double REREAD_SHARE = 0.3;

static const winograd_form forms[] = {{2, 3}, {4, 3}, {6, 3}, {2, 5}, {4, 5}};
static const size_t blocks[] = {24, 48, 96}; /* tiles */

/* Every input must lie under a tile, and no tile wholly in the padding. */
static bool suits(const sweep *axis, winograd_form form)
{
    return axis->taps == (size_t)form.taps && axis->stride == 1 && axis->dilation == 1 &&
           axis->before < axis->taps;
}

static winograd_plan arrange(const op_site *site, const geometry *sizes, winograd_form form,
                             size_t block, size_t slices)
{
    winograd_plan plan = {.sizes = *sizes, .form = form, .slices = slices};
    plan.positions = (size_t)winograd_span(form) * (size_t)winograd_span(form);
    plan.tiles_down = divide_up(sizes->down.out, (size_t)form.outputs);
    plan.tiles_across = divide_up(sizes->along.out, (size_t)form.outputs);
    plan.tiles = sizes->batch * plan.tiles_down * plan.tiles_across;
    plan.parts = MAX(MIN((size_t)site->compute.threads / slices, sizes->batch), 1);
    plan.block = round_up(MIN(block, MAX(plan.tiles, 1)), site->compute.kernels->tile_rows);
    return plan;
}

/* One pass of the busiest thread, at one position. */
static double pass_cycles(const op_site *site, const winograd_plan *plan, bool backward)
{
    const kernel_table *kernels = site->compute.kernels;
    const geometry *sizes = &plan->sizes;
    size_t from = backward ? sizes->out_channels : sizes->in_channels;
    size_t all = backward ? sizes->in_channels : sizes->out_channels;
    size_t to = MIN(round_up(divide_up(all, plan->slices), kernels->panel), all);
    size_t share =
        backward ? divide_up(sizes->batch, plan->parts) * plan->tiles_down * plan->tiles_across
                 : divide_up(plan->tiles, (size_t)site->compute.threads / plan->slices);
    double tiles = (double)share, block_count = (double)divide_up(share, plan->block);
    /* The backward pass makes the filter's gradient, and the input's if it is needed. */
    double products = backward && site->needs_input_gradient ? 2 : 1;

    double vectors =
        (double)divide_up(from, kernels->lanes) + products * (double)divide_up(to, kernels->lanes);
    bool spills = (double)MIN(share, plan->block) * (double)plan->positions * (double)(from + to) >
                  0.85 * (double)compute_cache_floats(&site->compute);
    double transforms = tiles * vectors * (spills ? SPILLED_TRANSFORM_CYCLES : TRANSFORM_CYCLES);

    double moves = products * (1 + REREAD_SHARE * (block_count - 1));
    if (!conv_constant_filter(site))
        moves += products * 1.5;
    double weights = (double)from * (double)to;
    bool large = (double)from * (double)all * (double)plan->positions > LARGE_FILTER_FLOATS;
    return products * conv_product_cycles(kernels, tiles, (double)from, to) + transforms +
           moves * weights * (large ? LARGE_FILTER_CYCLES : FILTER_CYCLES);
}

static double cycles(const op_site *site, const winograd_plan *plan)
{
    double busiest =
        pass_cycles(site, plan, false) + (site->training ? pass_cycles(site, plan, true) : 0);
    return busiest * (double)plan->positions * site->compute.threads;
}

double winograd_choose(const op_site *site, const geometry *sizes, winograd_plan *plan)
{
    size_t threads = (size_t)site->compute.threads;
    size_t channels =
        site->training ? MIN(sizes->in_channels, sizes->out_channels) : sizes->out_channels;
    size_t most_slices = MIN(threads, divide_up(channels, site->compute.kernels->panel));
    double lowest = INFINITY;
    for (size_t i = 0; sizes->groups == 1 && i < COUNT_OF(forms) * COUNT_OF(blocks); i++) {
        winograd_form form = forms[i / COUNT_OF(blocks)];
        if (!suits(&sizes->down, form) || !suits(&sizes->along, form))
            continue;
        for (size_t slices = 1; slices <= most_slices; slices++) {
            winograd_plan candidate =
                arrange(site, sizes, form, blocks[i % COUNT_OF(blocks)], slices);
            double cost = cycles(site, &candidate);
            if (cost < lowest) {
                lowest = cost;
                *plan = candidate;
            }
        }
    }
    return lowest;
}
