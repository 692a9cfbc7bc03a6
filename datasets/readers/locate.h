/* Finds the file that a table's cell names. */
#ifndef DATASETS_READERS_LOCATE_H
#define DATASETS_READERS_LOCATE_H

#include "datasets/readers/readers.h"

/* Start from {data, source}. */
typedef struct locator {
    dataset *data;
    const csv_source *source;
    ranking *index; /* of the store's scan, by the hashes of each file's name and folder */
    bool has_role[ROLE_COUNT];
} locator;

/* The cell may lack its extension, or the folders that hold the pictures, one of which may be named
 * as the `label`, and it may be a path on another machine. `role` is what the row says of its
 * split. A file that is not found keeps the cell as its name, and has no stamp. One that is found
 * in two equally likely folders is an error. */
bool locator_find(locator *finder, const char *cell, const char *label, name_role role,
                  picture_file *file, cnn_error *error);

void locator_end(locator *finder);

#endif
