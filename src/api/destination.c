/* What a path to export to means. */
#include "api/destination.h"

#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "formats/sidecar.h"

#include <strings.h>

bool destination_format(const char *path, model_format *format)
{
    if (!*path_name(path)) {
        *format = FORMAT_SAVED_MODEL;
        return true;
    }
    *format = FORMAT_C;
    if (strcasecmp(path_extension(path), ".c") == 0)
        return true;
    if (!format_from_extension(path, format) || !format_is_written(*format))
        return false;
    /* A file called saved_model.pb is not a folder. */
    if (*format == FORMAT_SAVED_MODEL)
        *format = FORMAT_GRAPH_DEF;
    return true;
}

/* A SavedModel goes by the name of its folder or of the file in it. */
static const char *model_file(region *memory, const char *path, cnn_error *error)
{
    return path_is_folder(path) ? path_join(memory, path, "saved_model.pb", error) : path;
}

static bool check_files(const char *path, const input_file *inputs, size_t count, region *memory,
                        const observer *watcher, cnn_error *error)
{
    const char *file = model_file(memory, path, error), *extension = path_extension(path);
    const char *sidecar = file ? region_format(memory, error, "%s" SIDECAR_SUFFIX, file) : NULL;
    const char *header = sidecar ? path_with_extension(memory, path, ".h", error) : NULL;
    if (!header)
        return false;
    model_format format = FORMAT_GRAPH_DEF;
    bool is_array = strcasecmp(extension, ".npy") == 0;
    bool is_usual = is_array || file != path || format_from_extension(path, &format);
    bool has_sidecar = file_has_mark(sidecar, "model_checksum:");
    bool is_ours = has_sidecar || file_has_mark(file, CNN_FILE_MAGIC) ||
                   file_has_mark(file, "Written by cnn") || file_has_mark(file, "\223NUMPY");
    const struct {
        bool is_written;
        output_file file;
    } outputs[] = {
        {file != path, {path, .is_typed = true}},
        {true, {file, is_ours, .is_typed = true, .has_usual_extension = is_usual}},
        {!is_array && format != FORMAT_CNN, {sidecar, has_sidecar}},
        {strcasecmp(extension, ".c") == 0, {header, file_has_mark(header, "Written by cnn")}},
    };
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (outputs[i].is_written && !overwrite_check(&outputs[i].file, inputs, count, error))
            return false;
    if (path_is_file(file))
        observer_notice(watcher, NOTICE_INFO, "%s exists, and will be overwritten", file);
    return true;
}

bool destination_check_all(const char *source, const input_file *others, size_t other_count,
                           const char *path, const observer *watcher, cnn_error *error)
{
    region memory = {0};
    size_t count = other_count + 2;
    input_file *inputs = region_new(&memory, count, sizeof *inputs, error);
    const char *file = inputs && source ? model_file(&memory, source, error) : NULL;
    bool ok = inputs && (file || !source);
    if (ok) {
        inputs[0] = (input_file){source, "the model itself"};
        inputs[1] = (input_file){file, "the model itself"};
        for (size_t i = 0; i < other_count; i++)
            inputs[2 + i] = others[i];
    }
    ok = ok && check_files(path, inputs, count, &memory, watcher, error);
    region_free(&memory);
    return ok;
}
