/* Matches a set's classes with a model's, and describes them to the user. */
#include "datasets/store.h"

#include "base/accents.h"
#include "base/buffer.h"
#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"

#include <strings.h>

enum {
    MOST_LISTED = 20,
    IMBALANCE = 3, /* the ratio of the largest class to the smallest that earns a warning */
};

/* The one label that differs from `name` in case alone, or -1. */
static int find_any_case(const char *const *labels, int count, const char *name)
{
    int found = -1;
    for (int i = 0; i < count; i++) {
        if (strcasecmp(labels[i], name) != 0)
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

static bool refuse_class(const char *name, const char *const *labels, int count, cnn_error *error)
{
    suggestions nearest = {.typed = name};
    for (int i = 0; i < count; i++)
        suggestions_offer(&nearest, labels[i]);
    error_set(error, CNN_ERROR_INVALID,
              "the data set has a class '%s' that the model does not know", name);
    suggestions_append(&nearest, error);
    return false;
}

/* A name that is not UTF-8 is decoded as it is when an exported model's labels are read. */
static const char *comparable(region *memory, const char *name, cnn_error *error)
{
    const char *decoded = text_decode(memory, text_bytes(name), error);
    return decoded ? accents_compose(memory, decoded, error) : NULL;
}

/* Fills in the model's number for each class that has samples. */
static bool find_classes(const dataset *data, const char *const *labels, int count, int *renumbered,
                         cnn_error *error)
{
    region *memory = &data->store->memory;
    name_map known = {0};
    const char **composed =
        (const char **)region_new(memory, (size_t)count, sizeof *composed, error);
    bool ok = composed != NULL;
    for (int i = count - 1; ok && i >= 0; i--)
        ok = (composed[i] = comparable(memory, labels[i], error)) &&
             name_map_put(&known, labels[i], i, error);
    for (int label = 0; label < data->label_count; label++)
        renumbered[label] = -1;
    for (size_t i = 0; ok && i < data->store->sample_count; i++) {
        int label = data->store->samples[i].label;
        const char *name = data->labels[label];
        if (renumbered[label] < 0)
            renumbered[label] = name_map_find(&known, name, strlen(name));
        if (renumbered[label] >= 0)
            continue;
        name = comparable(memory, name, error);
        ok = name && ((renumbered[label] = find_any_case(composed, count, name)) >= 0 ||
                      refuse_class(name, labels, count, error));
    }
    name_map_free(&known);
    return ok;
}

bool dataset_match_labels(dataset *data, const char *const *labels, int label_count,
                          cnn_error *error)
{
    dataset_store *store = data->store;
    if (data->tag_marks)
        return tags_match(data, labels, label_count, error);
    int *renumbered = region_new(&store->memory, (size_t)data->label_count, sizeof(int), error);
    const char **names =
        (const char **)region_new(&store->memory, (size_t)label_count, sizeof *names, error);
    uint32_t *counts = region_new(&store->memory, (size_t)label_count, sizeof *counts, error);
    if (!renumbered || !names || !counts ||
        !find_classes(data, labels, label_count, renumbered, error))
        return false;
    for (int i = 0; i < label_count; i++) {
        names[i] = region_text(&store->memory, labels[i], strlen(labels[i]), error);
        if (!names[i])
            return false;
    }
    for (size_t i = 0; i < store->sample_count; i++)
        store->samples[i].label = renumbered[store->samples[i].label];
    store->class_counts = counts;
    data->labels = names;
    data->label_count = label_count;
    return true;
}

static void warn_of_balance(const dataset *data)
{
    const uint32_t *counts = data->store->class_counts;
    const observer *watcher = data->store->options.watcher;
    int smallest = 0, largest = 0;
    for (int label = 1; label < data->label_count; label++) {
        smallest = counts[label] < counts[smallest] ? label : smallest;
        largest = counts[label] > counts[largest] ? label : largest;
    }
    if (counts[largest] >= IMBALANCE * MAX(counts[smallest], 1))
        observer_notice(watcher, NOTICE_WARNING,
                        "the classes are imbalanced: '%s' has %u training images and '%s' has %u",
                        data->labels[largest], counts[largest], data->labels[smallest],
                        counts[smallest]);
}

/* The samples that have each of the first classes or tags. */
static void count_listed(const dataset *data, dataset_split split, int listed, uint32_t *totals)
{
    const uint32_t *counts = dataset_class_counts(data, split);
    for (int i = 0; i < listed; i++) {
        totals[i] = data->tag_marks ? 0 : counts[i];
        for (int label = 0; data->tag_marks && label < data->label_count; label++)
            totals[i] += dataset_tags_of(data, label)[i] * counts[label];
    }
}

bool dataset_describe(const dataset *data, cnn_error *error)
{
    uint32_t trained[MOST_LISTED], tested[MOST_LISTED];
    int count = dataset_output_count(data), listed = MIN(count, MOST_LISTED);
    const char *noun = data->tag_marks ? "tags" : "classes";
    count_listed(data, SPLIT_TEST, listed, tested);
    count_listed(data, SPLIT_TRAIN, listed, trained);

    buffer text = {0};
    for (int i = 0; i < listed; i++)
        buffer_printf(&text, "%s%.60s %u + %u", i ? ", " : "", dataset_outputs(data)[i], trained[i],
                      tested[i]);
    if (listed < count)
        buffer_printf(&text, ", and %d more", count - listed);
    const observer *watcher = data->store->options.watcher;
    observer_notice(watcher, NOTICE_INFO, "%u training and %u test images%s %s %d %s",
                    data->counts[SPLIT_TRAIN], data->counts[SPLIT_TEST],
                    data->was_split ? " (split by the seed)" : "", data->tag_marks ? "with" : "in",
                    count, noun);
    if (data->counts[SPLIT_VALIDATION])
        observer_notice(watcher, NOTICE_INFO,
                        "%u more are held out for validation; --validation sets their share",
                        data->counts[SPLIT_VALIDATION]);
    observer_notice(watcher, NOTICE_INFO, "%s (training + test): %s", noun, buffer_text(&text));
    if (!data->tag_marks)
        warn_of_balance(data);
    bool ok = buffer_check(&text, error);
    buffer_free(&text);
    return ok;
}
