/* Opens, selects and loads a run's data, for a fresh start or for a checkpoint that is carried on.
 */
#include "train/run.h"

#include "base/machine.h"
#include "base/size.h"
#include "train/budget.h"
#include "train/recipe.h"
#include "train/transfer/pretrained.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RARE = 5 /* the ratio of the largest class to the smallest from which --balance auto acts */
};

/* The properties that keep the flags for tables, so that a resumed run reads its data alike. */
static const struct {
    const char *key;
    size_t offset;
} table_properties[] = {
    {PROPERTY_FILE_COLUMN, offsetof(table_options, file_column)},
    {PROPERTY_LABEL_COLUMN, offsetof(table_options, label_column)},
    {"images", offsetof(table_options, images)},
    {"encoding", offsetof(table_options, encoding)},
};

static const char **table_option(table_options *options, size_t index)
{
    return (const char **)((char *)options + table_properties[index].offset);
}

bool run_open_data(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    dataset_options options = {.data_dir = job->data_dir,
                               .seed = state->record.settings.seed,
                               .watcher = job->watcher,
                               .tables = job->tables};
    for (size_t i = 0; state->model && i < COUNT_OF(table_properties); i++) {
        const char **given = table_option(&options.tables, i);
        if (!*given)
            *given = graph_property(state->model, table_properties[i].key);
        else if (!graph_set_property(state->model, table_properties[i].key, *given, error))
            return false;
    }
    options.tables.multi_label |=
        state->model && graph_property(state->model, PROPERTY_MULTI_LABEL);
    state->data = job->arrays ? dataset_from_arrays(job->arrays, &options, error)
                              : dataset_open(job->dataset, &options, error);
    state->env.data = state->data;
    return state->data != NULL;
}

bool run_select_data(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    if (settings->limit > 0)
        dataset_limit(state->data, SPLIT_TRAIN, (uint32_t)settings->limit);
    if (settings->validation > 0)
        dataset_hold_out(state->data, settings->validation);
    if (settings->patience > 0 && state->data->counts[SPLIT_VALIDATION] == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--patience needs some training images to be held out by --validation");
    return true;
}

/* The model ends in a softmax and its arg max, and gets a sigmoid in their place. */
static bool give_tags(graph *model, cnn_error *error)
{
    model->nodes[--model->node_count - 1].op = OP_SIGMOID;
    model->tensor_count--;
    model->output_count = 1;
    return graph_index_names(model, error) &&
           graph_rename(model, model->outputs[0], TAGS_OUTPUT, error) &&
           graph_set_property(model, PROPERTY_MULTI_LABEL, "yes", error);
}

bool run_label_model(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    state->model->preprocessing.resize = (resize_mode)settings->resize;
    state->model->preprocessing.digit = settings->digits;
    if (state->data->white) {
        state->model->preprocessing.black = state->data->black;
        state->model->preprocessing.white = state->data->white;
    }
    table_options tables = state->job->tables;
    for (size_t i = 0; i < COUNT_OF(table_properties); i++) {
        const char *given = *table_option(&tables, i);
        if (given && !graph_set_property(state->model, table_properties[i].key, given, error))
            return false;
    }
    for (int i = 0; i < dataset_output_count(state->data); i++)
        if (!graph_add_label(state->model, dataset_outputs(state->data)[i], error))
            return false;
    return !state->data->tag_marks || give_tags(state->model, error);
}

uint64_t run_available_memory(const run *state)
{
    const cluster *peers = state->env.peers;
    return machine_available_memory() / (uint64_t)(peers ? peers->machine_size : 1);
}

static bool check_memory(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    uint32_t batch = MIN((uint32_t)settings->batch, state->data->counts[SPLIT_TRAIN]);
    return budget_check(state->model, settings, batch, &state->env, run_available_memory(state),
                        &state->memory_needed, error);
}

static bool check_batch_norm(const run *state, cnn_error *error)
{
    int values = recipe_values_a_channel(state->model);
    int least = recipe_least_batch(state->model), batch = state->record.settings.batch;
    int ranks = state->env.peers ? state->env.peers->size : 1;
    if (values == 1 &&
        MIN((uint32_t)batch, state->data->counts[SPLIT_TRAIN]) / (uint32_t)ranks == 1)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "a batch norm of this net would see one value a channel%s, and so could learn "
                    "nothing; use --batch %d or more, or a net without 'bn'",
                    ranks > 1 ? " on a rank" : "", least * ranks);
    if (values && ranks == 1 && batch < least)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "at --batch %d, batch norm's statistics are mostly noise, and the net may "
                        "learn little; use --batch %d or more",
                        batch, least);
    return true;
}

