/* Prepared pictures in a file that is mapped into memory, so that each is decoded once and none
 * takes private memory. */
#ifndef DATASETS_CACHE_H
#define DATASETS_CACHE_H

#include "datasets/store.h"

typedef struct cache_entry {
    const uint8_t *pixels; /* NULL if the file could not be read */
    uint64_t hash;         /* of the pixels */
} cache_entry;

/* Maps the cache of the samples that are in a part, prepared by the store's steps, after building
 * it if there is none or it is out of date. */
bool cache_open(dataset *data, pool *workers, cnn_error *error);

/* `slot` counts the samples that were in a part, in the order of the store. */
cache_entry cache_get(const dataset *data, size_t slot);

/* Prepares one sample by the store's steps, without the cache. A message does not name the file. */
bool sample_prepare(const dataset *data, const sample *item, uint8_t *pixels, cnn_error *error);

/* A hash of what in the steps decides the prepared pixels. */
uint64_t steps_hash(const preprocessing *steps);

#endif
