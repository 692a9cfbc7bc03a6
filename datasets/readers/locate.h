/* Finds the file that a table's cell names. */
#ifndef DATASETS_READERS_LOCATE_H
#define DATASETS_READERS_LOCATE_H

#include "datasets/readers/names.h"
#include "image/walk.h"

enum {
    MOST_PLACES = 32
};

typedef struct locator {
    region *memory;
    const char *folder;
    const char *places[MOST_PLACES]; /* below the folder, likeliest first; each ends with a slash */
    size_t place_count;
} locator;

/* For the rows that say `row_role`, or no role, in the table at `table_path`, which is in `folder`.
 */
bool locator_begin(locator *finder, region *memory, const char *folder, const char *table_path,
                   name_role row_role, cnn_error *error);

/* The cell may lack its extension, or the folder that holds the pictures, which may be named as
 * the `label`, and it may have Windows's slashes. A file that is not found keeps the cell as its
 * name, with no size and no time. */
bool locator_find(const locator *finder, const char *cell, const char *label, picture_file *file,
                  cnn_error *error);

#endif
