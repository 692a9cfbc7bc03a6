/* A fine-tuning run's first epoch, and its verdict on the later ones. */
#include "base/machine.h"
#include "base/units.h"
#include "train/transfer/head.h"
#include "train/transfer/transfer.h"

#include <math.h>
#include <stdlib.h>

bool transfer_compute_features(run *state, cnn_error *error)
{
    feature_set *sets[MOST_FEATURE_SETS];
    int count = 0;
    if (state->coach.position.epoch == 0 || state->coach.stored == &state->head_inputs)
        sets[count++] = &state->head_inputs;
    if (state->coach.stored == &state->stage_inputs)
        sets[count++] = &state->stage_inputs;
    double start = machine_seconds();
    bool ok = count == 0 || features_compute(state->model, sets, count, &state->site, error);
    state->feature_seconds = machine_seconds() - start;
    return ok;
}

/* Where a parameter of the last layer lies in `weights`, an array in the learner's layout. */
static float *head_parameter(const run *state, int input, float *weights)
{
    const node *head = &state->model->nodes[state->head_inputs.place.node];
    const float *current = state->model->tensors[head->inputs[input]].data;
    return weights + (current - state->coach.state.weights);
}

/* Fits to the first `count` stored samples. CPUs may round differently, so the leader's result
 * counts. */
static bool fit(run *state, size_t count, float *weights, head_solution *solution, cnn_error *error)
{
    const dataset *data = state->data;
    const feature_set *set = &state->head_inputs;
    uint32_t trained = data->counts[PART_TRAIN];
    int32_t *labels = memory_new(count, sizeof *labels, error);
    for (uint32_t i = 0; labels && i < count; i++)
        labels[i] = i < trained ? dataset_label(data, PART_TRAIN, i)
                                : dataset_label(data, PART_VALIDATION, i - trained);
    solution->weights = head_parameter(state, 1, weights);
    solution->bias = head_parameter(state, 2, weights);
    bool ok = labels && head_fit(&(head_problem){set->values, labels, count, set->width},
                                 &state->site, solution, error);
    free(labels);
    if (!cluster_agree(state->site.peers, ok, error))
        return false;
    cluster_broadcast(state->site.peers, weights, state->coach.weight_count * sizeof(float));
    return true;
}

bool transfer_fit_head(run *state, epoch_result *result, cnn_error *error)
{
    trainer *coach = &state->coach;
    double start = machine_seconds();
    head_solution solution = {0};
    if (!fit(state, state->data->counts[PART_TRAIN], coach->state.weights, &solution, error))
        return false;
    state->head_penalty = solution.penalty;
    trainer_restart_average(coach);
    double seconds = state->feature_seconds + machine_seconds() - start;
    *result = (epoch_result){.epoch = 1,
                             .epochs = state->record.settings.epochs,
                             .train = score_of(&solution.fitted),
                             .images_per_second = (double)state->head_inputs.count / seconds};
    return true;
}

static double mistakes_of(const run *state, score validation)
{
    return round((1 - validation.accuracy) * state->data->counts[PART_VALIDATION]);
}

/* The most mistakes that count as an improvement on the last layer's own; negative if none would.
 * A difference of one image, or of half a standard error, is often chance. */
static double mistakes_allowed(const run *state, score head)
{
    double mistakes = mistakes_of(state, head);
    return mistakes - MAX(2, sqrt(mistakes) / 2);
}

/* Mistakes decide, since label smoothing raises the loss of all but the first epoch. */
bool transfer_approves(const run *state, score validation)
{
    const run_record *record = &state->record;
    score best = record->history[record->best_epoch - 1].validation;
    return mistakes_of(state, validation) <=
               mistakes_allowed(state, record->history[0].validation) &&
           (validation.accuracy > best.accuracy ||
            (validation.accuracy == best.accuracy && validation.loss < best.loss));
}

bool transfer_judge_head(run *state, epoch_result *result, cnn_error *error)
{
    const train_settings *given = &state->job->settings;
    if (!is_on_approval(state))
        return true;
    if (mistakes_allowed(state, result->validation) < 0 && given->epochs == UNSET)
        result->epochs = state->record.settings.epochs = 1;
    if (given->validation != UNSET)
        return true;
    /* Should the later epochs not help, the images that were held out to judge them need not go to
     * waste. */
    state->test_is_current = false;
    return fit(state, state->head_inputs.first[PART_TEST], state->best,
               &(head_solution){.penalty = state->head_penalty}, error);
}

void transfer_conclude(const run *state)
{
    const run_record *record = &state->record;
    if (!is_fine_tuning(state) || record->best_epoch == 0)
        return;
    short_text held_out = format_count(state->data->counts[PART_VALIDATION]);
    if (record->best_epoch > 1)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "further training helped on the %s validation images, so epoch %d "
                        "is kept",
                        held_out.text, record->best_epoch);
    else if (mistakes_allowed(state, record->history[0].validation) < 0)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "the new last layer leaves next to nothing to gain on the %s validation "
                        "images, so the other layers stay as they were",
                        held_out.text);
    else if (record->epoch_count > 1)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "further training did not help on the %s validation images, so only "
                        "the last layer is new",
                        held_out.text);
}
