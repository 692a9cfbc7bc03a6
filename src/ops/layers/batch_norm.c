/* Batch normalisation, with the residual add, clamp and pool that follow it. Training has two
 * stages each way: one sums over the batch and one applies the sums. Each is a pass of its own over
 * memory only where no neighbouring convolution takes it on. */
#include "ops/layers/batch_norm.h"

#include "ops/layers/layer.h"
#include "ops/layers/pool.h"

#include <string.h>

enum {
    X,
    SCALE,
    OFFSET,
    MEAN,
    VARIANCE,
    INPUT_COUNT
};
enum {
    STRETCH_FLOATS = 4096
};

/* The fraction of a batch's statistics in the running ones. */
static const float MOMENTUM = 0.1F;

/* The work is cut into lines: two rows of an image, or else a stretch of pixels. */
typedef struct norm_state {
    size_t channels, pixels, image_pixels, line_pixels;
    size_t image_lines, lines, tasks;
    geometry pool;       /* with FUSE_POOL */
    size_t array_floats; /* the room for one number a channel */
    size_t parts;        /* the most that have sums of their own */
    size_t sums_at, threads_at, thread_floats;
} norm_state;

/* Arrays of one number a channel. They are saved for the backward pass, ahead of the pool's
 * choices; in inference they are scratch. */
enum {
    FACTOR,
    SHIFT,
    BATCH_MEAN,
    INVERSE_DEVIATION,
    SLOPE,
    INTERCEPT,
    ARRAY_COUNT
};

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    const shape *x = &site->inputs[X]->shape;
    for (int i = SCALE; i < INPUT_COUNT; i++)
        if (x->rank < 1 || shape_elements(&site->inputs[i]->shape) != (size_t)x->dims[x->rank - 1])
            return FAIL(error, CNN_ERROR_INVALID, "the statistics %s do not suit the input %s",
                        shape_format(&site->inputs[i]->shape).text, shape_format(x).text);
    output->shape = *x;
    return layer_require_float(site, output, error);
}

static unsigned fusions(const op_site *site)
{
    return FUSE_ADD | FUSE_CLAMP |
           (site->inputs[X]->shape.rank == 4 ? FUSE_POOL | FUSE_ANY_POOL : 0);
}

static void cut_lines(const op_site *site, norm_state *state)
{
    const shape *x = &site->inputs[X]->shape;
    state->channels = (size_t)x->dims[x->rank - 1];
    state->pixels = shape_product(x, 0, x->rank - 1);
    bool images = x->rank == 4;
    state->image_pixels = images ? shape_product(x, 1, 3) : state->pixels;
    state->line_pixels = images ? 2 * (size_t)x->dims[2] : 1 + STRETCH_FLOATS / state->channels;
    state->image_lines = divide_up(state->image_pixels, state->line_pixels);
    state->lines = state->pixels / state->image_pixels * state->image_lines;
    state->tasks = layer_task_count(site, state->lines, state->line_pixels * state->channels);
    state->parts = MAX(state->tasks, MAX(site->parts_before, site->parts_after));
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    norm_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    cut_lines(site, state);
    bool pooled = site->fused & FUSE_POOL;
    if (pooled) {
        state->pool = geometry_of_pool(site->inputs[X], site->pool);
        layer_reserve(&state->thread_floats, (uint64_t)state->line_pixels * state->channels);
    }
    layer_reserve(&state->array_floats, state->channels);

    size_t used = 0;
    layer_reserve(&used, (uint64_t)ARRAY_COUNT * state->array_floats);
    size_t saved = used;
    state->sums_at = layer_reserve(&used, ((uint64_t)state->parts + 1) * 2 * state->array_floats);
    state->threads_at =
        layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    *result = (op_plan){.state = state,
                        .scratch_bytes = used * sizeof(float),
                        .keeps_input = true,
                        .keeps_output = pooled || site->fused == (FUSE_ADD | FUSE_CLAMP)};
    if (site->training)
        result->saved_bytes =
            saved * sizeof(float) + (pooled ? shape_elements(&site->output->shape) : 0);
    return true;
}

