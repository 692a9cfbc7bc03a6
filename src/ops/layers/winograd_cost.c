/* The cost model that picks a Winograd form, a block size and the tasks. Costs are cycles of one
 * core; the constants are fitted to bench/kernels on Zen 3. */
#include "ops/half/pairs.h"
#include "ops/layers/winograd.h"

/* To transform one vector at one position, when its block fits the core's cache and when not. */
static const double TRANSFORM_CYCLES = 2.6, SPILLED_TRANSFORM_CYCLES = 3.4;
/* To move one float of a transformed filter, from the last cache or from beyond it. */
static const double FILTER_CYCLES = 0.3, LARGE_FILTER_CYCLES = 0.6, LARGE_FILTER_FLOATS = 2e6;
/* The fraction of that which the products do not hide when a later block reads the filter again. */
static const double REREAD_FRACTION = 0.3;
/* A filter that is only read is fetched during the products, which hides this much of either. */
static const double FETCHED_AHEAD = 0.85;

/* To transform a vector that another core writes or reads, fitted on two cores of Zen 5, and an
 * assumption for two barriers. */
static const double SHARED_TRANSFORM_CYCLES = 6, BARRIER_CYCLES = 12000;

/* A staged pass moves its filter this often for each product, and a rounded filter costs this
 * fraction of that. Its transformed tiles stay in the last cache up to this many floats. */
static const double STAGED_MOVES = 2.5, ROUNDED_FRACTION = 0.6, SHARED_CACHE_FLOATS = 6e6;

static const winograd_form forms[] = {{2, 3}, {4, 3}, {6, 3}, {2, 5}, {4, 5}};
static const size_t blocks[] = {24, 48, 96}; /* tiles */

/* Every input must lie under a tile, and no tile wholly in the padding. */
static bool suits(const sweep *axis, winograd_form form)
{
    return axis->taps == (size_t)form.taps && axis->stride == 1 && axis->dilation == 1 &&
           axis->before < axis->taps;
}

winograd_plan winograd_arrange(const op_site *site, const geometry *sizes,
                               const conv_estimate *chosen)
{
    winograd_form form = chosen->form;
    winograd_plan plan = {.sizes = *sizes,
                          .form = form,
                          .rounded = chosen->rounded,
                          .staged = chosen->staged,
                          .slices = chosen->slices};
    plan.positions = (size_t)winograd_span(form) * (size_t)winograd_span(form);
    plan.tiles_down = divide_up(sizes->down.out, (size_t)form.outputs);
    plan.tiles_across = divide_up(sizes->along.out, (size_t)form.outputs);
    plan.tiles = sizes->batch * plan.tiles_down * plan.tiles_across;
    plan.shares = (size_t)site->compute.threads * chosen->grain / (plan.staged ? 1 : plan.slices);
    plan.parts = MAX(MIN(plan.shares, sizes->batch), 1);
    plan.stage_parts = plan.staged ? MIN(plan.shares, sizes->batch * plan.tiles_down) : 0;
    plan.block = round_up(MIN(chosen->block, MAX(plan.tiles, 1)), site->compute.kernels->tile_rows);
    return plan;
}

/* A pass goes from `from` channels to `all`, of which a slice has `to`. */
typedef struct pass_sizes {
    size_t from, all, to;
    double products;      /* backward: the filter's gradient, and the input's if it is needed */
    double depth;         /* that float32 products of the same time would have */
    double filter_cycles; /* to move one float of the transformed filter */
} pass_sizes;

static pass_sizes sizes_of_pass(const op_site *site, const winograd_plan *plan, bool backward)
{
    size_t from = backward ? plan->sizes.out_channels : plan->sizes.in_channels;
    size_t all = backward ? plan->sizes.in_channels : plan->sizes.out_channels;
    bool large = (double)from * (double)all * (double)plan->positions > LARGE_FILTER_FLOATS;
    return (pass_sizes){
        .from = from,
        .all = all,
        .to = MIN(round_up(divide_up(all, plan->slices), site->compute.kernels->panel), all),
        .products = backward && site->needs_input_gradient ? 2 : 1,
        .depth = (double)from / (plan->rounded ? half_pairs_speed(&site->compute) : 1),
        .filter_cycles = large ? LARGE_FILTER_CYCLES : FILTER_CYCLES};
}

/* One pass of the largest share, at one position. */
static double pass_cycles(const op_site *site, const winograd_plan *plan, bool backward)
{
    const kernel_table *kernels = site->compute.kernels;
    const geometry *sizes = &plan->sizes;
    const pass_sizes pass = sizes_of_pass(site, plan, backward);
    size_t share =
        backward ? divide_up(sizes->batch, plan->parts) * plan->tiles_down * plan->tiles_across
                 : divide_up(plan->tiles, plan->shares);
    double tiles = (double)share, block_count = (double)divide_up(share, plan->block);

    double vectors = (double)divide_up(pass.from, kernels->lanes) +
                     pass.products * (double)divide_up(pass.to, kernels->lanes);
    bool spills =
        (double)MIN(share, plan->block) * (double)plan->positions * (double)(pass.from + pass.to) >
        0.85 * (double)compute_second_cache_floats(&site->compute);
    double transforms = tiles * vectors * (spills ? SPILLED_TRANSFORM_CYCLES : TRANSFORM_CYCLES);

    double moves = pass.products * (1 + REREAD_FRACTION * (block_count - 1));
    if (!conv_constant_filter(site))
        moves += pass.products * 1.5;
    double weights = (double)pass.from * (double)pass.to;
    if (plan->rounded) { /* the filter shrinks to half, but the sums of its gradient do not */
        moves *= backward ? 1 - (pass.products - 1) / 4 : 0.5;
        double operands = pass.products * (double)pass.from + (backward ? (double)pass.to : 0);
        transforms += (tiles * operands + (conv_constant_filter(site) ? 0 : weights)) *
                      HALF_PAIRS_CYCLES / (double)kernels->lanes;
    }
    double arithmetic = pass.products * conv_product_cycles(kernels, tiles, pass.depth, pass.to);
    double traffic = moves * weights * pass.filter_cycles;
    double hidden = conv_constant_filter(site) ? FETCHED_AHEAD * MIN(arithmetic, traffic) : 0;
    return arithmetic + transforms + traffic - hidden;
}

