/* Collects classes and samples, and gives access to them. */
#include "datasets/store.h"

#include "base/accents.h"
#include "base/size.h"
#include "base/table.h"
#include "base/text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    SAMPLES_A_REPORT = 4096
};

int store_label(dataset *data, const char *name, cnn_error *error)
{
    dataset_store *store = data->store;
    int label = name_map_find(&store->label_indices, name, strlen(name));
    if (label >= 0)
        return label;
    label = data->label_count;
    if (label == MAX_CLASSES) {
        error_set(error, CNN_ERROR_UNSUPPORTED, "there are more than %d classes", MAX_CLASSES);
        return -1;
    }
    const char *copy = region_text(&store->memory, name, strlen(name), error);
    if (!copy || !memory_reserve((void *)&store->labels, &store->label_capacity, (size_t)label + 1,
                                 sizeof *store->labels, error))
        return -1;
    data->labels = store->labels;
    store->labels[label] = copy;
    return name_map_put(&store->label_indices, copy, label, error) ? data->label_count++ : -1;
}

/* Turns no-break spaces and full-width digits into the plain ones that they look like. Programs
 * that hold labels as floats write 7 as 7.0 or 7e+00; but 1,000 is not 1. */
static char *plain_form(region *memory, const char *name, cnn_error *error)
{
    char *plain = region_text(memory, name, strlen(name), error), *to = plain;
    for (const uint8_t *from = (const uint8_t *)name; plain && *from; from++) {
        if (from[0] == 0xc2 && from[1] == 0xa0) {
            *to++ = ' ';
            from++;
        } else if (from[0] == 0xef && from[1] == 0xbc && from[2] >= 0x90 && from[2] <= 0x99) {
            from += 2;
            *to++ = (char)('0' + *from - 0x90);
        } else {
            *to++ = (char)*from;
        }
        *to = 0;
    }
    double value;
    if (plain && strpbrk(plain, ".,eE") && !text_ends_with(plain, ",000") &&
        cell_number(plain, &value) && fabs(value) < INT32_MAX &&
        fabs(value - rint(value)) <= 4 * DBL_EPSILON * fabs(value))
        return region_format(memory, error, "%ld", lrint(value));
    return plain;
}

/* Lower case, with accents joined. A letter that follows a byte beyond ASCII keeps its case: in
 * Shift-JIS, GBK or Big5 that is taken for something else, it is half of a character. */
static char *folded_form(region *memory, const char *name, cnn_error *error)
{
    char *folded = accents_compose(memory, name, error);
    for (size_t i = 0; folded && name[1] && folded[i]; i++)
        if (!i || (uint8_t)folded[i - 1] < 0x80)
            folded[i] = (char)tolower((unsigned char)folded[i]);
    return folded;
}

static void tell_of_spellings(const dataset *data, const char *one, const char *other)
{
    dataset_store *store = data->store;
    cnn_error unused;
    const char *first = accents_compose(&store->memory, one, &unused),
               *second = accents_compose(&store->memory, other, &unused);
    if (store->told_of_spellings || (first && second && strcmp(first, second) == 0))
        return;
    store->told_of_spellings = true;
    observer_notice(
        store->options.watcher, NOTICE_WARNING,
        "'%s' and '%s' are taken as one class, as are any other labels that differ only "
        "in letter case or in how a number is written; if they are two, rename one",
        one, other);
}

int store_label_as_typed(dataset *data, const char *name, cnn_error *error)
{
    dataset_store *store = data->store;
    int label = name_map_find(&store->spellings, name, strlen(name));
    if (label >= 0)
        return label;
    const char *typed = region_text(&store->memory, name, strlen(name), error);
    const char *plain = typed ? plain_form(&store->memory, name, error) : NULL;
    const char *folded = plain ? folded_form(&store->memory, plain, error) : NULL;
    if (!folded)
        return -1;
    label = name_map_find(&store->label_indices, folded, strlen(folded));
    if (label < 0)
        label = store_label(data, plain, error);
    else
        tell_of_spellings(data, store->labels[label],
                          strcmp(store->labels[label], plain) ? plain : name);
    if (label < 0 || !name_map_put(&store->label_indices, folded, label, error) ||
        !name_map_put(&store->label_indices, plain, label, error) ||
        !name_map_put(&store->spellings, typed, label, error))
        return -1;
    /* Whichever came first, lower case wins. */
    if (strcmp(plain, store->labels[label]) > 0)
        store->labels[label] = plain;
    return label;
}

int store_known_label(const dataset *data, const char *name)
{
    int label = name_map_find(&data->store->label_indices, name, strlen(name));
    for (int i = 0; label < 0 && name[1] && i < data->label_count; i++)
        if (strcasecmp(data->labels[i], name) == 0)
            label = i;
    return label;
}

