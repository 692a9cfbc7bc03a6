/* A growing array of bytes. */
#include "base/buffer.h"

#include "base/size.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds `size` unset bytes, and keeps one to spare for a terminator. */
static uint8_t *grow(buffer *out, size_t size)
{
    if (out->failed || size > SIZE_MAX / 4 - out->size) {
        out->failed = true;
        return NULL;
    }
    if (out->size + size >= out->capacity) {
        size_t capacity = MAX(out->size + size + 64, out->capacity * 2);
        uint8_t *data = realloc(out->data, capacity);
        if (!data) {
            out->failed = true;
            return NULL;
        }
        out->data = data;
        out->capacity = capacity;
    }
    out->size += size;
    return out->data + out->size - size;
}

uint8_t *buffer_extend(buffer *out, size_t size)
{
    uint8_t *added = grow(out, size);
    if (added)
        memset(added, 0, size);
    return added;
}

void buffer_append(buffer *out, const void *data, size_t size)
{
    uint8_t *added = grow(out, size);
    if (added && size)
        memcpy(added, data, size);
}

void buffer_printf(buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    uint8_t *added = grow(out, length);
    if (added) {
        va_start(arguments, format);
        vsnprintf((char *)added, length + 1, format, arguments);
        va_end(arguments);
    }
}

void buffer_u8(buffer *out, uint8_t value)
{
    buffer_append(out, &value, sizeof value);
}

void buffer_u32(buffer *out, uint32_t value)
{
    buffer_append(out, &value, sizeof value);
}

void buffer_u64(buffer *out, uint64_t value)
{
    buffer_append(out, &value, sizeof value);
}

void buffer_f32(buffer *out, float value)
{
    buffer_append(out, &value, sizeof value);
}

void buffer_align(buffer *out, size_t alignment)
{
    buffer_extend(out, round_up(out->size, alignment) - out->size);
}

const char *buffer_text(buffer *out)
{
    if (out->failed || !out->data)
        return "";
    out->data[out->size] = 0;
    return (const char *)out->data;
}

bool buffer_check(const buffer *out, cnn_error *error)
{
    return !out->failed || FAIL_MEMORY(error);
}

void buffer_free(buffer *out)
{
    free(out->data);
    *out = (buffer){0};
}
