/* Places the buffers of an arena: the largest first, each at the lowest offset where it fits. */
#include "runtime/arena.h"

#include "base/memory.h"
#include "base/size.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Placing takes quadratic time, so only this many buffers, the largest, share memory. */
enum {
    MAX_SHARING = 4096
};

typedef struct entry {
    arena_slot *slot;
    size_t order; /* breaks ties, so that the layout does not depend on the C library's sort */
} entry;

void arena_use(arena *layout, arena_slot *slot, size_t bytes, int moment)
{
    if (!slot->used) {
        *slot = (arena_slot){.first = moment, .last = moment, .used = true, .next = layout->slots};
        layout->slots = slot;
        layout->count++;
    }
    slot->bytes = MAX(slot->bytes, bytes);
    slot->first = MIN(slot->first, moment);
    slot->last = MAX(slot->last, moment);
}

static int largest_first(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->slot->bytes != b->slot->bytes)
        return a->slot->bytes > b->slot->bytes ? -1 : 1;
    return a->order > b->order ? -1 : 1;
}

static size_t end_of(const arena_slot *slot)
{
    return slot->offset + round_up(slot->bytes, CACHE_LINE);
}

/* Places entry `count` among those before it, which are sorted by offset and stay so. */
static void place(entry *entries, size_t count)
{
    entry item = entries[count];
    arena_slot *slot = item.slot;
    slot->offset = 0;
    for (size_t i = 0; i < count && entries[i].slot->offset < end_of(slot); i++) {
        const arena_slot *other = entries[i].slot;
        if (other->first <= slot->last && slot->first <= other->last)
            slot->offset = MAX(slot->offset, end_of(other));
    }
    for (; count > 0 && entries[count - 1].slot->offset > slot->offset; count--)
        entries[count] = entries[count - 1];
    entries[count] = item;
}

bool arena_lay_out(arena *layout, cnn_error *error)
{
    entry *entries = memory_new(layout->count, sizeof *entries, error);
    if (!entries)
        return false;
    size_t count = 0;
    for (arena_slot *slot = layout->slots; slot; slot = slot->next, count++)
        entries[count] = (entry){slot, count};
    qsort(entries, count, sizeof *entries, largest_first);

    const size_t limit = SIZE_MAX / 2 - CACHE_LINE; /* so that no sum of two overflows */
    bool fits = true;
    layout->bytes = 0;
    for (size_t i = 0; fits && i < count; i++) {
        arena_slot *slot = entries[i].slot;
        slot->offset = layout->bytes;
        fits = slot->bytes <= limit;
        if (fits && i < MAX_SHARING)
            place(entries, i);
        layout->bytes = MAX(layout->bytes, end_of(slot));
        fits = fits && layout->bytes <= limit;
    }
    free(entries);
    return fits || FAIL(error, CNN_ERROR_MEMORY,
                        "the model needs more memory than this machine can address; use a smaller "
                        "batch or input");
}
