/* Finds a table's header, and what its columns hold. */
#ifndef DATASETS_READERS_COLUMNS_H
#define DATASETS_READERS_COLUMNS_H

#include "base/table.h"
#include "datasets/dataset.h"

typedef enum picture_form {
    PICTURE_IN_FILE,
    PICTURE_IN_COLUMNS, /* a column for each pixel */
    PICTURE_IN_CELL,    /* all pixels in one cell, between spaces */
} picture_form;

/* A column that the table lacks is -1. The lists live with the table. */
typedef struct columns {
    table_row header; /* empty if there is none; the caller frees it, after a failure too */
    picture_form form;
    ptrdiff_t picture, split;
    size_t *pixels; /* the column of each pixel, row by row */
    size_t pixel_count;
    size_t *labels; /* one that holds the class, or two or more that each stand for a class */
    size_t label_count;
    bool label_is_sure; /* it was not just the column that was left over */
    ptrdiff_t rival;    /* is named as a class's column too, and so has to say the same */
    size_t count;       /* of the columns that a row may have; 0 if that is not known */
} columns;

/* Reads past titles and the header, leaving the first row of data in `row`. `name` is the file's.
 * Fails with CNN_ERROR_ARGUMENT where it is for one of the `given` flags to settle the matter. */
bool columns_find(table *text, const char *name, const table_options *given, table_row *row,
                  columns *found, cnn_error *error);

#endif
