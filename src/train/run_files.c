/* The files that a run writes beside its model. */
#include "base/path.h"
#include "train/run.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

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

bool run_check_files(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    if (!job->out || !cluster_leads(job->peers))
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

bool run_set_checkpoint_aside(run *state, cnn_error *error)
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
