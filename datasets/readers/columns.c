/* Columns are known by their names or, where that leaves no doubt, by their contents. */
#include "datasets/readers/columns.h"

#include "base/size.h"
#include "image/decode.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    FEWEST_PIXELS = 16,
    MOST_TITLE_ROWS = 100,
};

/* Each in the order of preference. */
static const char *const file_names[] = {"file",      "filename",  "filepath",  "path",  "image",
                                         "imagepath", "imagename", "imagefile", "img",   "imgpath",
                                         "imgname",   "fname",     "picture",   "photo", "imageid",
                                         "id",        NULL};
static const char *const label_names[] = {"label",  "class", "classname", "labelname", "category",
                                          "target", "breed", "species",   "classid",   "labelid",
                                          "digit",  "y",     NULL};
static const char *const part_names[] = {"split", "set", "subset", "part", "dataset", NULL};
static const char *const serial_names[] = {"", "id", "index", "unnamed0", "imageid", NULL};

bool cell_number(const char *cell, double *value)
{
    /* Not strtod, which follows the locale and is slow for the millions of cells in a table. */
    const char *at = cell + (*cell == '-' || *cell == '+');
    double digits = 0;
    int exponent = 0;
    if (!isdigit((unsigned char)*at))
        return false;
    for (; isdigit((unsigned char)*at); at++)
        digits = digits * 10 + (*at - '0');
    if (*at == '.' || *at == ',')
        for (at++; isdigit((unsigned char)*at); at++, exponent--)
            digits = digits * 10 + (*at - '0');
    if (tolower((unsigned char)at[0]) == 'e' && (at[1] == '+' || at[1] == '-') &&
        isdigit((unsigned char)at[2]) && isdigit((unsigned char)at[3])) {
        exponent += (at[1] == '-' ? -1 : 1) * (10 * (at[2] - '0') + (at[3] - '0'));
        at += 4;
    }
    *value = (*cell == '-' ? -digits : digits) * (exponent ? pow(10, exponent) : 1);
    return !*at;
}

/* Compares letters and digits only, in any case, and allows a plural. */
static bool is_named(const char *cell, const char *name)
{
    bool empty = !*name;
    for (; *cell; cell++) {
        int letter = tolower((unsigned char)*cell);
        if (letter < 0x80 && !isalnum(letter))
            continue;
        if (!*name)
            return !empty && letter == 's' && !cell[1];
        if (letter != *name++)
            return false;
    }
    return !*name;
}

static ptrdiff_t find_named(const table_row *header, const char *const *names)
{
    for (; *names; names++)
        for (size_t column = 0; column < header->count; column++)
            if (is_named(header->cells[column], *names))
                return (ptrdiff_t)column;
    return -1;
}

static bool is_serial(const table_row *header, ptrdiff_t column)
{
    for (const char *const *name = serial_names; header->count && *name; name++)
        if (is_named(table_cell(header, column), *name))
            return true;
    return false;
}

static ptrdiff_t find_picture(const table_row *row)
{
    for (size_t column = 0; column < row->count; column++)
        if (image_has_extension(row->cells[column]))
            return (ptrdiff_t)column;
    return -1;
}

/* Nearly all numbers, but not 0, 1, 2, ..., which is how some programs name columns. */
static bool is_pixel_row(const table_row *row)
{
    size_t numbers = 0, successors = 0;
    double value = 0, previous = 0;
    for (size_t column = 0; column < row->count; column++, previous = value) {
        numbers += cell_number(row->cells[column], &value);
        successors += value == previous + 1;
    }
    return numbers >= FEWEST_PIXELS && numbers + 3 >= row->count && successors + 3 < row->count;
}

static size_t count_filled(const table_row *row)
{
    size_t filled = 0;
    for (size_t column = 0; column < row->count; column++)
        filled += *row->cells[column] != 0;
    return filled;
}

static bool is_data(const table_row *row, const table_row *header)
{
    if (find_picture(row) >= 0 || is_pixel_row(row))
        return true;
    /* Names without extensions are known only by the header above them. */
    return header->count < FEWEST_PIXELS && find_named(header, file_names) >= 0 &&
           find_named(row, file_names) < 0;
}

static bool is_square(size_t count)
{
    size_t side = (size_t)lround(sqrt((double)count));
    return side * side == count;
}

static bool find_pixel_columns(const table_row *header, const table_row *row, columns *found,
                               cnn_error *error)
{
    ptrdiff_t first = 0, end = (ptrdiff_t)MAX(header->count, row->count);
    while (first < end && is_serial(header, first))
        first++;
    if (found->label < 0 && !is_square((size_t)(end - first))) {
        double ignored;
        found->label = cell_number(table_cell(row, end - 1), &ignored) ? first : end - 1;
    }
    if (found->label == first)
        first++;
    else if (found->label == end - 1)
        end--;
    found->first_pixel = first;
    found->pixel_count = (size_t)(end - first);
    if (!is_square(found->pixel_count) || (found->label >= first && found->label < end))
        return FAIL(error, CNN_ERROR_INVALID,
                    "line %zu: expected a label and the pixels of a square gray image (784 for "
                    "28x28), but there are %zu values",
                    row->line, row->count);
    return true;
}

/* Without a name to go by, the label is the one column that is left. */
static bool find_file_columns(const table_row *header, const table_row *row, columns *found,
                              cnn_error *error)
{
    found->file = find_picture(row) >= 0 ? find_picture(row) : find_named(header, file_names);
    found->part = find_named(header, part_names);
    if (found->label >= 0)
        return true;
    for (ptrdiff_t column = 0; column < (ptrdiff_t)MAX(header->count, row->count); column++) {
        bool unused = !*table_cell(row, column) && !*table_cell(header, column);
        if (column == found->file || column == found->part || unused || is_serial(header, column))
            continue;
        if (found->label >= 0)
            return FAIL(error, CNN_ERROR_INVALID,
                        "line %zu: several columns could hold the class; name the right one "
                        "'label' in a header row",
                        row->line);
        found->label = column;
    }
    return true;
}

/* The header is the last row of two or more cells above the data. */
static bool find_data(table *text, table_row *header, table_row *row, cnn_error *error)
{
    for (int skipped = 0; skipped < MOST_TITLE_ROWS; skipped++) {
        if (!table_next(text, row, error))
            return false;
        if (!row->count && !skipped)
            return FAIL(error, CNN_ERROR_INVALID, "the file is empty");
        if (!row->count)
            break;
        if (is_data(row, header))
            return true;
        if (count_filled(row) >= 2) {
            table_row spare = *header;
            *header = *row;
            *row = spare;
        }
    }
    return FAIL(error, CNN_ERROR_INVALID,
                "found no rows of a file and a label (cat1.jpg,cat), or of a label and pixels "
                "(7,0,0,255,...)");
}

bool columns_find(table *text, table_row *row, columns *found, cnn_error *error)
{
    table_row header = {0};
    bool ok = find_data(text, &header, row, error);
    if (ok) {
        bool pixels = is_pixel_row(row) && find_picture(row) < 0;
        if (pixels && header.count < FEWEST_PIXELS)
            header.count = 0; /* it was a title */
        *found = (columns){-1, find_named(&header, label_names), -1, -1, .count = header.count};
        ok = pixels ? find_pixel_columns(&header, row, found, error)
                    : find_file_columns(&header, row, found, error);
        found->label_name = table_cell(&header, found->label);
    }
    table_row_free(&header);
    return ok;
}
