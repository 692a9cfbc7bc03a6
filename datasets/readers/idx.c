/* Reads MNIST's format: two zero bytes, a type, a rank, big-endian sizes, then the values. */
#include "datasets/readers/readers.h"

#include "base/path.h"
#include "base/size.h"
#include "datasets/gzip.h"

#include <limits.h>

enum {
    TYPE_BYTE = 8,
    MOST_RANK = 4,
    MOST_INFLATION = 1032, /* deflate cannot do better */
    TELLING_LABELS = 12,
};

typedef enum idx_content {
    IMAGES,
    LABELS,
} idx_content;

typedef struct idx_array {
    char path[PATH_MAX];
    uint32_t shape[MOST_RANK]; /* count, height, width, channels; 1 beyond the rank */
    uint8_t *values;
} idx_array;

static const char *const fashion_labels[] = {"T-shirt/top", "Trouser",   "Pullover", "Dress",
                                             "Coat",        "Sandal",    "Shirt",    "Sneaker",
                                             "Bag",         "Ankle boot"};

static const struct {
    const char *name;
    uint8_t first_labels[2][TELLING_LABELS]; /* of each part */
} known_sets[] = {
    {"mnist", {{5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5}, {7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6}}},
    {"fashion-mnist", {{9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9}, {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5}}},
};

static void file_name(dataset_part part, idx_content content, char separator, char *name,
                      size_t size)
{
    snprintf(name, size, "%s-%s%cidx%d-ubyte", part == PART_TRAIN ? "train" : "t10k",
             content == IMAGES ? "images" : "labels", separator, content == IMAGES ? 3 : 1);
}

/* Tries the usual spellings. Some archivers unpack each file into a folder of its own name. */
static bool find_file(const char *folder, dataset_part part, idx_content content,
                      char path[PATH_MAX])
{
    char names[2][32];
    file_name(part, content, '-', names[0], sizeof names[0]);
    file_name(part, content, '.', names[1], sizeof names[1]);
    for (int nested = 0; nested < 2; nested++) {
        for (int spelling = 0; spelling < 4; spelling++) {
            int length =
                snprintf(path, PATH_MAX, "%s/%s%s%s%s", folder, nested ? names[0] : "",
                         nested ? "/" : "", names[spelling % 2], spelling / 2 ? ".gz" : "");
            if (length < PATH_MAX && path_is_file(path))
                return true;
        }
    }
    return false;
}

bool idx_is_file_name(const char *name)
{
    return strstr(name, "idx3-ubyte") || strstr(name, "idx1-ubyte");
}

int idx_count_files(const char *folder)
{
    char path[PATH_MAX];
    int count = 0;
    for (dataset_part part = PART_TRAIN; part <= PART_TEST; part++)
        count += find_file(folder, part, IMAGES, path) + find_file(folder, part, LABELS, path);
    return count;
}

static bool read_header(const gzip_reader *in, idx_content content, uint32_t shape[MOST_RANK],
                        cnn_error *error)
{
    uint8_t magic[4], sizes[MOST_RANK][4];
    if (!gzip_read(in, magic, sizeof magic, error))
        return false;
    if (memchr(magic, '<', sizeof magic))
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s: this is a web page, not an IDX file; the download probably failed, so get "
                    "a new copy",
                    in->path);
    if (magic[0] || magic[1])
        return FAIL(error, CNN_ERROR_INVALID, "%s: this is not an IDX file", in->path);
    if (magic[2] != TYPE_BYTE)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s: only IDX files of unsigned bytes can be read", in->path);
    size_t rank = magic[3];
    if (content == LABELS ? rank != 1 : rank < 3 || rank > MOST_RANK)
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s: this IDX file does not hold %s (its rank is %zu)", in->path,
                    content == LABELS ? "labels" : "images", rank);
    if (!gzip_read(in, sizes, rank * sizeof sizes[0], error))
        return false;
    for (size_t i = 0; i < MOST_RANK; i++)
        shape[i] = i < rank ? load_big_u32(sizes[i]) : 1;
    return true;
}

