/* Columns are known by their names or, where that leaves no doubt, by their contents. */
#include "datasets/readers/columns.h"

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "image/decode.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    FEWEST_PIXELS = 16,
    MOST_TITLE_ROWS = 100,
    MOST_LISTED = 12, /* columns in a message */
};

/* Each in the order of preference. */
static const char *const file_names[] = {"file",      "filename",  "filepath",  "path",  "image",
                                         "imagepath", "imagename", "imagefile", "img",   "imgpath",
                                         "imgname",   "fname",     "picture",   "photo", "imageid",
                                         "imgid",     "fileid",    "idcode",    "id",    NULL};
static const char *const label_names[] = {"label",    "class",   "classname", "labelname",
                                          "category", "target",  "breed",     "species",
                                          "classid",  "labelid", "digit",     NULL};
static const char *const weak_label_names[] = {"y", "tag", NULL};
static const char *const split_names[] = {"split",   "set",   "subset", "part",
                                          "dataset", "usage", NULL};
static const char *const serial_names[] = {"", "id", "index", "unnamed0", "imageid", NULL};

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

/* The column other than `besides` that has the earliest of the names. */
static ptrdiff_t find_another(const table_row *header, const char *const *names, ptrdiff_t besides)
{
    for (; *names; names++)
        for (ptrdiff_t column = 0; column < (ptrdiff_t)header->count; column++)
            if (column != besides && is_named(header->cells[column], *names))
                return column;
    return -1;
}

static ptrdiff_t find_named(const table_row *header, const char *const *names)
{
    return find_another(header, names, -1);
}

/* A heading that the user typed: as it is, or else in another case. */
static ptrdiff_t find_heading(const table_row *header, const char *name)
{
    ptrdiff_t found = -1;
    for (ptrdiff_t column = (ptrdiff_t)header->count - 1; name && column >= 0; column--) {
        if (strcmp(header->cells[column], name) == 0)
            return column;
        found = strcasecmp(header->cells[column], name) == 0 ? column : found;
    }
    return found;
}

static bool is_serial(const table_row *header, ptrdiff_t column)
{
    for (const char *const *name = serial_names; header->count && *name; name++)
        if (is_named(table_cell(header, column), *name))
            return true;
    return false;
}

static ptrdiff_t find_cell(const table_row *row, bool (*fits)(const char *cell))
{
    for (size_t column = 0; column < row->count; column++)
        if (fits(row->cells[column]))
            return (ptrdiff_t)column;
    return -1;
}

/* How many numbers the cell holds between spaces; 0 if it holds anything else. */
static size_t count_packed(const char *cell)
{
    size_t count = 0;
    for (; isdigit((unsigned char)*cell); cell += strspn(cell, " "), count++)
        cell += strspn(cell, "0123456789.");
    return *cell ? 0 : count;
}

static bool is_packed(const char *cell)
{
    return count_packed(cell) >= FEWEST_PIXELS;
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

static bool has_given_heading(const table_row *row, const table_options *given)
{
    return find_heading(row, given->file_column) >= 0 ||
           find_heading(row, given->label_column) >= 0;
}

static bool is_data(const table_row *row, const table_row *header, const table_options *given)
{
    if (find_cell(row, image_has_extension) >= 0 || find_cell(row, is_packed) >= 0)
        return true;
    if (find_named(row, file_names) >= 0)
        return false;
    /* Names without extensions are known only by the header above them. */
    return is_pixel_row(row) || find_heading(header, given->file_column) >= 0 ||
           find_heading(header, given->trained_file_column) >= 0 ||
           (find_named(header, file_names) >= 0 && count_filled(row) >= 2);
}

static bool names_labels(const table_row *row, const table_options *given)
{
    return find_named(row, label_names) >= 0 || has_given_heading(row, given);
}

/* The header is the last row of two or more cells above the data, or the last that names labels. */
static bool find_data(table *text, const table_options *given, table_row *header, table_row *row,
                      cnn_error *error)
{
    for (int above = 0; above <= MOST_TITLE_ROWS; above++) {
        if (!table_next(text, row, error))
            return false;
        if (!row->count && !above)
            return FAIL(error, CNN_ERROR_INVALID, "the file is empty");
        if (!row->count)
            break;
        if (is_data(row, header, given))
            return true;
        if (count_filled(row) >= 2 && (names_labels(row, given) || !names_labels(header, given))) {
            table_row spare = *header;
            *header = *row;
            *row = spare;
        }
    }
    error_set(error, CNN_ERROR_INVALID,
              "found no rows of a file and a label (cat1.jpg,cat), or of a label and pixels "
              "(7,0,0,255,...)");
    if (*text->rest)
        error_append(error, ", and at most %d rows may stand above them", MOST_TITLE_ROWS);
    error_append(error, "; if the files are listed without extensions, name their column with "
                        "--file-column");
    return false;
}

/* The work of telling one table's columns apart. */
typedef struct search {
    const table_row *header, *row;
    size_t width;
    bool is_roboflow; /* whose columns are all classes, whatever they are called */
    columns *found;
    cnn_error *error;
} search;

/* Ends a message with the columns in `list`, or with all if that is NULL. */
static bool list_columns(const search *job, const size_t *list, size_t count)
{
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++) {
        size_t column = list ? list[i] : i;
        const char *heading = table_cell(job->header, (ptrdiff_t)column);
        if (*heading)
            error_append(job->error, "%s '%.60s'", i ? "," : "", heading);
        else
            error_append(job->error, "%s %zu (%.60s)", i ? "," : "", column + 1,
                         table_cell(job->row, (ptrdiff_t)column));
    }
    if (count > MOST_LISTED)
        error_append(job->error, " and %zu more", count - MOST_LISTED);
    return false;
}

