/* Batch normalisation, with the residual add, clamp and pool that follow it. Training takes two
 * passes each way: one for the sums over the batch and one to apply them. */
#include "ops/layers/layer.h"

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

/* The share of a batch's statistics in the running ones. */
static const float MOMENTUM = 0.1F;

/* The work is cut into lines: two image rows if a pool is fused, else a stretch of pixels. */
typedef struct norm_state {
    size_t channels, pixels, lines, line_pixels, tasks;
    size_t height, width, pooled_height, pooled_width;
    size_t array_floats; /* the room for one number a channel */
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
    return FUSE_ADD | FUSE_CLAMP | (site->inputs[X]->shape.rank == 4 ? FUSE_POOL : 0);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    norm_state *state = region_new(memory, 1, sizeof *state, error);
    if (!state)
        return false;
    const shape *x = &site->inputs[X]->shape;
    state->channels = (size_t)x->dims[x->rank - 1];
    state->pixels = shape_product(x, 0, x->rank - 1);
    state->line_pixels = 1 + STRETCH_FLOATS / (state->channels + 1);
    state->lines = divide_up(state->pixels, state->line_pixels);
    if (site->fused & FUSE_POOL) {
        state->height = (size_t)x->dims[1];
        state->width = (size_t)x->dims[2];
        state->pooled_height = (size_t)site->output->shape.dims[1];
        state->pooled_width = (size_t)site->output->shape.dims[2];
        state->line_pixels = 2 * state->width;
        state->lines = (size_t)x->dims[0] * divide_up(state->height, 2);
        layer_reserve(&state->thread_floats, (uint64_t)state->line_pixels * state->channels);
    }
    state->tasks = layer_task_count(site, state->lines, state->line_pixels * state->channels);
    layer_reserve(&state->array_floats, state->channels);

    size_t used = 0;
    layer_reserve(&used, (uint64_t)ARRAY_COUNT * state->array_floats);
    size_t saved = used;
    state->sums_at = layer_reserve(&used, (uint64_t)state->tasks * 2 * state->array_floats);
    state->threads_at =
        layer_reserve(&used, (uint64_t)site->compute.threads * state->thread_floats);
    *result = (op_plan){.state = state,
                        .scratch_bytes = used * sizeof(float),
                        .keeps_input = true,
                        .keeps_output = site->fused == (FUSE_ADD | FUSE_CLAMP)};
    if (site->training)
        result->saved_bytes = saved * sizeof(float) +
                              (site->fused & FUSE_POOL ? shape_elements(&site->output->shape) : 0);
    return true;
}

static float *array(const op_call *call, size_t which)
{
    const norm_state *state = call->state;
    return (float *)(call->site->training ? call->saved : call->scratch) +
           which * state->array_floats;
}

static uint8_t *choices(const op_call *call, size_t at)
{
    return call->site->training ? (uint8_t *)array(call, ARRAY_COUNT) + at : NULL;
}

/* Two arrays for each task. */
static float *task_sums(const op_call *call, size_t task)
{
    const norm_state *state = call->state;
    return (float *)call->scratch + state->sums_at + task * 2 * state->array_floats;
}

static double total(const op_call *call, size_t which, size_t channel)
{
    const norm_state *state = call->state;
    double sum = 0;
    for (size_t task = 0; task < state->tasks; task++)
        sum += task_sums(call, task)[which * state->array_floats + channel];
    return sum;
}

typedef struct line {
    size_t at, pixels;
    size_t pooled_at, height, pooled_width; /* the width is 0 for a row that the pool leaves out */
} line;

static line line_of(const norm_state *state, size_t index)
{
    if (!state->pooled_width) {
        size_t first = index * state->line_pixels;
        return (line){first * state->channels, MIN(state->line_pixels, state->pixels - first)};
    }
    size_t in_image = divide_up(state->height, 2), image = index / in_image, row = index % in_image;
    size_t height = MIN(2, state->height - 2 * row);
    bool pooled = row < state->pooled_height;
    return (line){.at = (image * state->height + 2 * row) * state->width * state->channels,
                  .pixels = height * state->width,
                  .pooled_at = pooled ? (image * state->pooled_height + row) * state->pooled_width *
                                            state->channels
                                      : 0,
                  .height = height,
                  .pooled_width = pooled ? state->pooled_width : 0};
}

typedef struct pass {
    const op_call *call;
    void (*visit)(const op_call *call, line part, size_t task, int thread);
    bool applies; /* rather than sums */
} pass;

static void pass_task(void *argument, size_t task, int thread)
{
    const pass *job = argument;
    const norm_state *state = job->call->state;
    span lines = span_share(state->lines, 1, task, state->tasks);
    if (!job->applies)
        memset(task_sums(job->call, task), 0, 2 * state->array_floats * sizeof(float));
    for (size_t index = lines.begin; index < lines.end; index++)
        job->visit(job->call, line_of(state, index), task, thread);
}

static void run_pass(pass job)
{
    pool_run(job.call->workers, pass_task, &job, ((const norm_state *)job.call->state)->tasks);
}

/* Sums are taken about the first pixel, so that a large mean does not swamp the variance. */
static void sum_moments(const op_call *call, line part, size_t task, int thread)
{
    (void)thread;
    const norm_state *state = call->state;
    const float *x = call->inputs[X];
    float *sums = task_sums(call, task);
    call->site->compute.kernels->moments(x + part.at, x, part.pixels, state->channels, sums,
                                         sums + state->array_floats);
}

