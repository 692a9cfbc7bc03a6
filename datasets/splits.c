/* Deals samples out to the splits. Each sample draws a lot from the seed and its own name, so the
 * outcome does not depend on the order of reading, and a new file moves few others. */
#include "datasets/store.h"

#include "base/random.h"
#include "base/size.h"

#include <math.h>
#include <stdlib.h>

static const double TEST_FRACTION = 0.2;

/* The numbers decide which pictures a stored model has seen: never change them. */
typedef enum lottery {
    LOTTERY_SPLIT,
    LOTTERY_LIMIT,
    LOTTERY_HOLD_OUT,
} lottery;

void splits_index(dataset *data)
{
    dataset_store *store = data->store;
    uint32_t *next = store->members[0];
    for (dataset_split split = 0; split < SPLIT_COUNT; split++) {
        store->members[split] = next;
        for (uint32_t i = 0; i < store->sample_count; i++)
            if (store->samples[i].split == split)
                *next++ = i;
        data->counts[split] = (uint32_t)(next - store->members[split]);
    }
}

const uint32_t *dataset_class_counts(const dataset *data, dataset_split split)
{
    uint32_t *counts = data->store->class_counts;
    memset(counts, 0, (size_t)data->label_count * sizeof *counts);
    for (uint32_t i = 0; i < data->counts[split]; i++)
        counts[store_member(data, split, i)->label]++;
    return data->store->class_counts;
}

static int compare_rankings(const void *a, const void *b)
{
    const ranking *first = a, *second = b;
    if (first->key != second->key)
        return first->key < second->key ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

void rankings_sort(ranking *order, size_t count)
{
    qsort(order, count, sizeof *order, compare_rankings);
}

const ranking *rankings_find(const ranking *order, size_t count, uint64_t key)
{
    while (count) {
        size_t half = count / 2;
        bool above = order[half].key < key;
        order += above ? half + 1 : 0;
        count = above ? count - half - 1 : half;
    }
    return order;
}

/* The members of the split, shuffled. */
static const ranking *draw_lots(const dataset *data, dataset_split split, lottery draw)
{
    const dataset_store *store = data->store;
    for (uint32_t i = 0; i < data->counts[split]; i++) {
        uint32_t index = store->members[split][i];
        const char *name = store->samples[index].file.name;
        rng stream = rng_keyed(store->options.seed, RANDOM_SPLIT, draw,
                               name ? hash_bytes(0, name, strlen(name)) : index);
        store->order[i] = (ranking){rng_next(&stream), index};
    }
    rankings_sort(store->order, data->counts[split]);
    return store->order;
}

/* A class of two or more keeps at least one sample on each side. */
static void move_share(dataset *data, dataset_split to, double fraction, lottery draw)
{
    uint32_t *quotas = data->store->class_counts;
    dataset_class_counts(data, SPLIT_TRAIN);
    for (int label = 0; label < data->label_count; label++) {
        uint32_t count = quotas[label], wanted = (uint32_t)lround(count * fraction);
        quotas[label] = count < 2 ? 0 : MIN(MAX(wanted, 1), count - 1);
    }
    const ranking *order = draw_lots(data, SPLIT_TRAIN, draw);
    for (uint32_t i = 0; i < data->counts[SPLIT_TRAIN]; i++) {
        sample *item = &data->store->samples[order[i].index];
        if (quotas[item->label]) {
            quotas[item->label]--;
            item->split = to;
        }
    }
    splits_index(data);
}

bool splits_begin(dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    store->members[0] = region_new(&store->memory, store->sample_count, sizeof(uint32_t), error);
    store->order = region_new(&store->memory, store->sample_count, sizeof(ranking), error);
    store->class_counts =
        region_new(&store->memory, (size_t)data->label_count, sizeof(uint32_t), error);
    if (!store->members[0] || !store->order || !store->class_counts)
        return false;
    splits_index(data);
    data->was_split = data->counts[SPLIT_TEST] == 0;
    if (data->was_split)
        move_share(data, SPLIT_TEST, TEST_FRACTION, LOTTERY_SPLIT);
    return true;
}

void dataset_hold_out(dataset *data, double fraction)
{
    if (fraction > 0)
        move_share(data, SPLIT_VALIDATION, MIN(fraction, 1), LOTTERY_HOLD_OUT);
}

void dataset_limit(dataset *data, dataset_split split, uint32_t count)
{
    if (count >= data->counts[split])
        return;
    const ranking *order = draw_lots(data, split, LOTTERY_LIMIT);
    for (uint32_t i = count; i < data->counts[split]; i++)
        data->store->samples[order[i].index].split = SPLIT_NONE;
    splits_index(data);
}

void dataset_test_on_all(dataset *data)
{
    if (!data->was_split)
        return;
    for (size_t i = 0; i < data->store->sample_count; i++)
        data->store->samples[i].split = SPLIT_TEST;
    data->was_split = false;
    splits_index(data);
}