/* By its heading, or else by its number. */
static bool find_given(const search *job, const char *flag, const char *name, size_t *column)
{
    ptrdiff_t named = find_heading(job->header, name);
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    *column = named >= 0 ? (size_t)named : number - 1;
    if (named >= 0 || (!*end && *column < job->width))
        return true;
    error_set(job->error, CNN_ERROR_ARGUMENT, "there is no column '%s' for %s; the columns are",
              name, flag);
    return list_columns(job, NULL, job->width);
}

static bool is_label(const columns *found, size_t column)
{
    for (size_t i = 0; i < found->label_count; i++)
        if (found->labels[i] == column)
            return true;
    return false;
}

static bool take_given_labels(const search *job, const char *given, region *memory)
{
    columns *found = job->found;
    char *rest = region_text(memory, given, strlen(given), job->error);
    if (!rest)
        return false;
    const char *separators = find_heading(job->header, given) >= 0 ? "" : ",";
    for (char *name; (name = strsep(&rest, separators));) {
        size_t column;
        if (!find_given(job, "--label-column", text_trim(name), &column))
            return false;
        if (!is_label(found, column))
            found->labels[found->label_count++] = column;
    }
    return found->label_count == 1 || job->header->count ||
           FAIL(job->error, CNN_ERROR_ARGUMENT,
                "there is no header row to name the classes of --label-column");
}

/* Of two columns of different pictures, such as photos and masks, one must be named as pictures
 * are. */
