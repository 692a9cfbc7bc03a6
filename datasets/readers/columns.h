/* Finds a table's header, and what its columns hold. */
#ifndef DATASETS_READERS_COLUMNS_H
#define DATASETS_READERS_COLUMNS_H

#include "datasets/readers/table.h"

/* A column that the table lacks is -1. */
typedef struct columns {
    ptrdiff_t file, label, part;
    size_t *pixels;         /* the column of each pixel, row by row; lives with the table */
    size_t pixel_count;     /* 0 in a table of files */
    size_t count;           /* of the columns that a row may have; 0 if that is not known */
    const char *label_name; /* in the header, or "" */
} columns;

/* Reads past titles and the header, leaving the first row of data in `row`. A table without labels
 * is no error here. */
bool columns_find(table *text, table_row *row, columns *found, cnn_error *error);

/* Whether the whole cell is a number, with a decimal point or comma. */
bool cell_number(const char *cell, double *value);

#endif
