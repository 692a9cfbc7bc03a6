/* Opens a data set with the reader that suits it, and checks that it can be used. */
#include "datasets/dataset.h"

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "datasets/cache.h"
#include "datasets/named.h"
#include "datasets/readers/readers.h"
#include "image/decode.h"
#include "image/prepare.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

static dataset *dataset_new(const dataset_options *options, cnn_error *error)
{
    dataset *data = memory_new(1, sizeof *data, error);
    dataset_store *store = memory_new(1, sizeof *store, error);
    if (!data || !store) {
        free(data);
        free(store);
        return NULL;
    }
    store->options = *options;
    *data = (dataset){.location = "", .store = store};
    return data;
}

void dataset_free(dataset *data)
{
    if (!data)
        return;
    dataset_store *store = data->store;
    cache_close(store);
    name_map_free(&store->spellings);
    name_map_free(&store->label_indices);
    picture_list_free(&store->found);
    free(store->samples);
    free((void *)store->labels);
    region_free(&store->memory);
    free(store);
    free(data);
}

static bool check_classes(const dataset *data, const char *name, cnn_error *error)
{
    const dataset_store *store = data->store;
    if (!store->sample_count)
        return FAIL(error, CNN_ERROR_INVALID, "%s holds no pictures", name);
    if (store->options.for_evaluation)
        return true;
    dataset_class_counts(data, SPLIT_TRAIN);
    int classes = 0, last = 0;
    for (int label = 0; label < data->label_count; label++) {
        classes += store->class_counts[label] > 0;
        last = store->class_counts[label] ? label : last;
    }
    if (!classes)
        return FAIL(error, CNN_ERROR_INVALID, "%s has a test split but no training split", name);
    if (classes == 1)
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s has only one class, '%s', and training needs two or more%s", name,
                    data->labels[last], data->kind == DATASET_FILES ? ACCEPTED_LAYOUTS : "");
    if (!data->counts[SPLIT_TEST])
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s has only one picture of each class, which leaves none to test on", name);
    return true;
}

/* The names of folders and files are bytes, and a model's labels should be UTF-8. If one name is
 * not, the others that seem to be are so by chance. */
static bool decode_labels(const dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    text_origin origin = {"", store->options.tables.encoding};
    const char *odd = NULL;
    for (int label = 0; label < data->label_count && !odd; label++)
        if (utf8_prefix(text_bytes(store->labels[label])) < strlen(store->labels[label]))
            odd = store->labels[label];
    if (odd && !origin.encoding)
        observer_notice(store->options.watcher, NOTICE_WARNING,
                        "the name of the class '%s' is not UTF-8, so an exported model would show "
                        "it wrongly; rename it, or name its encoding with --encoding",
                        odd);
    for (int label = 0; odd && origin.encoding && label < data->label_count; label++) {
        const char *name = store->labels[label];
        store->labels[label] = text_decode_as(&store->memory, text_bytes(name), &origin, error);
        if (!store->labels[label])
            return FAIL_IN(error, "the name of the class '%s'", name);
    }
    return true;
}

static bool check_table_was_read(const dataset *data, const char *name, cnn_error *error)
{
    const dataset_store *store = data->store;
    return !asks_for_table(&store->options.tables) || store->tables[SPLIT_TRAIN] ||
           FAIL(error, CNN_ERROR_ARGUMENT,
                "--file-column, --label-column and --images are for a table, and %s has none",
                name);
}

/* Takes the set from its reader to its caller. */
static dataset *finish(dataset *data, bool read, const char *name, cnn_error *error)
{
    if (read && check_table_was_read(data, name, error) && decode_labels(data, error) &&
        tags_read(data, name, error) && splits_begin(data, error) && origin_tell(data, error) &&
        check_classes(data, name, error) && survey(data, error))
        return data;
    dataset_free(data);
    return NULL;
}

