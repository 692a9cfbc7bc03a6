/* Takes an inverted residual block through its layers a strip of rows at a time, so that the wide
 * tensors between them never leave the cache. Within a strip, one panel of channels at a time is
 * expanded and filtered, and leaves behind the rows that the next strip also needs. */
#include "ops/layers/chain.h"

#include "ops/layers/depthwise.h"
#include "ops/layers/layer.h"
#include "ops/layers/pointwise.h"

#include <string.h>

enum {
    STRIP_PIXELS = 200,  /* enough to repay reading the filters once more */
    FEWEST_BAND_ROWS = 7 /* of a thread, since bands repeat the rows that they share */
};

typedef struct chain_state {
    geometry sizes; /* of the middle layer */
    pointwise expand, project;
    size_t bands; /* of an image; each is a task */
    size_t strip_rows, panel;
    size_t strip_pixel; /* the stride of the middle layer's result */
    /* Offsets into a thread's scratch memory, which starts with the expanded panel. */
    size_t shared_at, shared_floats, strip_at, operands_at, thread_floats;
} chain_state;

static size_t count_bands(const op_site *site)
{
    size_t batch = (size_t)site->output->shape.dims[0], threads = (size_t)site->compute.threads;
    size_t tasks = threads * layer_grain(site);
    return batch % tasks == 0 || batch > 4 * threads ? 1 : divide_up(tasks, batch);
}

static bool is_float_image(const op_site *site)
{
    const kernel_table *kernels = site->compute.kernels;
    const tensor *y = site->output;
    if (site->training || y->type != DTYPE_F32 || y->shape.rank != 4 ||
        !shape_elements(&y->shape) || site->inputs[0]->type != DTYPE_F32 || !kernels->panel ||
        kernels->lanes == 1)
        return false;
    size_t bands = count_bands(site);
    return bands == 1 || (size_t)y->shape.dims[1] >= bands * FEWEST_BAND_ROWS;
}

static bool has_constant_weights(const op_site *site)
{
    return site->inputs[1]->data && (site->node->input_count < 3 || site->inputs[2]->data);
}

bool chain_takes_pointwise(const op_site *site)
{
    if (site->node->op != OP_CONV || site->fused & FUSE_POOL || !is_float_image(site) ||
        !has_constant_weights(site))
        return false;
    geometry sizes = geometry_of(site);
    return sizes.groups == 1 && geometry_is_pointwise(&sizes);
}

bool chain_takes_depthwise(const op_site *site)
{
    if (site->node->op != OP_DEPTHWISE || !is_float_image(site) || !has_constant_weights(site))
        return false;
    geometry sizes = geometry_of(site);
    return sizes.in_channels == sizes.out_channels && sizes.down.dilation == 1;
}

int chain_gate_input(const op_site *site)
{
    if (site->node->op != OP_MULTIPLY || !is_float_image(site))
        return -1;
    const shape *image = &site->output->shape;
    const shape gate = SHAPE(image->dims[0], 1, 1, image->dims[3]);
    for (int i = 2; i-- > 0;)
        if (shape_equal(&site->inputs[i]->shape, &gate) &&
            shape_equal(&site->inputs[!i]->shape, image))
            return i;
    return -1;
}

static geometry middle_sizes(const op_site *middle)
{
    if (middle->node->op == OP_DEPTHWISE)
        return geometry_of(middle);
    const window one_cell = {.size = {1, 1}, .stride = {1, 1}};
    return geometry_of_pool(middle->output, &one_cell);
}

