/* The memory plan: buffers whose lives do not overlap share the bytes of one arena. */
#ifndef RUNTIME_ARENA_H
#define RUNTIME_ARENA_H

#include "base/error.h"

#include <stddef.h>

/* A buffer that is alive from moment `first` to moment `last`, both included. Start from {0}. */
typedef struct arena_slot {
    size_t bytes, offset;
    int first, last;
    bool used;
    struct arena_slot *next;
} arena_slot;

/* Start from {0}. It borrows its slots, which must not move. */
typedef struct arena {
    arena_slot *slots;
    size_t count;
    size_t bytes; /* set by arena_lay_out */
} arena;

/* Notes that the slot must hold `bytes` at `moment`. */
void arena_use(arena *layout, arena_slot *slot, size_t bytes, int moment);

/* Gives every slot its offset, a multiple of the cache line. */
bool arena_lay_out(arena *layout, cnn_error *error);

/* The slot in `memory`, which holds an arena. NULL if it was never used. */
static inline void *arena_address(void *memory, const arena_slot *slot)
{
    return slot->used ? (char *)memory + slot->offset : NULL;
}

#endif
