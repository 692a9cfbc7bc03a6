/* Reading FlatBuffers within bounds. It is as strict as the verifier that LiteRT runs. A fault is
 * remembered and gives an absent value, so that a parser checks once. */
#ifndef FORMATS_TFLITE_FLATBUFFER_H
#define FORMATS_TFLITE_FLATBUFFER_H

#include "base/bytes.h"

typedef struct flat_reader {
    bytes file;
    const char *fault; /* the first one, or NULL */
    /* Bytes that may still be visited. Many offsets can lead to one object, so without this a
     * small file could ask for any amount of work. */
    uint64_t budget;
} flat_reader;

/* Positions are from the start of the file. An absent table is {0}, and has only absent fields. */
typedef struct flat_table {
    size_t at, vtable, vtable_size;
} flat_table;

typedef struct flat_vector {
    const uint8_t *data; /* NULL if absent */
    size_t count;
} flat_vector;

enum {
    FLAT_WORD = 4 /* the size of an offset, and of a vector's length */
};

/* Starts `in` on the file. */
flat_table flat_open(flat_reader *in, bytes file);

/* A field of `size` bytes, zero-extended. */
uint64_t flat_number(flat_reader *in, flat_table table, int slot, size_t size, uint64_t absent);
flat_table flat_child(flat_reader *in, flat_table table, int slot);
/* A vector of items of `size` bytes; of tables, for FLAT_WORD and flat_item. */
flat_vector flat_list(flat_reader *in, flat_table table, int slot, size_t size);
/* An absent table if there is no such item. */
flat_table flat_item(flat_reader *in, flat_vector tables, size_t index);
/* Terminated text inside the file; "" if absent. */
const char *flat_text(flat_reader *in, flat_table table, int slot);

#endif
