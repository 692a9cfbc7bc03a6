/* Prepares a run: its files, data, net and settings, afresh or from a checkpoint. */
#include "base/machine.h"
#include "base/path.h"
#include "base/size.h"
#include "base/units.h"
#include "train/budget.h"
#include "train/recipe.h"
#include "train/run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define START_AFRESH "to start afresh, leave out --resume"

/* The path of a file that goes with the model, after making sure that it can be written. */
static const char *companion(run *state, const char *extension, bool written, cnn_error *error)
{
    const char *out = state->job->out;
    if (strcasecmp(path_extension(out), extension) == 0) {
        error_set(error, CNN_ERROR_ARGUMENT,
                  "%s: training writes another file with the extension %s; name the model .cnn",
                  out, extension);
        return NULL;
    }
    const char *path = path_with_extension(&state->memory, out, extension, error);
    return path && (!written || file_check_writable(path, error)) ? path : NULL;
}

static bool check_files(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    if (!job->out)
        return true;
    if (!file_check_writable(job->out, error))
        return false;
    /* A device such as /dev/null has no folder for the rest. */
    if (access(job->out, F_OK) == 0 && !path_is_file(job->out))
        return true;
    state->checkpoint_path = companion(state, CHECKPOINT_EXTENSION, true, error);
    if (state->checkpoint_path)
        state->report_path = companion(state, REPORT_EXTENSION, job->report, error);
    if (state->report_path)
        state->frozen_path = companion(state, FROZEN_EXTENSION, job->export_every > 0, error);
    return state->frozen_path != NULL;
}

static uint64_t hash_net(const net *design)
{
    uint64_t hash = 0;
    for (int i = 0; i < design->layer_count; i++) {
        const net_layer *layer = &design->layers[i];
        int32_t fields[] = {(int32_t)layer->kind, layer->units, layer->batch_norm, layer->linear,
                            (int32_t)load_u32(&layer->rate)};
        hash = hash_bytes(hash, fields, sizeof fields);
        hash = hash_bytes(hash, &layer->window, sizeof layer->window);
    }
    return hash;
}

static uint64_t hash_compute(const compute *machine)
{
    uint64_t numbers = (uint64_t)machine->threads << 32 | machine->convolution;
    return hash_bytes(numbers, machine->backend, strlen(machine->backend));
}

static bool read_chosen_net(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    if (!job->net_text && !job->net)
        return true;
    state->design =
        job->net_text ? net_parse("net", job->net_text, error) : net_load(job->net, error);
    return state->design != NULL;
}

/* Leaves state->model NULL if there is nothing to resume. */
static bool read_checkpoint(run *state, run_position *position, cnn_error *error)
{
    const train_job *job = state->job;
    const char *path = state->checkpoint_path;
    if (!job->resume || !path)
        return true;
    if (access(path, F_OK) != 0) {
        observer_notice(job->watcher, NOTICE_WARNING,
                        "there is no checkpoint %s to resume, so training starts afresh", path);
        return true;
    }
    run_record *record = &state->record;
    state->model = checkpoint_read(path, record, position, error);
    if (!state->model) {
        error_append(error, "; " START_AFRESH);
        return false;
    }
    if (state->design && hash_net(state->design) != record->net_hash)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s: --net has changed, and %s is not the checkpoint's net; " START_AFRESH,
                    path, state->design->name);
    train_settings before = record->settings;
    if (!settings_compare(&job->settings, &before, job->watcher, error))
        return FAIL_IN(error, "%s", path);
    record->settings = job->settings;
    settings_fill(&record->settings, &before);
    if (record->settings.patience > 0 && record->settings.validation == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s: --patience cannot be added to a run that held out no validation "
                    "images; " START_AFRESH,
                    path);
    if (record->compute_hash != hash_compute(&job->compute))
        observer_notice(job->watcher, NOTICE_WARNING,
                        "--threads, --backend or --conv has changed since the checkpoint, so the "
                        "model will not be that of an unbroken run bit for bit");
    return true;
}

