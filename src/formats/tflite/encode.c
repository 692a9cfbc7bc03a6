/* From a subgraph to the bytes of a .tflite file. The weights come last. */
#include "formats/tflite/contents.h"

#include "base/size.h"
#include "formats/tflite/builder.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "formats/tflite/transpose.h"

enum {
    MAX_CODES = 256 /* more than all the versions of all the operators that we write */
};

typedef struct code_list {
    tflite_code items[MAX_CODES];
    int count;
} code_list;

static uint32_t code_index(code_list *codes, tflite_code code)
{
    int i = 0;
    while (i < codes->count &&
           (codes->items[i].builtin != code.builtin || codes->items[i].version != code.version))
        i++;
    if (i == codes->count && i < MAX_CODES)
        codes->items[codes->count++] = code;
    return (uint32_t)i;
}

static size_t add_item(buffer *out, size_t links, int index, int slots)
{
    return flat_add_table(out, links + (size_t)index * FLAT_WORD, slots);
}

static void add_ints(buffer *out, size_t table, int slot, tflite_ints list)
{
    flat_add_list(out, flat_link(out, table, slot), list.items, (size_t)list.count, FLAT_WORD);
}

static void add_text(buffer *out, size_t table, int slot, const char *text)
{
    flat_add_text(out, flat_link(out, table, slot), text);
}

static void encode_quantisation(buffer *out, size_t link, const quantisation *mapping)
{
    size_t table = flat_add_table(out, link, QUANTISATION_SLOTS);
    size_t count = (size_t)mapping->count;
    flat_set(out, table, QUANTISATION_AXIS, count > 1 ? (uint32_t)mapping->axis : 0);
    flat_add_list(out, flat_link(out, table, QUANTISATION_SCALE), mapping->scales, count,
                  sizeof(float));
    size_t at = flat_add_list(out, flat_link(out, table, QUANTISATION_ZERO_POINT), NULL, count,
                              sizeof(int64_t));
    for (size_t i = 0; i < count && !out->failed; i++) {
        int64_t point = mapping->zero_points[i];
        memcpy(out->data + at + i * sizeof point, &point, sizeof point);
    }
}

/* Buffer 0 is empty, and each constant has the next one. Returns the number of buffers. */
static int encode_tensors(buffer *out, size_t parent, const tflite_subgraph *subgraph)
{
    int buffer_count = 1;
    size_t links = flat_add_tables(out, parent, SUBGRAPH_TENSORS, subgraph->tensor_count);
    for (int i = 0; i < subgraph->tensor_count; i++) {
        const tflite_tensor *item = &subgraph->tensors[i];
        size_t table = add_item(out, links, i, TENSOR_HAS_RANK + 1);
        flat_set(out, table, TENSOR_TYPE, (uint32_t)item->type);
        flat_set(out, table, TENSOR_BUFFER, item->data.size > 0 ? (uint32_t)buffer_count++ : 0);
        flat_set(out, table, TENSOR_HAS_RANK, true);
        add_text(out, table, TENSOR_NAME, item->name);
        add_ints(out, table, TENSOR_SHAPE, item->shape);
        if (item->signature.count > 0)
            add_ints(out, table, TENSOR_SHAPE_SIGNATURE, item->signature);
        if (item->quantisation.count > 0)
            encode_quantisation(out, flat_link(out, table, TENSOR_QUANTISATION),
                                &item->quantisation);
    }
    return buffer_count;
}

static void encode_options(buffer *out, size_t parent, const tflite_operator *item)
{
    const option_layout *layout = tflite_option_layout(item->code.builtin);
    /* Releases before 2.2 refuse a table of options for RESHAPE that lacks the shape. */
    if (layout->count == 0 || (item->code.builtin == BUILTIN_RESHAPE && !item->options.dims.items))
        return;
    flat_set(out, parent, OPERATOR_OPTIONS_TYPE, (uint32_t)layout->union_type);
    size_t table = flat_add_table(out, flat_link(out, parent, OPERATOR_OPTIONS), layout->count);
    for (int slot = 0; slot < layout->count; slot++) {
        const option_field *field = &layout->fields[slot];
        if (field->kind != OPTION_LIST)
            flat_set(out, table, slot, load_u32((const char *)&item->options + field->member));
        else if (item->options.dims.items)
            add_ints(out, table, slot, item->options.dims);
    }
}

static void encode_operators(buffer *out, size_t parent, const tflite_subgraph *subgraph,
                             code_list *codes)
{
    size_t links = flat_add_tables(out, parent, SUBGRAPH_OPERATORS, subgraph->operator_count);
    for (int i = 0; i < subgraph->operator_count; i++) {
        const tflite_operator *item = &subgraph->operators[i];
        size_t table = add_item(out, links, i, OPERATOR_OPTIONS + 1);
        flat_set(out, table, OPERATOR_CODE_INDEX, code_index(codes, item->code));
        add_ints(out, table, OPERATOR_INPUTS, item->inputs);
        add_ints(out, table, OPERATOR_OUTPUTS, item->outputs);
        encode_options(out, table, item);
    }
}

