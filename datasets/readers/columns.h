/* Finds a table's header, and what its columns hold. */
#ifndef DATASETS_READERS_COLUMNS_H
#define DATASETS_READERS_COLUMNS_H

#include "datasets/readers/table.h"

/* A column that the table lacks is -1. */
typedef struct columns {
    ptrdiff_t file, label, part;
    ptrdiff_t first_pixel; /* -1 in a table of files */
    size_t pixel_count;
    size_t count;           /* of the header's columns; 0 if there is none */
    const char *label_name; /* in the header, or "" */
} columns;

/* Reads past titles and the header, leaving the first row of data in `row`. A table without labels
 * is no error here. */
bool columns_find(table *text, table_row *row, columns *found, cnn_error *error);

/* Whether the whole cell is a number, with a decimal point or comma. */
bool cell_number(const char *cell, double *value);

#endif
