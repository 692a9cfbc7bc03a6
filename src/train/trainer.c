/* The training step. */
#include "train/trainer.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "graph/net.h"
#include "runtime/infer.h"
#include "train/schedule.h"

#include <math.h>
#include <stdlib.h>

#define ADAM_BETA2 0.999F
#define ADAM_EPSILON 1e-8F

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
        if (item->op == OP_SOFTMAX && item->input_count == 1 && item->output == model->outputs[0] &&
            model->input_count == 1)
            return item->inputs[0];
    }
    error_set(error, CNN_ERROR_INVALID, "the model is no classifier with one input and a softmax");
    return NO_TENSOR;
}

/* For `share` pictures of a batch. */
static bool make_request(const graph *model, const train_settings *settings, size_t batch,
                         size_t share, const workplace *site, learner_request *request,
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
                  SHAPE((int64_t)share, steps->height, steps->width, steps->channels)},
        .logits = logits,
        .first_trained_node = frozen.node,
        .optimiser = settings->method == METHOD_SGD ? OPTIMISER_SGD : OPTIMISER_ADAM,
        .separate_update = site->peers != NULL,
        .whole_batch = site->peers ? batch : 0,
        .seed = settings->seed,
        .compute = *site->machine,
    };
    return true;
}

bool trainer_memory(const graph *model, const train_settings *settings, uint32_t batch,
                    const workplace *site, uint64_t *bytes_needed, cnn_error *error)
{
    learner_request request;
    size_t share = divide_up(batch, (size_t)cluster_size(site->peers));
    return make_request(model, settings, batch, share, site, &request, error) &&
           learner_memory(model, &request, bytes_needed, error);
}

static size_t share_size(const trainer *coach)
{
    return coach->share.end - coach->share.begin;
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

static bool start_learner(trainer *coach, graph *model, cnn_error *error)
{
    const workplace *site = coach->site;
    coach->batch = MIN((uint32_t)coach->settings->batch, site->data->counts[PART_TRAIN]);
    if (coach->batch < (uint32_t)cluster_size(site->peers))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "a batch of %u images is too small for %d ranks to share; %s", coach->batch,
                    cluster_size(site->peers),
                    coach->batch < (uint32_t)coach->settings->batch ? "there are no more images"
                                                                    : "raise --batch");
    coach->share = cluster_share(site->peers, coach->batch);
    learner_request request;
    if (!make_request(model, coach->settings, coach->batch, share_size(coach), site, &request,
                      error))
        return false;
    request.first_sample = coach->share.begin;
    if (coach->stored) {
        request.input = (feed){coach->stored->place.tensor, coach->stored->place.form};
        request.input.shape.dims[0] = (int64_t)share_size(coach);
    }
    if (!check_logits(model, &request, SHAPE((int64_t)share_size(coach), site->data->label_count),
                      error))
        return false;
    coach->student = learner_new(model, &request, site->workers, error);
    return coach->student != NULL;
}

bool trainer_start(trainer *coach, graph *model, bool initialise, cnn_error *error)
{
    const train_settings *settings = coach->settings;
    if (!start_learner(coach, model, error))
        return false;
    if (initialise)
        net_initialise(model, 0, (initialiser)settings->initialiser, settings->seed);
    coach->state = learner_get_state(coach->student);
    coach->weight_count = coach->state.count + coach->state.statistics_count;
    if (settings->average > 0) {
        coach->average = block_new(coach->weight_count * sizeof(float), error);
        if (!coach->average)
            return false;
        trainer_restart_average(coach);
    }
    if (coach->site->peers) {
        coach->traffic = exchange_new(coach->site->peers, coach->state.gradients,
                                      coach->state.gradient_count, error);
        if (!coach->traffic)
            return false;
    }
    coach->labels = memory_new(share_size(coach), sizeof *coach->labels, error);
    return coach->labels != NULL;
}

void trainer_end(trainer *coach)
{
    exchange_free(coach->traffic);
    learner_free(coach->student);
    block_free(coach->average);
    free(coach->labels);
    *coach = (trainer){0};
}

/* The middle of the coming step, as a share of the run, so that no step has a rate of zero. */
static double run_progress(const trainer *coach)
{
    double steps = (double)divide_up(coach->site->data->counts[PART_TRAIN], coach->batch);
    double step = floor((double)coach->position.sample / coach->batch) + 0.5;
    return (coach->position.epoch - coach->first_epoch + step / steps) /
           (coach->settings->epochs - coach->first_epoch);
}

static void draw_batch(trainer *coach, double progress)
{
    const train_settings *settings = coach->settings;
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
                                     settings->digits || coach->site->data->kind == DATASET_IDX};
    batch_request request = {.part = PART_TRAIN,
                             .first = coach->position.sample + (uint32_t)coach->share.begin,
                             .count = (uint32_t)share_size(coach),
                             .shuffle = true,
                             .seed = settings->seed,
                             .epoch = (uint64_t)coach->position.epoch,
                             .augment = &amounts};
    float *inputs = learner_input(coach->student);
    if (coach->stored)
        features_fill(coach->stored, coach->site->data, &request, inputs, coach->labels);
    else
        dataset_fill(coach->site->data, &request, coach->site->workers, inputs, coach->labels);
}

