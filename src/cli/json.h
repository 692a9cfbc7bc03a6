/* Builds the lines of --json. `key` is NULL inside an array and for the outermost object. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "base/buffer.h"
#include "graph/tensor.h"

/* Start from {0}. */
typedef struct json {
    buffer text;
} json;

void json_begin_object(json *line, const char *key);
void json_end_object(json *line);
void json_begin_array(json *line, const char *key);
void json_end_array(json *line);

/* A NULL text, a number that is not finite and a shape of unknown rank become null. */
void json_text(json *line, const char *key, const char *value);
void json_integer(json *line, const char *key, int64_t value);
void json_real(json *line, const char *key, double value);
void json_bool(json *line, const char *key, bool value);
void json_shape(json *line, const char *key, const shape *form);

/* Prints and flushes the line, and frees its memory. terminal_finish reports a failure. */
void json_print(json *line);

#endif
