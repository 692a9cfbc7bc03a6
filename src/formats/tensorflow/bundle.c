/* A bundle's index says, for each key, where in which data file the tensor lies. A partitioned
 * variable's entry lists its slices instead, each of which has an entry under a key of its own. */
#include "formats/tensorflow/bundle.h"

#include "base/checksum.h"
#include "base/size.h"
#include "formats/tensorflow/decode.h"
#include "formats/tensorflow/schema.h"
#include "formats/tensorflow/sorted_table.h"

#include <stdlib.h>

enum {
    MAX_SHARDS = 99999,
    WHOLE_EXTENT = -1,
};

struct bundle {
    const char *prefix;
    mapped_file index, *shards; /* a shard is mapped when it is first read */
    int shard_count;
    sorted_table table;
    region memory;
};

/* A part of a tensor. */
typedef struct box {
    int64_t start[MAX_RANK];
    shape size;
} box;

static bool read_index(bundle *store, cnn_error *error)
{
    if (!sorted_table_read(&store->table, store->index.contents, error))
        return false;
    const table_entry *header = sorted_table_find(&store->table, (bytes){0});
    uint64_t shards = header ? proto_find(header->value, BUNDLE_HEADER_SHARDS).value : 0;
    if (shards == 0 || shards > MAX_SHARDS)
        return FAIL(error, CNN_ERROR_INVALID, "this is not the index of a checkpoint");
    if (proto_find(header->value, BUNDLE_HEADER_BIG_ENDIAN).value)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the checkpoint is big-endian");
    store->shards = region_new(&store->memory, (size_t)shards, sizeof *store->shards, error);
    store->shard_count = store->shards ? (int)shards : 0;
    return store->shards != NULL;
}

bundle *bundle_open(const char *prefix, cnn_error *error)
{
    bundle *store = memory_new(1, sizeof *store, error);
    if (!store)
        return NULL;
    store->prefix = region_text(&store->memory, prefix, strlen(prefix), error);
    const char *path = region_format(&store->memory, error, "%s.index", prefix);
    if (store->prefix && path && file_map(path, &store->index, error) &&
        (read_index(store, error) || FAIL_IN(error, "%s", path)))
        return store;
    bundle_close(store);
    return NULL;
}

void bundle_close(bundle *store)
{
    if (!store)
        return;
    for (int i = 0; i < store->shard_count; i++)
        file_unmap(&store->shards[i]);
    file_unmap(&store->index);
    sorted_table_free(&store->table);
    region_free(&store->memory);
    free(store);
}

static listing_type entry_type(bytes entry)
{
    return listing_type_from_number((int64_t)proto_find(entry, BUNDLE_ENTRY_TYPE).value);
}

bool bundle_has(const bundle *store, bytes key)
{
    const table_entry *entry = sorted_table_find(&store->table, key);
    return key.size > 0 && entry && listing_type_size(entry_type(entry->value)) > 0;
}

static bool fail_entry(const bundle *store, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID, "%s.index: its shape or slices do not agree",
                store->prefix);
}

/* The checked bytes of an entry, of which there must be `size`. */
static const uint8_t *entry_data(bundle *store, bytes entry, size_t size, cnn_error *error)
{
    uint64_t shard = proto_find(entry, BUNDLE_ENTRY_SHARD).value;
    if (shard >= (uint64_t)store->shard_count ||
        proto_find(entry, BUNDLE_ENTRY_SIZE).value != size) {
        fail_entry(store, error);
        return NULL;
    }
    const char *path = region_format(&store->memory, error, "%s.data-%05d-of-%05d", store->prefix,
                                     (int)shard, store->shard_count);
    mapped_file *file = &store->shards[shard];
    if (!path || (!file->contents.data && !file_map(path, file, error)))
        return NULL;
    cursor in = {file->contents};
    cursor_take(&in, proto_find(entry, BUNDLE_ENTRY_OFFSET).value);
    const uint8_t *data = cursor_take(&in, size);
    if (data && crc32c_mask(crc32c(0, data, size)) == proto_find(entry, BUNDLE_ENTRY_CRC).value)
        return data;
    error_set(error, CNN_ERROR_INVALID, "%s is %s", path, data ? "damaged" : "truncated");
    return NULL;
}

/* Sets one axis of a box. False if it does not lie within `whole`. */
static bool set_extent(box *part, const shape *whole, int axis, int64_t start, int64_t length)
{
    part->start[axis] = start;
    part->size.dims[axis] = length == WHOLE_EXTENT ? whole->dims[axis] : length;
    return start >= 0 && start <= whole->dims[axis] && part->size.dims[axis] >= 0 &&
           part->size.dims[axis] <= whole->dims[axis] - start;
}

/* After the whole shape comes "start,length" or "-" for each axis, between colons. */
static bool parse_slice(const char *text, const shape *whole, box *part)
{
    *part = (box){.size = *whole};
    const char *at = strrchr(text, ' ');
    for (int axis = 0; at && axis < whole->rank; axis++) {
        if (at[1] != '-') {
            char *end;
            int64_t start = strtoll(at + 1, &end, 10);
            if (*end != ',' || !set_extent(part, whole, axis, start, strtoll(end + 1, NULL, 10)))
                return false;
        }
        at = strchr(at + 1, ':');
    }
    return true;
}

/* A signed number whose bytes sort as it does: as many leading ones as bytes, then the value. */
static void put_ordered(buffer *out, int64_t value)
{
    uint64_t magnitude = value < 0 ? ~(uint64_t)value : (uint64_t)value;
    int length = 1;
    while (length < 8 && magnitude >> (7 * length - 1) != 0)
        length++;
    uint64_t bits = (uint64_t)value ^ (((UINT64_C(1) << length) - 1) << (7 * length));
    for (int i = length - 1; i >= 0; i--)
        buffer_u8(out, (uint8_t)(bits >> (8 * i)));
}

