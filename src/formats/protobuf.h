/* The protocol buffer wire format: a bounds-checked reader and a writer, with no schema. */
#ifndef FORMATS_PROTOBUF_H
#define FORMATS_PROTOBUF_H

#include "base/buffer.h"
#include "base/bytes.h"

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
} wire_type;

typedef struct proto_field {
    uint32_t number;
    wire_type type;
    uint64_t value; /* a varint, or the bits of a fixed-width number; 0 for WIRE_BYTES */
    bytes data;     /* WIRE_BYTES only, else empty */
} proto_field;

uint64_t proto_read_varint(cursor *in);

/* Reads the next field. False at the end of the message, and at damage, which sets in->failed. */
bool proto_next(cursor *in, proto_field *field);

/* The same, skipping to the next text or message with this number. */
bool proto_next_of(cursor *in, uint32_t number, bytes *value);

size_t proto_count(bytes message, uint32_t number);

/* The last field with this number, which is the one that counts, or zeros if there is none. */
proto_field proto_find(bytes message, uint32_t number);

/* Whether the fields of the message, but not those of nested ones, are intact. */
bool proto_is_message(bytes message);

/* Walks a repeated number, whether it is packed or not. Damage sets message.failed. */
typedef struct proto_numbers {
    cursor message, packed;
    uint32_t number;
    wire_type type;
} proto_numbers;

proto_numbers proto_numbers_of(bytes message, uint32_t number, wire_type type);
bool proto_next_number(proto_numbers *numbers, uint64_t *value);

void proto_write_varint(buffer *out, uint64_t value);

/* These append one field. A negative integer is passed as its int64_t bits. */
void proto_put_integer(buffer *out, uint32_t number, uint64_t value);
void proto_put_float(buffer *out, uint32_t number, float value);
void proto_put_double(buffer *out, uint32_t number, double value);
void proto_put_bytes(buffer *out, uint32_t number, const void *data, size_t size);
void proto_put_text(buffer *out, uint32_t number, const char *text);

/* A nested message is what is appended between these two. */
size_t proto_begin(buffer *out, uint32_t number);
void proto_end(buffer *out, size_t start);

#endif