static void tell_of_mirroring(const run *state)
{
    const train_settings *settings = &state->record.settings;
    const dataset *data = state->data;
    const observer *watcher = state->job->watcher;
    int asked = state->job->settings.flip;
    if (data->digits || settings->digits) {
        if (asked > 0)
            observer_notice(watcher, NOTICE_WARNING,
                            "--flip yes is ignored, since the images are digits");
    } else if (settings->flip) {
        observer_notice(
            watcher, data->sided ? NOTICE_WARNING : NOTICE_INFO,
            "half of the training images are mirrored%s; --flip no keeps left and right "
            "apart",
            data->sided ? ", though the classes are named for sides" : "");
    } else if (asked == UNSET && settings_augment(settings) && (data->sided || data->symbols)) {
        observer_notice(
            watcher, NOTICE_INFO,
            "the classes are named %s, so images are not mirrored; --flip yes mirrors them",
            data->sided ? "for left and right" : "like digits or letters");
    }
}

static bool balance_classes(run *state, cnn_error *error)
{
    const dataset *data = state->data;
    const uint32_t *counts = dataset_class_counts(data, SPLIT_TRAIN);
    uint32_t most = 0, fewest = UINT32_MAX;
    for (int label = 0; label < data->label_count; label++) {
        most = MAX(most, counts[label]);
        fewest = counts[label] ? MIN(fewest, counts[label]) : fewest;
    }
    int wish = state->record.settings.balance;
    if (data->tag_marks || wish == BALANCE_NO || (wish == BALANCE_AUTO && most / RARE < fewest))
        return true;
    float *priors = region_new(&state->memory, (size_t)data->label_count, sizeof *priors, error);
    /* A class without images gets the largest prior, and so is trained never to be said. */
    for (int label = 0; priors && label < data->label_count; label++)
        priors[label] =
            logf((float)(counts[label] ? counts[label] : most) / (float)data->counts[SPLIT_TRAIN]);
    observer_notice(state->job->watcher, NOTICE_INFO,
                    "rare classes get the same chance as common ones, which may lower the plain "
                    "accuracy; --balance no favours the common ones");
    state->env.log_priors = priors;
    return priors != NULL;
}

bool run_load_data(run *state, bool afresh, cnn_error *error)
{
    const preprocessing *steps = &state->model->preprocessing;
    /* Memory comes first, since decoding at a hopeless size could take long and fill the disk. */
    if (!check_batch_norm(state, error) || !check_memory(state, error) ||
        (afresh && !run_set_checkpoint_aside(state, error)))
        return false;
    if (state->data->white && steps->white)
        observer_notice(
            state->job->watcher, NOTICE_INFO,
            "in 16-bit pictures, %d is black and %d is white; the model keeps these levels",
            steps->black, steps->white);
    if (!dataset_load(state->data, steps, state->env.workers, error) ||
        !dataset_describe(state->data, error))
        return false;
    tell_of_mirroring(state);
    return balance_classes(state, error);
}

#define START_AFRESH "to start afresh, leave out --resume"

static const char *checkpoint_name(const run *state)
{
    return state->checkpoint_path ? state->checkpoint_path : "the checkpoint";
}

static bool map_checkpoint(const run *state, mapped_file *file, bool *found, cnn_error *error)
{
    const char *path = state->checkpoint_path;
    if (!state->job->resume || !path)
        return true;
    *found = access(path, F_OK) == 0;
    if (!*found)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "there is no checkpoint %s to resume, so training starts afresh", path);
    return !*found || file_map(path, file, error);
}

/* The machines need not share a file system. */
static bool share_checkpoint(const cluster *peers, mapped_file *file, bool *found, cnn_error *error)
{
    uint64_t facts[] = {*found, file->contents.size};
    cluster_broadcast(peers, facts, sizeof facts);
    *found = facts[0];
    bool ok = true;
    if (*found && !cluster_leads(peers)) {
        void *copy = NULL;
        ok =
            (facts[1] < SIZE_MAX && posix_memalign(&copy, CACHE_LINE, (size_t)facts[1] + 1) == 0) ||
            FAIL_MEMORY(error);
        *file = (mapped_file){{copy, (size_t)facts[1]}, true};
    }
    if (!cluster_agree(peers, ok, error))
        return false;
    cluster_broadcast(peers, (void *)file->contents.data, file->contents.size);
    return true;
}