static void lay_out_scratch(const chain *stages, chain_state *state)
{
    const geometry *sizes = &state->sizes;
    size_t rows =
        MIN((state->strip_rows - 1) * sizes->down.stride + sizes->down.taps, sizes->down.in);
    size_t strip_pixels = state->strip_rows * sizes->along.out, operands = 0;
    size_t *used = &state->thread_floats;
    if (stages->expand.node) {
        uint64_t line = (uint64_t)sizes->along.in * state->panel;
        size_t shared_rows = sizes->down.taps - MIN(sizes->down.stride, sizes->down.taps);
        layer_reserve(used, rows * line);
        layer_reserve(&state->shared_floats, MIN(shared_rows, rows) * line);
        state->shared_at = layer_reserve(
            used, (uint64_t)divide_up(sizes->in_channels, state->panel) * state->shared_floats);
        operands = pointwise_scratch_floats(&state->expand, rows * sizes->along.in);
    }
    if (stages->project.node) {
        state->strip_pixel = layer_odd_stride(sizes->out_channels);
        state->strip_at = layer_reserve(used, (uint64_t)strip_pixels * state->strip_pixel);
        operands = MAX(operands, pointwise_scratch_floats(&state->project, strip_pixels));
    }
    state->operands_at = layer_reserve(used, operands);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    const chain *stages = site->chain;
    chain_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state ||
        (stages->expand.node &&
         !pointwise_prepare(&state->expand, &stages->expand, memory, error)) ||
        (stages->project.node &&
         !pointwise_prepare(&state->project, &stages->project, memory, error)))
        return false;
    const geometry *sizes = &state->sizes;
    state->sizes = middle_sizes(&stages->middle);
    state->bands = count_bands(site);
    state->panel = site->compute.kernels->panel;
    size_t band_rows = divide_up(sizes->down.out, state->bands);
    size_t pixels = STRIP_PIXELS;
    pixels = MIN(pixels, compute_second_cache_floats(&site->compute) / 2 / sizes->out_channels);
    size_t most_rows = MAX(pixels / sizes->along.out, 2);
    state->strip_rows = divide_up(band_rows, divide_up(band_rows, most_rows));
    lay_out_scratch(stages, state);

    size_t used = 0;
    layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    result->state = state;
    result->scratch_bytes = used * sizeof(float);
    bool rounded = state->expand.rounded || state->project.rounded;
    result->algorithm =
        region_format(memory, error, "%s%s%s%s%s", stages->expand.node ? "1x1+" : "",
                      op_of(stages->middle.node->op)->name, stages->project.node ? "+1x1" : "",
                      rounded ? " " : "", rounded ? precision_name(site->compute.precision) : "");
    return result->algorithm != NULL;
}

/* Some output rows of one image, on their way through the chain. */
typedef struct strip {
    const op_call *call;
    const chain_state *state;
    size_t image;
    span rows;
    size_t kept; /* expanded rows that the strip before left for this one */
    bool is_last;
    float *memory;
    float *middle; /* where the middle layer's result goes */
    size_t middle_pixel;
} strip;

/* The input rows under some output rows. */
static span rows_under(const sweep *down, span rows)
{
    size_t first = rows.begin * down->stride, end = (rows.end - 1) * down->stride + down->taps;
    return (span){MIN(first - MIN(first, down->before), down->in),
                  MIN(end - MIN(end, down->before), down->in)};
}

static depthwise_block filter_block(const strip *job)
{
    const op_site *site = &job->call->site->chain->middle;
    depthwise_block block = depthwise_block_of(site, &job->state->sizes, job->rows);
    block.filter = site->inputs[1]->data;
    block.bias = site->node->input_count > 2 ? site->inputs[2]->data : NULL;
    block.y = job->middle;
    block.y_pixel = job->middle_pixel;
    return block;
}

