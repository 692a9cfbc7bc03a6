/* A hash table from names to indices. It does not copy the names. */
#ifndef BASE_NAME_MAP_H
#define BASE_NAME_MAP_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Start from {0}. */
typedef struct name_map {
    struct name_slot *slots;
    size_t count, capacity;
} name_map;

/* Adds the name, or replaces its index. */
bool name_map_put(name_map *map, const char *name, int index, cnn_error *error);
/* The index of the `length` bytes at `name`, or -1. */
int name_map_find(const name_map *map, const char *name, size_t length);
void name_map_free(name_map *map);

/* A quick hash that never changes; continue from `seed`. Not proof against an adversary. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t size);

#endif
