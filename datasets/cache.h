/* Keeps prepared pictures on the disk, so that each is decoded once. */
#ifndef DATASETS_CACHE_H
#define DATASETS_CACHE_H

#include "datasets/store.h"

typedef struct cache_entry {
    const uint8_t *pixels; /* NULL if the file could not be read */
    uint64_t hash;         /* of the pixels */
} cache_entry;

/* Finds or makes the prepared pixels of the samples that are in a split, by the store's steps.
 * `entries` has a zeroed place for every sample. The pixels last until cache_close. */
bool cache_open(dataset *data, pool *workers, cache_entry *entries, cnn_error *error);
void cache_close(dataset_store *store);

/* Prepares one sample by the store's steps, without the cache. A message does not name the file. */
bool sample_prepare(const dataset *data, const sample *item, uint8_t *pixels, cnn_error *error);

/* A hash of what in the steps decides the prepared pixels. */
uint64_t steps_hash(const preprocessing *steps);

#endif
