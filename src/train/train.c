/* A training run from top to bottom: the data and the model (afresh, from another model or from a
 * checkpoint), the epochs of each phase, and the results. */
#include "train/train.h"

#include "base/machine.h"
#include "base/size.h"
#include "base/units.h"
#include "formats/export.h"
#include "passes/passes.h"
#include "train/confidence.h"
#include "train/recipe.h"
#include "train/report.h"
#include "train/run.h"
#include "train/transfer/pretrained.h"
#include "train/transfer/transfer.h"
#include "train/whitening.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* With fewer pictures, a batch's statistics are mostly noise. */
    FEWEST_TO_NORMALISE = 4,
    /* With fewer photos than this, a pretrained net does far better than one from scratch. */
    FEW_PHOTOS = 20000,
    FEWEST_TO_JUDGE = 3, /* test images of a class */
    MOST_UNLEARNT_NAMED = 5,
};

/* Of a class that has been learnt. */
#define LEAST_RECALL 0.2

static bool check_job(const train_job *job, cnn_error *error)
{
    if (!job->dataset && !job->arrays)
        return FAIL(error, CNN_ERROR_ARGUMENT, "there is no data to train on");
    return settings_check(&job->settings, false, error);
}

static bool read_chosen_net(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    if (!job->net_text && !job->net)
        return true;
    state->design =
        job->net_text ? net_parse("net", job->net_text, error) : net_load(job->net, error);
    if (state->design)
        state->record.net_hash = net_hash(state->design);
    return state->design != NULL;
}

static bool build_model(run *state, const net_request *request, cnn_error *error)
{
    graph_free(state->model);
    state->model = net_build(state->design, request, error);
    if (!state->model || !run_label_model(state, error))
        return false;
    /* A path would make the model's bytes depend on where the net's file lay. */
    return !state->design->summary ||
           graph_set_property(state->model, PROPERTY_NET, state->design->name, error);
}

static bool start_afresh(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    if (settings->freeze > FREEZE_NONE || state->job->range)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s needs a model to start from; name one with --from",
                    state->job->range ? "--mean or --std" : "--freeze");
    if (!state->design)
        state->design = net_load(recipe_net(state->data, settings), error);
    if (!state->design)
        return false;
    state->record.net_hash = net_hash(state->design);
    int channels = recipe_fill_input(settings, state->data, state->design);
    net_request request = {settings->height, settings->width, channels,
                           dataset_output_count(state->data)};
    layer_cost total;
    if (!run_select_data(state, error) ||
        !net_measure(state->design, &request, NULL, &total, error))
        return false;
    recipe_fill(settings, state->data, state->design, total.flops);
    if (!build_model(state, &request, error) || !run_load_data(state, true, error))
        return false;

    request.classes = dataset_output_count(state->data);
    request.standardise = (standardisation)settings->standardise;
    if (request.standardise == STANDARDISE_DATASET || state->design->layers[0].kind == LAYER_WHITEN)
        dataset_statistics(state->data, request.mean, request.deviation);
    observer_notice(
        state->job->watcher, NOTICE_INFO,
        "net %s: %dx%dx%d input, %s parameters; %d epoch%s at batch %u, learning rate %g",
        state->design->name, request.height, request.width, channels,
        format_count(total.parameters).text, settings->epochs, settings->epochs == 1 ? "" : "s",
        MIN((uint32_t)settings->batch, state->data->counts[SPLIT_TRAIN]), settings->rate);
    if (!build_model(state, &request, error))
        return false;
    whitening_fit(state->model, &request, state->data);
    return true;
}

static bool prepare_model(run *state, const run_position *resumed, cnn_error *error)
{
    state->env.workers = pool_new(state->job->compute.threads, error);
    if (!state->env.workers || !run_open_data(state, error))
        return false;
    if (resumed)
        return run_carry_on(state, resumed, error);
    return state->job->from ? transfer_start(state, error) : start_afresh(state, error);
}

/* One rank of each machine goes first, so that the others find its downloads and decoded pictures.
 */
static bool prepare_leader_first(run *state, const run_position *resumed, cnn_error *error)
{
    const cluster *peers = state->env.peers;
    bool first = !peers || peers->machine_rank == 0;
    return cluster_agree(peers, !first || prepare_model(state, resumed, error), error) &&
           cluster_agree(peers, first || prepare_model(state, resumed, error), error);
}

/* What the leader tells the others. Their machines may have another word size. */
typedef struct run_identity {
    char release[32];
    uint64_t data, net;
} run_identity;