static float *array(const op_call *call, size_t which)
{
    const norm_state *state = call->state;
    return (float *)(call->site->training ? call->saved : call->scratch) +
           which * state->array_floats;
}

static uint8_t *choices(const op_call *call)
{
    return call->site->training ? (uint8_t *)array(call, ARRAY_COUNT) : NULL;
}

/* Two arrays for each part, and after the last part two for their totals. */
static float *sums_of(const op_call *call, size_t part)
{
    const norm_state *state = call->state;
    return (float *)call->scratch + state->sums_at + part * 2 * state->array_floats;
}

void batch_norm_clear_sums(const op_call *norm)
{
    const norm_state *state = norm->state;
    memset(sums_of(norm, 0), 0, (state->parts + 1) * 2 * state->array_floats * sizeof(float));
}

static const float *add_up_sums(const op_call *call)
{
    const norm_state *state = call->state;
    float *totals = sums_of(call, state->parts);
    call->site->compute.kernels->column_sums(sums_of(call, 0), 2 * state->array_floats,
                                             state->parts, 2 * state->array_floats, totals);
    return totals;
}

static size_t line_start(const norm_state *state, size_t line)
{
    return line / state->image_lines * state->image_pixels +
           line % state->image_lines * state->line_pixels;
}

static span pixels_of(const norm_state *state, span lines)
{
    return (span){line_start(state, lines.begin), line_start(state, lines.end)};
}

static span task_lines(const op_call *call, size_t task)
{
    const norm_state *state = call->state;
    return span_shard(state->lines, 1, task, state->tasks);
}

static void run_tasks(const op_call *call, pool_task *task)
{
    pool_run(call->workers, task, (void *)call, ((const norm_state *)call->state)->tasks);
}

/* Sums are taken about a value near the mean, so that a large mean does not swamp the variance:
 * the first pixel, or the running mean if the sums start before that pixel exists. */
static const float *centre_of(const op_call *call)
{
    return call->inputs[call->site->parts_before ? MEAN : X];
}

void batch_norm_add_moments(const op_call *norm, size_t part, span pixels)
{
    const norm_state *state = norm->state;
    float *sums = sums_of(norm, part);
    norm->site->compute.kernels->moments(
        (const float *)norm->inputs[X] + pixels.begin * state->channels, centre_of(norm),
        pixels.end - pixels.begin, state->channels, sums, sums + state->array_floats);
}

static void moments_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    batch_norm_add_moments(call, task, pixels_of(call->state, task_lines(call, task)));
}

affine batch_norm_map(const op_call *norm)
{
    const norm_state *state = norm->state;
    return (affine){array(norm, FACTOR), array(norm, SHIFT), state->channels,
                    layer_clamp(norm->site)};
}

static void normalise_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const norm_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    const float *x = call->inputs[X], *residual = layer_residual(call);
    affine map = batch_norm_map(call);
    if (call->site->fused & FUSE_POOL) {
        span rows = span_shard(state->pool.batch * state->pool.down.out, 1, task, state->tasks);
        max_pool_rows(kernels, &state->pool, &map, x, rows, call->output, choices(call));
        return;
    }
    span pixels = pixels_of(state, task_lines(call, task));
    size_t at = pixels.begin * state->channels;
    kernels->scale_shift(&map, x + at, residual ? residual + at : NULL, (float *)call->output + at,
                         pixels.end - pixels.begin);
}