static void encode_codes(buffer *out, size_t root, const code_list *codes)
{
    size_t links = flat_add_tables(out, root, MODEL_OPERATOR_CODES, codes->count);
    for (int i = 0; i < codes->count; i++) {
        size_t table = add_item(out, links, i, CODE_SLOTS);
        uint32_t builtin = (uint32_t)codes->items[i].builtin;
        flat_set(out, table, CODE_OLD_BUILTIN,
                 MIN(builtin, BUILTIN_PLACEHOLDER_FOR_GREATER_OP_CODES));
        flat_set(out, table, CODE_BUILTIN, builtin);
        flat_set(out, table, CODE_VERSION, (uint32_t)codes->items[i].version);
    }
}

static void encode_io(buffer *out, size_t signature, int slot, const tflite_subgraph *subgraph,
                      tflite_ints ends)
{
    size_t links = flat_add_tables(out, signature, slot, ends.count);
    for (int i = 0; i < ends.count; i++) {
        size_t table = add_item(out, links, i, ENTRY_SLOTS);
        flat_set(out, table, ENTRY_INDEX, (uint32_t)ends.items[i]);
        add_text(out, table, ENTRY_NAME, subgraph->tensors[ends.items[i]].name);
    }
}

static void encode_signature(buffer *out, size_t root, const tflite_subgraph *subgraph)
{
    size_t table =
        add_item(out, flat_add_tables(out, root, MODEL_SIGNATURES, 1), 0, SIGNATURE_SLOTS);
    add_text(out, table, SIGNATURE_KEY, "serving_default");
    encode_io(out, table, SIGNATURE_INPUTS, subgraph, subgraph->inputs);
    encode_io(out, table, SIGNATURE_OUTPUTS, subgraph, subgraph->outputs);
}

static void encode_data(buffer *out, size_t link, const tflite_tensor *item)
{
    size_t rows = item->transposed_rows;
    size_t at = flat_add_data(out, link, rows ? NULL : item->data.data, item->data.size);
    size_t size = dtype_size(tflite_type_of(item->type)->ours);
    if (rows && !out->failed)
        transpose_matrix(out->data + at, item->data.data, rows, item->data.size / size / rows,
                         size);
}

static void encode_buffers(buffer *out, size_t root, const tflite_subgraph *subgraph, int count,
                           bytes metadata)
{
    size_t links = flat_add_tables(out, root, MODEL_BUFFERS, count + (metadata.size > 0));
    add_item(out, links, 0, 0);
    if (metadata.size > 0) {
        size_t entry = add_item(out, flat_add_tables(out, root, MODEL_METADATA, 1), 0, ENTRY_SLOTS);
        flat_set(out, entry, ENTRY_INDEX, (uint32_t)count);
        add_text(out, entry, ENTRY_NAME, TFLITE_METADATA_NAME);
        size_t table = add_item(out, links, count, BUFFER_DATA + 1);
        flat_add_data(out, flat_link(out, table, BUFFER_DATA), metadata.data, metadata.size);
    }
    for (int i = 0, next = 1; i < subgraph->tensor_count; i++) {
        if (subgraph->tensors[i].data.size == 0)
            continue;
        size_t table = add_item(out, links, next++, BUFFER_DATA + 1);
        encode_data(out, flat_link(out, table, BUFFER_DATA), &subgraph->tensors[i]);
    }
}

static bool require_size(uint64_t size, cnn_error *error)
{
    return size < INT32_MAX || FAIL(error, CNN_ERROR_UNSUPPORTED,
                                    "the model is too large for a .tflite file, which holds 2 GB; "
                                    "try --weights f16 or --weights int8");
}

bool tflite_encode(const tflite_subgraph *subgraph, bytes metadata, buffer *out, cnn_error *error)
{
    uint64_t data_size = 0;
    for (int i = 0; i < subgraph->tensor_count; i++)
        data_size += subgraph->tensors[i].data.size;
    if (!require_size(data_size, error))
        return false;

    flat_begin(out, TFLITE_IDENTIFIER);
    size_t root = flat_add_table(out, FLAT_ROOT, MODEL_SLOTS);
    flat_set(out, root, MODEL_VERSION, TFLITE_SCHEMA_VERSION);
    add_text(out, root, MODEL_DESCRIPTION, "cnn " CNN_VERSION);

    size_t table = add_item(out, flat_add_tables(out, root, MODEL_SUBGRAPHS, 1), 0, SUBGRAPH_SLOTS);
    add_text(out, table, SUBGRAPH_NAME, "main");
    add_ints(out, table, SUBGRAPH_INPUTS, subgraph->inputs);
    add_ints(out, table, SUBGRAPH_OUTPUTS, subgraph->outputs);
    int buffer_count = encode_tensors(out, table, subgraph);
    code_list codes = {0};
    encode_operators(out, table, subgraph, &codes);

    encode_codes(out, root, &codes);
    encode_signature(out, root, subgraph);
    encode_buffers(out, root, subgraph, buffer_count, metadata);
    return buffer_check(out, error) && require_size(out->size, error);
}