enum {
    MOST_SETTINGS_BYTES = 4096
};

/* A new net's weights are still zeros, and its standardisation follows from the data. */
static uint64_t hash_model(const run *state)
{
    const graph *model = state->model;
    return graph_property(model, PROPERTY_FROM) ? pretrained_hash(model) : state->record.net_hash;
}

static bool match_settings(const cluster *peers, const train_settings *own, cnn_error *error)
{
    uint8_t message[MOST_SETTINGS_BYTES] = {0};
    buffer written = {0};
    settings_write(own, &written);
    bool ok = buffer_check(&written, error);
    if (ok)
        memcpy(message, written.data, MIN(written.size, sizeof message));
    buffer_free(&written);
    cluster_broadcast(peers, message, sizeof message);
    train_settings leader;
    settings_read(&(cursor){{message, sizeof message}}, &leader);
    return cluster_agree(peers, ok, error) &&
           cluster_agree(peers, settings_match(own, &leader, error), error);
}

static bool match_fact(const cluster *peers, bool same, const char *difference, cnn_error *error)
{
    return cluster_agree(
        peers, same || FAIL(error, CNN_ERROR_ARGUMENT, "%s than rank 0", difference), error);
}

/* The flags come before the data, since --size or --limit changes that too; the data comes before
 * the defaults, which depend on it. */
static bool check_ranks_agree(const run *state, cnn_error *error)
{
    const cluster *peers = state->env.peers;
    if (!peers)
        return true;
    run_identity own = {CNN_VERSION, state->data->fingerprint, hash_model(state)}, leader = own;
    cluster_broadcast(peers, &leader, sizeof leader);
    return match_fact(peers, memcmp(own.release, leader.release, sizeof own.release) == 0,
                      "it runs another release of cnn", error) &&
           match_settings(peers, &state->job->settings, error) &&
           match_fact(peers, own.data == leader.data, "it has other images or labels", error) &&
           match_fact(peers, own.net == leader.net, "it has another net or --from model", error) &&
           match_settings(peers, &state->record.settings, error);
}

static bool plan_phases(run *state, cnn_error *error)
{
    if (graph_property(state->model, PROPERTY_FROM))
        return transfer_plan(state, error);
    const train_settings *settings = &state->record.settings;
    double fraction = 0;
    for (size_t i = 0; settings->progressive && i < COUNT_OF(RECIPE_SMALLER_SIZES); i++) {
        const size_stage *stage = &RECIPE_SMALLER_SIZES[i];
        fraction += stage->epochs;
        phase smaller = {(int)(fraction * settings->epochs),
                         .height = (int)ceil(stage->side * settings->height),
                         .width = (int)ceil(stage->side * settings->width)};
        if (takes_image_size(state->model, smaller.height, smaller.width))
            state->phases[state->phase_count++] = smaller;
        else if (state->job->settings.progressive > 0)
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "--progressive needs a net that also takes %dx%d images, such as one that "
                        "ends in a global pool",
                        smaller.height, smaller.width);
    }
    state->phases[state->phase_count++] = (phase){INT_MAX};
    return true;
}

/* The phase of the epoch that follows `done` others. */
static const phase *phase_after(const run *state, int done)
{
    const phase *each = state->phases;
    while (done >= each->end)
        each++;
    return each;
}

static const phase *current_phase(const run *state)
{
    return phase_after(state, state->trainer.position.epoch);
}

static const phase *last_phase(const run *state)
{
    return &state->phases[state->phase_count - 1];
}

static bool start_trainer(run *state, const run_position *resumed, cnn_error *error)
{
    run_record *record = &state->record;
    trainer *training = &state->trainer;
    state->memory_held = machine_resident_memory();
    record->data_hash = state->data->fingerprint;
    record->compute_hash = record_compute_hash(&state->env);
    *training = (trainer){&record->settings, &state->env};
    if (!set_number_property(state->model, PROPERTY_SPLIT_SEED, record->settings.seed, error) ||
        !set_number_property(state->model, PROPERTY_SPLIT_IDENTITY, state->data->identity, error) ||
        !plan_phases(state, error) ||
        !trainer_start(training, state->model, !resumed && !state->job->from, error))
        return false;
    if (state->env.peers && training->state.statistics_count > 0 &&
        training->batch / (uint32_t)state->env.peers->size < FEWEST_TO_NORMALISE)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "batch norm sees only each rank's share of the batch, which is under %d "
                        "images; raise --batch",
                        FEWEST_TO_NORMALISE);
    if (record->settings.patience > 0 || last_phase(state)->is_optional) {
        state->best = block_new(training->weight_count * sizeof(float), error);
        if (!state->best)
            return false;
    } else {
        record->best_epoch = 0;
    }
    return !resumed || run_restore(state, resumed, error);
}