static bool read_file(dataset *data, const char *path, cnn_error *error)
{
    const char *name = path_name(path), *folder = data->store->folder;
    if (idx_is_file_name(name))
        return idx_read(data, folder, name, false, error);
    if (cifar_is_file_name(name))
        return cifar_read(data, folder, error);
    if (image_has_extension(name))
        return FAIL(error, CNN_ERROR_INVALID, "%s is one picture, not a data set%s", path,
                    ACCEPTED_LAYOUTS);
    csv_source source = {path, "", role_of_name(name)};
    return csv_choose_folder(data, error) && csv_read(data, &source, SPLIT_TRAIN, error) &&
           csv_finish(data, error);
}

static bool read_folder(dataset *data, const char *path, bool named, cnn_error *error)
{
    static const char *const below[] = {
        "", "raw", "MNIST/raw", "FashionMNIST/raw", "EMNIST/raw", "gzip", "cifar-10-batches-bin"};
    for (size_t i = 0;
         i < COUNT_OF(below) && (named || !asks_for_table(&data->store->options.tables)); i++) {
        const char *folder = i ? path_join(&data->store->memory, path, below[i], error) : path;
        if (!folder)
            return false;
        if (idx_is_in(folder))
            return idx_read(data, folder, "", named, error);
        if (cifar_is_in(folder))
            return cifar_read(data, folder, error);
    }
    return folder_read(data, error);
}

static bool read_path(dataset *data, const char *path, bool named, cnn_error *error)
{
    dataset_store *store = data->store;
    char absolute[PATH_MAX];
    if (!realpath(path, absolute)) {
        error_set(error, CNN_ERROR_IO, "cannot read the data set %s: %s", path, strerror(errno));
        named_set_suggest(path, error);
        return false;
    }
    bool is_folder = path_is_folder(path);
    size_t length = is_folder ? strlen(path) : (size_t)(path_name(path) - path);
    data->location = region_text(&store->memory, absolute, strlen(absolute), error);
    store->folder = length ? region_text(&store->memory, path, length, error) : ".";
    if (!data->location || !store->folder)
        return false;
    return is_folder ? read_folder(data, path, named, error) : read_file(data, path, error);
}

dataset *dataset_open(const char *name, const dataset_options *options, cnn_error *error)
{
    dataset *data = dataset_new(options, error);
    if (!data)
        return NULL;
    const named_set *set = named_set_find(name);
    const char *path = set ? named_set_locate(set, options, &data->store->memory, error) : name;
    return finish(data, path && read_path(data, path, set != NULL, error), name, error);
}

static bool read_arrays(dataset *data, const dataset_arrays *arrays, cnn_error *error)
{
    preprocessing shape = {
        .height = arrays->height, .width = arrays->width, .channels = arrays->channels};
    if (!prepare_check(&shape, error) ||
        !store_labels(data, arrays->label_names, arrays->label_count, error))
        return false;
    data->kind = DATASET_ARRAYS;
    data->height = arrays->height;
    data->width = arrays->width;
    data->channels = arrays->channels;
    for (dataset_split split = 0; split < SPLIT_COUNT; split++) {
        for (uint32_t i = 0; i < arrays->splits[split].count; i++) {
            int32_t label = arrays->splits[split].labels[i];
            if (label < 0 || label >= arrays->label_count)
                return FAIL(error, CNN_ERROR_ARGUMENT,
                            "sample %u has the label %d, but there are %d classes", i, label,
                            arrays->label_count);
            const uint8_t *pixels = arrays->splits[split].pixels + i * prepared_size(&shape);
            if (!store_add(data, (sample){.pixels = pixels, .label = label, .split = split}, error))
                return false;
        }
    }
    return true;
}

dataset *dataset_from_arrays(const dataset_arrays *arrays, const dataset_options *options,
                             cnn_error *error)
{
    dataset *data = dataset_new(options, error);
    return data ? finish(data, read_arrays(data, arrays, error), "the data set", error) : NULL;
}
