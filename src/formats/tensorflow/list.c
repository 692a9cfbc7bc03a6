/* Opens a model in any of TensorFlow's formats as a listing. */
#include "formats/tensorflow/tensorflow.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/tensorflow/checkpoint_path.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/functions.h"
#include "formats/tensorflow/meta_graph.h"
#include "formats/tensorflow/text_format.h"
#include "formats/tensorflow/variables.h"

enum {
    SAMPLED_BYTES = 256
};

/* The wire form soon has a control character, in a field's key or length. */
static bool is_text(bytes contents)
{
    if (bytes_match(contents, 0, "\xff\xfe") || bytes_match(contents, 0, "\xfe\xff"))
        return true;
    for (size_t i = 0; i < MIN(contents.size, SAMPLED_BYTES); i++)
        if (contents.data[i] < ' ' && (contents.data[i] < '\t' || contents.data[i] > '\r'))
            return false;
    return true;
}

static bool as_wire(listing *list, bytes *contents, const text_field *message, cnn_error *error)
{
    return !is_text(*contents) || text_to_wire(*contents, message, &list->memory, contents, error);
}

static bool decode_contents(listing *list, bytes contents, model_format format, cnn_error *error)
{
    list->file_size = contents.size;
    switch (format) {
    case FORMAT_SAVED_MODEL:
        return as_wire(list, &contents, saved_model_text, error) &&
               meta_graph_choose(contents, &contents, error) &&
               meta_graph_decode(list, contents, error);
    case FORMAT_TF_CHECKPOINT:
        return as_wire(list, &contents, meta_graph_text, error) &&
               meta_graph_decode(list, contents, error);
    default:
        return (format != FORMAT_GRAPH_TEXT ||
                text_to_wire(contents, graph_def_text, &list->memory, &contents, error)) &&
               decode_graph(list, contents, error) && listing_link(list, error);
    }
}

static bool decode_file(listing *list, const char *path, model_format format, cnn_error *error)
{
    return path && file_map(path, &list->file, error) &&
           (decode_contents(list, list->file.contents, format, error) ||
            FAIL_IN(error, "%s", path));
}

static const char *saved_model_file(const char *path, region *memory, cnn_error *error)
{
    if (!path_is_folder(path))
        return path;
    const char *binary = path_join(memory, path, "saved_model.pb", error);
    const char *text = path_join(memory, path, "saved_model.pbtxt", error);
    if (!binary || !text)
        return NULL;
    return path_is_file(binary) || !path_is_file(text) ? binary : text;
}

/* Without its variables/ folder the graph can still be listed; importing it then says why not. */
static bool open_saved_model(listing *list, const char *path, cnn_error *error)
{
    const char *file = saved_model_file(path, &list->memory, error);
    if (!decode_file(list, file, FORMAT_SAVED_MODEL, error))
        return false;
    const char *folder = path_beside(&list->memory, file, "variables", error);
    const char *prefix = folder ? path_join(&list->memory, folder, "variables", error) : NULL;
    return prefix &&
           (!has_variables(list) || !path_is_folder(folder) ||
            variables_restore(list, prefix, error)) &&
           meta_graph_trim(list, error);
}

static bool open_checkpoint(listing *list, const char *path, cnn_error *error)
{
    const char *prefix = checkpoint_prefix(path, &list->memory, error);
    const char *file = prefix ? checkpoint_graph(prefix, &list->memory, error) : NULL;
    if (!file)
        return false;
    bool is_meta = strcmp(path_extension(file), ".meta") == 0;
    return decode_file(list, file, is_meta ? FORMAT_TF_CHECKPOINT : FORMAT_GRAPH_TEXT, error) &&
           (!has_variables(list) || variables_restore(list, prefix, error));
}

static listing *new_listing(model_format format, cnn_error *error)
{
    return listing_new(format == FORMAT_SAVED_MODEL ? LISTING_SAVED_MODEL : LISTING_GRAPH_DEF,
                       error);
}

static listing *kept_if(bool ok, listing *list)
{
    if (ok)
        return list;
    listing_free(list);
    return NULL;
}

listing *tensorflow_list(const char *path, model_format format, cnn_error *error)
{
    listing *list = new_listing(format, error);
    if (!list)
        return NULL;
    if (format == FORMAT_SAVED_MODEL)
        return kept_if(open_saved_model(list, path, error), list);
    if (format == FORMAT_TF_CHECKPOINT)
        return kept_if(open_checkpoint(list, path, error), list);
    return kept_if(decode_file(list, path, format, error), list);
}

listing *tensorflow_list_bytes(bytes contents, model_format format, cnn_error *error)
{
    listing *list = new_listing(format, error);
    return list ? kept_if(decode_contents(list, contents, format, error), list) : NULL;
}

bool tensorflow_restore_beside(listing *list, const char *path, const observer *watcher,
                               cnn_error *error)
{
    if (!has_variables(list))
        return true;
    const char *state = path_beside(&list->memory, path, "checkpoint", error);
    if (!state || !path_is_file(state))
        return state != NULL;
    const char *prefix = checkpoint_prefix(state, &list->memory, error);
    if (!prefix)
        return false;
    observer_notice(watcher, NOTICE_INFO, "taking the variables from %s", prefix);
    return variables_restore(list, prefix, error);
}
