/* The protocol buffer wire format. */
#include "formats/protobuf.h"

enum {
    VARINT_BITS = 7,
    VARINT_MORE = 0x80,
    MAX_VARINT_BYTES = 10,
    TYPE_BITS = 3,
    MAP_KEY = 1,
    MAP_VALUE = 2,
};

uint64_t proto_read_varint(cursor *in)
{
    uint64_t value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & (VARINT_MORE - 1)) << (i * VARINT_BITS);
        if (!(byte & VARINT_MORE))
            return value;
    }
    in->failed = true;
    return 0;
}

static uint64_t read_number(cursor *in, wire_type type)
{
    if (type == WIRE_VARINT)
        return proto_read_varint(in);
    if (type == WIRE_FIXED32)
        return cursor_u32(in);
    if (type == WIRE_FIXED64)
        return cursor_u64(in);
    in->failed = true;
    return 0;
}

bool proto_next(cursor *in, proto_field *field)
{
    if (in->failed || in->rest.size == 0)
        return false;
    uint64_t key = proto_read_varint(in);
    *field = (proto_field){.number = (uint32_t)(key >> TYPE_BITS),
                           .type = (wire_type)(key & ((1U << TYPE_BITS) - 1))};
    if (field->number == 0 || key > UINT32_MAX) {
        in->failed = true;
    } else if (field->type == WIRE_BYTES) {
        uint64_t size = proto_read_varint(in);
        const uint8_t *data = cursor_take(in, size);
        field->data = (bytes){data, data ? (size_t)size : 0};
    } else {
        field->value = read_number(in, field->type);
    }
    return !in->failed;
}

bool proto_next_of(cursor *in, uint32_t number, bytes *value)
{
    proto_field field;
    while (proto_next(in, &field)) {
        if (field.number == number) {
            *value = field.data;
            return true;
        }
    }
    return false;
}

size_t proto_count(bytes message, uint32_t number)
{
    cursor in = {message};
    size_t count = 0;
    for (bytes value; proto_next_of(&in, number, &value);)
        count++;
    return count;
}

proto_field proto_find(bytes message, uint32_t number)
{
    cursor in = {message};
    proto_field field, found = {0};
    while (proto_next(&in, &field))
        if (field.number == number)
            found = field;
    return found;
}

bool proto_is_message(bytes message)
{
    cursor in = {message};
    proto_field field;
    while (proto_next(&in, &field))
        continue;
    return !in.failed;
}

proto_numbers proto_numbers_of(bytes message, uint32_t number, wire_type type)
{
    return (proto_numbers){.message = {message}, .number = number, .type = type};
}

bool proto_next_number(proto_numbers *numbers, uint64_t *value)
{
    while (numbers->packed.rest.size == 0) {
        proto_field field;
        if (!proto_next(&numbers->message, &field))
            return false;
        if (field.number != numbers->number)
            continue;
        if (field.type == numbers->type) {
            *value = field.value;
            return true;
        }
        numbers->packed = (cursor){field.data};
    }
    *value = read_number(&numbers->packed, numbers->type);
    numbers->message.failed |= numbers->packed.failed;
    return !numbers->message.failed;
}

static size_t encode_varint(uint8_t *to, uint64_t value)
{
    size_t size = 0;
    for (; value >= VARINT_MORE; value >>= VARINT_BITS)
        to[size++] = (uint8_t)(value | VARINT_MORE);
    to[size++] = (uint8_t)value;
    return size;
}

void proto_write_varint(buffer *out, uint64_t value)
{
    uint8_t encoded[MAX_VARINT_BYTES];
    buffer_append(out, encoded, encode_varint(encoded, value));
}

static void write_key(buffer *out, uint32_t number, wire_type type)
{
    proto_write_varint(out, (uint64_t)number << TYPE_BITS | type);
}

void proto_put_integer(buffer *out, uint32_t number, uint64_t value)
{
    write_key(out, number, WIRE_VARINT);
    proto_write_varint(out, value);
}

void proto_put_float(buffer *out, uint32_t number, float value)
{
    write_key(out, number, WIRE_FIXED32);
    buffer_f32(out, value);
}

void proto_put_double(buffer *out, uint32_t number, double value)
{
    write_key(out, number, WIRE_FIXED64);
    buffer_u64(out, load_u64(&value));
}

void proto_put_bytes(buffer *out, uint32_t number, const void *data, size_t size)
{
    write_key(out, number, WIRE_BYTES);
    proto_write_varint(out, size);
    if (size > 0)
        buffer_append(out, data, size);
}

void proto_put_text(buffer *out, uint32_t number, const char *text)
{
    proto_put_bytes(out, number, text, strlen(text));
}

/* One byte is set aside for the length, and the contents move if it needs more. */
size_t proto_begin(buffer *out, uint32_t number)
{
    write_key(out, number, WIRE_BYTES);
    buffer_u8(out, 0);
    return out->size;
}

void proto_end(buffer *out, size_t start)
{
    if (out->failed)
        return;
    uint8_t length[MAX_VARINT_BYTES];
    size_t size = out->size - start;
    size_t extra = encode_varint(length, size) - 1;
    if (extra > 0) {
        if (!buffer_extend(out, extra))
            return;
        memmove(out->data + start + extra, out->data + start, size);
    }
    memcpy(out->data + start - 1, length, extra + 1);
}
