/* Heap blocks, large aligned blocks and regions. */
#include "base/memory.h"

#include "base/size.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define REGION_CHUNK ((size_t)16 << 10)

/* Sanitizers see overruns only of heap blocks, so under them everything is one. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SEPARATE_BLOCKS 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(SEPARATE_BLOCKS)
#define SEPARATE_BLOCKS 1
#endif
#ifndef SEPARATE_BLOCKS
#define SEPARATE_BLOCKS 0
#endif
#if SEPARATE_BLOCKS && __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

static void *out_of_memory(double bytes, cnn_error *error)
{
    error_set(error, CNN_ERROR_MEMORY, "out of memory (%.1f MB more were needed)", bytes / 1e6);
    return NULL;
}

void *memory_new(size_t count, size_t size, cnn_error *error)
{
    size_t bytes;
    void *memory = size_multiply(count, size, &bytes) ? calloc(MAX(bytes, 1), 1) : NULL;
    return memory ? memory : out_of_memory((double)count * (double)size, error);
}

bool memory_reserve(void *array, size_t *capacity, size_t needed, size_t size, cnn_error *error)
{
    if (needed <= *capacity)
        return true;
    size_t count = MAX(needed, MAX(*capacity * 2, 8)), bytes;
    char *items;
    memcpy(&items, array, sizeof items);
    items = size_multiply(count, size, &bytes) ? realloc(items, bytes) : NULL;
    if (!items) {
        out_of_memory((double)count * (double)size, error);
        return false;
    }
    memset(items + *capacity * size, 0, bytes - *capacity * size);
    memcpy(array, &items, sizeof items);
    *capacity = count;
    return true;
}

/* Stands just before the address that block_new returns. */
typedef struct block_header {
    void *start;
    size_t mapped; /* 0 for a heap block */
} block_header;

void *block_new(size_t bytes, cnn_error *error)
{
    if (bytes > SIZE_MAX / 2)
        return out_of_memory((double)bytes, error);
    bool huge = bytes >= HUGE_PAGE / 2 && !SEPARATE_BLOCKS;
    size_t alignment = huge ? HUGE_PAGE : CACHE_LINE;
    block_header header = {0};
    if (huge) {
        header.mapped = round_up(bytes, HUGE_PAGE) + 2 * HUGE_PAGE;
        void *start =
            mmap(NULL, header.mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        header.start = start == MAP_FAILED ? NULL : start;
    } else {
        header.start = calloc(bytes + sizeof header + alignment, 1);
    }
    if (!header.start)
        return out_of_memory((double)bytes, error);

    uintptr_t address = (uintptr_t)header.start;
    char *block = (char *)header.start + (round_up(address + sizeof header, alignment) - address);
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(block, round_up(bytes, HUGE_PAGE), MADV_HUGEPAGE);
#endif
    memcpy(block - sizeof header, &header, sizeof header);
    /* What aligning left over would hide a small overrun. */
    ASAN_POISON_MEMORY_REGION(block + bytes,
                              address + sizeof header + alignment - (uintptr_t)block);
    return block;
}

void block_free(void *block)
{
    if (!block)
        return;
    block_header header;
    memcpy(&header, (char *)block - sizeof header, sizeof header);
    if (header.mapped)
        munmap(header.start, header.mapped);
    else
        free(header.start);
}

/* Fills the first cache line of each chunk. */
struct region_chunk {
    struct region_chunk *previous;
};

static char *add_chunk(region *memory, size_t bytes, cnn_error *error)
{
    struct region_chunk *chunk = block_new(CACHE_LINE + bytes, error);
    if (!chunk)
        return NULL;
    chunk->previous = memory->chunks;
    memory->chunks = chunk;
    return (char *)chunk + CACHE_LINE;
}

void *region_new(region *memory, size_t count, size_t size, cnn_error *error)
{
    size_t bytes;
    if (!size_multiply(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return out_of_memory((double)count * (double)size, error);
    if (bytes > REGION_CHUNK / 4 || SEPARATE_BLOCKS)
        return add_chunk(memory, bytes, error);

    size_t skip = memory->left % (bytes >= 256 ? CACHE_LINE : 16);
    if (!memory->next || skip + bytes > memory->left) {
        char *chunk = add_chunk(memory, REGION_CHUNK, error);
        if (!chunk)
            return NULL;
        memory->next = chunk;
        memory->left = REGION_CHUNK;
        skip = 0;
    }
    char *result = memory->next + skip;
    memory->next = result + bytes;
    memory->left -= skip + bytes;
    return result;
}

void *region_copy(region *memory, const void *data, size_t bytes, cnn_error *error)
{
    void *copy = region_new(memory, bytes, 1, error);
    if (copy && bytes)
        memcpy(copy, data, bytes);
    return copy;
}

char *region_text(region *memory, const char *text, size_t length, cnn_error *error)
{
    char *copy = region_new(memory, length + 1, 1, error);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *region_format(region *memory, cnn_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = region_new(memory, MAX(size, 1), 1, error);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

void region_free(region *memory)
{
    while (memory->chunks) {
        struct region_chunk *chunk = memory->chunks;
        memory->chunks = chunk->previous;
        block_free(chunk);
    }
    *memory = (region){0};
}
