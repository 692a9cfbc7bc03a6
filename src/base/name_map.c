/* An open-addressed hash table of names. */
#include "base/name_map.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdlib.h>

struct name_slot {
    const char *name;
    size_t length;
    int index;
};

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
    const uint8_t *next = data;
    uint64_t hash = random_mix(seed + size + 1), tail = 0;
    for (; size >= 8; size -= 8, next += 8)
        hash = random_mix(hash ^ load_u64(next));
    if (size)
        memcpy(&tail, next, size);
    return random_mix(hash ^ tail);
}

/* The slot that holds the name, or the empty one where it belongs. */
static struct name_slot *locate(const name_map *map, const char *name, size_t length)
{
    for (size_t at = (size_t)hash_bytes(0, name, length);; at++) {
        struct name_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->name || (slot->length == length && memcmp(slot->name, name, length) == 0))
            return slot;
    }
}

static bool enlarge(name_map *map, cnn_error *error)
{
    name_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 32};
    larger.slots = memory_new(larger.capacity, sizeof *larger.slots, error);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].name)
            *locate(&larger, map->slots[i].name, map->slots[i].length) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

bool name_map_put(name_map *map, const char *name, int index, cnn_error *error)
{
    if (map->count * 2 >= map->capacity && !enlarge(map, error))
        return false;
    size_t length = strlen(name);
    struct name_slot *slot = locate(map, name, length);
    map->count += !slot->name;
    *slot = (struct name_slot){name, length, index};
    return true;
}

int name_map_find(const name_map *map, const char *name, size_t length)
{
    const struct name_slot *slot = map->count ? locate(map, name, length) : NULL;
    return slot && slot->name ? slot->index : -1;
}

void name_map_free(name_map *map)
{
    free(map->slots);
    *map = (name_map){0};
}
