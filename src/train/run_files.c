/* The files that a run writes, and the earlier ones that they replace. */
#include "base/checksum.h"
#include "base/overwrite.h"
#include "base/path.h"
#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "formats/load.h"
#include "formats/sidecar.h"
#include "train/report.h"
#include "train/run.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define EARLIER_SUFFIX ".old"

/* The path of a file that goes with the model. */
static const char *companion(run *state, const char *extension, cnn_error *error)
{
    const char *out = state->job->out;
    if (strcasecmp(path_extension(out), extension) != 0)
        return path_with_extension(&state->memory, out, extension, error);
    error_set(error, CNN_ERROR_ARGUMENT,
              "%s: training writes another file with the extension %s; name the model .cnn", out,
              extension);
    return NULL;
}

static bool is_cnn_file(const char *path)
{
    return file_has_mark(path, CNN_FILE_MAGIC);
}

/* A .pb has no mark of ours, so only the checksum in its sidecar file can tell. */
static bool is_our_export(run *state, const char *path, const char *sidecar)
{
    sidecar_facts record;
    mapped_file file = {0};
    cnn_error ignored;
    bool ours = path_is_file(path) &&
                sidecar_parse(sidecar, &record, NULL, &state->memory, &ignored) &&
                file_map(path, &file, &ignored) && file.contents.size &&
                crc32c(0, file.contents.data, file.contents.size) == record.model_checksum;
    file_unmap(&file);
    return ours;
}

/* A name such as "mnist" or "resnet18" is no file, unless one of that name is there. */
static const char *if_present(const char *name)
{
    return name && access(name, F_OK) == 0 ? name : NULL;
}

static bool check_outputs(run *state, cnn_error *error)
{
    const train_job *job = state->job;
    region *memory = &state->memory;
    const char *out = job->out, *checkpoint = state->checkpoint_path, *frozen = state->frozen_path;
    const char *old_model = region_format(memory, error, "%s" EARLIER_SUFFIX, out);
    const char *old_checkpoint = region_format(memory, error, "%s" EARLIER_SUFFIX, checkpoint);
    const char *sidecar = region_format(memory, error, "%s" SIDECAR_SUFFIX, frozen);
    const char *from = job->from ? job->from : "";
    const char *from_graph = path_join(memory, from, "saved_model.pb", error);
    /* A TensorFlow checkpoint goes by the name that its files start with, often model.ckpt. */
    const char *from_index = region_format(memory, error, "%s.index", from);
    if (!old_model || !old_checkpoint || !sidecar || !from_graph || !from_index)
        return false;
    const input_file inputs[] = {
        {if_present(job->dataset), "the data set itself"},
        {job->tables.images, "the folder of the pictures"},
        {job->data_dir, "the folder of the data set"},
        {job->net && !net_is_builtin(job->net) ? job->net : NULL, "the net's file itself"},
        {path_is_file(from_index) ? job->from : if_present(job->from), "the --from model itself"},
        {path_is_folder(from) ? from_graph : NULL, "the --from model itself"},
    };
    bool exports = job->export_every > 0;
    const struct {
        bool is_written;
        output_file file;
    } outputs[] = {
        {true,
         {out, is_cnn_file(out), !job->out_is_default, !strcasecmp(path_extension(out), ".cnn")}},
        {true, {checkpoint, is_cnn_file(checkpoint)}},
        {is_cnn_file(out), {old_model, is_cnn_file(old_model)}},
        {path_is_file(checkpoint) && !job->resume, {old_checkpoint, is_cnn_file(old_checkpoint)}},
        {job->report, {state->report_path, file_has_mark(state->report_path, REPORT_MARK)}},
        {exports, {frozen, exports && is_our_export(state, frozen, sidecar)}},
        {exports, {sidecar, file_has_mark(sidecar, "model_checksum:")}},
    };
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (outputs[i].is_written &&
            !(overwrite_check(&outputs[i].file, inputs, COUNT_OF(inputs), error) &&
              file_check_writable(outputs[i].file.path, error)))
            return false;
    state->old_model_path = is_cnn_file(out) ? old_model : NULL;
    return true;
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
    state->checkpoint_path = companion(state, CHECKPOINT_EXTENSION, error);
    state->report_path = state->checkpoint_path ? companion(state, REPORT_EXTENSION, error) : NULL;
    state->frozen_path = state->report_path ? companion(state, FROZEN_EXTENSION, error) : NULL;
    return state->frozen_path && check_outputs(state, error);
}

void run_announce_replacements(const run *state)
{
    const train_job *job = state->job;
    if (state->old_model_path) {
        cnn_error ignored;
        graph *earlier = model_load(job->out, NULL, NULL, &ignored);
        const char *then = earlier ? graph_property(earlier, PROPERTY_SPLIT_IDENTITY) : NULL;
        bool same_data = then && strtoull(then, NULL, 10) == state->data->identity;
        graph_free(earlier);
        observer_notice(job->watcher, same_data || job->resume ? NOTICE_INFO : NOTICE_WARNING,
                        "%s%s will be replaced when this run ends; the earlier model will be kept "
                        "as %s",
                        job->out, same_data ? "" : ", which was trained on other data,",
                        state->old_model_path);
    }
    if (job->export_every > 0 && state->frozen_path && path_is_file(state->frozen_path))
        observer_notice(job->watcher, NOTICE_INFO, "%s exists, and will be overwritten",
                        state->frozen_path);
}

bool run_write_model(const run *state, cnn_error *error)
{
    const char *out = state->job->out;
    mapped_file earlier = {0};
    /* A copy, so that there is no moment without a model at `out`. */
    bool ok =
        !state->old_model_path || !path_is_file(out) ||
        (file_map(out, &earlier, error) &&
         file_write(state->old_model_path, earlier.contents.data, earlier.contents.size, error));
    file_unmap(&earlier);
    return ok && cnn_file_write(out, state->model, NULL, 0, error);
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
    const char *aside = region_format(&state->memory, error, "%s" EARLIER_SUFFIX, path);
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
