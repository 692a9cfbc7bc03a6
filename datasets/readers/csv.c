/* Reads a table of files and labels, or of labels and pixels. */
#include "datasets/readers/readers.h"

#include "base/buffer.h"
#include "base/path.h"
#include "base/size.h"
#include "datasets/readers/columns.h"
#include "datasets/readers/locate.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const double ROUNDING = 1e-6; /* of a whole number that was written with many decimals */

enum {
    ROWS_A_REPORT = 256,
    MOST_ROWS_TRIED = 1000,
};

/* Rows that are left out for one reason. */
typedef struct omission {
    size_t count, first_line;
} omission;

typedef struct csv_reader {
    dataset *data;
    csv_source *source;
    dataset_split split;
    table text;
    table_row row;
    columns layout;
    locator finder;
    buffer tags;     /* of the row, if its columns stand for them */
    name_map rivals; /* the label that goes with each value of the rival column */
    omission unlabelled, overlabelled, unknown, withheld;
    size_t located, tested; /* files that exist, and rows that say that they are for testing */
} csv_reader;

/* What spreadsheets and pandas write for a value that they do not have. */
static bool is_missing(const char *cell)
{
    return !*cell || strcasecmp(cell, "nan") == 0 ||
           strcasecmp(cell + (*cell == '#'), "n/a") == 0 ||
           (*cell == '#' && cell[strlen(cell) - 1] == '!');
}

static const char *heading(const csv_reader *reader, size_t column)
{
    return table_cell(&reader->layout.header, (ptrdiff_t)column);
}

static bool omit(const csv_reader *reader, omission *rows)
{
    if (!rows->count++)
        rows->first_line = reader->row.line;
    return true;
}

static void tell_of(const csv_reader *reader, const omission *rows, notice_level level,
                    const char *kind)
{
    if (rows->count)
        observer_notice(reader->data->store->options.watcher, level,
                        "%s: left out %zu row%s %s, from line %zu", reader->source->path,
                        rows->count, rows->count == 1 ? "" : "s", kind, rows->first_line);
}

static bool has_tags(const dataset *data)
{
    return data->store->options.tables.multi_label;
}

/* Sets `*label` to the row's class, or to NULL if it has several; or else to its tags. */
static bool find_label(csv_reader *reader, const char **label, cnn_error *error)
{
    const columns *layout = &reader->layout;
    reader->tags.size = 0;
    *label = layout->label_count > 1 ? "" : table_cell(&reader->row, (ptrdiff_t)layout->labels[0]);
    for (size_t i = 0; layout->label_count > 1 && i < layout->label_count; i++) {
        const char *cell = table_cell(&reader->row, (ptrdiff_t)layout->labels[i]);
        int mark = is_missing(cell) ? 0 : cell_mark(cell);
        if (mark < 0)
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "the column '%s' stands for a class, but holds '%s' and not 0 or 1; say "
                        "where the labels are with --label-column",
                        heading(reader, layout->labels[i]), cell);
        if (mark)
            *label = *label && !**label ? heading(reader, layout->labels[i]) : NULL;
        if (mark && has_tags(reader->data))
            buffer_printf(&reader->tags, "%s" TAG_JOINT, heading(reader, layout->labels[i]));
    }
    if (has_tags(reader->data)) {
        reader->data->store->tags_are_columns = layout->label_count > 1;
        *label =
            layout->label_count > 1 || is_missing(*label) ? buffer_text(&reader->tags) : *label;
    }
    return buffer_check(&reader->tags, error);
}

/* A second column that is named for classes does no harm as long as it only renames them. */
static bool check_rival(csv_reader *reader, int label, cnn_error *error)
{
    const columns *layout = &reader->layout;
    const char *cell = table_cell(&reader->row, layout->rival);
    int known = name_map_find(&reader->rivals, cell, strlen(cell));
    if (!*cell || known == label || has_tags(reader->data))
        return true;
    if (known >= 0 || reader->rivals.count >= (size_t)reader->data->label_count)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "the columns '%s' and '%s' give different classes; choose one with "
                    "--label-column",
                    heading(reader, layout->labels[0]), heading(reader, (size_t)layout->rival));
    return name_map_put(&reader->rivals, cell, label, error);
}