static void forward(const op_call *call)
{
    const norm_state *state = call->state;
    const op_site *site = call->site;
    const float *scale = call->inputs[SCALE], *offset = call->inputs[OFFSET];
    /* In training these two lie in the learner's own array. */
    float *running_mean = (float *)call->inputs[MEAN],
          *running_variance = (float *)call->inputs[VARIANCE];
    if (site->training && !site->parts_before) {
        batch_norm_clear_sums(call);
        run_tasks(call, moments_task);
    }
    const float *totals = site->training ? add_up_sums(call) : NULL, *centre = centre_of(call);
    const double count = (double)state->pixels, fraction = 1 / count;
    const double unbiased = count / MAX(count - 1, 1);
    for (size_t c = 0; c < state->channels; c++) {
        double mean = running_mean[c], variance = running_variance[c];
        if (totals) {
            double away = totals[c] * fraction;
            mean = centre[c] + away;
            variance = totals[state->array_floats + c] * fraction - away * away;
            variance = variance < 0 ? 0 : variance;
            running_mean[c] += MOMENTUM * ((float)mean - running_mean[c]);
            running_variance[c] += MOMENTUM * ((float)(variance * unbiased) - running_variance[c]);
        }
        double inverse = 1 / sqrt(variance + site->node->attributes.alpha);
        array(call, BATCH_MEAN)[c] = (float)mean;
        array(call, INVERSE_DEVIATION)[c] = (float)inverse;
        array(call, FACTOR)[c] = (float)(scale[c] * inverse);
        array(call, SHIFT)[c] = (float)(offset[c] - mean * scale[c] * inverse);
    }
    if (!site->parts_after)
        run_tasks(call, normalise_task);
}

/* The kernels work the clamp out again from x, unless a pool or a residual had a say in it. */
static norm_gradient gradient_of(const op_call *call)
{
    norm_gradient norm = {batch_norm_map(call), array(call, BATCH_MEAN), array(call, SLOPE),
                          array(call, INTERCEPT)};
    if (call->site->fused != FUSE_CLAMP)
        norm.forward.clamp = NO_LIMITS;
    return norm;
}

/* The gradient of one line before any pool. Spreading it out anew is cheaper than storing it. */
static const float *line_gradient(const op_call *call, span pixels, int thread)
{
    const norm_state *state = call->state;
    if (!(call->site->fused & FUSE_POOL))
        return call->output_gradient + pixels.begin * state->channels;
    float *spread =
        (float *)call->scratch + state->threads_at + (size_t)thread * state->thread_floats;
    max_unpool_rows(call->site->compute.kernels, &state->pool, call->output_gradient, choices(call),
                    pixels.begin / state->pool.along.in, spread);
    return spread;
}

static void add_sums(const op_call *call, size_t part, span pixels, const float *dy)
{
    const norm_state *state = call->state;
    norm_gradient norm = gradient_of(call);
    float *sums = sums_of(call, part);
    call->site->compute.kernels->norm_sums(
        &norm, (const float *)call->inputs[X] + pixels.begin * state->channels, dy,
        pixels.end - pixels.begin, sums, sums + state->array_floats);
}

void batch_norm_add_gradient_sums(const op_call *norm, size_t part, span pixels)
{
    add_sums(norm, part, pixels, line_gradient(norm, pixels, 0));
}

static void sums_task(void *argument, size_t task, int thread)
{
    const op_call *call = argument;
    const norm_state *state = call->state;
    span lines = task_lines(call, task);
    for (size_t line = lines.begin; line < lines.end; line++) {
        span pixels = pixels_of(state, (span){line, line + 1});
        if (call->site->fused & FUSE_ADD)
            layer_unfuse_gradient(call, pixels.begin * state->channels,
                                  pixels.end * state->channels);
        add_sums(call, task, pixels, line_gradient(call, pixels, thread));
    }
}

/* After a pool only the maxima have a gradient, and there output - offset = factor * (x - mean).
 * So the sums need only the pooled tensors, unless a scale is too small to divide by. */
static bool can_sum_pooled(const op_call *call)
{
    const float *scale = call->inputs[SCALE], *offset = call->inputs[OFFSET];
    const float most_magnification = 64, smallest_scale = 1e-12F;
    bool can = call->site->fused & FUSE_POOL;
    for (size_t c = 0; can && c < ((const norm_state *)call->state)->channels; c++)
        can = fabsf(scale[c]) > MAX(fabsf(offset[c]) / most_magnification, smallest_scale);
    return can;
}

