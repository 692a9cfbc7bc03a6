/* Reads a table of files and labels, or of labels and pixels. */
#include "datasets/readers/readers.h"

#include "datasets/readers/columns.h"
#include "datasets/readers/locate.h"
#include "datasets/readers/names.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const double ROUNDING = 1e-6; /* of a whole number that was written with many decimals */

typedef struct csv_reader {
    dataset *data;
    const char *path;
    dataset_part part;
    table text;
    table_row row;
    columns layout;
    locator finders[ROLE_COUNT];         /* by what a row says of its part */
    size_t unlabelled, first_unlabelled; /* rows, and the line of the first */
    size_t located;                      /* files that exist */
} csv_reader;

static bool whole_number(const char *cell, double *value)
{
    return cell_number(cell, value) && fabs(*value - rint(*value)) < ROUNDING;
}

/* What spreadsheets and pandas write for a value that they do not have. */
static bool is_missing(const char *cell)
{
    return !*cell || strcasecmp(cell, "nan") == 0 ||
           strcasecmp(cell + (*cell == '#'), "n/a") == 0 ||
           (*cell == '#' && cell[strlen(cell) - 1] == '!');
}

/* Turns no-break spaces and full-width digits into the plain ones that they look like. */
static void simplify(char *text)
{
    for (const uint8_t *from = (const uint8_t *)text; *from; from++) {
        if (from[0] == 0xc2 && from[1] == 0xa0) {
            *text++ = ' ';
            from++;
        } else if (from[0] == 0xef && from[1] == 0xbc && from[2] >= 0x90 && from[2] <= 0x99) {
            from += 2;
            *text++ = (char)('0' + *from - 0x90);
        } else {
            *text++ = (char)*from;
        }
    }
    *text = 0;
}

/* Programs that hold labels as floats write 7 as 7.0 or 7e+00. */
static int read_label(const csv_reader *reader, char *cell, cnn_error *error)
{
    simplify(cell);
    double value;
    char number[32];
    if (strpbrk(cell, ".,eE") && whole_number(cell, &value) && fabs(value) < INT32_MAX) {
        snprintf(number, sizeof number, "%ld", lrint(value));
        cell = number;
    }
    return store_label_any_case(reader->data, cell, error);
}

static bool read_pixels(const csv_reader *reader, sample *item, cnn_error *error)
{
    const columns *layout = &reader->layout;
    if (reader->row.count < layout->pixel_count || reader->row.count > layout->count)
        return FAIL(error, CNN_ERROR_INVALID, "there are %zu values, where %zu are expected",
                    reader->row.count, layout->count);
    uint8_t *pixels = region_new(&reader->data->store->memory, layout->pixel_count, 1, error);
    for (size_t i = 0; pixels && i < layout->pixel_count; i++) {
        const char *cell = table_cell(&reader->row, (ptrdiff_t)layout->pixels[i]);
        double value;
        if (!whole_number(cell, &value) || value < 0 || value > UINT8_MAX + ROUNDING)
            return FAIL(error, CNN_ERROR_INVALID,
                        "the pixel '%s' is not a whole number from 0 to 255", cell);
        pixels[i] = (uint8_t)lrint(value);
    }
    item->pixels = pixels;
    return pixels != NULL;
}

static bool read_file(csv_reader *reader, name_role role, sample *item, cnn_error *error)
{
    const table_row *row = &reader->row;
    if (reader->layout.count && row->count > reader->layout.count)
        return FAIL(error, CNN_ERROR_INVALID,
                    "there are more values than the header has columns; put quotation marks around "
                    "a value that holds '%c'",
                    reader->text.delimiter);
    const char *name = table_cell(row, reader->layout.file),
               *label = table_cell(row, reader->layout.label);
    if (!locator_find(&reader->finders[role], name, label, &item->file, error))
        return false;
    reader->located += item->file.size || item->file.modified;
    return true;
}

static bool read_row(csv_reader *reader, cnn_error *error)
{
    const columns *layout = &reader->layout;
    const char *label = table_cell(&reader->row, layout->label);
    bool of_files = !layout->pixel_count;
    if (*label && strcmp(label, layout->label_name) == 0)
        return true; /* the header again, where tables were joined */
    if (is_missing(label) || (of_files && !*table_cell(&reader->row, layout->file))) {
        if (!reader->unlabelled++)
            reader->first_unlabelled = reader->row.line;
        return true;
    }
    name_role role = role_of_name(table_cell(&reader->row, layout->part));
    sample item = {.label = read_label(reader, reader->row.cells[layout->label], error),
                   .part = role >= ROLE_VALIDATION ? PART_TEST : reader->part};
    return item.label >= 0 &&
           (of_files ? read_file(reader, role, &item, error) : read_pixels(reader, &item, error)) &&
           store_add(reader->data, item, error);
}