static bool read_pixels(const csv_reader *reader, sample *item, cnn_error *error)
{
    const columns *layout = &reader->layout;
    const table_row *row = &reader->row;
    char *packed = layout->form == PICTURE_IN_CELL ? row->cells[layout->picture] : NULL;
    if (!packed && (row->count < layout->pixel_count || row->count > layout->count))
        return FAIL(error, CNN_ERROR_INVALID, "there are %zu values, where %zu are expected",
                    row->count, layout->count);
    uint8_t *pixels = region_new(&reader->data->store->memory, layout->pixel_count, 1, error);
    for (size_t i = 0; pixels && i < layout->pixel_count; i++) {
        const char *cell =
            packed ? strsep(&packed, " ") : table_cell(row, (ptrdiff_t)layout->pixels[i]);
        if (layout->form == PICTURE_IN_CELL && !packed != (i + 1 == layout->pixel_count))
            return FAIL(error, CNN_ERROR_INVALID, "there are not %zu pixels, as in the first row",
                        layout->pixel_count);
        if (packed)
            packed += strspn(packed, " ");
        double value;
        if (!cell_number(cell, &value) || fabs(value - rint(value)) >= ROUNDING || value < 0 ||
            value > UINT8_MAX + ROUNDING)
            return FAIL(error, CNN_ERROR_INVALID,
                        "the pixel '%s' is not a whole number from 0 to 255", cell);
        pixels[i] = (uint8_t)lrint(value);
    }
    item->pixels = pixels;
    return pixels != NULL;
}

static bool read_file(csv_reader *reader, const char *label, sample *item, cnn_error *error)
{
    const table_row *row = &reader->row;
    if (!locator_find(&reader->finder, table_cell(row, reader->layout.picture), label,
                      role_of_name(table_cell(row, reader->layout.split)), &item->file, error))
        return false;
    reader->located += item->file.stamp != 0;
    return true;
}

static bool read_row(csv_reader *reader, cnn_error *error)
{
    dataset *data = reader->data;
    const columns *layout = &reader->layout;
    const table_row *row = &reader->row;
    const char *label = table_cell(row, (ptrdiff_t)layout->labels[0]),
               *picture = table_cell(row, layout->picture), *split = table_cell(row, layout->split);
    if (*label && strcmp(label, heading(reader, layout->labels[0])) == 0 &&
        strcmp(picture, table_cell(&layout->header, layout->picture)) == 0)
        return true; /* the header again, where tables were joined */
    if (layout->form != PICTURE_IN_COLUMNS && layout->count && row->count > layout->count)
        return FAIL(error, CNN_ERROR_INVALID,
                    "there are more values than the header has columns; put quotation marks around "
                    "a value that holds '%c'",
                    reader->text.delimiter);
    if (!find_label(reader, &label, error))
        return false;
    if (!label)
        return omit(reader, &reader->overlabelled);
    if ((is_missing(label) && !has_tags(data)) || (layout->picture >= 0 && !*picture))
        return omit(reader, &reader->unlabelled);
    /* FER-2013 has two test splits, and the public one is the one to tune on. */
    if (strcasecmp(split, "PrivateTest") == 0)
        return omit(reader, &reader->withheld);
    bool tested = role_of_name(split) >= ROLE_VALIDATION;
    reader->tested += tested;
    sample item = {.split = tested ? SPLIT_TEST : reader->split};
    if (reader->split == SPLIT_TEST && !data->store->tables[SPLIT_TRAIN]) {
        item.label = store_known_label(data, label);
        if (item.label < 0)
            return omit(reader, &reader->unknown);
    } else {
        item.label =
            (layout->label_count > 1 || has_tags(data) ? store_label
                                                       : store_label_as_typed)(data, label, error);
    }
    return item.label >= 0 && check_rival(reader, item.label, error) &&
           (layout->form == PICTURE_IN_FILE ? read_file(reader, label, &item, error)
                                            : read_pixels(reader, &item, error)) &&
           store_add(data, item, error);
}

static bool refuse_missing_files(const csv_reader *reader, const char *example, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_IO,
                "none of the files that it lists, such as %s, is in %s or the folders in it; name "
                "their folder with --images",
                example, reader->data->store->folder);
}

/* Notes for the user which columns were read. */
static bool note_sources(const csv_reader *reader, cnn_error *error)
{
    dataset_store *store = reader->data->store;
    const columns *layout = &reader->layout;
    const char *path = reader->source->path, *first = heading(reader, layout->labels[0]);
    const char **source = &store->sources[reader->split];
    if (layout->label_count > 1)
        *source = region_format(&store->memory, error, "the %zu columns from '%s' to '%s' of %s",
                                layout->label_count, first,
                                heading(reader, layout->labels[layout->label_count - 1]), path);
    else if (*first)
        *source = region_format(&store->memory, error, "the column '%s' of %s", first, path);
    else
        *source =
            region_format(&store->memory, error, "column %zu of %s", layout->labels[0] + 1, path);
    store->tables[reader->split] = path;
    if (*source && reader->split == SPLIT_TRAIN && reader->tested) {
        source = &store->sources[SPLIT_TEST];
        *source = region_format(&store->memory, error, "the rows that its column '%s' marks",
                                heading(reader, (size_t)layout->split));
    }
    if (reader->split == SPLIT_TRAIN)
        store->label_heading = layout->label_count > 1 || !*first
                                   ? NULL
                                   : region_text(&store->memory, first, strlen(first), error);
    return *source != NULL;
}

