/* Turns a protocol buffer's text form into its wire form, so that one decoder serves both. */
#ifndef FORMATS_TENSORFLOW_TEXT_FORMAT_H
#define FORMATS_TENSORFLOW_TEXT_FORMAT_H

#include "base/bytes.h"
#include "base/memory.h"

typedef enum text_kind {
    TEXT_INTEGER, /* also bools and DT_ names */
    TEXT_FLOAT,
    TEXT_DOUBLE,
    TEXT_STRING,
    TEXT_MESSAGE,
} text_kind;

/* A message is an array of these that ends with a NULL name. Other fields are skipped. */
typedef struct text_field {
    const char *name;
    uint32_t number;
    text_kind kind;
    const struct text_field *message;
} text_field;

/* From text_schema.c. */
extern const text_field graph_def_text[], meta_graph_text[], saved_model_text[],
    checkpoint_state_text[];

/* The result lives in `memory`. Messages give the line. */
bool text_to_wire(bytes text, const text_field *message, region *memory, bytes *wire,
                  cnn_error *error);

#endif