static bool set_kind(const csv_reader *reader, cnn_error *error)
{
    dataset *data = reader->data;
    dataset_kind kind = reader->layout.pixel_count ? DATASET_PIXEL_CSV : DATASET_FILES;
    int side = (int)lround(sqrt((double)reader->layout.pixel_count));
    if (reader->part == PART_TEST && (kind != data->kind || side != data->height))
        return FAIL(error, CNN_ERROR_INVALID,
                    "its columns differ from those of the training table");
    data->kind = kind;
    data->height = data->width = side;
    data->channels = 1;
    return true;
}

static bool read_rows(csv_reader *reader, cnn_error *error)
{
    dataset_store *store = reader->data->store;
    size_t before = store->sample_count;
    if (!set_kind(reader, error))
        return false;
    for (name_role role = ROLE_NONE; role <= ROLE_TEST; role++)
        if (!locator_begin(&reader->finders[role], &store->memory, store->folder, reader->path,
                           role, error))
            return false;
    while (reader->row.count) {
        if (!read_row(reader, error))
            return FAIL_IN(error, "line %zu", reader->row.line);
        if (!table_next(&reader->text, &reader->row, error))
            return false;
    }
    if (reader->data->kind == DATASET_FILES && store->sample_count > before && !reader->located)
        return FAIL(
            error, CNN_ERROR_IO,
            "none of the files that it lists, such as %s, is in %s or a folder directly in it",
            store->samples[before].file.name, store->folder);
    if (store->sample_count == before && reader->part == PART_TRAIN)
        return FAIL(error, CNN_ERROR_INVALID, "no row has both an image and a label");
    if (reader->unlabelled)
        observer_notice(store->options.watcher, NOTICE_WARNING,
                        "%s: left out %zu row%s with no label or no image, from line %zu",
                        reader->path, reader->unlabelled, reader->unlabelled == 1 ? "" : "s",
                        reader->first_unlabelled);
    return true;
}

static bool read_table(dataset *data, const char *path, dataset_part part, cnn_error *error)
{
    csv_reader reader = {data, path, part};
    bool ok = table_open(&reader.text, path, error) &&
              columns_find(&reader.text, &reader.row, &reader.layout, error);
    if (ok && reader.layout.label >= 0)
        ok = read_rows(&reader, error);
    else if (ok && part == PART_TEST)
        observer_notice(data->store->options.watcher, NOTICE_INFO,
                        "%s is not used: it has no labels", path);
    else if (ok)
        ok = FAIL(error, CNN_ERROR_INVALID, "there is no column of labels");
    table_row_free(&reader.row);
    table_close(&reader.text);
    return ok || FAIL_IN(error, "%s", path);
}

static int compare_samples(const void *a, const void *b)
{
    const sample *first = a, *second = b;
    int order = strcmp(first->file.name, second->file.name);
    return order ? order : (int)first->part - (int)second->part;
}

/* Sorts the files, so that the order of the rows does not matter, and keeps each once a part. */
static bool merge_repeats(const dataset *data, const char *path, cnn_error *error)
{
    dataset_store *store = data->store;
    if (data->kind != DATASET_FILES || !store->sample_count)
        return true;
    qsort(store->samples, store->sample_count, sizeof(sample), compare_samples);
    sample *last = store->samples;
    for (const sample *item = last + 1; item < store->samples + store->sample_count; item++) {
        if (compare_samples(item, last) != 0)
            *++last = *item;
        else if (item->label != last->label)
            return FAIL(error, CNN_ERROR_INVALID,
                        "%s: %s is listed as both '%s' and '%s', but an image has one class", path,
                        item->file.name, data->labels[last->label], data->labels[item->label]);
    }
    store->sample_count = (size_t)(last - store->samples) + 1;
    return true;
}

bool csv_read(dataset *data, const char *path, const char *test_path, cnn_error *error)
{
    return read_table(data, path, PART_TRAIN, error) &&
           (!test_path || read_table(data, test_path, PART_TEST, error)) &&
           merge_repeats(data, path, error) && store_sort_labels(data, error);
}