/* Left in place, an earlier run's checkpoint would be taken for this run's by --resume. */
static bool set_checkpoint_aside(run *state, cnn_error *error)
{
    const char *path = state->checkpoint_path;
    if (!path || !path_is_file(path))
        return true;
    run_record record = {0};
    run_position position = {0};
    graph *model = checkpoint_read(path, &record, &position, error);
    free(record.history);
    if (!model && error->status == CNN_ERROR_MEMORY)
        return false;
    bool unfinished = model && !record_is_finished(&record, position.epoch);
    graph_free(model);
    const char *aside = region_format(&state->memory, error, "%s.old", path);
    if (!aside)
        return false;
    if (rename(path, aside) != 0 && errno != ENOENT)
        return FAIL(error, CNN_ERROR_IO, "cannot move the earlier checkpoint %s to %s: %s", path,
                    aside, strerror(errno));
    if (unfinished)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "%s held an unfinished run (%d of %d epochs) and is now %s; to carry that "
                        "run on, stop this one, move the file back and add --resume",
                        path, position.epoch, record.settings.epochs, aside);
    return true;
}

static bool open_data(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    dataset_options options = {
        .data_dir = job->data_dir, .seed = state->record.settings.seed, .watcher = job->watcher};
    state->data = job->arrays ? dataset_from_arrays(job->arrays, &options, error)
                              : dataset_open(job->dataset, &options, error);
    return state->data != NULL;
}

static bool narrow_data(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    if (settings->limit > 0)
        dataset_limit(state->data, PART_TRAIN, (uint32_t)settings->limit);
    if (settings->validation > 0)
        dataset_hold_out(state->data, settings->validation);
    if (settings->patience > 0 && state->data->counts[PART_VALIDATION] == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--patience needs some training images to be held out by --validation");
    return true;
}

static bool check_memory(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    uint32_t batch = MIN((uint32_t)settings->batch, state->data->counts[PART_TRAIN]);
    return budget_check(state->model, settings, batch, &state->job->compute,
                        machine_available_memory(), &state->memory_needed, error);
}

static bool load_data(run *state, bool afresh, cnn_error *error)
{
    /* Memory comes first, since decoding at a hopeless size could take long and fill the disk. */
    return check_memory(state, error) && (!afresh || set_checkpoint_aside(state, error)) &&
           dataset_load(state->data, &state->model->preprocessing, state->workers, error) &&
           dataset_describe(state->data, error);
}

static bool build_model(run *state, const net_request *request, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    graph_free(state->model);
    state->model = net_build(state->design, request, error);
    if (!state->model)
        return false;
    state->model->preprocessing.resize = (resize_mode)settings->resize;
    state->model->preprocessing.digit = settings->digits;
    for (int i = 0; i < state->data->label_count; i++)
        if (!graph_add_label(state->model, state->data->labels[i], error))
            return false;
    /* A path would make the model's bytes depend on where the net's file lay. */
    return !state->design->summary ||
           graph_set_property(state->model, PROPERTY_NET, state->design->name, error);
}

/* Says so where the data overrule a flip that the user or the recipe would have had. */
static void choose_recipe(run *state, double flops)
{
    train_settings *settings = &state->record.settings, otherwise = *settings;
    dataset unnamed = *state->data;
    unnamed.symbols = unnamed.digits;
    recipe_fill(&otherwise, &unnamed, state->design, flops);
    recipe_fill(settings, state->data, state->design, flops);
    bool digits = state->data->digits || settings->digits;
    if (digits && state->job->settings.flip > 0)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "--flip yes is ignored, since the images are digits");
    else if (!digits && otherwise.flip && !settings->flip)
        observer_notice(state->job->watcher, NOTICE_INFO,
                        "the classes are named like digits or letters, so images are not mirrored; "
                        "--flip yes mirrors them");
}

static bool start_afresh(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    if (!state->design)
        state->design = net_load(recipe_net(state->data), error);
    if (!state->design)
        return false;
    state->record.net_hash = hash_net(state->design);
    int channels = recipe_fill_input(settings, state->data, state->design);
    net_request request = {settings->height, settings->width, channels, state->data->label_count};
    layer_cost total;
    if (!narrow_data(state, error) || !net_measure(state->design, &request, NULL, &total, error))
        return false;
    choose_recipe(state, total.flops);
    if (!build_model(state, &request, error) || !load_data(state, true, error))
        return false;

    request.classes = state->data->label_count;
    request.standardise = (standardisation)settings->standardise;
    if (request.standardise == STANDARDISE_DATASET)
        dataset_statistics(state->data, request.mean, request.deviation);
    observer_notice(
        state->job->watcher, NOTICE_INFO,
        "net %s: %dx%dx%d input, %s parameters; %d epoch%s at batch %u, learning rate %g",
        state->design->name, request.height, request.width, channels,
        format_count(total.parameters).text, settings->epochs, settings->epochs == 1 ? "" : "s",
        MIN((uint32_t)settings->batch, state->data->counts[PART_TRAIN]), settings->rate);
    return build_model(state, &request, error);
}