/* The checkpoint has all that is needed, so a file that has gone does no harm, and nothing is
 * downloaded just to be compared. */
static void warn_if_source_differs(const run *state)
{
    const char *from = state->job->from, *then = graph_property(state->model, PROPERTY_FROM_HASH);
    cnn_error unused;
    graph *source = from && then && access(from, F_OK) == 0
                        ? pretrained_load(from, state->design, NULL, &unused)
                        : NULL;
    if (source && pretrained_hash(source) != strtoull(then, NULL, 10))
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "%s is not the model that the checkpoint's run started from; going on with "
                        "the checkpoint",
                        from);
    graph_free(source);
}

static bool check_origin(run *state, cnn_error *error)
{
    const char *from = state->job->from, *then = graph_property(state->model, PROPERTY_FROM);
    const char *now = from ? pretrained_title(from, &state->memory, error) : NULL;
    if (from && !now)
        return false;
    if (now && (!then || strcmp(now, then) != 0))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--from has changed, and the checkpoint's run started from %s; " START_AFRESH,
                    then ? then : "scratch");
    warn_if_source_differs(state);
    if (state->job->range)
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "--mean and --std are ignored, since the checkpoint keeps the pixel range "
                        "that its run started with");
    return !state->design || net_hash(state->design) == state->record.net_hash ||
           FAIL(error, CNN_ERROR_ARGUMENT,
                "--net has changed, and %s is not the checkpoint's net; " START_AFRESH,
                state->design->name);
}

static bool take_settings(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    run_record *record = &state->record;
    train_settings before = record->settings;
    record->settings = job->settings;
    /* Leaving the choice to us is no change, whatever we chose. */
    if (record->settings.freeze == FREEZE_AUTO && before.freeze == FREEZE_ALL)
        record->settings.freeze = UNSET;
    if (!settings_compare(&record->settings, &before, job->watcher, error))
        return false;
    settings_fill(&record->settings, &before);
    if (record->settings.patience > 0 && record->settings.validation == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--patience cannot be added to a run that held out no validation "
                    "images; " START_AFRESH);
    if (record->compute_hash != record_compute_hash(&state->env))
        observer_notice(job->watcher, NOTICE_WARNING,
                        "--threads, --backend, --conv, --precision or the number of ranks has "
                        "changed since the checkpoint, so the model will not be that of an "
                        "unbroken run bit for bit");
    return true;
}

/* Takes over the file. */
static bool take_checkpoint(run *state, mapped_file *file, run_position *position, cnn_error *error)
{
    state->model = checkpoint_parse(file, &state->record, position, error);
    if (!state->model)
        error_append(error, "; " START_AFRESH);
    return (state->model && check_origin(state, error) && take_settings(state, error)) ||
           FAIL_IN(error, "%s", checkpoint_name(state));
}

bool run_read_checkpoint(run *state, run_position *position, cnn_error *error)
{
    const cluster *peers = state->env.peers;
    mapped_file file = {0};
    bool found = false;
    bool ok = cluster_agree(peers, map_checkpoint(state, &file, &found, error), error) &&
              share_checkpoint(peers, &file, &found, error) &&
              cluster_agree(peers, !found || take_checkpoint(state, &file, position, error), error);
    file_unmap(&file);
    return ok;
}

static bool same_labels(const graph *model, const dataset *data)
{
    bool same = model->label_count == dataset_output_count(data) &&
                !data->tag_marks == !graph_property(model, PROPERTY_MULTI_LABEL);
    for (int i = 0; same && i < model->label_count; i++)
        same = strcmp(model->labels[i], dataset_outputs(data)[i]) == 0;
    return same;
}

bool run_carry_on(run *state, const run_position *position, cnn_error *error)
{
    const observer *watcher = state->job->watcher;
    const char *path = checkpoint_name(state);
    if (!run_select_data(state, error) || !run_load_data(state, false, error))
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
                            ? ", whose test split may now hold images that were trained on"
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

bool run_restore(run *state, const run_position *position, cnn_error *error)
{
    state->trainer.position = *position;
    return checkpoint_restore(state->model, &state->record, &state->trainer, state->best, error) ||
           FAIL_IN(error, "%s", checkpoint_name(state));
}