bool store_labels(dataset *data, const char *const *names, int count, cnn_error *error)
{
    for (int i = 0; i < count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        const char *name = names ? names[i] : number;
        int label = store_label(data, name, error);
        if (label < 0)
            return false;
        if (label != i)
            return FAIL(error, CNN_ERROR_INVALID, "two classes are named '%s'", name);
    }
    return true;
}

static int compare_numbers(const void *a, const void *b)
{
    long long first = strtoll(*(const char *const *)a, NULL, 10);
    long long second = strtoll(*(const char *const *)b, NULL, 10);
    return first != second ? (first > second) - (first < second) : text_compare(a, b);
}

bool store_sort_labels(dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    size_t count = (size_t)data->label_count;
    int *renumbered = region_new(&store->memory, count, sizeof *renumbered, error);
    if (!renumbered || !count)
        return renumbered != NULL;
    bool numbers = true;
    for (size_t i = 0; i < count; i++)
        numbers &= !store->labels[i][strspn(store->labels[i], "0123456789")];
    qsort((void *)store->labels, count, sizeof *store->labels,
          numbers ? compare_numbers : text_compare);
    for (size_t i = 0; i < count; i++) {
        const char *name = store->labels[i];
        renumbered[name_map_find(&store->label_indices, name, strlen(name))] = (int)i;
    }
    for (size_t i = 0; i < store->sample_count; i++)
        store->samples[i].label = renumbered[store->samples[i].label];
    name_map_free(&store->label_indices);
    name_map_free(&store->spellings);
    return true;
}

bool store_add(dataset *data, sample item, cnn_error *error)
{
    dataset_store *store = data->store;
    if (store->sample_count == MAX_SAMPLES)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "there are more than %d pictures", MAX_SAMPLES);
    if (!memory_reserve(&store->samples, &store->sample_capacity, store->sample_count + 1,
                        sizeof item, error))
        return false;
    store->samples[store->sample_count++] = item;
    return true;
}

bool store_scan(dataset *data, int deepest, cnn_error *error)
{
    dataset_store *store = data->store;
    if (store->scanned)
        return true;
    store->scanned = true;
    store->found.deepest = deepest;
    return picture_list_scan(&store->found, store->folder, store->options.watcher, error);
}

void store_clear(dataset *data)
{
    dataset_store *store = data->store;
    data->label_count = 0;
    store->sample_count = 0;
    store->tables[SPLIT_TRAIN] = store->sources[SPLIT_TEST] = store->label_heading = NULL;
    name_map_free(&store->label_indices);
    name_map_free(&store->spellings);
}

bool store_pace(const dataset *data, const char *task, size_t index, cnn_error *error)
{
    size_t count = data->store->sample_count;
    return ((index + 1) % SAMPLES_A_REPORT && index + 1 < count) ||
           observer_progress(data->store->options.watcher, task, index + 1, count, "images", error);
}

bool sample_path(const dataset *data, const sample *item, char *path, size_t size)
{
    const char *name = item->file.name, *folder = name[0] == '/' ? "" : data->store->folder;
    bool slash = *folder && folder[strlen(folder) - 1] != '/';
    return (size_t)snprintf(path, size, "%s%s%s", folder, slash ? "/" : "", name) < size;
}

int dataset_label(const dataset *data, dataset_split split, uint32_t index)
{
    return store_member(data, split, index)->label;
}

uint32_t dataset_row(const dataset *data, dataset_split split, uint32_t index)
{
    return data->was_split ? data->store->members[split][index] : index;
}

const char *dataset_file(const dataset *data, dataset_split split, uint32_t index)
{
    return store_member(data, split, index)->file.name;
}

image dataset_picture(const dataset *data, dataset_split split, uint32_t index)
{
    const preprocessing *steps = &data->store->steps;
    return (image){steps->height, steps->width, steps->channels,
                   (uint8_t *)store_member(data, split, index)->pixels};
}

enum {
    MOST_MEASURED = 4096 /* pictures, for the mean and deviation */
};

void dataset_statistics(const dataset *data, float mean[3], float deviation[3])
{
    uint32_t count = data->counts[SPLIT_TRAIN], measured = MIN(count, MOST_MEASURED);
    size_t channels = (size_t)data->store->steps.channels;
    for (size_t c = 0; c < 3; c++) {
        uint64_t sum = 0, squares = 0, pixels = 0;
        for (uint64_t i = 0; i < measured; i++) {
            image picture = dataset_picture(data, SPLIT_TRAIN, (uint32_t)(i * count / measured));
            for (size_t at = c % channels, end = image_bytes(&picture); at < end; at += channels) {
                uint64_t value = picture.pixels[at];
                sum += value;
                squares += value * value;
            }
            pixels += image_area(&picture);
        }
        double total = (double)MAX(pixels, 1), average = (double)sum / total;
        mean[c] = (float)(average / UINT8_MAX);
        deviation[c] =
            (float)(sqrt(fmax((double)squares / total - average * average, 1)) / UINT8_MAX);
    }
}