static bool read_rows(csv_reader *reader, cnn_error *error)
{
    dataset_store *store = reader->data->store;
    const observer *watcher = store->options.watcher;
    size_t before = store->sample_count, size = (size_t)(reader->text.end - reader->text.rest);
    size_t rows = 0;
    while (reader->row.count) {
        if (!read_row(reader, error))
            return error->status != CNN_ERROR_CANCELLED &&
                   FAIL_IN(error, "line %zu", reader->row.line);
        if (!table_next(&reader->text, &reader->row, error))
            return false;
        size_t done = size - (size_t)(reader->text.end - reader->text.rest);
        if ((++rows % ROWS_A_REPORT == 0 || !reader->row.count) &&
            !observer_progress(watcher, "reading", done, size, "bytes", error))
            return false;
    }
    size_t added = store->sample_count - before;
    if (reader->overlabelled.count > added)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "most rows have a 1 under several classes, as line %zu has, but an image has "
                    "one class; choose the columns with --label-column, or add --multi-label",
                    reader->overlabelled.first_line);
    if (reader->layout.form == PICTURE_IN_FILE && added && !reader->located)
        return refuse_missing_files(reader, store->samples[before].file.name, error);
    if (!added && reader->split == SPLIT_TRAIN)
        return FAIL(error, CNN_ERROR_INVALID, "no row has both an image and a label");
    tell_of(reader, &reader->unlabelled, NOTICE_WARNING, "with no label or no image");
    tell_of(reader, &reader->overlabelled, NOTICE_WARNING, "with a 1 under several classes");
    if (reader->overlabelled.count)
        observer_notice(watcher, NOTICE_WARNING,
                        "if a picture may have several labels, add --multi-label");
    tell_of(reader, &reader->unknown, NOTICE_WARNING, "of no class that training has");
    tell_of(reader, &reader->withheld, NOTICE_INFO, "of the second test split, PrivateTest");
    idx_turn_emnist(reader->data, reader->source->path, before);
    return !added || note_sources(reader, error);
}

/* A test table without labels often has other columns, and none of them may be taken for labels. */
static bool check_test_columns(const csv_reader *reader, dataset_kind kind, int side,
                               cnn_error *error)
{
    const dataset *data = reader->data;
    const char *trained = data->store->label_heading;
    size_t column = reader->layout.labels[0];
    if (trained && !has_tags(data) && *heading(reader, column) && !reader->layout.label_is_sure &&
        store_known_label(data, table_cell(&reader->row, (ptrdiff_t)column)) < 0)
        return FAIL(error, CNN_ERROR_INVALID, "there is no column '%s'", trained);
    return (kind == data->kind && side == data->height) ||
           FAIL(error, CNN_ERROR_INVALID,
                "its pictures are not of the training split's kind or size");
}

/* Says so if the file is one of those that are often given in place of a table. */
static bool open_table(table *text, const text_origin *origin, cnn_error *error)
{
    mapped_file file;
    if (!file_map(origin->path, &file, error))
        return false;
    bool ok = bytes_match(file.contents, 0, "PK\3\4") || bytes_match(file.contents, 0, "\x1f\x8b")
                  ? FAIL(error, CNN_ERROR_INVALID,
                         "this is an archive or a spreadsheet; unpack it, or save it as CSV")
                  : table_begin(text, file.contents, origin, error);
    file_unmap(&file);
    return ok && (text->rest[strspn(text->rest, " \n")] != '<' ||
                  FAIL(error, CNN_ERROR_INVALID, "this is a web page, not a CSV file"));
}

static bool begin(csv_reader *reader, const observer *watcher, cnn_error *error)
{
    dataset *data = reader->data;
    csv_source *source = reader->source;
    table_options given = data->store->options.tables;
    if (given.images)
        source->place = "";
    if (reader->split == SPLIT_TEST && data->store->label_heading)
        given.trained_label_column = data->store->label_heading;
    reader->finder = (locator){data, source};
    if (!open_table(&reader->text, &(text_origin){source->path, given.encoding, watcher}, error))
        return false;
    bool found = columns_find(&reader->text, path_name(source->path), &given, &reader->row,
                              &reader->layout, error);
    source->has_paths = strpbrk(table_cell(&reader->row, reader->layout.picture), "/\\") != NULL;
    if (!found)
        return false;
    source->is_sure = reader->layout.label_is_sure;
    dataset_kind kind = reader->layout.form == PICTURE_IN_FILE ? DATASET_FILES : DATASET_PIXEL_CSV;
    int side = (int)lround(sqrt((double)reader->layout.pixel_count));
    if (reader->split == SPLIT_TEST)
        return check_test_columns(reader, kind, side, error);
    data->kind = kind;
    data->height = data->width = side;
    data->channels = 1;
    return true;
}