typedef struct blend_job {
    const trainer *coach;
    float share;
} blend_job;

static void blend_task(void *job, size_t task, int thread)
{
    (void)thread;
    const blend_job *blend = job;
    const trainer *coach = blend->coach;
    span part = span_share(coach->weight_count, CACHE_LINE, task,
                           (size_t)pool_threads(coach->site->workers));
    for (size_t i = part.begin; i < part.end; i++)
        coach->average[i] += blend->share * (coach->state.weights[i] - coach->average[i]);
}

static void update_average(trainer *coach)
{
    double steps = (double)coach->position.step;
    double decay = MIN(coach->settings->average, steps / (steps + AVERAGE_EARLY_SPAN));
    blend_job blend = {coach, (float)(1 - pow(decay, AVERAGE_INTERVAL))};
    pool_run(coach->site->workers, blend_task, &blend, (size_t)pool_threads(coach->site->workers));
}

static bool diverged(const trainer *coach, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_DIVERGED,
                "training diverged in epoch %d: the loss became NaN or infinite; try a lower --lr "
                "than %g",
                coach->position.epoch + 1, coach->settings->rate);
}

static bool learn_alone(trainer *coach, const update_settings *update)
{
    if (!isfinite(coach->position.seen.loss))
        return false;
    learner_backward(coach->student, update, NULL, NULL);
    return true;
}

/* Leaves every rank with the same weights, statistics and figures, so that any of them could write
 * the checkpoint. `own` is the tally of this rank's share. */
static bool learn_together(trainer *coach, const update_settings *update, const tally *own)
{
    const cluster *peers = coach->site->peers;
    learner_backward(coach->student, NULL, exchange_offer, coach->traffic);
    exchange_finish(coach->traffic);

    float *statistics = coach->state.weights + coach->state.count;
    float weight = (float)share_size(coach) / (float)coach->batch;
    for (size_t i = 0; i < coach->state.statistics_count; i++)
        statistics[i] *= weight;
    cluster_sum(peers, statistics, coach->state.statistics_count);

    float figures[] = {(float)own->loss, (float)own->correct};
    cluster_sum(peers, figures, COUNT_OF(figures));
    tally *seen = &coach->position.seen;
    seen->loss += figures[0];
    seen->correct += (uint64_t)figures[1];
    seen->count += coach->batch;
    if (!isfinite(seen->loss))
        return false;
    learner_update(coach->student, update);
    return true;
}

bool trainer_step(trainer *coach, cnn_error *error)
{
    const train_settings *settings = coach->settings;
    run_position *position = &coach->position;
    double progress = run_progress(coach);
    draw_batch(coach, progress);
    const float *logits = learner_forward(coach->student, position->step);
    tally own = {0};
    cross_entropy(logits, coach->labels, share_size(coach), (size_t)coach->site->data->label_count,
                  (float)settings->smoothing, 1 / (float)coach->batch,
                  learner_logit_gradient(coach->student), coach->traffic ? &own : &position->seen);

    coach->rate = settings->rate *
                  schedule_factor((schedule_kind)settings->schedule, settings->warmup, progress);
    update_settings update = {.step = position->step,
                              .rate = (float)coach->rate,
                              .beta1 = (float)settings->momentum,
                              .beta2 = ADAM_BETA2,
                              .epsilon = ADAM_EPSILON,
                              .weight_decay = (float)settings->weight_decay};
    if (!(coach->traffic ? learn_together(coach, &update, &own) : learn_alone(coach, &update)))
        return diverged(coach, error);
    if (coach->average && position->step % AVERAGE_INTERVAL == 0)
        update_average(coach);
    position->step++;
    position->sample += coach->batch;
    return true;
}

bool trainer_epoch_is_over(const trainer *coach)
{
    return coach->position.sample >= coach->site->data->counts[PART_TRAIN];
}

void trainer_next_epoch(trainer *coach)
{
    coach->position =
        (run_position){.step = coach->position.step, .epoch = coach->position.epoch + 1};
}

bool trainer_check_finite(const trainer *coach, double loss, cnn_error *error)
{
    /* A ReLU can hide a NaN from the loss. */
    bool finite = isfinite(loss);
    for (size_t i = 0; i < coach->weight_count; i++)
        finite &= isfinite(coach->state.weights[i]) != 0;
    return finite || diverged(coach, error);
}

void trainer_restart_average(trainer *coach)
{
    if (coach->average)
        memcpy(coach->average, coach->state.weights, coach->weight_count * sizeof(float));
}

void trainer_swap_average(trainer *coach)
{
    for (size_t i = 0; coach->average && i < coach->weight_count; i++) {
        float weight = coach->state.weights[i];
        coach->state.weights[i] = coach->average[i];
        coach->average[i] = weight;
    }
}
