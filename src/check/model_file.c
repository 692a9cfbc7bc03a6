/* Picks the reader that lists a file. */
#include "check/model_file.h"

#include "formats/listing/from_graph.h"
#include "formats/listing/infer.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"

#include <sys/stat.h>

static listing *list_tflite(const char *path, cnn_error *error)
{
    mapped_file mapping = {0};
    if (!file_map(path, &mapping, error))
        return NULL;
    listing *list = tflite_list(mapping.contents, error);
    if (!list) {
        file_unmap(&mapping);
        error_prefix(error, "%s", path);
        return NULL;
    }
    list->file = mapping;
    return list;
}

bool model_file_open(model_file *file, const char *path, cnn_error *error)
{
    *file = (model_file){.path = path};
    if (!sniff_path(path, &file->format, error))
        return false;
    if (file->format == FORMAT_CNN) {
        file->source = model_load(path, NULL, NULL, error);
        file->list = file->source ? listing_from_graph(file->source, error) : NULL;
    } else if (file->format == FORMAT_TFLITE) {
        file->list = list_tflite(path, error);
    } else {
        file->list = tensorflow_list(path, file->format, error);
    }
    if (!file->list)
        return false;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file->list->file_size = (uint64_t)status.st_size;
    return (listing_infer(file->list, error) && listing_find_ends(file->list, error)) ||
           FAIL_IN(error, "%s", path);
}

void model_file_close(model_file *file)
{
    listing_free(file->list);
    graph_free(file->source);
    *file = (model_file){0};
}
