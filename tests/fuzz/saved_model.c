/* The target for a SavedModel and its bundle of variables. An input is the folder's three files:
 * a byte for the size of the data, one for that of the index, the data, the index, and the graph.
 */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/graph_text.h"

#include "base/checksum.h"
#include "base/size.h"
#include "formats/load.h"
#include "formats/protobuf.h"
#include "formats/tensorflow/encode.h"
#include "formats/tensorflow/schema.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tensorflow/text_format.h"

#define TABLE_MAGIC 0xdb4775248b80fb57U

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5, /* a block's compression, and the checksum */
};

typedef struct folder_files {
    bytes data, index, graph;
} folder_files;

static bytes take_up_to(cursor *in, size_t size)
{
    size = MIN(size, in->rest.size);
    return (bytes){cursor_take(in, size), size};
}

static folder_files split(bytes input)
{
    cursor in = {input};
    size_t data_size = cursor_u8(&in), index_size = cursor_u8(&in);
    if (in.failed)
        return (folder_files){0};
    bytes data = take_up_to(&in, data_size), index = take_up_to(&in, index_size);
    return (folder_files){data, index, in.rest};
}

static void store_checksum(const uint8_t *at, const uint8_t *data, size_t size)
{
    memcpy((uint8_t *)at, &(uint32_t){crc32c_mask(crc32c(0, data, size))}, sizeof(uint32_t));
}

static bytes repair_block(bytes index, cursor *handle)
{
    uint64_t offset = proto_read_varint(handle), size = proto_read_varint(handle);
    cursor in = {index};
    cursor_take(&in, offset);
    const uint8_t *block = cursor_take(&in, size), *trailer = cursor_take(&in, TRAILER_BYTES);
    if (!trailer || handle->failed)
        return (bytes){0};
    store_checksum(trailer + 1, block, (size_t)size + 1);
    return (bytes){block, (size_t)size};
}

static void repair_blocks(bytes index)
{
    if (index.size < FOOTER_BYTES)
        return;
    cursor footer = {{index.data + index.size - FOOTER_BYTES, FOOTER_BYTES}};
    proto_read_varint(&footer); /* the place of a block that bundles do not use */
    proto_read_varint(&footer);
    for (cursor in = {repair_block(index, &footer)}; in.rest.size && !in.failed;) {
        proto_read_varint(&in);
        uint64_t key_size = proto_read_varint(&in), handle_size = proto_read_varint(&in);
        cursor_take(&in, key_size);
        const uint8_t *handle = cursor_take(&in, handle_size);
        if (handle)
            repair_block(index, &(cursor){{handle, (size_t)handle_size}});
    }
}

static void repair_entry(bytes entry, bytes data)
{
    uint64_t size = proto_find(entry, BUNDLE_ENTRY_SIZE).value;
    cursor values = {data}, in = {entry};
    cursor_take(&values, proto_find(entry, BUNDLE_ENTRY_OFFSET).value);
    const uint8_t *tensor_data = cursor_take(&values, size);
    for (proto_field field; tensor_data && proto_next(&in, &field);)
        if (field.number == BUNDLE_ENTRY_CRC && field.type == WIRE_FIXED32)
            store_checksum(in.rest.data - sizeof(uint32_t), tensor_data, (size_t)size);
}

static void repair_saved_model(uint8_t *data, size_t size)
{
    folder_files files = split((bytes){data, size});
    sorted_table table = {0};
    cnn_error ignored;
    repair_blocks(files.index);
    if (sorted_table_read(&table, files.index, &ignored))
        for (size_t i = 0; i < table.count; i++)
            repair_entry(table.entries[i].value, files.data);
    sorted_table_free(&table);
    repair_blocks(files.index);
}

/* Appends an entry of a block, and empties `value`. */
static void put_entry(buffer *out, bytes key, buffer *value)
{
    buffer_append(out, (uint8_t[]){0, (uint8_t)key.size, (uint8_t)value->size}, 3);
    buffer_append(out, key.data, key.size);
    buffer_append(out, value->data, value->size);
    buffer_free(value);
}

static void put_floats(buffer *out, bytes key, int64_t count, uint64_t offset)
{
    buffer entry = {0};
    proto_put_integer(&entry, BUNDLE_ENTRY_TYPE, TYPE_FLOAT32);
    encode_shape(&entry, BUNDLE_ENTRY_SHAPE, &SHAPE(count));
    proto_put_integer(&entry, BUNDLE_ENTRY_OFFSET, offset);
    proto_put_integer(&entry, BUNDLE_ENTRY_SIZE, (uint64_t)count * sizeof(float));
    proto_put_float(&entry, BUNDLE_ENTRY_CRC, 0);
    put_entry(out, key, &entry);
}

static void put_two_slices(buffer *out, bytes key)
{
    buffer entry = {0};
    proto_put_integer(&entry, BUNDLE_ENTRY_TYPE, TYPE_FLOAT32);
    encode_shape(&entry, BUNDLE_ENTRY_SHAPE, &SHAPE(2));
    for (uint64_t start = 0; start < 2; start++) {
        size_t slice = proto_begin(&entry, BUNDLE_ENTRY_SLICE);
        size_t extent = proto_begin(&entry, SLICE_EXTENT);
        proto_put_integer(&entry, EXTENT_START, start);
        proto_put_integer(&entry, EXTENT_LENGTH, 1);
        proto_end(&entry, extent);
        proto_end(&entry, slice);
    }
    put_entry(out, key, &entry);
}