static void pooled_sums_task(void *argument, size_t task, int thread)
{
    (void)thread;
    const op_call *call = argument;
    const norm_state *state = call->state;
    span pixels =
        span_shard(shape_product(&call->site->output->shape, 0, 3), 1, task, state->tasks);
    norm_gradient norm = {{.channels = state->channels, .clamp = layer_clamp(call->site)},
                          .mean = call->inputs[OFFSET]};
    size_t at = pixels.begin * state->channels;
    float *sums = sums_of(call, task);
    call->site->compute.kernels->norm_sums(&norm, (const float *)call->output + at,
                                           call->output_gradient + at, pixels.end - pixels.begin,
                                           sums, sums + state->array_floats);
}

void batch_norm_copy_gradient(const op_call *norm, span pixels, int thread, float *dx)
{
    const norm_state *state = norm->state;
    norm_gradient gradient = gradient_of(norm);
    norm->site->compute.kernels->norm_input_gradient(
        &gradient, (const float *)norm->inputs[X] + pixels.begin * state->channels,
        line_gradient(norm, pixels, thread), dx, pixels.end - pixels.begin);
}

/* The gradient may take the place of x. */
static void write_lines(const op_call *call, span lines, int thread)
{
    const norm_state *state = call->state;
    size_t together = call->site->fused & FUSE_POOL ? 1 : lines.end - lines.begin;
    for (size_t line = lines.begin; line < lines.end; line += together) {
        span pixels = pixels_of(state, (span){line, line + together});
        batch_norm_copy_gradient(call, pixels, thread,
                                 call->input_gradients[X] + pixels.begin * state->channels);
    }
}

static size_t first_line_from(const norm_state *state, size_t pixel)
{
    return pixel / state->image_pixels * state->image_lines +
           divide_up(pixel % state->image_pixels, state->line_pixels);
}

/* Writes the lines that start among these pixels, so that each is written once and in time. */
void batch_norm_write_gradient(const op_call *norm, span pixels, int thread)
{
    const norm_state *state = norm->state;
    write_lines(norm,
                (span){first_line_from(state, pixels.begin), first_line_from(state, pixels.end)},
                thread);
}

static void gradient_task(void *argument, size_t task, int thread)
{
    write_lines(argument, task_lines(argument, task), thread);
}

static void backward(const op_call *call)
{
    const norm_state *state = call->state;
    bool pooled = can_sum_pooled(call);
    if (!call->site->parts_after) {
        batch_norm_clear_sums(call);
        run_tasks(call, pooled ? pooled_sums_task : sums_task);
    }
    const float *totals = add_up_sums(call), *scale = call->inputs[SCALE];
    const double each = 1 / (double)state->pixels;
    for (size_t c = 0; c < state->channels; c++) {
        double inverse = array(call, INVERSE_DEVIATION)[c], offset_gradient = totals[c];
        double scale_gradient = totals[state->array_floats + c] * (pooled ? 1 / scale[c] : inverse);
        double fraction = array(call, FACTOR)[c] * each;
        array(call, SLOPE)[c] = (float)(-fraction * scale_gradient * inverse);
        array(call, INTERCEPT)[c] = (float)(-fraction * offset_gradient);
        if (call->input_gradients[SCALE])
            call->input_gradients[SCALE][c] = (float)scale_gradient;
        if (call->input_gradients[OFFSET])
            call->input_gradients[OFFSET][c] = (float)offset_gradient;
    }
    if (call->input_gradients[X] && !call->site->parts_before)
        run_tasks(call, gradient_task);
}

static double flops(const node *item, const tensor *tensors)
{
    (void)item, (void)tensors;
    return 2;
}

const op op_batch_norm = {.name = "batch_norm",
                          .min_inputs = INPUT_COUNT,
                          .max_inputs = INPUT_COUNT,
                          .infer = infer,
                          .fusions = fusions,
                          .prepare = prepare,
                          .flops = flops,
                          .forward = forward,
                          .backward = FOR_TRAINING(backward),
                          .last_parameter = OFFSET};
