/* Gives every sample its prepared pixels, and reports the files that are damaged or repeated. */
#include "datasets/cache.h"

#include "base/buffer.h"
#include "image/digit/digit.h"
#include "image/prepare.h"

#include <stdlib.h>

enum {
    MOST_SKIPPED = 10, /* files in one warning */
    MOST_KINDS = 4,    /* further files that are named because their reason is a new one */
    MOST_EXPLAINED = 200,
};

typedef struct skipped_files {
    size_t count, named;
    buffer text;
} skipped_files;

/* Whether preparing the samples would give the pixels that they have. */
static bool is_prepared(const dataset *data)
{
    const dataset_store *store = data->store;
    const preprocessing *steps = &store->steps;
    if (data->kind == DATASET_FILES || data->height != steps->height ||
        data->width != steps->width || data->channels != steps->channels)
        return false;
    for (size_t i = 0; steps->digit && i < store->sample_count; i++) {
        image picture = stored_picture(data, &store->samples[i]);
        if (store->samples[i].split != SPLIT_NONE && !digit_is_mnist_style(&picture))
            return false;
    }
    return true;
}

/* The decoding threads keep no messages, so the file is tried again to learn what is wrong with it.
 */
static void note_skipped(const dataset *data, const sample *item, uint8_t *scratch,
                         skipped_files *skipped)
{
    cnn_error reason = {0};
    if (skipped->count++ >= MOST_EXPLAINED || skipped->named == MOST_SKIPPED + MOST_KINDS)
        return;
    if (sample_prepare(data, item, scratch, &reason))
        error_set(&reason, CNN_ERROR_IO, "it changed while it was read");
    bool repeated = strstr(buffer_text(&skipped->text), reason.message) != NULL;
    if (repeated && skipped->named >= MOST_SKIPPED)
        return;
    buffer_printf(&skipped->text, "\n  %s: %s", item->file.name, reason.message);
    skipped->named++;
}

static bool report_skipped(const dataset *data, skipped_files *skipped, cnn_error *error)
{
    if (skipped->named < skipped->count)
        buffer_printf(&skipped->text, "\n  and %zu more", skipped->count - skipped->named);
    if (!data->counts[SPLIT_TRAIN] && !data->counts[SPLIT_TEST])
        return FAIL(error, CNN_ERROR_INVALID, "none of the images in %s can be read:%s",
                    data->location, buffer_text(&skipped->text));
    observer_notice(data->store->options.watcher, NOTICE_WARNING,
                    "skipped %zu image%s that cannot be read:%s", skipped->count,
                    skipped->count == 1 ? "" : "s", buffer_text(&skipped->text));
    if (data->store->options.for_evaluation)
        return true;
    dataset_class_counts(data, SPLIT_TRAIN);
    int classes = 0;
    for (int label = 0; label < data->label_count; label++)
        classes += data->store->class_counts[label] > 0;
    if (classes < 2 || !data->counts[SPLIT_TEST])
        return FAIL(error, CNN_ERROR_INVALID,
                    "too few images in %s can be read: training needs two classes and a test image",
                    data->location);
    return true;
}

/* `order` holds the samples' hashes. */
static void warn_of_copies(const dataset *data, ranking *order, size_t count)
{
    const sample *samples = data->store->samples, *example[2] = {NULL, NULL};
    size_t copies = 0;
    rankings_sort(order, count);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        const sample *trained = NULL, *tested = NULL;
        size_t tests = 0;
        for (; end < count && order[end].key == order[begin].key; end++) {
            const sample *item = &samples[order[end].index];
            *(item->split == SPLIT_TEST ? &tested : &trained) = item;
            tests += item->split == SPLIT_TEST;
        }
        if (trained && tested) {
            copies += tests;
            example[0] = tested;
            example[1] = trained;
        }
    }
    if (example[0] && example[1])
        observer_notice(data->store->options.watcher, NOTICE_WARNING,
                        "%zu test image%s identical to a training image (such as %s and %s); "
                        "duplicates make the test accuracy look better than it is",
                        copies, copies == 1 ? " is" : "s are", example[0]->file.name,
                        example[1]->file.name);
}

static void add_to_fingerprint(dataset *data, const sample *item, uint64_t content)
{
    uint64_t facts[] = {content, (uint64_t)item->label, item->split};
    data->fingerprint = hash_bytes(data->fingerprint, facts, sizeof facts);
}

static bool take_from_cache(dataset *data, const cache_entry *entries, cnn_error *error)
{
    dataset_store *store = data->store;
    uint8_t *scratch = memory_new(prepared_size(&store->steps), 1, error);
    if (!scratch)
        return false;
    skipped_files skipped = {0};
    size_t loaded = 0;
    for (uint32_t i = 0; i < store->sample_count; i++) {
        sample *item = &store->samples[i];
        if (item->split == SPLIT_NONE)
            continue;
        cache_entry entry = entries[i];
        if (entry.pixels) {
            item->pixels = entry.pixels;
            store->order[loaded++] = (ranking){entry.hash, i};
            add_to_fingerprint(data, item, entry.hash);
        } else {
            note_skipped(data, item, scratch, &skipped);
            item->split = SPLIT_NONE;
        }
    }
    splits_index(data);
    bool ok = !skipped.count || report_skipped(data, &skipped, error);
    if (ok && data->kind == DATASET_FILES)
        warn_of_copies(data, store->order, loaded);
    buffer_free(&skipped.text);
    free(scratch);
    return ok;
}

bool dataset_load(dataset *data, const preprocessing *steps, pool *workers, cnn_error *error)
{
    dataset_store *store = data->store;
    if (store->steps.channels)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "the data set has been loaded already; open it again");
    if (!prepare_check(steps, error))
        return false;
    store->steps = *steps;
    data->fingerprint = steps_hash(steps);
    if (!is_prepared(data)) {
        cache_entry *entries = memory_new(store->sample_count, sizeof *entries, error);
        bool ok = entries && cache_open(data, workers, entries, error) &&
                  take_from_cache(data, entries, error);
        free(entries);
        return ok;
    }
    for (size_t i = 0; i < store->sample_count; i++)
        add_to_fingerprint(data, &store->samples[i], data->identity);
    return true;
}