const char *idx_recognise(const char *folder)
{
    for (dataset_part part = PART_TRAIN; part <= PART_TEST; part++) {
        char path[PATH_MAX];
        uint32_t shape[MOST_RANK];
        uint8_t first[TELLING_LABELS];
        gzip_reader in = {0};
        cnn_error ignored;
        bool ok = find_file(folder, part, LABELS, path) && gzip_open(&in, path, &ignored) &&
                  read_header(&in, LABELS, shape, &ignored) &&
                  gzip_read(&in, first, sizeof first, &ignored);
        gzip_close(&in);
        for (size_t i = 0; ok && i < COUNT_OF(known_sets); i++)
            if (memcmp(first, known_sets[i].first_labels[part], sizeof first) == 0)
                return known_sets[i].name;
    }
    return NULL;
}

static bool read_values(const gzip_reader *in, region *memory, idx_array *array, cnn_error *error)
{
    const uint32_t *shape = array->shape;
    if (!image_check_size(shape[1], shape[2], error))
        return FAIL_IN(error, "%s", in->path);
    if (shape[3] != 1 && shape[3] != 3)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "%s: its images have %u channels, not 1 or 3",
                    in->path, shape[3]);
    size_t each = (size_t)shape[1] * shape[2] * shape[3];
    struct stat status;
    if (stat(in->path, &status) == 0 &&
        (uint64_t)each * shape[0] / MOST_INFLATION > (uint64_t)status.st_size)
        return FAIL(error, CNN_ERROR_INVALID, "%s: the file is cut short; get a new copy",
                    in->path);
    if (shape[0] > MAX_SAMPLES)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "%s: it claims %u samples, and the limit is %d",
                    in->path, shape[0], MAX_SAMPLES);
    array->values = region_new(memory, shape[0], each, error);
    return array->values && gzip_read(in, array->values, shape[0] * each, error) &&
           gzip_expect_end(in, error);
}

static bool read_array(region *memory, const char *folder, dataset_part part, idx_content content,
                       idx_array *array, cnn_error *error)
{
    if (!find_file(folder, part, content, array->path)) {
        char name[32];
        file_name(part, content, '-', name, sizeof name);
        return FAIL(error, CNN_ERROR_IO, "%s lacks the file %s (gzipped or not)", folder, name);
    }
    gzip_reader in;
    bool ok = gzip_open(&in, array->path, error) &&
              read_header(&in, content, array->shape, error) &&
              read_values(&in, memory, array, error);
    gzip_close(&in);
    return ok;
}

static bool read_part(dataset *data, const char *folder, dataset_part part, int *classes,
                      cnn_error *error)
{
    idx_array images, labels;
    region *memory = &data->store->memory;
    if (!read_array(memory, folder, part, LABELS, &labels, error) ||
        !read_array(memory, folder, part, IMAGES, &images, error))
        return false;
    if (images.shape[0] != labels.shape[0])
        return FAIL(error, CNN_ERROR_INVALID, "%s has %u images, but %s has %u labels", images.path,
                    images.shape[0], labels.path, labels.shape[0]);
    image shape = {(int)images.shape[1], (int)images.shape[2], (int)images.shape[3]};
    if (data->height && (data->height != shape.height || data->width != shape.width ||
                         data->channels != shape.channels))
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s: its images differ in size from the training images", images.path);
    data->height = shape.height;
    data->width = shape.width;
    data->channels = shape.channels;
    for (uint32_t i = 0; i < images.shape[0]; i++) {
        sample item = {.pixels = images.values + i * image_bytes(&shape), labels.values[i], part};
        *classes = MAX(*classes, item.label + 1);
        if (!store_add(data, item, error))
            return false;
    }
    return true;
}

bool idx_read(dataset *data, const char *folder, bool whole, cnn_error *error)
{
    data->kind = DATASET_IDX;
    int classes = 0;
    bool expected = whole || !idx_count_files(folder);
    for (dataset_part part = PART_TRAIN; part <= PART_TEST; part++) {
        char path[PATH_MAX];
        bool present =
            find_file(folder, part, IMAGES, path) || find_file(folder, part, LABELS, path);
        if ((expected || present) && !read_part(data, folder, part, &classes, error))
            return false;
    }
    const char *name = idx_recognise(folder);
    if (name && strcmp(name, "fashion-mnist") == 0 && classes <= (int)COUNT_OF(fashion_labels))
        return store_labels(data, fashion_labels, COUNT_OF(fashion_labels), error);
    return store_labels(data, NULL, classes, error);
}
