/* A growing array of bytes for writers. A failed allocation is remembered, so that a writer can
 * append freely and check once. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Start from {0}. */
typedef struct buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
} buffer;

/* Adds `size` zero bytes and returns them, or NULL once the buffer has failed. */
uint8_t *buffer_extend(buffer *out, size_t size);
void buffer_append(buffer *out, const void *data, size_t size);
void buffer_printf(buffer *out, const char *format, ...) PRINTF_LIKE(2, 3);

/* Little-endian numbers. */
void buffer_u8(buffer *out, uint8_t value);
void buffer_u32(buffer *out, uint32_t value);
void buffer_u64(buffer *out, uint64_t value);
void buffer_f32(buffer *out, float value);

/* Pads with zeros to a multiple of `alignment`. */
void buffer_align(buffer *out, size_t alignment);

/* The contents as terminated text; "" if empty or failed. Valid until the next change. */
const char *buffer_text(buffer *out);

bool buffer_check(const buffer *out, cnn_error *error);
void buffer_free(buffer *out);

#endif