static bool open_log(run *state, cnn_error *error)
{
    if (!state->job->logdir || !cluster_leads(state->env.peers))
        return true;
    state->log = events_open(state->job->logdir, error);
    return state->log && events_graph(state->log, state->model, error);
}

/* All ranks succeed or none. */
static bool run_start(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    const cluster *peers = job->peers;
    run_position position = {0};
    state->record.settings = job->settings;
    state->env = (train_env){.machine = &job->compute, .peers = peers, .watcher = job->watcher};
    bool ok =
        check_job(job, error) && run_check_files(state, error) && read_chosen_net(state, error);
    if (!cluster_agree(peers, ok, error) || !run_read_checkpoint(state, &position, error))
        return false;
    const run_position *resumed = state->model ? &position : NULL;
    if (!prepare_leader_first(state, resumed, error) || !check_ranks_agree(state, error) ||
        !cluster_agree(peers, start_trainer(state, resumed, error) && open_log(state, error),
                       error))
        return false;
    run_announce_replacements(state);
    /* Other CPUs or libraries may round the first weights differently. */
    if (peers && !resumed) {
        cluster_broadcast(peers, state->trainer.state.weights,
                          state->trainer.weight_count * sizeof(float));
        trainer_restart_average(&state->trainer);
    }
    return true;
}

static void run_end(run *state)
{
    events_close(state->log);
    evaluation_free(&state->test);
    block_free(state->best);
    trainer_end(&state->trainer);
    features_free(&state->head_inputs);
    features_free(&state->stage_inputs);
    free(state->record.history);
    graph_free(state->model);
    net_free(state->design);
    dataset_free(state->data);
    pool_free(state->env.workers);
    region_free(&state->memory);
}

/* How long steps are timed before the length of the run is announced. */
#define FORECAST_SECONDS 0.5
/* A picture that is only evaluated costs this fraction of one that is trained on. */
#define EVALUATION_COST (1.0 / 3)

/* Measures the speed of the first steps, for the user's eyes only. */
typedef struct forecast {
    double seconds, images;
    bool warm, announced;
} forecast;

/* Progress counts a smaller image as a fraction of one, so that it keeps pace with the clock. */
static double image_weight(const run *state, const phase *during)
{
    const preprocessing *steps = &state->model->preprocessing;
    return during->height ? (double)during->height * during->width / steps->height / steps->width
                          : 1;
}

static double images_left(const run *state)
{
    const trainer *training = &state->trainer;
    uint32_t count = state->data->counts[SPLIT_TRAIN], done = MIN(training->position.sample, count);
    double left = 0;
    for (int epoch = MAX(training->position.epoch, training->first_epoch);
         epoch < state->record.settings.epochs; epoch++, done = 0)
        left += (double)round_up(count - done, training->batch) *
                image_weight(state, phase_after(state, epoch));
    return left;
}

/* The task ends only after the last evaluation, which can be cancelled too. */
static bool keep_going(const run *state, cnn_error *error)
{
    uint64_t total = (uint64_t)MAX(state->images_due, 1);
    return observer_progress(state->job->watcher, "training",
                             MIN((uint64_t)state->images_done, total - 1), total, "images", error);
}

static bool watch_evaluation(void *state, const char *task, uint64_t done, uint64_t total,
                             const char *unit)
{
    (void)task, (void)done, (void)total, (void)unit;
    cnn_error ignored;
    return keep_going(state, &ignored);
}

static void update_forecast(const run *state, forecast *guess, double step_seconds)
{
    /* The first step also pays for touching its memory. */
    if (guess->warm || step_seconds > FORECAST_SECONDS) {
        guess->seconds += step_seconds;
        guess->images += state->trainer.batch * image_weight(state, current_phase(state));
    }
    guess->warm = true;
    if (guess->announced || guess->seconds < FORECAST_SECONDS)
        return;
    guess->announced = true;
    const uint32_t *counts = state->data->counts;
    double evaluated =
        ((double)counts[SPLIT_TEST] + counts[SPLIT_VALIDATION]) / counts[SPLIT_TRAIN];
    double seconds =
        guess->seconds / guess->images * state->images_due * (1 + EVALUATION_COST * evaluated);
    observer_notice(state->job->watcher, NOTICE_INFO, "estimated time: about %s",
                    format_duration(seconds).text);
}

