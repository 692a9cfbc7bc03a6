/* Our own file: a model, and in a checkpoint further sections. docs/formats.md gives the bytes. */
#ifndef FORMATS_CNN_CNN_FILE_H
#define FORMATS_CNN_CNN_FILE_H

#include "graph/graph.h"

#define CNN_FILE_MAGIC "\211CNN\r\n\032\n"

/* Data that rides along with a model. The tag is four characters and starts with a small letter,
 * which tells a reader that it may skip the section. */
typedef struct cnn_section {
    const char *tag;
    bytes contents;
} cnn_section;

/* Writes atomically, straight from the graph's memory. Constants keep their types; the same graph
 * gives the same bytes. */
bool cnn_file_write(const char *path, const graph *model, const cnn_section *extras,
                    int extra_count, cnn_error *error);

/* Verifies every byte and validates the graph, whose constants point into the contents. Those must
 * be aligned to 16 bytes and outlive it: store their mapping in the graph's `file`. */
graph *cnn_file_parse(bytes contents, cnn_error *error);

/* Looks for a section in the file that `model` was read from. Its contents are aligned to 16 bytes
 * and last as long as the graph. */
bool cnn_file_section(const graph *model, const char *tag, bytes *contents);

#endif