/* The same for a staged plan. */
static double staged_cycles(const op_site *site, const winograd_plan *plan, bool backward)
{
    const kernel_table *kernels = site->compute.kernels;
    const geometry *sizes = &plan->sizes;
    const pass_sizes pass = sizes_of_pass(site, plan, backward);
    double tiles = (double)plan->tiles;
    double rows = (double)divide_up(sizes->batch * plan->tiles_down, plan->stage_parts);
    double images = (double)divide_up(sizes->batch, plan->parts);
    double vectors = rows * (double)(divide_up(pass.from, kernels->lanes) +
                                     divide_up(pass.all, kernels->lanes)) +
                     (pass.products - 1) * images *
                         (double)(plan->tiles_down * divide_up(pass.all, kernels->lanes));
    double transforms = vectors * (double)plan->tiles_across * SHARED_TRANSFORM_CYCLES;

    if (tiles * (double)plan->positions * (double)(pass.from + pass.all) > SHARED_CACHE_FLOATS)
        transforms *= LARGE_FILTER_CYCLES / FILTER_CYCLES;

    double weights = (double)pass.from * (double)pass.to, task = 0;
    if (plan->rounded) {
        task = tiles * (pass.products * (double)pass.from + (backward ? (double)pass.to : 0)) *
               HALF_PAIRS_CYCLES / (double)kernels->lanes;
    }
    task += pass.products * conv_product_cycles(kernels, tiles, pass.depth, pass.to) +
            pass.products * STAGED_MOVES * (plan->rounded ? ROUNDED_FRACTION : 1) * weights *
                pass.filter_cycles;
    double rounds = (double)divide_up(plan->positions * plan->slices, plan->shares);
    return transforms + (rounds * task + BARRIER_CYCLES) / (double)plan->positions;
}

/* Whether the shared block, or the sums of more parts than threads, are small enough. */
static bool affords_memory(const op_site *site, const winograd_plan *plan, size_t grain)
{
    uint64_t in = plan->sizes.in_channels, out = plan->sizes.out_channels;
    if (plan->staged)
        return layer_affords_parts(1, (in + out) * plan->positions * plan->tiles);
    return !site->training || grain == 1 ||
           layer_affords_parts(plan->parts, in * out * plan->positions);
}

static double cycles(const op_site *site, const geometry *sizes, const conv_estimate *candidate)
{
    winograd_plan plan = winograd_arrange(site, sizes, candidate);
    if (!affords_memory(site, &plan, candidate->grain))
        return INFINITY;
    double share = 0;
    for (int backward = 0; backward <= site->training; backward++)
        share +=
            (WITH_TRAINING && plan.staged ? staged_cycles : pass_cycles)(site, &plan, backward);
    /* Where cores are unequal, a pass also waits about one task's time for a slow one. That is
     * counted against the finest grain, which the other algorithms' estimates assume. */
    double finest = (double)layer_grain(site);
    double turns = ((double)candidate->grain + 1) * finest / (finest + 1);
    return share * turns * (double)plan.positions * site->compute.threads;
}

/* Lowers `best` if any way of cutting the work for this form and block is cheaper. */
static void try_tasks(const op_site *site, const geometry *sizes, conv_estimate candidate,
                      conv_estimate *best)
{
    size_t channels =
        site->training ? MIN(sizes->in_channels, sizes->out_channels) : sizes->out_channels;
    size_t panels = divide_up(channels, site->compute.kernels->panel);
    bool may_stage = site->training && site->compute.threads > 1 && sizes->batch > 0;
    for (candidate.grain = 1; candidate.grain <= layer_grain(site); candidate.grain++) {
        size_t most_slices = MIN((size_t)site->compute.threads * candidate.grain, panels);
        for (candidate.slices = 1; candidate.slices <= most_slices; candidate.slices++) {
            for (int staged = 0; staged <= may_stage; staged++) {
                candidate.staged = staged;
                candidate.cycles = cycles(site, sizes, &candidate);
                if (candidate.cycles < best->cycles)
                    *best = candidate;
            }
        }
    }
}

conv_estimate winograd_estimate(const op_site *site, const geometry *sizes)
{
    conv_estimate best = {INFINITY};
    if (!site->compute.kernels->panel || sizes->groups != 1)
        return best;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!suits(&sizes->down, forms[i]) || !suits(&sizes->along, forms[i]))
            continue;
        for (size_t j = 0; j < COUNT_OF(blocks); j++) {
            conv_estimate candidate = {.form = forms[i], .block = blocks[j]};
            try_tasks(site, sizes, candidate, &best);
            candidate.rounded = half_pairs_suit(&site->compute, forms[i], site->training);
            if (candidate.rounded)
                try_tasks(site, sizes, candidate, &best);
        }
    }
    return best;
}