static bool take_phase_size(run *state, cnn_error *error)
{
    const phase *now = current_phase(state);
    const preprocessing *steps = &state->model->preprocessing;
    return trainer_resize(&state->trainer, state->model, now->height ? now->height : steps->height,
                          now->height ? now->width : steps->width, error);
}

static bool run_steps(run *state, forecast *guess, epoch_result *result, cnn_error *error)
{
    trainer *training = &state->trainer;
    if (!cluster_agree(state->env.peers, take_phase_size(state, error), error))
        return false;
    double start = machine_seconds(), now = start, images = 0;
    while (!trainer_epoch_is_over(training)) {
        if (!cluster_agree(state->env.peers, keep_going(state, error), error) ||
            !trainer_step(training, error))
            return false;
        images += training->batch;
        state->images_done += training->batch * image_weight(state, current_phase(state));
        double before = now;
        now = machine_seconds();
        update_forecast(state, guess, now - before);
    }
    *result = (epoch_result){
        .epoch = training->position.epoch + 1,
        .epochs = state->record.settings.epochs,
        .train = score_of(&training->position.seen),
        .rate = training->rate,
        .images_per_second = now > start ? images / (now - start) : 0,
    };
    return true;
}

/* Scores the weights of `epoch`, from the latest features that they leave valid. */
static bool measure(run *state, int epoch, dataset_split split, const observer *watcher,
                    evaluation *result, cnn_error *error)
{
    const feature_set *stored = phase_after(state, epoch - 1)->features;
    train_env env = state->env;
    compute inference = compute_for_inference(env.machine);
    env.machine = &inference;
    env.watcher = watcher;
    const graph *resized = state->trainer.learner ? state->trainer.resized : NULL;
    return evaluate_graph(resized ? resized : state->model,
                          stored && stored->computed ? stored : NULL, &env, split, result, error);
}

static bool is_best_so_far(const run *state, score validation)
{
    const run_record *record = &state->record;
    if (!record->best_epoch || phase_after(state, record->best_epoch - 1)->height)
        return true;
    if (current_phase(state)->improves)
        return current_phase(state)->improves(state, validation);
    return validation.loss < record->history[record->best_epoch - 1].validation.loss;
}

static void keep_if_best(run *state, const epoch_result *result)
{
    run_record *record = &state->record;
    if (!state->best || !is_best_so_far(state, result->validation))
        return;
    record->best_epoch = result->epoch;
    memcpy(state->best, state->trainer.state.weights, state->trainer.weight_count * sizeof(float));
}

static bool is_due(int every, const epoch_result *result)
{
    return every > 0 && (result->epoch % every == 0 || result->epoch == result->epochs);
}

static bool export_frozen(const run *state, cnn_error *error)
{
    return !state->frozen_path ||
           model_export(state->model, state->frozen_path,
                        &(export_options){.format = FORMAT_GRAPH_DEF}, error);
}

/* All that is done with the weights as they would be saved, which may be their average. */
static bool assess(run *state, epoch_result *result, cnn_error *error)
{
    evaluation validation = {0};
    observer relay = {.progress = watch_evaluation, .user = state};
    trainer_swap_average(&state->trainer);
    bool ok = measure(state, result->epoch, SPLIT_VALIDATION, &relay, &validation, error) &&
              measure(state, result->epoch, SPLIT_TEST, &relay, &state->test, error) &&
              trainer_check_finite(&state->trainer, validation.total.loss + state->test.total.loss,
                                   error) &&
              cluster_agree(
                  state->env.peers,
                  !is_due(state->job->export_every, result) || export_frozen(state, error), error);
    if (ok) {
        result->validation = score_of(&validation.total);
        result->test = score_of(&state->test.total);
        keep_if_best(state, result);
        state->test_is_current = !state->best || state->record.best_epoch == result->epoch;
        bool may_be_kept = state->best ? state->test_is_current : result->epoch >= result->epochs;
        ok = cluster_agree(state->env.peers,
                           !may_be_kept || confidence_fit_temperature(state->model, &validation,
                                                                      &state->env, error),
                           error);
    }
    trainer_swap_average(&state->trainer);
    evaluation_free(&validation);
    return ok;
}

