/* The training step. */
#include "train/trainer.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "graph/net.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <math.h>
#include <stdlib.h>

#define ADAM_BETA2 0.999F
#define ADAM_EPSILON 1e-8F
/* Beside Muon, Adam has this fraction of the rate, up to a limit. */
#define ADAM_FRACTION 0.1
#define MOST_ADAM_RATE 3e-3

enum {
    /* Neighbouring steps have nearly the same weights, so the average can skip most of them. */
    AVERAGE_INTERVAL = 4,
    /* Early on, the average reaches back over no more than this fraction of the steps. */
    AVERAGE_EARLY_SPAN = 10,
};

int find_logits(const graph *model, cnn_error *error)
{
    for (int i = model->node_count - 1; i >= 0 && model->output_count > 0; i--) {
        const node *item = &model->nodes[i];
        if ((item->op == OP_SOFTMAX || item->op == OP_SIGMOID) && item->input_count == 1 &&
            item->output == model->outputs[0] && model->input_count == 1)
            return item->inputs[0];
    }
    error_set(error, CNN_ERROR_INVALID, "the model is no classifier with one input and a softmax");
    return NO_TENSOR;
}

/* For `shard` pictures of a batch. */
static bool make_request(const graph *model, const train_settings *settings, size_t batch,
                         size_t shard, const train_env *env, learner_request *request,
                         cnn_error *error)
{
    boundary frozen = {0};
    int logits = find_logits(model, error);
    if (logits == NO_TENSOR ||
        (settings->freeze > FREEZE_NONE &&
         !boundary_find(model, (freeze_kind)settings->freeze, &frozen, error)))
        return false;
    const preprocessing *steps = &model->preprocessing;
    *request = (learner_request){
        .input = {model->inputs[0],
                  SHAPE((int64_t)shard, steps->height, steps->width, steps->channels)},
        .logits = logits,
        .first_trained_node = MAX(frozen.node, net_fixed_nodes(model)),
        .optimiser = settings->method == METHOD_SGD    ? OPTIMISER_SGD
                     : settings->method == METHOD_MUON ? OPTIMISER_MUON
                                                       : OPTIMISER_ADAM,
        .separate_update = env->peers != NULL,
        .whole_batch = env->peers ? batch : 0,
        .seed = settings->seed,
        .compute = *env->machine,
    };
    return true;
}

bool trainer_memory(const graph *model, const train_settings *settings, uint32_t batch,
                    const train_env *env, uint64_t *bytes_needed, cnn_error *error)
{
    learner_request request;
    size_t shard = divide_up(batch, (size_t)cluster_size(env->peers));
    return make_request(model, settings, batch, shard, env, &request, error) &&
           learner_memory(model, &request, bytes_needed, error);
}

static size_t shard_size(const trainer *training)
{
    return training->shard.end - training->shard.begin;
}

/* A checkpoint's net need not fit its labels. */
static bool check_logits(const graph *model, const learner_request *request, shape wanted,
                         cnn_error *error)
{
    region memory = {0};
    const tensor *tensors = infer_tensors(
        model, &(plan_request){&request->input, &request->logits, 1, 1}, &memory, error);
    bool ok = tensors && (shape_equal(&tensors[request->logits].shape, &wanted) ||
                          FAIL(error, CNN_ERROR_INVALID, "the net gives %s logits, not %s",
                               shape_format(&tensors[request->logits].shape).text,
                               shape_format(&wanted).text));
    region_free(&memory);
    return ok;
}

static bool start_learner(trainer *training, graph *model, cnn_error *error)
{
    const train_env *env = training->env;
    training->batch = MIN((uint32_t)training->settings->batch, env->data->counts[SPLIT_TRAIN]);
    if (training->batch < (uint32_t)cluster_size(env->peers))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "a batch of %u images is too small for %d ranks to share; %s", training->batch,
                    cluster_size(env->peers),
                    training->batch < (uint32_t)training->settings->batch
                        ? "there are no more images"
                        : "raise --batch");
    training->shard = cluster_shard(env->peers, training->batch);
    learner_request request;
    if (!make_request(model, training->settings, training->batch, shard_size(training), env,
                      &request, error))
        return false;
    request.first_sample = training->shard.begin;
    if (training->stored) {
        request.input = (feed){training->stored->place.tensor, training->stored->place.form};
        request.input.shape.dims[0] = (int64_t)shard_size(training);
    }
    if (!check_logits(model, &request,
                      SHAPE((int64_t)shard_size(training), dataset_output_count(env->data)), error))
        return false;
    training->learner = learner_new(model, &request, env->workers, error);
    return training->learner != NULL;
}