static bool same_labels(const graph *model, const dataset *data)
{
    bool same = model->label_count == data->label_count;
    for (int i = 0; same && i < data->label_count; i++)
        same = strcmp(model->labels[i], data->labels[i]) == 0;
    return same;
}

static bool carry_on(run *state, const run_position *position, cnn_error *error)
{
    const observer *watcher = state->job->watcher;
    const char *path = state->checkpoint_path;
    if (!narrow_data(state, error) || !load_data(state, false, error))
        return false;
    if (!same_labels(state->model, state->data))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s: the data has changed, and has other classes than the "
                    "checkpoint; " START_AFRESH,
                    path);
    if (state->data->fingerprint != state->record.data_hash)
        observer_notice(watcher, NOTICE_WARNING,
                        "the data has changed since the checkpoint; going on with the new data%s",
                        state->data->was_split
                            ? ", whose test part may now hold images that were trained on"
                            : "");
    int epochs = state->record.settings.epochs;
    if (record_out_of_patience(&state->record, position->epoch))
        observer_notice(watcher, NOTICE_INFO,
                        "%s stopped early after epoch %d; to go on, raise --patience%s", path,
                        position->epoch, position->epoch >= epochs ? " and --epochs" : "");
    else if (position->epoch >= epochs)
        observer_notice(watcher, NOTICE_INFO, "%s has finished epoch %d; to go on, raise --epochs",
                        path, position->epoch);
    else
        observer_notice(watcher, NOTICE_INFO,
                        "resuming %s in epoch %d of %d; flags that are not given stay as they were",
                        path, position->epoch + 1, epochs);
    return true;
}

static bool set_number(run *state, const char *key, uint64_t value, cnn_error *error)
{
    const char *text = region_format(&state->memory, error, "%" PRIu64, value);
    return text && graph_set_property(state->model, key, text, error);
}

static bool start_trainer(run *state, const run_position *resumed, cnn_error *error)
{
    run_record *record = &state->record;
    record->data_hash = state->data->fingerprint;
    record->compute_hash = hash_compute(&state->job->compute);
    if (!set_number(state, PROPERTY_SPLIT_SEED, record->settings.seed, error) ||
        !set_number(state, PROPERTY_SPLIT_IDENTITY, state->data->identity, error) ||
        !trainer_start(&state->coach, state->model, state->data, &record->settings,
                       &state->job->compute, state->workers, !resumed, error))
        return false;
    if (record->settings.patience > 0) {
        state->best = block_new(state->coach.weight_count * sizeof(float), error);
        if (!state->best)
            return false;
    } else {
        record->best_epoch = 0;
    }
    if (!resumed)
        return true;
    state->coach.position = *resumed;
    return checkpoint_restore(state->model, record, &state->coach, state->best, error) ||
           FAIL_IN(error, "%s", state->checkpoint_path);
}

bool run_start(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    run_position position = {0};
    state->record.settings = job->settings;
    if (!job->dataset && !job->arrays)
        return FAIL(error, CNN_ERROR_ARGUMENT, "there is no data to train on");
    if (!settings_check(&job->settings, false, error) || !check_files(state, error) ||
        !read_chosen_net(state, error) || !read_checkpoint(state, &position, error))
        return false;
    bool resumed = state->model != NULL;
    state->workers = pool_new(job->compute.threads, error);
    if (!state->workers || !open_data(state, error) ||
        !(resumed ? carry_on(state, &position, error) : start_afresh(state, error)) ||
        !start_trainer(state, resumed ? &position : NULL, error))
        return false;
    if (!job->logdir)
        return true;
    state->log = events_open(job->logdir, error);
    return state->log && events_graph(state->log, state->model, error);
}

void run_end(run *state)
{
    events_close(state->log);
    evaluation_free(&state->test);
    block_free(state->best);
    trainer_end(&state->coach);
    free(state->record.history);
    graph_free(state->model);
    net_free(state->design);
    dataset_free(state->data);
    pool_free(state->workers);
    region_free(&state->memory);
}
