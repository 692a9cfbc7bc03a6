/* Reads a sorted table in LevelDB's format, which is what a checkpoint's .index is. */
#ifndef FORMATS_TENSORFLOW_SORTED_TABLE_H
#define FORMATS_TENSORFLOW_SORTED_TABLE_H

#include "base/bytes.h"
#include "base/memory.h"

typedef struct table_entry {
    bytes key, value;
} table_entry;

/* Start from {0}. The values point into the file. */
typedef struct sorted_table {
    table_entry *entries;
    size_t count, room;
    size_t key_bytes_left;
    region keys;
} sorted_table;

bool sorted_table_read(sorted_table *table, bytes file, cnn_error *error);
/* NULL if there is no such key. */
const table_entry *sorted_table_find(const sorted_table *table, bytes key);
void sorted_table_free(sorted_table *table);

#endif
