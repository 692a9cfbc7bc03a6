/* Splits delimited text into rows and cells. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/text.h"

typedef struct table_row {
    char **cells; /* trimmed and unquoted; empty ones at the end are not counted */
    size_t count, capacity;
    size_t line; /* where it starts, from 1 */
} table_row;

typedef struct table {
    region memory; /* holds the text, which the cells point into */
    char *rest, *end;
    char delimiter;
    size_t line;
} table;

/* The delimiter is a comma, semicolon, tab, bar or space: whichever most of the first lines have.
 * Close the table after a failure too. Messages here do not name the file. */
bool table_begin(table *text, bytes contents, const text_origin *origin, cnn_error *error);
void table_close(table *text);

/* Reads the next row that is not empty; its count is 0 at the end. Start `row` from {0}. */
bool table_next(table *text, table_row *row, cnn_error *error);
void table_row_free(table_row *row);

/* "" beyond the end of the row, and for a negative column. */
const char *table_cell(const table_row *row, ptrdiff_t column);

/* Whether the whole cell is a number, with a decimal point or comma. */
bool cell_number(const char *cell, double *value);

/* 1 or 0 for a cell that says yes or no, as a number or as TRUE or FALSE; otherwise -1. An empty
 * cell says no. */
int cell_mark(const char *cell);

#endif
