/* Picks the tables that label a folder's splits. */
#ifndef DATASETS_READERS_CHOOSE_H
#define DATASETS_READERS_CHOOSE_H

#include "datasets/readers/layout.h"
#include "datasets/readers/readers.h"

/* The likeliest come first. */
typedef struct table_list {
    csv_source *sources;
    size_t count;
} table_list;

/* The tables that the store's scan found. `contents` is what lies inside any wrapping folders. */
bool choose_list_tables(dataset *data, subtree contents, table_list *tables, cnn_error *error);

/* Sets `*chosen` to the likeliest table that can be read, or to NULL if there is none to try. If
 * none can be read, it is the one that the error is about. With `strict`, so are two that are
 * equally likely. */
bool choose_training_table(dataset *data, const table_list *tables, bool strict,
                           csv_source **chosen, cnn_error *error);

/* Sets `*chosen` to the likeliest table of this role that has labels, or to NULL. */
bool choose_test_table(dataset *data, const table_list *tables, name_role role, csv_source **chosen,
                       cnn_error *error);

/* Whether the table's name says that it holds a data set's labels. */
bool speaks_of_labels(const csv_source *source);

/* Whether a failure ends all reading, and not just that of one table. */
static inline bool is_fatal(const cnn_error *error)
{
    return error->status == CNN_ERROR_MEMORY || error->status == CNN_ERROR_CANCELLED;
}

#endif