static void draw_first_weights(graph *model, const train_settings *settings)
{
    net_initialise(model, net_fixed_nodes(model), (initialiser)settings->initialiser,
                   settings->seed);
    const tensor *weights = &model->tensors[model->nodes[boundary_last_dense(model)].inputs[1]];
    for (size_t i = 0, count = shape_elements(&weights->shape); i < count; i++)
        ((float *)weights->data)[i] *= (float)settings->head_scale;
}

bool trainer_start(trainer *training, graph *model, bool initialise, cnn_error *error)
{
    const train_settings *settings = training->settings;
    if (!start_learner(training, model, error))
        return false;
    if (initialise)
        draw_first_weights(model, settings);
    training->state = learner_get_state(training->learner);
    training->weight_count = training->state.count + training->state.statistics_count;
    if (settings->average > 0) {
        training->average = block_new(training->weight_count * sizeof(float), error);
        if (!training->average)
            return false;
        trainer_restart_average(training);
    }
    if (training->env->peers) {
        training->traffic = exchange_new(training->env->peers, training->state.gradients,
                                         training->state.gradient_count, error);
        if (!training->traffic)
            return false;
    }
    training->labels = memory_new(shard_size(training), sizeof *training->labels, error);
    return training->labels != NULL;
}

bool trainer_resize(trainer *training, const graph *model, int height, int width, cnn_error *error)
{
    const preprocessing *now = &(training->resized ? training->resized : model)->preprocessing;
    if (now->height == height && now->width == width)
        return true;
    graph *before = training->resized, *copy = graph_copy(model, false, error);
    training->resized = copy;
    bool ok =
        copy && pass_set_image_size(copy, height, width, error) &&
        learner_resize(training->learner, copy,
                       SHAPE((int64_t)shard_size(training), height, width, now->channels), error);
    graph_free(before);
    return ok;
}

void trainer_end(trainer *training)
{
    exchange_free(training->traffic);
    learner_free(training->learner);
    graph_free(training->resized);
    block_free(training->average);
    free(training->labels);
    *training = (trainer){0};
}

double schedule_factor(schedule_kind kind, double warmup, double progress)
{
    if (progress < warmup)
        return progress / warmup;
    double decay = warmup < 1 ? (progress - warmup) / (1 - warmup) : 0;
    switch (kind) {
    case SCHEDULE_COSINE:
        return (1 + cos(M_PI * decay)) / 2;
    case SCHEDULE_ONE_CYCLE:
        return 1 - decay;
    default:
        return 1;
    }
}

/* The middle of the coming step, as a fraction of the run, so that no step has a rate of zero. */
static double run_progress(const trainer *training)
{
    double steps = (double)divide_up(training->env->data->counts[SPLIT_TRAIN], training->batch);
    double step = floor((double)training->position.sample / training->batch) + 0.5;
    return (training->position.epoch - training->first_epoch + step / steps) /
           (training->settings->epochs - training->first_epoch);
}

static void draw_batch(trainer *training, double progress)
{
    const train_settings *settings = training->settings;
    bool flip = settings->flip && !settings->digits;
    augmentation amounts = {.flip = flip};
    if (progress <= 1 - settings->settle)
        amounts = (augmentation){.shift = settings->shift,
                                 .zoom = (float)settings->zoom,
                                 .scale = (float)settings->scale,
                                 .aspect = (float)settings->aspect,
                                 .rotation = (float)settings->rotation,
                                 .flip = flip,
                                 .brightness = (float)settings->brightness,
                                 .contrast = (float)settings->contrast,
                                 .saturation = (float)settings->saturation,
                                 .cutout = (float)settings->cutout,
                                 .black_border =
                                     settings->digits || training->env->data->kind == DATASET_IDX};
    batch_request request = {.split = SPLIT_TRAIN,
                             .first = training->position.sample + (uint32_t)training->shard.begin,
                             .count = (uint32_t)shard_size(training),
                             .shuffle = true,
                             .seed = settings->seed,
                             .epoch = (uint64_t)training->position.epoch,
                             .augment = &amounts,
                             .kernels = training->env->machine->kernels,
                             .alternates_flips = settings->flip == FLIP_ALTERNATE,
                             .size = training->resized ? &training->resized->preprocessing : NULL};
    float *inputs = learner_input(training->learner);
    if (training->stored)
        features_fill(training->stored, training->env->data, &request, inputs, training->labels);
    else
        dataset_fill(training->env->data, &request, training->env->workers, inputs,
                     training->labels);
}

typedef struct blend_job {
    const trainer *training;
    float fraction;
} blend_job;