static bool log_epoch(event_log *log, const epoch_result *result, cnn_error *error)
{
    const struct {
        const char *tag;
        double value;
    } scalars[] = {
        {"train/loss", result->train.loss},
        {"train/accuracy", result->train.accuracy},
        {"validation/loss", result->validation.loss},
        {"validation/accuracy", result->validation.accuracy},
        {"test/loss", result->test.loss},
        {"test/accuracy", result->test.accuracy},
        {"learning_rate", result->rate},
        {"images_per_second", result->images_per_second},
    };
    for (size_t i = 0; log && i < COUNT_OF(scalars); i++)
        if (!isnan(scalars[i].value) &&
            !events_scalar(log, scalars[i].tag, result->epoch, scalars[i].value, error))
            return false;
    return true;
}

static bool save_checkpoint(const run *state, cnn_error *error)
{
    return !state->checkpoint_path ||
           (trainer_check_finite(&state->trainer, 0, error) &&
            checkpoint_write(state->checkpoint_path, state->model, &state->record, &state->trainer,
                             state->best, error));
}

static bool is_finished(const run *state)
{
    return record_is_finished(&state->record, state->trainer.position.epoch);
}

static bool learn_epoch(run *state, forecast *guess, epoch_result *result, cnn_error *error)
{
    const phase *now = current_phase(state);
    return (now->fit ? now->fit(state, result, error) : run_steps(state, guess, result, error)) &&
           assess(state, result, error) &&
           (!now->after_evaluation || now->after_evaluation(state, result, error));
}

static bool close_epoch(run *state, const epoch_result *result, cnn_error *error)
{
    const train_job *job = state->job;
    if (!record_add_epoch(&state->record, result, error))
        return false;
    trainer_next_epoch(&state->trainer);
    bool save =
        is_due(job->checkpoint_every, result) || (job->checkpoint_every > 0 && is_finished(state));
    /* Whoever sees an epoch announced can count on its checkpoint. */
    if (!log_epoch(state->log, result, error) || (save && !save_checkpoint(state, error)))
        return false;
    return !job->epoch_done || job->epoch_done(job->user, result) ||
           FAIL(error, CNN_ERROR_CANCELLED, "interrupted");
}

static bool run_epochs(run *state, cnn_error *error)
{
    if (is_finished(state))
        return true;
    forecast guess = {0};
    state->images_due = images_left(state);
    const compute *machine = state->env.machine;
    observer_notice(state->job->watcher, NOTICE_INFO, "computing with the %s kernels in %s",
                    machine->backend, precision_name(machine->precision));
    /* Reading the data may have taken more than all that is to come. */
    uint64_t peak = MAX(machine_peak_memory(), state->memory_held + state->memory_needed);
    observer_notice(state->job->watcher, NOTICE_INFO, "estimated memory: about %s",
                    format_bytes(peak).text);
    for (const phase *each = current_phase(state); each->height; each++)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "up to epoch %d, the net is trained and scored on images of %dx%d",
                        each->end, each->height, each->width);
    if (current_phase(state)->prepare && !current_phase(state)->prepare(state, error))
        return false;
    bool ok = true;
    for (epoch_result result; ok && !is_finished(state);)
        ok = learn_epoch(state, &guess, &result, error) &&
             cluster_agree(state->env.peers, close_epoch(state, &result, error), error);
    if (!ok && error->status == CNN_ERROR_DIVERGED && current_phase(state)->is_optional &&
        state->record.best_epoch) {
        observer_notice(state->job->watcher, NOTICE_WARNING, "%s; an earlier epoch is kept",
                        error->message);
        state->test_is_current = false;
        return true;
    }
    if (ok || error->status != CNN_ERROR_CANCELLED || !state->checkpoint_path ||
        current_phase(state)->fit)
        return ok;
    if (save_checkpoint(state, error))
        error_set(error, CNN_ERROR_CANCELLED,
                  "interrupted; the run is saved in %s, and --resume carries it on",
                  state->checkpoint_path);
    return false;
}

