/* Class names in a table with columns, as a spreadsheet or pandas saves them. */
#ifndef FORMATS_LABEL_TABLE_H
#define FORMATS_LABEL_TABLE_H

#include "graph/graph.h"

/* Replaces the model's labels if `text` is a table of `class_count` rows, with a heading that says
 * which column has the names, or with names and their numbers alone. Otherwise it leaves the model
 * and sets `*found` to false, which is no failure. */
bool label_table_read(const char *text, int class_count, graph *model, bool *found,
                      cnn_error *error);

#endif
