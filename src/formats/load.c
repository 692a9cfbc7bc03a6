/* Hands a model to the reader of its format. */
#include "formats/load.h"

#include "base/path.h"
#include "formats/cnn/cnn_file.h"
#include "formats/sidecar.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"
#include "passes/passes.h"

#include <stdlib.h>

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

static graph *kept_if(bool ok, graph *model)
{
    if (!ok)
        graph_free(model);
    return ok ? model : NULL;
}

/* Takes over the listing, which may be NULL. */
static graph *import_listing(listing *list, const load_options *options, cnn_error *error)
{
    graph *model = list ? tensorflow_import(list, options, error) : NULL;
    model = kept_if(model && note_unused_inputs(model, list, error), model);
    if (list)
        listing_free(list);
    return model;
}

/* Takes over the file. */
static graph *read_file(mapped_file *file, model_format format, const load_options *options,
                        cnn_error *error)
{
    graph *model;
    if (format == FORMAT_CNN || format == FORMAT_TFLITE) {
        model = format == FORMAT_CNN ? cnn_file_parse(file->contents, error)
                                     : tflite_read(file->contents, error);
        if (model) {
            model->file = *file;
            return kept_if(apply_options(model, options, error), model);
        }
    } else {
        model =
            import_listing(tensorflow_list_bytes(file->contents, format, error), options, error);
    }
    file_unmap(file);
    return model;
}

static graph *read_path(const char *path, const load_options *options, model_format *format,
                        cnn_error *error)
{
    /* A pipe can be read only once. */
    cnn_error unused;
    mapped_file file;
    bool is_stream = !path_is_file(path) && !path_is_folder(path) && file_map(path, &file, &unused);
    if (is_stream && !sniff_bytes(file.contents, format, error)) {
        file_unmap(&file);
        error_prefix(error, "%s", path);
        return NULL;
    }
    if (!is_stream && !sniff_path(path, format, error))
        return NULL;

    graph *model;
    if (is_stream || *format == FORMAT_CNN || *format == FORMAT_TFLITE) {
        if (!is_stream && !file_map(path, &file, error))
            return NULL;
        model = read_file(&file, *format, options, error);
    } else {
        listing *list = tensorflow_list(path, *format, error);
        if (!list)
            return NULL;
        model = import_listing(list, options, error);
    }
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
    if (!sniff_bytes(contents, &format, error))
        return NULL;
    void *copy;
    if (posix_memalign(&copy, CACHE_LINE, contents.size) != 0) {
        (void)FAIL_MEMORY(error);
        return NULL;
    }
    mapped_file file = {{memcpy(copy, contents.data, contents.size), contents.size}, true};
    return read_file(&file, format, options ? options : &no_options, error);
}
