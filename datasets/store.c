/* Collects classes and samples. */
#include "datasets/store.h"

#include "base/accents.h"
#include "base/size.h"

#include <ctype.h>
#include <stdlib.h>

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

/* Looks the name up in lower case with its accents joined, and makes both spellings lead to the
 * class. */
static int add_spelling(dataset *data, const char *name, cnn_error *error)
{
    dataset_store *store = data->store;
    const char *spelling = region_text(&store->memory, name, strlen(name), error);
    char *lower = accents_compose(&store->memory, name, error);
    if (!spelling || !lower)
        return -1;
    size_t length = strlen(lower);
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)lower[i]);
    int label = name_map_find(&store->label_indices, lower, length);
    if (label < 0)
        label = store_label(data, name, error);
    bool ok = label >= 0 && name_map_put(&store->label_indices, lower, label, error) &&
              name_map_put(&store->label_indices, spelling, label, error);
    return ok ? label : -1;
}

int store_label_any_case(dataset *data, const char *name, cnn_error *error)
{
    dataset_store *store = data->store;
    size_t length = strlen(name);
    if (length < 2)
        return store_label(data, name, error);
    int label = name_map_find(&store->label_indices, name, length);
    if (label < 0)
        label = add_spelling(data, name, error);
    /* Whichever came first, lower case wins. */
    if (label >= 0 && strcmp(name, store->labels[label]) > 0) {
        const char *spelling = region_text(&store->memory, name, length, error);
        if (!spelling)
            return -1;
        store->labels[label] = spelling;
    }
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

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_numbers(const void *a, const void *b)
{
    long long first = strtoll(*(const char *const *)a, NULL, 10);
    long long second = strtoll(*(const char *const *)b, NULL, 10);
    return first != second ? (first > second) - (first < second) : compare_names(a, b);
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
          numbers ? compare_numbers : compare_names);
    for (size_t i = 0; i < count; i++) {
        const char *name = store->labels[i];
        renumbered[name_map_find(&store->label_indices, name, strlen(name))] = (int)i;
    }
    for (size_t i = 0; i < store->sample_count; i++)
        store->samples[i].label = renumbered[store->samples[i].label];
    name_map_free(&store->label_indices);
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

void store_clear(dataset *data)
{
    data->label_count = 0;
    data->store->sample_count = 0;
    name_map_free(&data->store->label_indices);
}

bool sample_path(const dataset *data, const sample *item, char *path, size_t size)
{
    const char *name = item->file.name, *folder = name[0] == '/' ? "" : data->store->folder;
    bool slash = *folder && folder[strlen(folder) - 1] != '/';
    return (size_t)snprintf(path, size, "%s%s%s", folder, slash ? "/" : "", name) < size;
}