static affine map_of(const op_call *call)
{
    const norm_state *state = call->state;
    return (affine){array(call, FACTOR), array(call, SHIFT), state->channels,
                    layer_clamp(call->site)};
}

static void normalise(const op_call *call, line part, size_t task, int thread)
{
    (void)task, (void)thread;
    const norm_state *state = call->state;
    const kernel_table *kernels = call->site->compute.kernels;
    const float *x = (const float *)call->inputs[X] + part.at, *residual = layer_residual(call);
    float *y = call->output;
    affine map = map_of(call);
    if (state->pooled_width)
        kernels->pool_row(&map, x, part.height, state->width, part.pooled_width, y + part.pooled_at,
                          choices(call, part.pooled_at));
    else
        kernels->scale_shift(&map, x, residual ? residual + part.at : NULL, y + part.at,
                             part.pixels);
}

static void forward(const op_call *call)
{
    const norm_state *state = call->state;
    const float *x = call->inputs[X], *scale = call->inputs[SCALE], *offset = call->inputs[OFFSET];
    /* In training these two lie in the learner's own array. */
    float *running_mean = (float *)call->inputs[MEAN],
          *running_variance = (float *)call->inputs[VARIANCE];
    if (call->site->training)
        run_pass((pass){call, sum_moments, false});
    for (size_t c = 0; c < state->channels; c++) {
        double mean = running_mean[c], variance = running_variance[c],
               count = (double)state->pixels;
        if (call->site->training) {
            double away = total(call, 0, c) / count;
            mean = x[c] + away;
            variance = total(call, 1, c) / count - away * away;
            variance = variance < 0 ? 0 : variance;
            double unbiased = variance * count / MAX(count - 1, 1);
            running_mean[c] += MOMENTUM * ((float)mean - running_mean[c]);
            running_variance[c] += MOMENTUM * ((float)unbiased - running_variance[c]);
        }
        double inverse = 1 / sqrt(variance + call->site->node->attributes.alpha);
        array(call, BATCH_MEAN)[c] = (float)mean;
        array(call, INVERSE_DEVIATION)[c] = (float)inverse;
        array(call, FACTOR)[c] = (float)(scale[c] * inverse);
        array(call, SHIFT)[c] = (float)(offset[c] - mean * scale[c] * inverse);
    }
    run_pass((pass){call, normalise, true});
}

/* The kernels work the clamp out again from x, unless a pool or a residual had a say in it. */
static norm_gradient gradient_of(const op_call *call)
{
    norm_gradient norm = {map_of(call), array(call, BATCH_MEAN), array(call, SLOPE),
                          array(call, INTERCEPT)};
    if (call->site->fused != FUSE_CLAMP)
        norm.forward.clamp = NO_LIMITS;
    return norm;
}

/* A pooled gradient is spread out for each pass anew, which is cheaper than storing it. */
static const float *line_gradient(const op_call *call, line part, int thread)
{
    const norm_state *state = call->state;
    if (!state->pooled_width)
        return call->output_gradient + part.at;
    float *spread =
        (float *)call->scratch + state->threads_at + (size_t)thread * state->thread_floats;
    call->site->compute.kernels->unpool_row(
        call->output_gradient + part.pooled_at, choices(call, part.pooled_at), part.height,
        state->width, part.pooled_width, state->channels, spread);
    return spread;
}

static void sum_gradients(const op_call *call, line part, size_t task, int thread)
{
    const norm_state *state = call->state;
    if (call->site->fused & FUSE_ADD)
        layer_unfuse_gradient(call, part.at, part.at + part.pixels * state->channels);
    norm_gradient norm = gradient_of(call);
    float *sums = task_sums(call, task);
    call->site->compute.kernels->norm_sums(&norm, (const float *)call->inputs[X] + part.at,
                                           line_gradient(call, part, thread), part.pixels, sums,
                                           sums + state->array_floats);
}

static void spread_gradient(const op_call *call, line part, size_t task, int thread)
{
    (void)task;
    norm_gradient norm = gradient_of(call);
    call->site->compute.kernels->norm_input_gradient(
        &norm, (const float *)call->inputs[X] + part.at, line_gradient(call, part, thread),
        call->input_gradients[X] + part.at, part.pixels);
}

static void backward(const op_call *call)
{
    const norm_state *state = call->state;
    run_pass((pass){call, sum_gradients, false});
    for (size_t c = 0; c < state->channels; c++) {
        double inverse = array(call, INVERSE_DEVIATION)[c];
        double offset_gradient = total(call, 0, c), scale_gradient = total(call, 1, c) * inverse;
        double share = array(call, FACTOR)[c] / (double)state->pixels;
        array(call, SLOPE)[c] = (float)(-share * scale_gradient * inverse);
        array(call, INTERCEPT)[c] = (float)(-share * offset_gradient);
        if (call->input_gradients[SCALE])
            call->input_gradients[SCALE][c] = (float)scale_gradient;
        if (call->input_gradients[OFFSET])
            call->input_gradients[OFFSET][c] = (float)offset_gradient;
    }
    if (call->input_gradients[X])
        run_pass((pass){call, spread_gradient, true});
}

const op op_batch_norm = {.name = "batch_norm",
                          .min_inputs = INPUT_COUNT,
                          .max_inputs = INPUT_COUNT,
                          .infer = infer,
                          .fusions = fusions,
                          .prepare = prepare,
                          .forward = forward,
                          .backward = FOR_TRAINING(backward),
                          .last_parameter = OFFSET};
