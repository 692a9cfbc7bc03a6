/* Hands a model to the reader of its format. */
#include "formats/load.h"

#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "formats/safetensors/fill.h"
#include "formats/sidecar.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <sys/stat.h>

static const load_options no_options;

static bool find_all(const graph *model, const char *const *names, int count, int *indices,
                     cnn_error *error)
{
    for (int i = 0; i < count; i++)
        if ((indices[i] = graph_require(model, names[i], error)) == NO_TENSOR)
            return false;
    return true;
}

/* TensorFlow's importer does this itself, since it may be unable to read what is cut away. */
static bool apply_options(graph *model, const load_options *options, cnn_error *error)
{
    if (options->averaged)
        return refuse_averaged(error);
    int input_count = options->input_count, output_count = options->output_count;
    if (input_count || output_count) {
        int *ends = memory_new((size_t)input_count + (size_t)output_count, sizeof *ends, error);
        bool ok = ends && find_all(model, options->inputs, input_count, ends, error) &&
                  find_all(model, options->outputs, output_count, ends + input_count, error) &&
                  pass_cut(model, ends, input_count, ends + input_count, output_count, error);
        free(ends);
        if (!ok)
            return false;
    }
    return !options->input_shape || !model->input_count ||
           pass_set_input_shape(model, 0, *options->input_shape, error);
}

static graph *kept_if(bool ok, graph *model)
{
    if (!ok)
        graph_free(model);
    return ok ? model : NULL;
}

#ifdef CNN_INFERENCE_ONLY

static graph *read_tensorflow(const char *path, bytes contents, model_format format,
                              const load_options *options, cnn_error *error)
{
    (void)contents, (void)options;
    error_set(
        error, CNN_ERROR_UNSUPPORTED,
        "the inference-only library does not read the %s format; export it to .cnn or .tflite",
        format_of(format)->name);
    if (path)
        error_prefix(error, "%s", path);
    return NULL;
}

static graph *read_other(bytes contents, const char *path, model_format format,
                         const load_options *options, cnn_error *error)
{
    (void)path;
    return read_tensorflow(NULL, contents, format, options, error);
}

#else

static graph *read_other(bytes contents, const char *path, model_format format,
                         const load_options *options, cnn_error *error)
{
    const format_entry *reader = format_of(format);
    if (format == FORMAT_SAFETENSORS)
        return safetensors_model(contents, options->design, options->watcher, error);
    listing *list = reader->list(contents, path, error);
    graph *model = list ? reader->import(list, options, error) : NULL;
    listing_free(list);
    return model;
}

/* An exported model no longer has these, and `run` should not mind when they are fed. */
static bool note_unused_inputs(graph *model, const listing *list, cnn_error *error)
{
    buffer names = {0};
    for (int i = 0; i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        if (!strncmp(item->op, "Placeholder", strlen("Placeholder")) &&
            graph_find(model, item->name) == NO_TENSOR)
            buffer_printf(&names, "%s%s", names.size ? " " : "", item->name);
    }
    const char *text = buffer_text(&names);
    bool ok = buffer_check(&names, error) &&
              (!*text || graph_set_property(model, UNUSED_INPUTS_PROPERTY, text, error));
    buffer_free(&names);
    return ok;
}

/* From `path`, which messages then name, or if that is NULL from `contents`. */
static graph *read_tensorflow(const char *path, bytes contents, model_format format,
                              const load_options *options, cnn_error *error)
{
    listing *list = path ? tensorflow_list(path, format, error)
                         : tensorflow_list_bytes(contents, format, error);
    if (!list)
        return NULL;
    bool is_bare_graph = path && (format == FORMAT_GRAPH_DEF || format == FORMAT_GRAPH_TEXT);
    if (is_bare_graph && !tensorflow_restore_beside(list, path, options->watcher, error)) {
        listing_free(list);
        return NULL;
    }
    graph *model = tensorflow_import(list, options, error);
    model = kept_if(model && note_unused_inputs(model, list, error), model);
    listing_free(list);
    if (!model && path)
        error_prefix(error, "%s", path);
    return model;
}

#endif

/* Takes over the file. `path` may be NULL. */
static graph *read_file(mapped_file *file, const char *path, model_format *format,
                        const load_options *options, cnn_error *error)
{
    graph *model = NULL;
    bool known = sniff_bytes(file->contents, format, error);
    if (known && (*format == FORMAT_CNN || *format == FORMAT_TFLITE)) {
        model = *format == FORMAT_CNN ? cnn_file_parse(file->contents, error)
                                      : tflite_read_for(file->contents, options, error);
        if (model) {
            model->file = *file;
            return kept_if(apply_options(model, options, error), model);
        }
    } else if (known && !format_of(*format)->is_tensorflow) {
        model = read_other(file->contents, path, *format, options, error);
        model = kept_if(model && apply_options(model, options, error), model);
    } else if (known) {
        model = read_tensorflow(NULL, file->contents, *format, options, error);
    }
    file_unmap(file);
    return model;
}

static graph *read_path(const char *path, const load_options *options, model_format *format,
                        cnn_error *error)
{
    /* A pipe can be read only once, so it is not sniffed beforehand. */
    struct stat status;
    bool is_stream = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    if (!is_stream && !sniff_path(path, format, error))
        return NULL;
    if (!is_stream && format_of(*format)->is_tensorflow)
        return read_tensorflow(path, (bytes){0}, *format, options, error);
    mapped_file file;
    if (!file_map(path, &file, error))
        return NULL;
    graph *model = read_file(&file, path, format, options, error);
    if (!model)
        error_prefix(error, "%s", path);
    return model;
}

graph *model_load(const char *path, const load_options *options, model_format *format,
                  cnn_error *error)
{
    model_format found;
    options = options ? options : &no_options;
    graph *model = read_path(path, options, &found, error);
    if (!model)
        return NULL;
    if (format)
        *format = found;
    return kept_if(found == FORMAT_CNN || sidecar_read(model, path, options->watcher, error),
                   model);
}

graph *model_load_bytes(bytes contents, const load_options *options, cnn_error *error)
{
    model_format format;
    void *copy;
    if (posix_memalign(&copy, CACHE_LINE, MAX(contents.size, 1)) != 0) {
        (void)FAIL_MEMORY(error);
        return NULL;
    }
    mapped_file file = {{memcpy(copy, contents.data, contents.size), contents.size}, true};
    return read_file(&file, NULL, &format, options ? options : &no_options, error);
}