/* Ends the block that began at `start`, and appends its place to `handle`. */
static void end_block(buffer *out, size_t start, buffer *handle)
{
    buffer_u32(out, 0);
    buffer_u32(out, 1);
    proto_write_varint(handle, start);
    proto_write_varint(handle, out->size - start);
    buffer_extend(out, TRAILER_BYTES);
}

/* The variables "p", which is partitioned, and "v"; the checksums are left to the repair. */
static void write_index(buffer *out)
{
    buffer value = {0}, footer = {0};
    proto_put_integer(&value, BUNDLE_HEADER_SHARDS, 1);
    put_entry(out, TEXT_BYTES(""), &value);
    put_floats(out, TEXT_BYTES("\0p\0\1\1\1\x80\x81"), 1, 0);
    put_floats(out, TEXT_BYTES("\0p\0\1\1\1\x81\x81"), 1, sizeof(float));
    put_two_slices(out, TEXT_BYTES("p"));
    put_floats(out, TEXT_BYTES("v"), 2, 0);
    end_block(out, 0, &value);
    size_t start = out->size;
    put_entry(out, TEXT_BYTES("w"), &value);
    buffer_extend(&footer, 2);
    end_block(out, start, &footer);
    buffer_extend(&footer, FOOTER_BYTES - sizeof(uint64_t) - footer.size);
    buffer_u64(&footer, TABLE_MAGIC);
    buffer_append(out, footer.data, footer.size);
    buffer_free(&footer);
}

static bool add_folder(workshop *shop, bytes graph_file)
{
    static const float data[] = {0.5F, -2};
    buffer index = {0}, out = {0};
    write_index(&index);
    buffer_append(&out, (uint8_t[]){sizeof data, (uint8_t)index.size}, 2);
    buffer_append(&out, data, sizeof data);
    buffer_append(&out, index.data, index.size);
    buffer_append(&out, graph_file.data, graph_file.size);
    buffer_free(&index);
    if (!out.failed)
        repair_saved_model(out.data, out.size);
    return add_seed_buffer(shop, &out);
}

#define VARIABLE(name, op)                                                                         \
    NODE(name, op, "", ATTRIBUTE("dtype", "type:DT_FLOAT") ATTRIBUTE("shape", "shape{" DIM(2) "}"))
#define STRINGS(name, values) CONSTANT(name, "DT_STRING", DIM(2), "string_val:[" values "]")
#define SERVED(graph)                                                                              \
    "meta_graphs{meta_info_def{tags:'serve'} graph_def{" graph "} signature_def{"                  \
    "key:'serving_default' value{inputs{key:'in' value{name:'x:0'}} "                              \
    "outputs{key:'out' value{name:'y:0'}}}}}"

/* clang-format off */
static const char *const graphs[] = {
    SERVED(PICTURE VARIABLE("a", "VariableV2") VARIABLE("b", "VariableV2")
           STRINGS("keys", "'v','p'") STRINGS("slices", "'','2 0,2'")
           NODE("r", "RestoreV2", "'keys','keys','slices'",
                ATTRIBUTE("dtypes", "list{type:[DT_FLOAT,DT_FLOAT]}"))
           NODE("s", "Assign", "'a','r'", "") NODE("t", "Assign", "'b','r:1'", "")
           NODE("m", "Mul", "'x','a'", FLOATS) NODE("y", "Add", "'m','b'", FLOATS)),

    SERVED(PICTURE VARIABLE("p", "VarHandleOp")
           NODE("y", "StatefulPartitionedCall", "'x','p'", ATTRIBUTE("f", "func{name:'f'}"))
           "library{function{signature{name:'f' input_arg{name:'a' type:DT_FLOAT} "
           "input_arg{name:'h' type:DT_RESOURCE} output_arg{name:'b' type:DT_FLOAT}} "
           "node_def{name:'r' op:'ReadVariableOp' input:'h'" ATTRIBUTE("dtype", "type:DT_FLOAT") "} "
           "node_def{name:'m' op:'Mul' input:['a','r:value:0']} ret{key:'b' value:'m:z:0'}}}"),
};
/* clang-format on */

static bool add_export(workshop *shop, bytes graph_text)
{
    graph *model = model_load_bytes(graph_text, NULL, &shop->error);
    buffer file = {0};
    bool ok = model && tensorflow_encode_saved_model(model, &file, &shop->error) &&
              add_folder(shop, (bytes){file.data, file.size});
    buffer_free(&file);
    graph_free(model);
    return ok;
}

static bool seed_saved_model(workshop *shop)
{
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        bytes text = {(const uint8_t *)graphs[i], strlen(graphs[i])}, wire;
        if (!text_to_wire(text, saved_model_text, &shop->memory, &wire, &shop->error) ||
            !add_folder(shop, wire) || !add_folder(shop, text))
            return false;
    }
    return add_export(shop, (bytes){(const uint8_t *)sample_graphs[0], strlen(sample_graphs[0])});
}

static bool read_saved_model(workshop *shop, bytes input)
{
    folder_files files = split(input);
    return workshop_write(shop, "saved/saved_model.pb", files.graph) &&
           workshop_write(shop, "saved/variables/variables.index", files.index) &&
           workshop_write(shop, "saved/variables/variables.data-00000-of-00001", files.data) &&
           exercise_file(shop, workshop_path(shop, "saved"), input);
}

const fuzz_target saved_model_target = {"saved_model", seed_saved_model, read_saved_model,
                                        repair_saved_model};
