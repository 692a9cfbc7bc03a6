/* Reading bytes at any alignment, and within bounds. The build refuses big-endian machines. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Bytes that someone else owns. */
typedef struct bytes {
    const uint8_t *data;
    size_t size;
} bytes;

#define DEFINE_LOAD(name, type)                                                                    \
    static inline type name(const void *from)                                                      \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }
DEFINE_LOAD(load_u16, uint16_t)
DEFINE_LOAD(load_u32, uint32_t)
DEFINE_LOAD(load_u64, uint64_t)
DEFINE_LOAD(load_f32, float)
DEFINE_LOAD(load_f64, double)
#undef DEFINE_LOAD

static inline uint16_t load_big_u16(const void *from)
{
    return __builtin_bswap16(load_u16(from));
}

static inline uint32_t load_big_u32(const void *from)
{
    return __builtin_bswap32(load_u32(from));
}

/* Whether `text`, without its terminator, stands at `offset`. */
static inline bool bytes_match(bytes data, size_t offset, const char *text)
{
    size_t length = strlen(text);
    return offset < data.size && length <= data.size - offset &&
           memcmp(data.data + offset, text, length) == 0;
}

/* Reads forward. Running off the end is remembered and gives zeros, so a parser checks once. */
typedef struct cursor {
    bytes rest;
    bool failed;
} cursor;

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(cursor *in, uint64_t size)
{
    if (in->failed || size > in->rest.size || !in->rest.data) {
        in->failed = true;
        return NULL;
    }
    in->rest.data += size;
    in->rest.size -= (size_t)size;
    return in->rest.data - size;
}

static inline uint8_t cursor_u8(cursor *in)
{
    const uint8_t *at = cursor_take(in, 1);
    return at ? *at : 0;
}

static inline uint32_t cursor_u32(cursor *in)
{
    const uint8_t *at = cursor_take(in, 4);
    return at ? load_u32(at) : 0;
}

static inline uint64_t cursor_u64(cursor *in)
{
    const uint8_t *at = cursor_take(in, 8);
    return at ? load_u64(at) : 0;
}

static inline float cursor_f32(cursor *in)
{
    const uint8_t *at = cursor_take(in, 4);
    return at ? load_f32(at) : 0;
}

#endif