/* Reads a TensorSliceProto, and spells the key of its entry. */
static bool read_slice(bytes slice, bytes name, const shape *whole, box *part, buffer *key)
{
    buffer_u8(key, 0);
    buffer_append(key, name.data, name.size);
    buffer_append(key, (uint8_t[]){0, 1, whole->rank > 0, (uint8_t)whole->rank},
                  3 + (whole->rank > 0));
    *part = (box){.size = *whole};
    cursor in = {slice};
    int axis = 0;
    for (bytes extent; axis < whole->rank && proto_next_of(&in, SLICE_EXTENT, &extent); axis++) {
        proto_field stated = proto_find(extent, EXTENT_LENGTH);
        int64_t start = (int64_t)proto_find(extent, EXTENT_START).value;
        int64_t length = stated.number ? (int64_t)stated.value : WHOLE_EXTENT;
        if (!set_extent(part, whole, axis, start, length))
            return false;
        put_ordered(key, start);
        put_ordered(key, length);
    }
    return axis == whole->rank;
}

static box overlap_of(const box *a, const box *b)
{
    box common = {.size.rank = a->size.rank};
    for (int axis = 0; axis < a->size.rank; axis++) {
        common.start[axis] = MAX(a->start[axis], b->start[axis]);
        int64_t end = MIN(a->start[axis] + a->size.dims[axis], b->start[axis] + b->size.dims[axis]);
        common.size.dims[axis] = MAX(0, end - common.start[axis]);
    }
    return common;
}

/* Where element `index` of `inner` lies in `outer`. */
static size_t index_within(const box *outer, const box *inner, size_t index)
{
    size_t result = 0, stride = 1;
    for (int axis = inner->size.rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)MAX(inner->size.dims[axis], 1);
        result += ((size_t)(inner->start[axis] - outer->start[axis]) + index % length) * stride;
        index /= length;
        stride *= (size_t)outer->size.dims[axis];
    }
    return result;
}

/* A part of a tensor that is being put together. */
typedef struct assembly {
    box wanted;
    size_t element_size, filled;
    uint8_t *data;
} assembly;

static bool copy_overlap(bundle *store, bytes entry, const box *stored, assembly *target,
                         cnn_error *error)
{
    box common = overlap_of(stored, &target->wanted);
    size_t count = shape_elements(&common.size), size = target->element_size;
    if (count == 0)
        return true;
    const uint8_t *data = entry_data(store, entry, shape_elements(&stored->size) * size, error);
    size_t row = common.size.rank > 0 ? (size_t)common.size.dims[common.size.rank - 1] : 1;
    for (size_t i = 0; data && i < count; i += row)
        memcpy(target->data + index_within(&target->wanted, &common, i) * size,
               data + index_within(stored, &common, i) * size, row * size);
    target->filled += count;
    return data != NULL;
}

static bool assemble(bundle *store, const table_entry *entry, const shape *whole, assembly *target,
                     cnn_error *error)
{
    box stored = {.size = *whole};
    if (proto_count(entry->value, BUNDLE_ENTRY_SLICE) == 0)
        return copy_overlap(store, entry->value, &stored, target, error);
    bool ok = true;
    size_t count = shape_elements(&target->wanted.size);
    cursor in = {entry->value};
    for (bytes slice;
         ok && target->filled < count && proto_next_of(&in, BUNDLE_ENTRY_SLICE, &slice);) {
        buffer key = {0};
        const table_entry *part =
            read_slice(slice, entry->key, whole, &stored, &key) && !key.failed
                ? sorted_table_find(&store->table, (bytes){key.data, key.size})
                : NULL;
        ok = buffer_check(&key, error) &&
             (part ? copy_overlap(store, part->value, &stored, target, error)
                   : fail_entry(store, error));
        buffer_free(&key);
    }
    return ok && (target->filled == count || fail_entry(store, error));
}

static bool read_value(bundle *store, const table_entry *entry, const char *slice,
                       listing_value *value, region *memory, cnn_error *error)
{
    value->type = entry_type(entry->value);
    assembly target = {.element_size = listing_type_size(value->type)};
    shape whole;
    size_t size;
    if (!decode_shape(proto_find(entry->value, BUNDLE_ENTRY_SHAPE).data, &whole))
        return fail_entry(store, error);
    if (!shape_check(&whole, error))
        return false;
    if (!size_multiply(shape_elements(&whole), target.element_size, &size))
        return FAIL_MEMORY(error);
    if (!parse_slice(slice, &whole, &target.wanted))
        return fail_entry(store, error);
    value->shape = target.wanted.size;
    size = shape_elements(&value->shape) * target.element_size;
    if (!*slice && proto_count(entry->value, BUNDLE_ENTRY_SLICE) == 0 && size > 0) {
        const uint8_t *stored = entry_data(store, entry->value, size, error);
        value->data = (bytes){stored ? region_copy(memory, stored, size, error) : NULL, size};
        return value->data.data != NULL;
    }
    target.data = region_new(memory, size, 1, error);
    value->data = (bytes){target.data, size};
    return target.data && assemble(store, entry, &whole, &target, error);
}

const listing_value *bundle_read(bundle *store, bytes key, bytes slice, region *memory,
                                 cnn_error *error)
{
    listing_value *value = region_new(memory, 1, sizeof *value, error);
    const char *text = decode_text(&store->memory, slice, error);
    if (!value || !text)
        return NULL;
    if (read_value(store, sorted_table_find(&store->table, key), text, value, memory, error))
        return value;
    error_prefix(error, "variable '%.*s'", (int)key.size, (const char *)key.data);
    return NULL;
}
