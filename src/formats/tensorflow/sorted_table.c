/* A table is blocks of entries, a block that indexes them, and a footer that points to that one.
 * An entry's key starts with some bytes of the key before it. */
#include "formats/tensorflow/sorted_table.h"

#include "base/checksum.h"
#include "base/size.h"
#include "formats/protobuf.h"

#include <stdlib.h>

#define TABLE_MAGIC 0xdb4775248b80fb57U

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5, /* after each block: its compression, and a checksum of both */
    /* TensorFlow spells out every 16th key in full, so keys cannot outgrow the file by more. */
    MAX_KEY_GROWTH = 32,
};

static bool fail_damaged(cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID, "the checkpoint's index is truncated or damaged");
}

/* Follows the offset and size at `handle`, and gives the block's entries. */
static bool read_block(bytes file, cursor *handle, cursor *entries, cnn_error *error)
{
    uint64_t offset = proto_read_varint(handle), size = proto_read_varint(handle);
    cursor in = {file};
    cursor_take(&in, offset);
    const uint8_t *block = cursor_take(&in, size), *trailer = cursor_take(&in, TRAILER_BYTES);
    if (handle->failed || !block || !trailer || size < sizeof(uint32_t) ||
        crc32c_mask(crc32c(0, block, (size_t)size + 1)) != load_u32(trailer + 1))
        return fail_damaged(error);
    if (trailer[0] != 0)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the checkpoint's index is compressed");
    /* The block ends with the offsets of its full keys, and their number. */
    uint64_t tail = ((uint64_t)load_u32(trailer - sizeof(uint32_t)) + 1) * sizeof(uint32_t);
    if (tail > size)
        return fail_damaged(error);
    *entries = (cursor){{block, (size_t)(size - tail)}};
    return true;
}

/* Replaces `entry`, which is the one before or zeros, by the next. */
static bool read_entry(sorted_table *table, cursor *in, table_entry *entry, cnn_error *error)
{
    uint64_t shared = proto_read_varint(in), fresh = proto_read_varint(in);
    uint64_t value_size = proto_read_varint(in);
    const uint8_t *suffix = cursor_take(in, fresh), *value = cursor_take(in, value_size);
    if (!suffix || !value || shared > entry->key.size || shared + fresh >= table->key_bytes_left)
        return fail_damaged(error);
    size_t size = (size_t)(shared + fresh);
    table->key_bytes_left -= size + 1;
    uint8_t *key = region_new(&table->keys, size, 1, error);
    if (!key)
        return false;
    if (shared > 0)
        memcpy(key, entry->key.data, (size_t)shared);
    memcpy(key + shared, suffix, (size_t)fresh);
    *entry = (table_entry){{key, size}, {value, (size_t)value_size}};
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    bytes a = ((const table_entry *)left)->key, b = ((const table_entry *)right)->key;
    int order = MIN(a.size, b.size) > 0 ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static bool add_entries(sorted_table *table, cursor block, cnn_error *error)
{
    for (table_entry entry = {0}; block.rest.size > 0; table->entries[table->count++] = entry) {
        if (!read_entry(table, &block, &entry, error) ||
            !memory_reserve((void *)&table->entries, &table->room, table->count + 1, sizeof entry,
                            error))
            return false;
        if (table->count > 0 && compare_entries(&table->entries[table->count - 1], &entry) >= 0)
            return fail_damaged(error);
    }
    return true;
}

bool sorted_table_read(sorted_table *table, bytes file, cnn_error *error)
{
    if (file.size < FOOTER_BYTES ||
        load_u64(file.data + file.size - sizeof(uint64_t)) != TABLE_MAGIC)
        return fail_damaged(error);
    if (!size_multiply(file.size, MAX_KEY_GROWTH, &table->key_bytes_left))
        table->key_bytes_left = SIZE_MAX;
    cursor footer = {{file.data + file.size - FOOTER_BYTES, FOOTER_BYTES}}, index, block;
    /* The first handle is that of a block that bundles do not use. */
    proto_read_varint(&footer);
    proto_read_varint(&footer);
    if (!read_block(file, &footer, &index, error))
        return false;
    for (table_entry pointer = {0}; index.rest.size > 0;)
        if (!read_entry(table, &index, &pointer, error) ||
            !read_block(file, &(cursor){pointer.value}, &block, error) ||
            !add_entries(table, block, error))
            return false;
    return true;
}

const table_entry *sorted_table_find(const sorted_table *table, bytes key)
{
    if (table->count == 0)
        return NULL;
    return bsearch(&(table_entry){key}, table->entries, table->count, sizeof *table->entries,
                   compare_entries);
}

void sorted_table_free(sorted_table *table)
{
    free(table->entries);
    region_free(&table->keys);
    *table = (sorted_table){0};
}