static bool end(csv_reader *reader, bool ok, cnn_error *error)
{
    locator_end(&reader->finder);
    buffer_free(&reader->tags);
    name_map_free(&reader->rivals);
    table_row_free(&reader->layout.header);
    table_row_free(&reader->row);
    table_close(&reader->text);
    return ok ||
           (error->status != CNN_ERROR_CANCELLED && FAIL_IN(error, "%s", reader->source->path));
}

/* A picture that is in two folders is there, for all that. */
static bool find_one_file(csv_reader *reader, cnn_error *error)
{
    const char *example = table_cell(&reader->row, reader->layout.picture);
    for (size_t rows = 0; reader->row.count && !reader->located && rows < MOST_ROWS_TRIED; rows++) {
        sample item;
        if (!read_file(reader, table_cell(&reader->row, (ptrdiff_t)reader->layout.labels[0]), &item,
                       error))
            return error->status == CNN_ERROR_ARGUMENT;
        if (!table_next(&reader->text, &reader->row, error))
            return false;
    }
    return reader->located || refuse_missing_files(reader, example, error);
}

bool csv_try(dataset *data, csv_source *source, dataset_split split, cnn_error *error)
{
    csv_reader reader = {data, source, split};
    const observer *watcher = data->store->options.watcher;
    observer mute = watcher ? (observer){watcher->progress, NULL, watcher->user} : (observer){0};
    bool ok = begin(&reader, &mute, error) &&
              (reader.layout.form != PICTURE_IN_FILE || find_one_file(&reader, error));
    return end(&reader, ok, error);
}

bool csv_read(dataset *data, csv_source *source, dataset_split split, cnn_error *error)
{
    csv_reader reader = {data, source, split};
    bool ok = begin(&reader, data->store->options.watcher, error) && read_rows(&reader, error);
    return end(&reader, ok, error);
}

bool csv_choose_folder(dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    const char *given = store->options.tables.images;
    if (!given)
        return true;
    const char *folder =
        path_is_folder(given) ? given : path_join(&store->memory, store->folder, given, error);
    if (!folder)
        return false;
    if (!path_is_folder(folder))
        return FAIL(error, CNN_ERROR_IO, "--images: there is no folder %s, here or in %s", given,
                    store->folder);
    picture_list_free(&store->found);
    store->scanned = false;
    store->folder = region_text(&store->memory, folder, strlen(folder), error);
    return store->folder != NULL;
}

static int compare_samples(const void *a, const void *b)
{
    const sample *first = a, *second = b;
    int order = strcmp(first->file.name, second->file.name);
    return order ? order : (int)first->split - (int)second->split;
}

/* Sorts the files, so that the order of the rows does not matter, and keeps each once a split. */
static bool merge_repeats(dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    if (data->kind != DATASET_FILES || !store->sample_count)
        return true;
    qsort(store->samples, store->sample_count, sizeof(sample), compare_samples);
    sample *last = store->samples;
    for (const sample *item = last + 1; item < store->samples + store->sample_count; item++) {
        if (compare_samples(item, last) != 0)
            *++last = *item;
        if (item->label == last->label)
            continue;
        if (!has_tags(data))
            return FAIL(error, CNN_ERROR_INVALID,
                        "%s: %s is listed as both '%s' and '%s', but an image has one class, "
                        "unless you add --multi-label",
                        store->tables[store->tables[item->split] ? item->split : SPLIT_TRAIN],
                        item->file.name, data->labels[last->label], data->labels[item->label]);
        const char *one = data->labels[last->label], *other = data->labels[item->label];
        bool in_order = strcmp(one, other) < 0;
        const char *both = region_format(&store->memory, error, "%s" TAG_JOINT "%s",
                                         in_order ? one : other, in_order ? other : one);
        last->label = both ? store_label(data, both, error) : -1;
        if (last->label < 0)
            return false;
    }
    store->sample_count = (size_t)(last - store->samples) + 1;
    return true;
}

bool csv_finish(dataset *data, cnn_error *error)
{
    return merge_repeats(data, error) && store_sort_labels(data, error);
}
