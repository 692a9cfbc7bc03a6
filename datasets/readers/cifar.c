/* Reads CIFAR-10's binary files: records of a label byte, then the red, green and blue planes. */
#include "datasets/readers/readers.h"

#include "base/path.h"
#include "base/text.h"

#include <limits.h>

enum {
    SIDE = 32,
    PLANE_SIZE = SIDE * SIDE,
    PICTURE_SIZE = 3 * PLANE_SIZE,
    RECORD_SIZE = 1 + PICTURE_SIZE,
    TRAINING_FILES = 5,
    CLASSES = 10,
};

/* File 0 is the test split. Returns whether it exists. */
static bool find_batch(const char *folder, int number, char path[PATH_MAX])
{
    int length = number ? snprintf(path, PATH_MAX, "%s/data_batch_%d.bin", folder, number)
                        : snprintf(path, PATH_MAX, "%s/test_batch.bin", folder);
    return length < PATH_MAX && path_is_file(path);
}

bool cifar_is_file_name(const char *name)
{
    return strncmp(name, "data_batch_", strlen("data_batch_")) == 0 ||
           strncmp(name, "test_batch", strlen("test_batch")) == 0;
}

static bool has_batches(const char *folder)
{
    char path[PATH_MAX];
    for (int number = 0; number <= TRAINING_FILES; number++)
        if (find_batch(folder, number, path))
            return true;
    return false;
}

/* The Python version counts, so that the user is told what is wrong with it. */
bool cifar_is_in(const char *folder)
{
    char path[PATH_MAX];
    return has_batches(folder) ||
           (snprintf(path, sizeof path, "%s/data_batch_1", folder) < PATH_MAX &&
            path_is_file(path));
}

static bool read_labels(dataset *data, const char *folder, cnn_error *error)
{
    static const char *const standard[CLASSES] = {
        "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"};
    region *memory = &data->store->memory;
    const char *path = path_join(memory, folder, "batches.meta.txt", error);
    if (!path)
        return false;
    if (!path_is_file(path))
        return store_labels(data, standard, CLASSES, error);
    char *text = text_read_file(memory, path, error);
    if (!text)
        return false;
    const char *names[UINT8_MAX + 1];
    int count = 0;
    for (char *line = text_next_line(&text); line && count <= UINT8_MAX;
         line = text_next_line(&text)) {
        names[count] = text_trim(line);
        count += *names[count] && *names[count] != '#';
    }
    if (!count)
        return FAIL(error, CNN_ERROR_INVALID, "%s: the file is empty", path);
    return store_labels(data, names, count, error) || FAIL_IN(error, "%s", path);
}

static bool read_records(dataset *data, bytes file, dataset_split split, cnn_error *error)
{
    if (!file.size)
        return FAIL(error, CNN_ERROR_INVALID, "the file is empty; get a new copy");
    if (file.data[0] == '<' && data->label_count <= '<')
        return FAIL(error, CNN_ERROR_INVALID,
                    "this is a web page, not a CIFAR-10 file; get a new copy");
    if (file.size % RECORD_SIZE)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the file is cut short or is not CIFAR-10: its size is no multiple of %d bytes",
                    RECORD_SIZE);
    size_t count = file.size / RECORD_SIZE;
    uint8_t *pixels = region_new(&data->store->memory, count, PICTURE_SIZE, error);
    if (!pixels)
        return false;
    for (size_t i = 0; i < count; i++, pixels += PICTURE_SIZE) {
        const uint8_t *record = file.data + i * RECORD_SIZE;
        if (record[0] >= data->label_count)
            return FAIL(error, CNN_ERROR_INVALID,
                        "record %zu has the label %d, but there are %d classes", i + 1, record[0],
                        data->label_count);
        for (size_t c = 0; c < 3; c++)
            for (size_t at = 0; at < PLANE_SIZE; at++)
                pixels[3 * at + c] = record[1 + c * PLANE_SIZE + at];
        if (!store_add(data, (sample){.pixels = pixels, record[0], split}, error))
            return false;
    }
    return true;
}

bool cifar_read(dataset *data, const char *folder, cnn_error *error)
{
    if (!has_batches(folder))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s has no data_batch_1.bin; of CIFAR-10, the binary version is needed, not "
                    "the Python one",
                    folder);
    data->kind = DATASET_CIFAR;
    data->height = data->width = SIDE;
    data->channels = 3;
    data->store->sources[SPLIT_TRAIN] = "CIFAR-10's binary files";
    if (!read_labels(data, folder, error))
        return false;
    for (int number = 0; number <= TRAINING_FILES; number++) {
        char path[PATH_MAX];
        mapped_file file;
        if (!find_batch(folder, number, path))
            continue;
        if (!file_map(path, &file, error))
            return false;
        bool ok = read_records(data, file.contents, number ? SPLIT_TRAIN : SPLIT_TEST, error);
        file_unmap(&file);
        if (!ok)
            return FAIL_IN(error, "%s", path);
    }
    return true;
}
