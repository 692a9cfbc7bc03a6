/* Reads MNIST's format: two zero bytes, a type, a rank, big-endian sizes, then the values. */
#include "datasets/readers/readers.h"

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "datasets/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#define EMNIST "emnist-"

enum {
    TYPE_BYTE = 8,
    MOST_RANK = 4,
    MOST_INFLATION = 1032, /* deflate cannot do better */
    BYTES_A_REPORT = 1 << 22,
    TELLING_LABELS = 12,
    EMNIST_SETS = 6,
    MOST_CLASSES = UINT8_MAX + 1,
};

typedef enum idx_content {
    IMAGES,
    LABELS,
} idx_content;

/* The files of one set. EMNIST's names begin with that of one of its six sets: "emnist-digits-". */
typedef struct idx_set {
    const char *folder;
    char prefix[32];
} idx_set;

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
    uint8_t first_labels[2][TELLING_LABELS]; /* of each split */
} known_sets[] = {
    {"mnist", {{5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5}, {7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6}}},
    {"fashion-mnist", {{9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9}, {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5}}},
};

static void file_name(const idx_set *set, dataset_split split, idx_content content, char separator,
                      char name[NAME_SIZE])
{
    const char *test = *set->prefix ? "test" : "t10k";
    snprintf(name, NAME_SIZE, "%s%s-%s%cidx%d-ubyte", set->prefix,
             split == SPLIT_TRAIN ? "train" : test, content == IMAGES ? "images" : "labels",
             separator, content == IMAGES ? 3 : 1);
}

