/* Opens, narrows and loads a run's data. */
#include "base/machine.h"
#include "train/budget.h"
#include "train/run.h"

bool run_open_data(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    dataset_options options = {
        .data_dir = job->data_dir, .seed = state->record.settings.seed, .watcher = job->watcher};
    state->data = job->arrays ? dataset_from_arrays(job->arrays, &options, error)
                              : dataset_open(job->dataset, &options, error);
    state->site.data = state->data;
    return state->data != NULL;
}

bool run_narrow_data(run *state, cnn_error *error)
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

bool run_label_model(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    state->model->preprocessing.resize = (resize_mode)settings->resize;
    state->model->preprocessing.digit = settings->digits;
    for (int i = 0; i < state->data->label_count; i++)
        if (!graph_add_label(state->model, state->data->labels[i], error))
            return false;
    return true;
}

uint64_t run_available_memory(const run *state)
{
    const cluster *peers = state->site.peers;
    return machine_available_memory() / (uint64_t)(peers ? peers->machine_size : 1);
}

static bool check_memory(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    uint32_t batch = MIN((uint32_t)settings->batch, state->data->counts[PART_TRAIN]);
    return budget_check(state->model, settings, batch, &state->site, run_available_memory(state),
                        &state->memory_needed, error);
}

bool run_load_data(run *state, bool afresh, cnn_error *error)
{
    /* Memory comes first, since decoding at a hopeless size could take long and fill the disk. */
    return check_memory(state, error) && (!afresh || run_set_checkpoint_aside(state, error)) &&
           dataset_load(state->data, &state->model->preprocessing, state->site.workers, error) &&
           dataset_describe(state->data, error);
}