static void expand_and_filter(strip *job)
{
    const chain_state *state = job->state;
    const geometry *sizes = &state->sizes;
    span rows = rows_under(&sizes->down, job->rows);
    size_t next = rows_under(&sizes->down, (span){job->rows.end, job->rows.end + 1}).begin;
    size_t left = job->is_last ? 0 : rows.end - MIN(next, rows.end);
    size_t line = sizes->along.in * state->panel, count = rows.end - rows.begin;
    size_t first = (job->image * sizes->down.in + rows.begin + job->kept) * sizes->along.in;
    const size_t depth = state->expand.in;
    pointwise_rows x =
        pointwise_load(&state->expand, (const float *)job->call->inputs[0] + first * depth, depth,
                       (count - job->kept) * sizes->along.in, job->memory + state->operands_at);
    depthwise_block block = filter_block(job);
    block.x = job->memory;
    block.x_pixel = state->panel;
    block.down.in = count;
    block.down.start -= rows.begin;
    float *shared = job->memory + state->shared_at;
    for (size_t c = 0; c < sizes->in_channels; c += state->panel, shared += state->shared_floats) {
        span channels = {c, MIN(c + state->panel, sizes->in_channels)};
        memcpy(job->memory, shared, job->kept * line * sizeof(float));
        pointwise_multiply(&state->expand, &x, channels, NULL, job->memory + job->kept * line,
                           state->panel);
        depthwise_block panel = block;
        panel.channels = channels.end - c;
        panel.filter += c;
        panel.bias = block.bias ? block.bias + c : NULL;
        panel.y += c;
        job->call->site->compute.kernels->depthwise(&panel);
        memcpy(shared, job->memory + (count - left) * line, left * line * sizeof(float));
    }
    job->kept = left;
}

/* The middle layer, where it reads the chain's input. */
static void filter_or_gate(const strip *job)
{
    const geometry *sizes = &job->state->sizes;
    const kernel_table *kernels = job->call->site->compute.kernels;
    size_t channels = sizes->in_channels, line = sizes->along.in * channels;
    const float *x = (const float *)job->call->inputs[0] + job->image * sizes->down.in * line;
    if (job->call->site->chain->middle.node->op == OP_DEPTHWISE) {
        depthwise_block block = filter_block(job);
        block.x = x;
        kernels->depthwise(&block);
        return;
    }
    const float *gate = (const float *)job->call->inputs[1] + job->image * channels;
    float *y = job->middle;
    for (size_t at = job->rows.begin * line; at < job->rows.end * line;
         at += channels, y += job->middle_pixel)
        kernels->multiply(x + at, gate, y, channels);
}

static void run_strip(strip *job)
{
    const chain_state *state = job->state;
    const chain *stages = job->call->site->chain;
    const geometry *sizes = &state->sizes;
    size_t out = stages->project.node ? state->project.out : sizes->out_channels;
    size_t at = (job->image * sizes->down.out + job->rows.begin) * sizes->along.out * out;
    float *y = (float *)job->call->output + at;
    job->middle = stages->project.node ? job->memory + state->strip_at : y;
    job->middle_pixel = stages->project.node ? state->strip_pixel : out;
    if (stages->expand.node)
        expand_and_filter(job);
    else
        filter_or_gate(job);
    if (!stages->project.node)
        return;
    const float *residual = layer_residual(job->call);
    pointwise_rows x = pointwise_load(&state->project, job->middle, job->middle_pixel,
                                      (job->rows.end - job->rows.begin) * sizes->along.out,
                                      job->memory + state->operands_at);
    pointwise_multiply(&state->project, &x, (span){0, out}, residual ? residual + at : NULL, y,
                       out);
}

static void forward_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const chain_state *state = call->state;
    span band = span_shard(state->sizes.down.out, 1, task % state->bands, state->bands);
    strip job = {.call = call,
                 .state = state,
                 .image = task / state->bands,
                 .memory = (float *)call->scratch + (size_t)thread * state->thread_floats};
    for (size_t row = band.begin; row < band.end; row += state->strip_rows) {
        job.rows = (span){row, MIN(row + state->strip_rows, band.end)};
        job.is_last = job.rows.end == band.end;
        run_strip(&job);
    }
}

static void forward(const op_call *call)
{
    const chain_state *state = call->state;
    pool_run(call->workers, forward_task, (void *)call, state->sizes.batch * state->bands);
}

const op op_chain = {.name = "chain", .prepare = prepare, .forward = forward};
