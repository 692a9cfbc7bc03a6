/* Memory: heap blocks, large aligned blocks, and regions that are freed all at once. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#include <stddef.h>

enum {
    CACHE_LINE = 64
};

/* Zeroed memory, to be released with free(). A count of 0 is allowed. */
void *memory_new(size_t count, size_t size, cnn_error *error);

/* Makes room for `needed` items in a heap array, doubling it. `array` is the address of the
 * pointer. New items are zero; on failure the array is as it was. */
bool memory_reserve(void *array, size_t *capacity, size_t needed, size_t size, cnn_error *error);

/* Zeroed memory for tensors: aligned to a cache line, on huge pages if it is large, and not
 * resident until it is touched. */
void *block_new(size_t bytes, cnn_error *error);
void block_free(void *block);

/* Many allocations with one lifetime. Start from {0}. */
typedef struct region {
    struct region_chunk *chunks;
    char *next;
    size_t left;
} region;

/* Zeroed, and aligned to 16 bytes; to a cache line from 256 bytes on. */
void *region_new(region *memory, size_t count, size_t size, cnn_error *error);
void *region_copy(region *memory, const void *data, size_t bytes, cnn_error *error);
/* A copy of `length` bytes of text with a terminator. */
char *region_text(region *memory, const char *text, size_t length, cnn_error *error);
char *region_format(region *memory, cnn_error *error, const char *format, ...) PRINTF_LIKE(3, 4);
void region_free(region *memory);

#endif