static bool find_file_column(const search *job)
{
    const table_row *row = job->row;
    size_t choices[2], count = 0;
    for (int any = 0; any <= 1 && !count; any++) {
        for (size_t column = 0; column < row->count && count < 2; column++) {
            const char *cell = row->cells[column];
            bool named = column < job->header->count &&
                         find_named(&(table_row){&job->header->cells[column], 1}, file_names) >= 0;
            if (image_has_extension(cell) && (any || named) && !is_label(job->found, column) &&
                !(count && (text_ends_with(cell, path_name(row->cells[choices[0]])) ||
                            text_ends_with(row->cells[choices[0]], path_name(cell)))))
                choices[count++] = column;
        }
    }
    job->found->picture = count ? (ptrdiff_t)choices[0] : find_named(job->header, file_names);
    if (count < 2)
        return true;
    error_set(job->error, CNN_ERROR_ARGUMENT,
              "several columns name pictures; choose one with --file-column:");
    return list_columns(job, choices, count);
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
static size_t list_pixel_columns(const search *job, pixel_column *list)
{
    const table_row *header = job->header;
    size_t count = 0;
    for (size_t column = 0; column < job->found->count; column++) {
        uint64_t order = header->count ? order_in_name(header->cells[column]) : 1;
        if (order && !is_label(job->found, column) && !is_serial(header, (ptrdiff_t)column))
            list[count++] = (pixel_column){order, column};
    }
    qsort(list, count, sizeof *list, compare_pixel_columns);
    return count;
}

static bool find_pixel_columns(const search *job, region *memory)
{
    columns *found = job->found;
    pixel_column *list = region_new(memory, found->count, sizeof *list, job->error);
    found->pixels = region_new(memory, found->count, sizeof *found->pixels, job->error);
    if (!list || !found->pixels)
        return false;
    size_t count = list_pixel_columns(job, list);
    if (!found->label_count && count && !is_square(count)) {
        double ignored;
        bool ends_in_text = !cell_number(job->row->cells[job->row->count - 1], &ignored);
        found->labels[found->label_count++] = list[ends_in_text ? count - 1 : 0].column;
        count = list_pixel_columns(job, list);
    }
    for (size_t i = 0; i < count; i++)
        found->pixels[i] = list[i].column;
    found->pixel_count = count;
    return true;
}

/* Lists as labels the columns that have no other use, and tells whether each stands for a class. */
static bool list_spare_columns(const search *job)
{
    columns *found = job->found;
    const table_row *header = job->header;
    bool of_pixels = found->form == PICTURE_IN_COLUMNS, marks = header->count > 0;
    for (ptrdiff_t column = 0; column < (ptrdiff_t)job->width; column++) {
        const char *heading = table_cell(header, column), *cell = table_cell(job->row, column);
        if (column == found->picture || (!*cell && !*heading) || image_has_extension(cell) ||
            (!job->is_roboflow && (column == found->split || is_serial(header, column))) ||
            (of_pixels && (!header->count || order_in_name(heading))))
            continue;
        found->labels[found->label_count++] = (size_t)column;
        marks &= cell_mark(cell) >= 0;
    }
    return marks && found->label_count > 1;
}

/* The labels are in the column that is named for them, or in a column for each class, or in the one
 * column that is left. */
static bool find_label_columns(const search *job)
{
    columns *found = job->found;
    ptrdiff_t named = job->is_roboflow ? -1 : find_named(job->header, label_names);
    if (named < 0) {
        found->label_is_sure = list_spare_columns(job);
        if (found->label_is_sure || found->label_count < 2)
            return true;
        named = find_named(job->header, weak_label_names);
    } else if (!is_named(job->header->cells[named], label_names[0])) {
        found->rival = find_another(job->header, label_names, named);
    }
    if (named < 0) {
        error_set(job->error, CNN_ERROR_ARGUMENT,
                  "several columns could hold the class, or tags for --multi-label; choose with "
                  "--label-column:");
        return list_columns(job, found->labels, found->label_count);
    }
    found->labels[0] = (size_t)named;
    found->label_count = 1;
    found->label_is_sure = true;
    return true;
}

/* Many columns of 0 and 1 beside a file's name are classes, and no picture. */
static bool has_pixel_columns(const search *job)
{
    size_t numbered = 0, marks = 0;
    for (size_t column = 0; column < job->header->count; column++) {
        numbered += order_in_name(job->header->cells[column]) != 0;
        marks += cell_mark(table_cell(job->row, (ptrdiff_t)column)) >= 0;
    }
    bool lists_files = find_named(job->header, file_names) >= 0 &&
                       find_named(job->header, label_names) < 0 && marks + 1 >= job->width;
    return is_pixel_row(job->row) && find_cell(job->row, image_has_extension) < 0 && !lists_files &&
           (numbered >= FEWEST_PIXELS || job->header->count < FEWEST_PIXELS);
}

static bool find_picture_column(const search *job, const char *given)
{
    columns *found = job->found;
    size_t column;
    if (given && !find_given(job, "--file-column", given, &column))
        return false;
    found->picture = given ? (ptrdiff_t)column : find_cell(job->row, is_packed);
    const char *cell = table_cell(job->row, found->picture);
    if (is_packed(cell)) {
        found->form = PICTURE_IN_CELL;
        found->pixel_count = count_packed(cell);
    }
    return found->picture >= 0 || find_file_column(job);
}

static const char *given_or_trained(const table_row *header, const char *given, const char *trained)
{
    if (given || !trained)
        return given;
    char first[256]; /* of a list of columns */
    snprintf(first, sizeof first, "%.*s", (int)strcspn(trained, ","), trained);
    return find_heading(header, trained) >= 0 || find_heading(header, first) >= 0 ? trained : NULL;
}

bool columns_find(table *text, const char *name, const table_options *given, table_row *row,
                  columns *found, cnn_error *error)
{
    *found = (columns){.picture = -1, .rival = -1};
    table_row *header = &found->header;
    if (!find_data(text, given, header, row, error))
        return false;
    const char *file = given_or_trained(header, given->file_column, given->trained_file_column);
    const char *label = given_or_trained(header, given->label_column, given->trained_label_column);
    bool is_roboflow = strcmp(name, "_classes.csv") == 0 && row->count > 2 &&
                       cell_mark(row->cells[1]) >= 0 && cell_mark(row->cells[2]) >= 0;
    search job = {header, row, MAX(header->count, row->count), is_roboflow, found, error};
    bool of_pixels = !file && has_pixel_columns(&job);
    if (of_pixels && header->count < FEWEST_PIXELS)
        header->count = 0; /* it was a title */
    found->form = of_pixels ? PICTURE_IN_COLUMNS : PICTURE_IN_FILE;
    found->count = of_pixels && !header->count ? row->count : header->count;
    found->split = find_named(header, split_names);
    found->label_is_sure = label != NULL;
    found->labels = region_new(&text->memory, job.width, sizeof *found->labels, error);
    if (!found->labels || (label && !take_given_labels(&job, label, &text->memory)) ||
        (!of_pixels && !find_picture_column(&job, file)) || (!label && !find_label_columns(&job)) ||
        (of_pixels && !find_pixel_columns(&job, &text->memory)))
        return false;
    if (found->split >= 0 && is_label(found, (size_t)found->split))
        found->split = -1;
    if (found->form != PICTURE_IN_FILE && (!found->pixel_count || !is_square(found->pixel_count)))
        return FAIL(error, CNN_ERROR_INVALID,
                    "line %zu: expected a label and the pixels of a square gray image (784 for "
                    "28x28), but there are %zu pixels",
                    row->line, found->pixel_count);
    return found->label_count ||
           FAIL(error, CNN_ERROR_INVALID,
                "there is no column of labels, unless --label-column names one");
}