/* Tries the usual spellings. Some archivers unpack each file into a folder of its own name. */
static bool find_file(const idx_set *set, dataset_split split, idx_content content,
                      char path[PATH_MAX])
{
    char names[2][NAME_SIZE];
    file_name(set, split, content, '-', names[0]);
    file_name(set, split, content, '.', names[1]);
    for (int nested = 0; nested < 2; nested++) {
        for (int spelling = 0; spelling < 4; spelling++) {
            int length =
                snprintf(path, PATH_MAX, "%s/%s%s%s%s", set->folder, nested ? names[0] : "",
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

static int count_files(const idx_set *set)
{
    char path[PATH_MAX];
    int count = 0;
    for (dataset_split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++)
        count += find_file(set, split, IMAGES, path) + find_file(set, split, LABELS, path);
    return count;
}

int idx_count_files(const char *folder)
{
    return count_files(&(idx_set){folder});
}

/* Lists the sets of EMNIST that are in the folder, or only the one that `name` belongs to. */
static size_t find_emnist(const char *folder, const char *name, idx_set found[EMNIST_SETS])
{
    static const char *const names[EMNIST_SETS] = {"balanced", "byclass", "bymerge",
                                                   "digits",   "letters", "mnist"};
    size_t count = 0;
    for (size_t i = 0; i < EMNIST_SETS; i++) {
        idx_set *set = &found[count];
        set->folder = folder;
        snprintf(set->prefix, sizeof set->prefix, EMNIST "%s-", names[i]);
        count +=
            (!*name || strncmp(name, set->prefix, strlen(set->prefix)) == 0) && count_files(set);
    }
    return count;
}

bool idx_is_in(const char *folder)
{
    idx_set found[EMNIST_SETS];
    return idx_count_files(folder) || find_emnist(folder, "", found);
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
    for (dataset_split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++) {
        char path[PATH_MAX];
        uint32_t shape[MOST_RANK];
        uint8_t first[TELLING_LABELS];
        gzip_reader in = {0};
        cnn_error ignored;
        bool ok = find_file(&(idx_set){folder}, split, LABELS, path) &&
                  gzip_open(&in, path, &ignored) && read_header(&in, LABELS, shape, &ignored) &&
                  gzip_read(&in, first, sizeof first, &ignored);
        gzip_close(&in);
        for (size_t i = 0; ok && i < COUNT_OF(known_sets); i++)
            if (memcmp(first, known_sets[i].first_labels[split], sizeof first) == 0)
                return known_sets[i].name;
    }
    return NULL;
}

static bool read_values(const gzip_reader *in, dataset_store *store, idx_array *array,
                        cnn_error *error)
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
    array->values = region_new(&store->memory, shape[0], each, error);
    for (size_t done = 0, size = shape[0] * each; array->values && done < size;) {
        size_t piece = MIN(size - done, BYTES_A_REPORT);
        if (!gzip_read(in, array->values + done, piece, error))
            return false;
        done += piece;
        if (!observer_progress(store->options.watcher, "reading", done, size, "bytes", error))
            return false;
    }
    return array->values && gzip_expect_end(in, error);
}

static bool read_array(dataset_store *store, const idx_set *set, dataset_split split,
                       idx_content content, idx_array *array, cnn_error *error)
{
    if (!find_file(set, split, content, array->path)) {
        char name[NAME_SIZE];
        file_name(set, split, content, '-', name);
        return FAIL(error, CNN_ERROR_IO, "%s lacks the file %s (gzipped or not)", set->folder,
                    name);
    }
    gzip_reader in;
    bool ok = gzip_open(&in, array->path, error) &&
              read_header(&in, content, array->shape, error) &&
              read_values(&in, store, array, error);
    gzip_close(&in);
    return ok;
}

void idx_turn_emnist(const dataset *data, const char *path, size_t first)
{
    const dataset_store *store = data->store;
    if (strncasecmp(path_name(path), EMNIST, strlen(EMNIST)) != 0 || data->kind == DATASET_FILES ||
        data->height != data->width || data->channels != 1)
        return;
    for (size_t i = first; i < store->sample_count; i++) {
        image picture = stored_picture(data, &store->samples[i]);
        for (int y = 0; y < picture.height; y++) {
            for (int x = 0; x < y; x++) {
                uint8_t value = *image_at(&picture, y, x);
                *image_at(&picture, y, x) = *image_at(&picture, x, y);
                *image_at(&picture, x, y) = value;
            }
        }
    }
    if (!first)
        observer_notice(store->options.watcher, NOTICE_INFO,
                        "EMNIST stores its pictures transposed, so they are turned upright");
}

static bool read_split(dataset *data, const idx_set *set, dataset_split split, int *classes,
                       cnn_error *error)
{
    idx_array images, labels;
    if (!read_array(data->store, set, split, LABELS, &labels, error) ||
        !read_array(data->store, set, split, IMAGES, &images, error))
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
    size_t first = data->store->sample_count;
    for (uint32_t i = 0; i < images.shape[0]; i++) {
        sample item = {.pixels = images.values + i * image_bytes(&shape), labels.values[i], split};
        *classes = MAX(*classes, item.label + 1);
        if (!store_add(data, item, error))
            return false;
    }
    idx_turn_emnist(data, images.path, first);
    return true;
}

/* Each line of the file beside an EMNIST set is a label and the ASCII code of its character. The
 * letters start at 1, so only the labels that occur become classes. */
static bool name_emnist_classes(dataset *data, const idx_set *set, cnn_error *error)
{
    dataset_store *store = data->store;
    char names[MOST_CLASSES][4], *text = "";
    for (int i = 0; i < MOST_CLASSES; i++)
        snprintf(names[i], sizeof names[i], "%d", i);
    const char *path =
        region_format(&store->memory, error, "%s/%smapping.txt", set->folder, set->prefix);
    if (!path || (path_is_file(path) && !(text = text_read_file(&store->memory, path, error))))
        return false;
    for (char *line; (line = text_next_line(&text));) {
        unsigned long label = strtoul(line, &line, 10), code = strtoul(line, NULL, 10);
        if (label < MOST_CLASSES && code > ' ' && code <= '~')
            snprintf(names[label], sizeof names[label], "%c", (int)code);
    }
    FOR_EACH (sample, item, store->samples, store->sample_count) {
        item->label = store_label(data, names[item->label], error);
        if (item->label < 0)
            return false;
    }
    return store_sort_labels(data, error);
}

static bool choose_set(const char *folder, const char *name, idx_set *set, cnn_error *error)
{
    idx_set found[EMNIST_SETS];
    size_t count = !*name && idx_count_files(folder) ? 0 : find_emnist(folder, name, found);
    *set = count ? found[0] : (idx_set){folder};
    if (count < 2)
        return true;
    error_set(
        error, CNN_ERROR_ARGUMENT,
        "%s holds several of EMNIST's sets; give --dataset a file of the one to read:", folder);
    for (size_t i = 0; i < count; i++)
        error_append(error, " %s*", found[i].prefix);
    return false;
}

bool idx_read(dataset *data, const char *folder, const char *name, bool whole, cnn_error *error)
{
    idx_set set;
    if (!choose_set(folder, name, &set, error))
        return false;
    data->kind = DATASET_IDX;
    data->store->sources[SPLIT_TRAIN] = *set.prefix ? "EMNIST's IDX files" : "the IDX files";
    int classes = 0;
    bool expected = whole || !count_files(&set);
    for (dataset_split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++) {
        char path[PATH_MAX];
        bool present = find_file(&set, split, IMAGES, path) || find_file(&set, split, LABELS, path);
        if ((expected || present) && !read_split(data, &set, split, &classes, error))
            return false;
    }
    if (*set.prefix)
        return name_emnist_classes(data, &set, error);
    const char *known = idx_recognise(folder);
    if (known && strcmp(known, "fashion-mnist") == 0 && classes <= (int)COUNT_OF(fashion_labels))
        return store_labels(data, fashion_labels, COUNT_OF(fashion_labels), error);
    return store_labels(data, NULL, classes, error);
}
