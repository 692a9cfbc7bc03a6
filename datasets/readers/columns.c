/* Columns are known by their names or, where that leaves no doubt, by their contents. */
#include "datasets/readers/columns.h"

#include "base/size.h"
#include "image/decode.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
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

typedef struct pixel_column {
    uint64_t order;
    size_t column;
} pixel_column;

/* By the one or two numbers in a name such as "pixel27" or "3x14"; 0 if it has none. */
static uint64_t order_in_name(const char *name)
{
    uint64_t order = 0;
    for (char *end; *(name += strcspn(name, "0123456789")); name = end)
        order = (order << 32) + strtoul(name, &end, 10) + 1;
    return order;
}

static int compare_pixel_columns(const void *a, const void *b)
{
    const pixel_column *first = a, *second = b;
    if (first->order != second->order)
        return first->order < second->order ? -1 : 1;
    return first->column < second->column ? -1 : 1;
}

/* Under a header, the pixels are the columns with a number in their names. */
static size_t list_pixel_columns(const table_row *header, const columns *found, pixel_column *list)
{
    size_t count = 0;
    for (size_t column = 0; column < found->count; column++) {
        uint64_t order = header->count ? order_in_name(header->cells[column]) : 1;
        if (order && (ptrdiff_t)column != found->label && !is_serial(header, (ptrdiff_t)column))
            list[count++] = (pixel_column){order, column};
    }
    qsort(list, count, sizeof *list, compare_pixel_columns);
    return count;
}

static bool find_pixel_columns(region *memory, const table_row *header, const table_row *row,
                               columns *found, cnn_error *error)
{
    found->count = header->count ? header->count : row->count;
    pixel_column *list = region_new(memory, found->count, sizeof *list, error);
    found->pixels = region_new(memory, found->count, sizeof *found->pixels, error);
    if (!list || !found->pixels)
        return false;
    for (size_t column = 0; found->label < 0 && column < header->count; column++)
        if (!order_in_name(header->cells[column]) && (ptrdiff_t)column != found->part &&
            !is_serial(header, (ptrdiff_t)column))
            found->label = (ptrdiff_t)column;
    size_t count = list_pixel_columns(header, found, list);
    if (found->label < 0 && count && !is_square(count)) {
        double ignored;
        bool ends_in_text = !cell_number(row->cells[row->count - 1], &ignored);
        found->label = (ptrdiff_t)list[ends_in_text ? count - 1 : 0].column;
        count = list_pixel_columns(header, found, list);
    }
    if (!count || !is_square(count))
        return FAIL(error, CNN_ERROR_INVALID,
                    "line %zu: expected a label and the pixels of a square gray image (784 for "
                    "28x28), but there are %zu pixel columns",
                    row->line, count);
    for (size_t i = 0; i < count; i++)
        found->pixels[i] = list[i].column;
    found->pixel_count = count;
    return true;
}

/* Without a name to go by, the label is the one column that is left. */
static bool find_file_columns(const table_row *header, const table_row *row, columns *found,
                              cnn_error *error)
{
    found->file = find_picture(row) >= 0 ? find_picture(row) : find_named(header, file_names);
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

static bool names_labels(const table_row *row)
{
    return find_named(row, label_names) >= 0;
}

/* The header is the last row of two or more cells above the data, or the last that names labels. */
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
        if (count_filled(row) >= 2 && (names_labels(row) || !names_labels(header))) {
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
        *found = (columns){-1, find_named(&header, label_names), find_named(&header, part_names),
                           .count = header.count};
        ok = pixels ? find_pixel_columns(&text->memory, &header, row, found, error)
                    : find_file_columns(&header, row, found, error);
        found->label_name = table_cell(&header, found->label);
    }
    table_row_free(&header);
    return ok;
}