static void blend_task(void *job, size_t task, int thread)
{
    (void)thread;
    const blend_job *blend = job;
    const trainer *training = blend->training;
    span shard = span_shard(training->weight_count, CACHE_LINE, task,
                            (size_t)pool_threads(training->env->workers));
    for (size_t i = shard.begin; i < shard.end; i++)
        training->average[i] +=
            blend->fraction * (training->state.weights[i] - training->average[i]);
}

static void update_average(trainer *training)
{
    double steps = (double)training->position.step;
    double decay = MIN(training->settings->average, steps / (steps + AVERAGE_EARLY_SPAN));
    blend_job blend = {training, (float)(1 - pow(decay, AVERAGE_INTERVAL))};
    pool_run(training->env->workers, blend_task, &blend,
             (size_t)pool_threads(training->env->workers));
}

static bool diverged(const trainer *training, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_DIVERGED,
                "training diverged in epoch %d: the loss became NaN or infinite; try a lower --lr "
                "than %g",
                training->position.epoch + 1, training->settings->rate);
}

static bool learn_alone(trainer *training, const update_settings *update)
{
    if (!isfinite(training->position.seen.loss))
        return false;
    learner_backward(training->learner, update, NULL, NULL);
    return true;
}

/* Leaves every rank with the same weights, statistics and figures, so that any of them could write
 * the checkpoint. `own` is the tally of this rank's shard. */
static bool learn_together(trainer *training, const update_settings *update, const tally *own)
{
    const cluster *peers = training->env->peers;
    learner_backward(training->learner, NULL, exchange_offer, training->traffic);
    exchange_finish(training->traffic);

    float *statistics = training->state.weights + training->state.count;
    float weight = (float)shard_size(training) / (float)training->batch;
    for (size_t i = 0; i < training->state.statistics_count; i++)
        statistics[i] *= weight;
    cluster_sum(peers, statistics, training->state.statistics_count);

    float figures[] = {(float)own->loss, (float)own->correct};
    cluster_sum(peers, figures, COUNT_OF(figures));
    tally *seen = &training->position.seen;
    seen->loss += figures[0];
    seen->correct += (uint64_t)figures[1];
    seen->count += training->batch;
    if (!isfinite(seen->loss))
        return false;
    learner_update(training->learner, update);
    return true;
}

bool trainer_step(trainer *training, cnn_error *error)
{
    const train_settings *settings = training->settings;
    run_position *position = &training->position;
    double progress = run_progress(training);
    draw_batch(training, progress);
    const float *logits = learner_forward(training->learner, position->step);
    tally own = {0};
    criterion rule = criterion_of(training->env->data);
    rule.log_priors = training->env->log_priors;
    rule.smoothing = (float)settings->smoothing;
    criterion_loss(&rule, logits, training->labels, shard_size(training),
                   1 / (float)training->batch, learner_logit_gradient(training->learner),
                   training->traffic ? &own : &position->seen);

    double factor = schedule_factor((schedule_kind)settings->schedule, settings->warmup, progress);
    double peak = settings->method == METHOD_MUON
                      ? MIN(ADAM_FRACTION * settings->rate, MOST_ADAM_RATE)
                      : settings->rate;
    training->rate = settings->rate * factor;
    update_settings update = {.step = position->step,
                              .rate = (float)(peak * factor),
                              .muon_rate = (float)training->rate,
                              .head_scale = (float)settings->head_scale,
                              .beta1 = (float)settings->momentum,
                              .beta2 = ADAM_BETA2,
                              .epsilon = ADAM_EPSILON,
                              .weight_decay = (float)settings->weight_decay};
    if (!(training->traffic ? learn_together(training, &update, &own)
                            : learn_alone(training, &update)))
        return diverged(training, error);
    if (training->average && position->step % AVERAGE_INTERVAL == 0)
        update_average(training);
    position->step++;
    position->sample += training->batch;
    return true;
}

bool trainer_epoch_is_over(const trainer *training)
{
    return training->position.sample >= training->env->data->counts[SPLIT_TRAIN];
}

void trainer_next_epoch(trainer *training)
{
    training->position =
        (run_position){.step = training->position.step, .epoch = training->position.epoch + 1};
}

bool trainer_check_finite(const trainer *training, double loss, cnn_error *error)
{
    /* A ReLU can hide a NaN from the loss. */
    bool finite = isfinite(loss);
    for (size_t i = 0; i < training->weight_count; i++)
        finite &= isfinite(training->state.weights[i]) != 0;
    return finite || diverged(training, error);
}

void trainer_restart_average(trainer *training)
{
    if (training->average)
        memcpy(training->average, training->state.weights, training->weight_count * sizeof(float));
}

void trainer_swap_average(trainer *training)
{
    for (size_t i = 0; training->average && i < training->weight_count; i++) {
        float weight = training->state.weights[i];
        training->state.weights[i] = training->average[i];
        training->average[i] = weight;
    }
}
