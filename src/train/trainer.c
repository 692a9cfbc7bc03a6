/* The training step. */
#include "train/trainer.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "graph/net.h"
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

static bool make_request(const graph *model, const train_settings *settings, uint32_t batch,
                         const compute *machine, learner_request *request, cnn_error *error)
{
    int logits = find_logits(model, error);
    if (logits == NO_TENSOR)
        return false;
    const preprocessing *steps = &model->preprocessing;
    *request = (learner_request){
        .input = {model->inputs[0], SHAPE(batch, steps->height, steps->width, steps->channels)},
        .logits = logits,
        .optimiser = settings->method == METHOD_SGD ? OPTIMISER_SGD : OPTIMISER_ADAM,
        .seed = settings->seed,
        .compute = *machine,
    };
    return true;
}

bool trainer_memory(const graph *model, const train_settings *settings, uint32_t batch,
                    const compute *machine, uint64_t *bytes_needed, cnn_error *error)
{
    learner_request request;
    return make_request(model, settings, batch, machine, &request, error) &&
           learner_memory(model, &request, bytes_needed, error);
}

bool trainer_start(trainer *coach, graph *model, const dataset *data,
                   const train_settings *settings, const compute *machine, pool *workers,
                   bool initialise, cnn_error *error)
{
    *coach = (trainer){.settings = settings,
                       .data = data,
                       .workers = workers,
                       .batch = MIN((uint32_t)settings->batch, data->counts[PART_TRAIN])};
    learner_request request;
    if (!make_request(model, settings, coach->batch, machine, &request, error))
        return false;
    coach->student = learner_new(model, &request, workers, error);
    if (!coach->student)
        return false;
    if (initialise)
        net_initialise(model, 0, (initialiser)settings->initialiser, settings->seed);
    coach->state = learner_get_state(coach->student);
    coach->weight_count = coach->state.count + coach->state.statistics_count;
    if (settings->average > 0) {
        coach->average = block_new(coach->weight_count * sizeof(float), error);
        if (!coach->average)
            return false;
        memcpy(coach->average, coach->state.weights, coach->weight_count * sizeof(float));
    }
    coach->labels = memory_new(coach->batch, sizeof *coach->labels, error);
    return coach->labels != NULL;
}

void trainer_end(trainer *coach)
{
    learner_free(coach->student);
    block_free(coach->average);
    free(coach->labels);
    *coach = (trainer){0};
}

/* The middle of the coming step, as a share of the run, so that no step has a rate of zero. */
static double run_progress(const trainer *coach)
{
    double steps = (double)divide_up(coach->data->counts[PART_TRAIN], coach->batch);
    double step = floor((double)coach->position.sample / coach->batch) + 0.5;
    return (coach->position.epoch + step / steps) / coach->settings->epochs;
}

static void draw_batch(trainer *coach, double progress)
{
    const train_settings *settings = coach->settings;
    bool flip = settings->flip && !settings->digits;
    augmentation amounts = {.flip = flip};
    if (progress <= 1 - settings->settle)
        amounts =
            (augmentation){.shift = settings->shift,
                           .zoom = (float)settings->zoom,
                           .scale = (float)settings->scale,
                           .aspect = (float)settings->aspect,
                           .rotation = (float)settings->rotation,
                           .flip = flip,
                           .brightness = (float)settings->brightness,
                           .contrast = (float)settings->contrast,
                           .saturation = (float)settings->saturation,
                           .cutout = (float)settings->cutout,
                           .black_border = settings->digits || coach->data->kind == DATASET_IDX};
    batch_request request = {.part = PART_TRAIN,
                             .first = coach->position.sample,
                             .count = coach->batch,
                             .shuffle = true,
                             .seed = settings->seed,
                             .epoch = (uint64_t)coach->position.epoch,
                             .augment = &amounts};
    dataset_fill(coach->data, &request, coach->workers, learner_input(coach->student),
                 coach->labels);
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
    span part =
        span_share(coach->weight_count, CACHE_LINE, task, (size_t)pool_threads(coach->workers));
    for (size_t i = part.begin; i < part.end; i++)
        coach->average[i] += blend->share * (coach->state.weights[i] - coach->average[i]);
}

static void update_average(trainer *coach)
{
    double steps = (double)coach->position.step;
    double decay = MIN(coach->settings->average, steps / (steps + AVERAGE_EARLY_SPAN));
    blend_job blend = {coach, (float)(1 - pow(decay, AVERAGE_INTERVAL))};
    pool_run(coach->workers, blend_task, &blend, (size_t)pool_threads(coach->workers));
}

static bool diverged(const trainer *coach, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_DIVERGED,
                "training diverged in epoch %d: the loss became NaN or infinite; try a lower --lr "
                "than %g",
                coach->position.epoch + 1, coach->settings->rate);
}

bool trainer_step(trainer *coach, cnn_error *error)
{
    const train_settings *settings = coach->settings;
    run_position *position = &coach->position;
    double progress = run_progress(coach);
    draw_batch(coach, progress);
    const float *logits = learner_forward(coach->student, position->step);
    cross_entropy(logits, coach->labels, coach->batch, (size_t)coach->data->label_count,
                  (float)settings->smoothing, learner_logit_gradient(coach->student),
                  &position->seen);
    if (!isfinite(position->seen.loss))
        return diverged(coach, error);

    coach->rate = settings->rate *
                  schedule_factor((schedule_kind)settings->schedule, settings->warmup, progress);
    update_settings update = {.step = position->step,
                              .rate = (float)coach->rate,
                              .beta1 = (float)settings->momentum,
                              .beta2 = ADAM_BETA2,
                              .epsilon = ADAM_EPSILON,
                              .weight_decay = (float)settings->weight_decay};
    learner_backward(coach->student, &update, NULL, NULL);
    if (coach->average && position->step % AVERAGE_INTERVAL == 0)
        update_average(coach);
    position->step++;
    position->sample += coach->batch;
    return true;
}

bool trainer_epoch_is_over(const trainer *coach)
{
    return coach->position.sample >= coach->data->counts[PART_TRAIN];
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

void trainer_swap_average(trainer *coach)
{
    for (size_t i = 0; coach->average && i < coach->weight_count; i++) {
        float weight = coach->state.weights[i];
        coach->state.weights[i] = coach->average[i];
        coach->average[i] = weight;
    }
}