static bool warn_of_unlearnt(run *state, cnn_error *error)
{
    confusion matrix;
    if (!confusion_new(&state->test, state->data, SPLIT_TEST, &state->memory, &matrix, error))
        return false;
    /* A run that the user cut short is not expected to learn all, but should not neglect the rare.
     */
    const uint32_t *trained = dataset_class_counts(state->data, SPLIT_TRAIN);
    bool is_whole_run = state->job->settings.epochs == UNSET && state->job->settings.limit == UNSET;
    uint32_t rare = state->data->counts[SPLIT_TRAIN] / (uint32_t)state->data->label_count / 2;
    int count = 0;
    cnn_error names = {0};
    for (int i = 0; i < dataset_output_count(state->data); i++) {
        const cnn_class_score *each = &matrix.classes[i];
        if (each->count >= FEWEST_TO_JUDGE && each->recall < LEAST_RECALL &&
            (is_whole_run || (!state->data->tag_marks && trained[i] < rare)) &&
            count++ < MOST_UNLEARNT_NAMED)
            error_append(&names, "%s'%.60s' (%u of %u)", count > 1 ? ", " : "",
                         dataset_outputs(state->data)[i], each->correct, each->count);
    }
    if (count > MOST_UNLEARNT_NAMED)
        error_append(&names, " and %d more", count - MOST_UNLEARNT_NAMED);
    if (count && state->trainer.position.epoch > 0)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "the model has not learnt every class: it recognises few test images of "
                        "%s; more images of those, or more epochs, would help",
                        names.message);
    return true;
}

/* Leaves the graph with the weights to keep, and state->test with their scores. */
static bool settle_on_weights(run *state, cnn_error *error)
{
    trainer *training = &state->trainer;
    trainer_swap_average(training);
    if (state->record.best_epoch)
        memcpy(training->state.weights, state->best, training->weight_count * sizeof(float));
    int epoch = state->record.best_epoch ? state->record.best_epoch : training->position.epoch;
    /* The weights belong to the graph, and what follows can use the learner's memory. */
    learner_free(training->learner);
    training->learner = NULL;
    if (confidence_fold_temperature(state->model, state->job->watcher))
        state->test_is_current = false;
    /* The work is done, so a wish to stop comes too late. */
    if (!state->test_is_current && !measure(state, epoch, SPLIT_TEST, NULL, &state->test, error))
        return false;
    compute inference = compute_for_inference(state->env.machine);
    train_env env = {state->data, &inference, state->env.workers};
    bool has_features = phase_after(state, epoch - 1)->features == &state->head_inputs &&
                        state->head_inputs.computed;
    if (!cluster_agree(state->env.peers,
                       confidence_fit_prototypes(
                           state->model, has_features ? &state->head_inputs : NULL, &env, error) &&
                           warn_of_unlearnt(state, error),
                       error))
        return false;
    cnn_error ignored;
    uint64_t total = (uint64_t)MAX(state->images_due, 1);
    observer_progress(state->job->watcher, "training", total, total, "images", &ignored);
    if (last_phase(state)->conclude)
        last_phase(state)->conclude(state);
    return true;
}

static bool write_results(const run *state, bool *has_report, cnn_error *error)
{
    const train_job *job = state->job;
    if (!job->out || !cluster_leads(job->peers))
        return true;
    /* Early stopping or the temperature may have changed the weights that were frozen last. */
    if (job->export_every > 0 && !export_frozen(state, error))
        return false;
    if (!run_write_model(state, error))
        return false;
    report contents = {job->out,       state->model, state->data,
                       &state->record, &state->test, &state->env};
    cnn_error failure;
    bool wanted = job->report && state->report_path;
    *has_report = wanted && report_write(state->report_path, &contents, &failure);
    if (wanted && !*has_report)
        observer_notice(job->watcher, NOTICE_WARNING, "no report was written: %s", failure.message);
    return true;
}

static bool has_few_photos(const dataset *data)
{
    return data->kind == DATASET_FILES && !data->digits && data->counts[SPLIT_TRAIN] < FEW_PHOTOS;
}

graph *train(const train_job *job, train_outcome *outcome, cnn_error *error)
{
    run state = {.job = job};
    graph *model = NULL;
    bool has_report = false;
    if (run_start(&state, error) && run_epochs(&state, error) && settle_on_weights(&state, error) &&
        cluster_agree(job->peers, write_results(&state, &has_report, error), error)) {
        *outcome = (train_outcome){.epochs = state.trainer.position.epoch,
                                   .best_epoch =
                                       last_phase(&state)->improves ? 0 : state.record.best_epoch,
                                   .test = score_of(&state.test.total),
                                   .test_count = (uint32_t)state.test.total.count,
                                   .has_report = has_report,
                                   .from_would_help = !graph_property(state.model, PROPERTY_FROM) &&
                                                      has_few_photos(state.data)};
        model = state.model;
        state.model = NULL;
    }
    run_end(&state);
    return model;
}
