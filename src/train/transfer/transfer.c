/* Fine-tuning: the model, its two phases, and the verdict on the second. */
#include "train/transfer/transfer.h"

#include "base/machine.h"
#include "base/units.h"
#include "passes/passes.h"
#include "train/budget.h"
#include "train/recipe.h"
#include "train/transfer/body.h"
#include "train/transfer/head.h"
#include "train/transfer/pretrained.h"
#include "train/transfer/range.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Beyond this, the frozen layers run again in each epoch. */
#define MOST_STORED_BYTES ((uint64_t)2 << 30)

/* From this accuracy of the last layer on, further training is not worth its time. The second is
 * for stages whose inputs cannot be stored, which take several times as long. */
#define GOOD_ENOUGH 0.97
#define GOOD_ENOUGH_UNSTORED 0.94

/* Whether the validation images decide if the layers before the last keep their training. */
static bool is_last_stage_optional(const run *state)
{
    return state->record.settings.freeze == FREEZE_AUTO &&
           state->data->counts[SPLIT_VALIDATION] > 0;
}

static bool check_flags(const run *state, const graph *source, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    const char *own_net = graph_property(source, PROPERTY_NET), *flag = NULL;
    if (settings->epochs == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--from needs at least one epoch, in which its new last layer is fitted");
    if (state->design && (!own_net || strcmp(own_net, state->design->name) != 0))
        flag = "--net";
    else if (settings->standardise > STANDARDISE_NONE)
        flag = "--standardise";
    else if (settings->initialiser != UNSET)
        flag = "--init";
    else if (settings->progressive > 0)
        flag = "--progressive";
    else if (state->job->range && source->preprocessing.known)
        flag = "--mean or --std";
    return !flag || FAIL(error, CNN_ERROR_ARGUMENT,
                         "%s does not go with --from, whose model brings its own layers, weights "
                         "and preprocessing",
                         flag);
}

static bool build_model(run *state, const graph *body, const pixel_range *range, cnn_error *error)
{
    graph_free(state->model);
    state->model = body_complete(body, range, dataset_output_count(state->data), error);
    const char *title =
        state->model ? pretrained_title(state->job->from, &state->memory, error) : NULL;
    return title && run_label_model(state, error) &&
           graph_set_property(state->model, PROPERTY_FROM, title, error);
}

/* The geometric mean, over the layers from `first` on, of their weights' root mean square. */
static double typical_weight(const graph *model, int first)
{
    double logarithms = 0;
    int layers = 0;
    for (const node *item = model->nodes + first; item < model->nodes + model->node_count; item++) {
        const tensor *weights = &model->tensors[item->inputs[item->input_count > 1]];
        if ((item->op != OP_CONV && item->op != OP_DENSE) || !weights->data ||
            weights->type != DTYPE_F32)
            continue;
        const float *values = weights->data;
        size_t count = shape_elements(&weights->shape);
        double squares = 0;
        for (size_t i = 0; i < count; i++)
            squares += (double)values[i] * values[i];
        if (squares > 0 && isfinite(squares)) {
            logarithms += log(squares / (double)count) / 2;
            layers++;
        }
    }
    return exp(logarithms / MAX(layers, 1));
}

/* Left to itself, the run makes do with the last layer where an op has no gradient. */
static bool check_gradients(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    uint64_t unused;
    if (trainer_memory(state->model, settings, 1, &state->env, &unused, error))
        return true;
    if (error->status != CNN_ERROR_UNSUPPORTED)
        return false;
    if (settings->freeze != FREEZE_AUTO) {
        error_append(error, "; --freeze all trains the last layer alone");
        return FAIL_IN(error, "%s", state->job->from);
    }
    observer_notice(state->job->watcher, NOTICE_INFO, "only the last layer will be trained: %s",
                    error->message);
    settings->freeze = FREEZE_ALL;
    return true;
}

static bool choose_recipe(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    boundary place;
    recipe_fill_transfer_split(settings, state->data);
    if (!run_select_data(state, error) ||
        !boundary_find(state->model, (freeze_kind)settings->freeze, &place, error))
        return false;
    recipe_fill_transfer(settings, state->data, &place, typical_weight(state->model, place.node));
    return true;
}

static void announce(const run *state, shape features)
{
    static const char *const parts[] = {
        [FREEZE_NONE] = "all layers",
        [FREEZE_EARLY] = "the last stage",
        [FREEZE_ALL] = "that layer",
        [FREEZE_AUTO] = "the later layers",
    };
    const train_settings *settings = &state->record.settings;
    const preprocessing *steps = &state->model->preprocessing;
    features.dims[0] = 1;
    observer_notice(state->job->watcher, NOTICE_INFO,
                    "from %s: %dx%dx%d input; epoch 1 fits a new last layer to its %s features",
                    graph_property(state->model, PROPERTY_FROM), steps->height, steps->width,
                    steps->channels, format_count(shape_elements(&features)).text);
    if (settings->epochs > 1)
        observer_notice(
            state->job->watcher, NOTICE_INFO,
            "then %d epoch%s of %s at batch %u, learning rate %g%s", settings->epochs - 1,
            settings->epochs == 2 ? "" : "s", parts[settings->freeze],
            MIN((uint32_t)settings->batch, state->data->counts[SPLIT_TRAIN]), settings->rate,
            is_last_stage_optional(state) ? ", kept if it helps on the validation images" : "");
}

/* Turns what the optimiser's steps need into what the whole run needs, and fails if that is more
 * than there is. The features are computed, then the last layer is fitted, and then come the steps.
 */
static bool add_head_memory(const run *state, uint64_t *needed, cnn_error *error)
{
    const dataset *data = state->data;
    boundary head;
    if (!boundary_find(state->model, FREEZE_ALL, &head, error))
        return false;
    size_t rows = (size_t)data->counts[SPLIT_TRAIN] + data->counts[SPLIT_VALIDATION];
    uint64_t computing = budget_inference_bytes(
        state->model, features_batch(state->model, rows + data->counts[SPLIT_TEST]));
    uint64_t fitting =
        head_bytes(rows, shape_elements(&head.form), (size_t)dataset_output_count(data));
    uint64_t stepping = state->record.settings.epochs > 1 ? *needed : 0;
    *needed = features_bytes(&head, data) +
              MAX(stepping, budget_weight_bytes(state->model) + MAX(computing, fitting));
    uint64_t available = run_available_memory(state);
    return *needed <= available ||
           FAIL(error, CNN_ERROR_MEMORY,
                "fitting the last layer to %s images in %s classes needs about %s of memory, and "
                "%s is available; --limit trains on fewer images",
                format_count(rows).text, format_count((uint64_t)dataset_output_count(data)).text,
                format_bytes(*needed).text, format_bytes(available).text);
}

static bool start_from(run *state, graph *body, cnn_error *error)
{
    const train_job *job = state->job;
    train_settings *settings = &state->record.settings;
    if (!check_flags(state, body, error))
        return false;
    if (!body_extract(body, error))
        return FAIL_IN(error, "%s", job->from);
    const preprocessing *steps = &body->preprocessing;
    recipe_fill_transfer_input(settings, state->data, steps);
    if (steps->resize == RESIZE_CROP && job->settings.resize == UNSET &&
        settings->resize != RESIZE_CROP)
        observer_notice(job->watcher, NOTICE_INFO,
                        "the pictures are far from square, so they are stretched and not cropped; "
                        "--resize chooses");
    if (!pass_set_image_size(body, settings->height, settings->width, error) ||
        (settings->freeze >= FREEZE_ALL &&
         !body_tap_blocks(body, state->data->counts[SPLIT_TRAIN], dataset_output_count(state->data),
                          error)))
        return FAIL_IN(error, "%s", job->from);

    pixel_range range = job->range ? *job->range : body_range(body);
    /* Loading tells the final number of classes, and trying ranges needs the pictures. */
    if (!build_model(state, body, &range, error) || !check_gradients(state, error) ||
        !choose_recipe(state, error) || !add_head_memory(state, &(uint64_t){0}, error) ||
        !run_load_data(state, true, error) ||
        (!job->range && !steps->known && !range_choose(body, &state->env, &range, error)) ||
        !build_model(state, body, &range, error))
        return false;
    announce(state, body->tensors[body->outputs[0]].shape);
    return true;
}

bool transfer_start(run *state, cnn_error *error)
{
    graph *body = pretrained_load(state->job->from, state->design, state->job->watcher, error);
    uint64_t hash = body ? pretrained_hash(body) : 0;
    bool ok = body && start_from(state, body, error) &&
              set_number_property(state->model, PROPERTY_FROM_HASH, hash, error);
    graph_free(body);
    return ok;
}

static bool compute_features(run *state, cnn_error *error)
{
    feature_set *sets[MOST_FEATURE_SETS];
    int count = 0;
    if (state->trainer.position.epoch == 0 || state->trainer.stored == &state->head_inputs)
        sets[count++] = &state->head_inputs;
    if (state->trainer.stored == &state->stage_inputs)
        sets[count++] = &state->stage_inputs;
    double start = machine_seconds();
    bool ok = count == 0 || features_compute(state->model, sets, count, &state->env, error);
    state->feature_seconds = machine_seconds() - start;
    return ok;
}

/* Where a parameter of the last layer lies in `weights`, an array in the learner's layout. */
static float *head_parameter(const run *state, int input, float *weights)
{
    const node *head = &state->model->nodes[state->head_inputs.place.node];
    const float *current = state->model->tensors[head->inputs[input]].data;
    return weights + (current - state->trainer.state.weights);
}

static head_problem problem_of(const run *state, const int32_t *labels, size_t count, size_t unused)
{
    const feature_set *set = &state->head_inputs;
    return (head_problem){set->values + unused,
                          labels,
                          count,
                          set->width - unused,
                          unused,
                          !unused && boundary_tapped_features(state->model, &set->place)};
}

/* Cross-validation decides whether the means of the earlier blocks help, and sets the penalty. */
static bool choose_features(run *state, const int32_t *labels, size_t count, double *penalty,
                            cnn_error *error)
{
    size_t tapped = boundary_tapped_features(state->model, &state->head_inputs.place);
    if (!tapped || *penalty > 0)
        return true;
    head_problem all = problem_of(state, labels, count, 0);
    head_problem last = problem_of(state, labels, count, tapped);
    head_solution with = {0}, without = {0};
    if (!head_fit(&all, &state->env, &with, error) ||
        !head_fit(&last, &state->env, &without, error))
        return false;
    bool helps = with.held_out_loss < without.held_out_loss;
    state->unused_features = helps ? 0 : tapped;
    *penalty = helps ? with.penalty : without.penalty;
    return true;
}

/* Fits to the first `count` stored samples. CPUs may round differently, so the leader's result
 * counts. */
static bool fit(run *state, size_t count, float *weights, head_solution *solution, cnn_error *error)
{
    const dataset *data = state->data;
    uint32_t trained = data->counts[SPLIT_TRAIN];
    int32_t *labels = memory_new(count, sizeof *labels, error);
    for (uint32_t i = 0; labels && i < count; i++)
        labels[i] = i < trained ? dataset_label(data, SPLIT_TRAIN, i)
                                : dataset_label(data, SPLIT_VALIDATION, i - trained);
    bool ok = labels && choose_features(state, labels, count, &solution->penalty, error);
    head_problem problem = problem_of(state, labels, count, state->unused_features);
    solution->weights = head_parameter(state, 1, weights) +
                        state->unused_features * (size_t)dataset_output_count(data);
    solution->bias = head_parameter(state, 2, weights);
    ok = ok && head_fit(&problem, &state->env, solution, error);
    free(labels);
    if (!cluster_agree(state->env.peers, ok, error))
        return false;
    cluster_broadcast(state->env.peers, weights, state->trainer.weight_count * sizeof(float));
    return true;
}

static bool fit_head(run *state, epoch_result *result, cnn_error *error)
{
    trainer *training = &state->trainer;
    double start = machine_seconds();
    head_solution solution = {0};
    if (!fit(state, state->data->counts[SPLIT_TRAIN], training->state.weights, &solution, error))
        return false;
    state->head_penalty = solution.penalty;
    trainer_restart_average(training);
    double seconds = state->feature_seconds + machine_seconds() - start;
    *result = (epoch_result){.epoch = 1,
                             .epochs = state->record.settings.epochs,
                             .train = score_of(&solution.fitted),
                             .images_per_second = (double)state->head_inputs.count / seconds};
    return true;
}

static double mistakes_of(const run *state, score validation)
{
    return round((1 - validation.accuracy) * state->data->counts[SPLIT_VALIDATION]);
}

/* The most mistakes that count as an improvement on the last layer's own; negative if none would.
 * A difference of one image, or of half a standard error, is often chance. */
static double mistakes_allowed(const run *state, score head)
{
    double mistakes = mistakes_of(state, head);
    return mistakes - MAX(2, sqrt(mistakes) / 2);
}

static bool leaves_little_to_gain(const run *state, score head)
{
    bool is_tapped = boundary_tapped_features(state->model, &state->head_inputs.place) > 0;
    return mistakes_allowed(state, head) < 0 ||
           head.accuracy >= (is_tapped ? GOOD_ENOUGH_UNSTORED : GOOD_ENOUGH);
}

/* Mistakes decide, since label smoothing raises the loss of all but the first epoch. */
static bool improves_on_head(const run *state, score validation)
{
    const run_record *record = &state->record;
    score best = record->history[record->best_epoch - 1].validation;
    return mistakes_of(state, validation) <=
               mistakes_allowed(state, record->history[0].validation) &&
           (validation.accuracy > best.accuracy ||
            (validation.accuracy == best.accuracy && validation.loss < best.loss));
}

static bool refit_head(run *state, epoch_result *result, cnn_error *error)
{
    const train_settings *given = &state->job->settings;
    if (!is_last_stage_optional(state))
        return true;
    if (leaves_little_to_gain(state, result->validation) && given->epochs == UNSET)
        result->epochs = state->record.settings.epochs = 1;
    if (given->validation != UNSET)
        return true;
    /* Should the later epochs not help, the images that were held out to judge them need not go to
     * waste. */
    state->test_is_current = false;
    return fit(state, state->head_inputs.first[SPLIT_TEST], state->best,
               &(head_solution){.penalty = state->head_penalty}, error);
}

static void conclude(const run *state)
{
    const run_record *record = &state->record;
    if (record->best_epoch == 0)
        return;
    short_text held_out = format_count(state->data->counts[SPLIT_VALIDATION]);
    if (record->best_epoch > 1)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "further training helped on the %s validation images, so epoch %d "
                        "is kept",
                        held_out.text, record->best_epoch);
    else if (leaves_little_to_gain(state, record->history[0].validation))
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

static bool reserve_features(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    boundary head, frozen;
    if (settings->freeze == FREEZE_AUTO && settings->epochs > 1 && !is_last_stage_optional(state))
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "no images are held out for validation, so the last stage's training is "
                        "kept whether or not it helps");
    if (!boundary_find(state->model, FREEZE_ALL, &head, error) ||
        !boundary_find(state->model, (freeze_kind)settings->freeze, &frozen, error))
        return false;
    if (!add_head_memory(state, &state->memory_needed, error))
        return false;
    uint64_t available = run_available_memory(state);
    if (!features_allocate(&state->head_inputs, &head, state->data, error))
        return false;
    if (settings_augment(settings))
        return true;
    if (frozen.node == head.node) {
        state->trainer.stored = &state->head_inputs;
        return true;
    }
    /* Ranks would each need every sample's, and divide the frozen layers' work anyway. */
    uint64_t size = features_bytes(&frozen, state->data);
    if (state->env.peers || frozen.is_bypassed || frozen.frozen_flops == 0 ||
        settings->epochs < 2 || size > MOST_STORED_BYTES ||
        state->memory_needed + 2 * size > available)
        return true;
    state->memory_needed += size;
    state->trainer.stored = &state->stage_inputs;
    return features_allocate(&state->stage_inputs, &frozen, state->data, error);
}

bool transfer_plan(run *state, cnn_error *error)
{
    if (!reserve_features(state, error))
        return false;
    state->phases[0] =
        (phase){1, compute_features, fit_head, refit_head, .features = &state->head_inputs};
    state->phases[1] = (phase){INT_MAX,
                               compute_features,
                               .improves = improves_on_head,
                               .conclude = conclude,
                               .features = state->trainer.stored,
                               .is_optional = is_last_stage_optional(state)};
    state->phase_count = 2;
    state->trainer.first_epoch = 1;
    return true;
}
