/* Convolution: its shape rule, and the choice of an algorithm. The choice comes from a cost model,
 * never from a timer, so that a run can be repeated bit for bit. */
#include "ops/layers/conv.h"

typedef struct conv_state {
    const conv_algorithm *algorithm;
    const void *own;
} conv_state;

double conv_product_cycles(const kernel_table *kernels, double rows, double depth, size_t columns)
{
    /* A lone vector of columns leaves the FMA units waiting for loads. */
    size_t vectors = divide_up(columns, kernels->lanes);
    double slots = (double)vectors + (vectors % 2 ? 0.5 : 0);
    const double tile_overhead = 3; /* in steps of depth */
    return rows * (depth + tile_overhead) * slots / 2;
}

conv_result conv_result_of(const op_call *call, const geometry *sizes, bool backward)
{
    const op_site *site = call->site;
    conv_result result = {.height = sizes->down.out,
                          .width = sizes->along.out,
                          .channels = sizes->out_channels,
                          .clamp = layer_clamp(site)};
    if (site->fused & FUSE_POOL) {
        result.pooled_height = (size_t)site->output->shape.dims[1];
        result.pooled_width = (size_t)site->output->shape.dims[2];
        result.choices = site->training ? call->saved : NULL;
    }
    if (backward) {
        result.gradient = call->output_gradient;
        result.values = site->fused == FUSE_CLAMP ? call->output : NULL;
    } else {
        result.bias = layer_bias(call);
        result.residual = layer_residual(call);
        result.values = call->output;
    }
    return result;
}

static const conv_algorithm *choose(const op_site *site, const geometry *sizes,
                                    conv_estimate *lowest)
{
    static const conv_algorithm *const algorithms[] = {&conv_im2col, &conv_winograd, &conv_direct,
                                                       &conv_half, &conv_gemv};
    const kernel_table *kernels = site->compute.kernels;
    /* The plain and OpenBLAS back ends are baselines: they stay with im2col unless told. */
    bool tuned = kernels->lanes > 1 && kernels->panel;
    const conv_algorithm *best = &conv_im2col;
    *lowest = (conv_estimate){INFINITY};
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        bool allowed = site->compute.convolution == CONV_AUTO
                           ? tuned || algorithms[i] == &conv_half
                           : site->compute.convolution == algorithms[i]->choice;
        if (!allowed)
            continue;
        conv_estimate estimate = algorithms[i]->estimate(site, sizes);
        if (estimate.cycles < lowest->cycles) {
            *lowest = estimate;
            best = algorithms[i];
        }
    }
    return best;
}

static unsigned fusions(const op_site *site)
{
    geometry sizes = geometry_of(site);
    conv_estimate ignored;
    const conv_algorithm *algorithm = choose(site, &sizes, &ignored);
    return FUSE_CLAMP | (algorithm->pools ? FUSE_POOL : 0) | (site->training ? 0 : FUSE_SWISH) |
           (!site->training || algorithm->adds_in_training ? FUSE_ADD : 0);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    conv_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    geometry sizes = geometry_of(site);
    conv_estimate chosen;
    state->algorithm = choose(site, &sizes, &chosen);
    state->own = state->algorithm->prepare(site, &sizes, &chosen, result, memory, error);
    result->state = state;
    result->keeps_input = true;
    result->keeps_output = (site->fused & (FUSE_CLAMP | FUSE_POOL)) == FUSE_CLAMP;
    if (site->training && site->fused & FUSE_POOL)
        result->saved_bytes = shape_elements(&site->output->shape);
    return state->own != NULL;
}

static op_call own_call(const op_call *call)
{
    op_call own = *call;
    own.state = ((const conv_state *)call->state)->own;
    return own;
}

static void swish_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    span shard = span_shard(shape_elements(&call->site->output->shape), LINE_FLOATS, task,
                            (size_t)call->site->compute.threads);
    layer_swish(call->site, (float *)call->output + shard.begin, shard.end - shard.begin);
}

static void forward(const op_call *call)
{
    const conv_algorithm *algorithm = ((const conv_state *)call->state)->algorithm;
    op_call own = own_call(call);
    if (call->norm_after)
        batch_norm_clear_sums(call->norm_after);
    algorithm->forward(&own);
    if (call->site->fused & FUSE_SWISH && !algorithm->swishes)
        pool_run(call->workers, swish_task, &own, (size_t)call->site->compute.threads);
}

static void backward(const op_call *call)
{
    op_call own = own_call(call);
    if (call->norm_before)
        batch_norm_clear_sums(call->norm_before);
    ((const conv_state *)call->state)->algorithm->backward(&own);
}

static double flops(const node *item, const tensor *tensors)
{
    return 2 * shape_volume(&tensors[item->inputs[item->input_count > 1]].shape, 3);
}

const op op_conv = {.name = "conv",
                    .min_inputs = 2,
                    .max_inputs = 3,
                    .infer = layer_infer_window,
                    .fusions = fusions,
                    .prepare = prepare,
                    .forward = forward,
                    .backward = FOR_TRAINING(backward),
                    .last_parameter = 2,
                    .traits = TRAIT_HAS_WEIGHTS | TRAIT_HAS_WINDOW,
                    .flops = flops};
