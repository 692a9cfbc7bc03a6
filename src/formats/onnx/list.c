/* Lists an ONNX file. The graphs inside If and Loop are not entered, so nothing here nests. */
#include "formats/onnx/importer.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/onnx/onnx.h"
#include "formats/protobuf.h"

#include <limits.h>
#include <stdlib.h>

#define DAMAGED(error) FAIL(error, CNN_ERROR_INVALID, "the ONNX file is damaged or cut short")

typedef struct lister {
    listing *list;
    const char *path;
    /* The file of weights that was last read, and the bytes that tensors may still take from such
     * files: each counts once, so that many tensors cannot claim the same ones. */
    mapped_file weights;
    const char *weights_name;
    name_map opened;
    uint64_t allowance;
    cnn_error *error;
} lister;

listing_type onnx_type(uint64_t number)
{
    static const listing_type types[] = {
        TYPE_UNKNOWN, TYPE_FLOAT32, TYPE_UINT8,     TYPE_INT8,       TYPE_UINT16,  TYPE_INT16,
        TYPE_INT32,   TYPE_INT64,   TYPE_STRING,    TYPE_BOOL,       TYPE_FLOAT16, TYPE_FLOAT64,
        TYPE_UINT32,  TYPE_UINT64,  TYPE_COMPLEX64, TYPE_COMPLEX128, TYPE_BFLOAT16};
    return number < COUNT_OF(types) ? types[number] : TYPE_UNKNOWN;
}

static const char *keep_text(lister *work, bytes text)
{
    return region_text(&work->list->memory, text.data ? (const char *)text.data : "", text.size,
                       work->error);
}

static const char *text_of(lister *work, bytes message, uint32_t number)
{
    return keep_text(work, proto_find(message, number).data);
}

bytes onnx_entry(bytes message, uint32_t number, const char *key)
{
    cursor in = {message};
    for (bytes entry; proto_next_of(&in, number, &entry);) {
        bytes found = proto_find(entry, ONNX_ENTRY_KEY).data;
        if (found.size == strlen(key) && bytes_match(found, 0, key))
            return proto_find(entry, ONNX_ENTRY_VALUE).data;
    }
    return (bytes){0};
}

static bool open_weights(lister *work, const char *name)
{
    region *memory = &work->list->memory;
    cnn_error *error = work->error;
    if (work->weights_name && strcmp(name, work->weights_name) == 0)
        return true;
    if (!work->path)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "its weights are in the file '%s', so it has to be loaded by its path", name);
    const char *folder = path_beside(memory, work->path, ".", error);
    const char *wanted = folder ? path_beside(memory, work->path, name, error) : NULL;
    char inside[PATH_MAX], real[PATH_MAX];
    if (!wanted)
        return false;
    bool leaves = *name == '/' || !strncmp(name, "../", 3) || strstr(name, "/../");
    if (!leaves && (!realpath(folder, inside) || !realpath(wanted, real) || !path_is_file(real)))
        return FAIL(error, CNN_ERROR_IO,
                    "its weights are in '%s', which is not there; keep that file beside the model",
                    name);
    size_t length = leaves || !inside[1] ? 0 : strlen(inside);
    if (leaves || strncmp(real, inside, length) != 0 || real[length] != '/')
        return FAIL(error, CNN_ERROR_INVALID,
                    "its weights are said to be in '%s', which lies outside the model's folder",
                    name);
    file_unmap(&work->weights);
    work->weights_name = name;
    const char *key = region_text(memory, real, strlen(real), error);
    if (!key || !file_map(wanted, &work->weights, error))
        return false;
    if (name_map_find(&work->opened, key, strlen(key)) >= 0)
        return FAIL(
            error, CNN_ERROR_UNSUPPORTED,
            "its tensors go back and forth between files; save it with all_tensors_to_one_file");
    work->allowance = work->weights.contents.size;
    return name_map_put(&work->opened, key, 0, error);
}

static bool read_external(lister *work, bytes message, listing_value *value, uint64_t size)
{
    const char *name = keep_text(work, onnx_entry(message, ONNX_TENSOR_EXTERNAL_DATA, "location"));
    const char *offset = keep_text(work, onnx_entry(message, ONNX_TENSOR_EXTERNAL_DATA, "offset"));
    if (!name || !offset || !open_weights(work, name))
        return false;
    cursor in = {work->weights.contents};
    cursor_take(&in, strtoull(offset, NULL, 10));
    const uint8_t *data = cursor_take(&in, size);
    if (!data || size > work->allowance)
        return FAIL(work->error, CNN_ERROR_INVALID,
                    "'%s' is too short for the weights that the model keeps there", name);
    work->allowance -= size;
    value->data =
        (bytes){region_copy(&work->list->memory, data, (size_t)size, work->error), (size_t)size};
    return value->data.data != NULL;
}

/* Counts a repeated number, and stores its low `size` bytes where `to` is not NULL. */
static size_t read_numbers(bytes message, uint32_t number, wire_type type, size_t size, void *to)
{
    proto_numbers numbers = proto_numbers_of(message, number, type);
    size_t count = 0;
    for (uint64_t value; proto_next_number(&numbers, &value); count++)
        if (to)
            memcpy((char *)to + count * size, &value, size);
    return count;
}

static void *keep_numbers(lister *work, bytes message, uint32_t number, wire_type type, size_t size,
                          size_t *count)
{
    *count = read_numbers(message, number, type, size, NULL);
    void *values = region_new(&work->list->memory, *count, size, work->error);
    if (values)
        read_numbers(message, number, type, size, values);
    return values;
}

static bool read_typed(lister *work, bytes message, listing_value *value)
{
    listing_type type = value->type;
    uint32_t number = type == TYPE_FLOAT32                         ? ONNX_TENSOR_FLOAT_DATA
                      : type == TYPE_FLOAT64                       ? ONNX_TENSOR_DOUBLE_DATA
                      : type == TYPE_INT64                         ? ONNX_TENSOR_INT64_DATA
                      : type == TYPE_UINT32 || type == TYPE_UINT64 ? ONNX_TENSOR_UINT64_DATA
                                                                   : ONNX_TENSOR_INT32_DATA;
    wire_type wire = type == TYPE_FLOAT32   ? WIRE_FIXED32
                     : type == TYPE_FLOAT64 ? WIRE_FIXED64
                                            : WIRE_VARINT;
    size_t count, size = listing_type_size(type);
    value->data.data = keep_numbers(work, message, number, wire, size, &count);
    value->data.size = count * size;
    return value->data.data != NULL;
}

/* One of a type that has no fixed size gets no data. */
static const listing_value *read_tensor(lister *work, bytes message)
{
    listing_value *value = region_new(&work->list->memory, 1, sizeof *value, work->error);
    if (!value || (!proto_is_message(message) && !DAMAGED(work->error)))
        return NULL;
    value->type = onnx_type(proto_find(message, ONNX_TENSOR_DATA_TYPE).value);
    size_t rank = read_numbers(message, ONNX_TENSOR_DIMS, WIRE_VARINT, 0, NULL);
    size_t size = listing_type_size(value->type);
    value->shape.rank = rank > MAX_RANK ? UNKNOWN : (int)rank;
    if (rank > MAX_RANK)
        return value;
    read_numbers(message, ONNX_TENSOR_DIMS, WIRE_VARINT, sizeof(int64_t), value->shape.dims);
    if (!shape_check(&value->shape, work->error))
        return NULL;
    if (size == 0 || size > sizeof(uint64_t))
        return value;
    uint64_t wanted = (uint64_t)shape_elements(&value->shape) * size;
    value->data = proto_find(message, ONNX_TENSOR_RAW_DATA).data;
    bool ok = proto_find(message, ONNX_TENSOR_DATA_LOCATION).value
                  ? read_external(work, message, value, wanted)
                  : value->data.size || read_typed(work, message, value);
    return ok && (value->data.size == wanted ||
                  FAIL(work->error, CNN_ERROR_INVALID,
                       "it has %zu bytes, and its shape %s needs %llu", value->data.size,
                       shape_format(&value->shape).text, (unsigned long long)wanted))
               ? value
               : NULL;
}

static int tensor_named(lister *work, const char *name)
{
    int index = name ? name_map_find(&work->list->names, name, strlen(name)) : NO_TENSOR;
    return name && index < 0 ? listing_add_tensor(work->list, name, work->error) : index;
}

static void set_value(listing_tensor *item, const listing_value *value)
{
    item->value = value;
    item->type = value->type;
    item->shape = value->shape;
}

static bool read_initializer(lister *work, bytes message)
{
    int index = tensor_named(work, text_of(work, message, ONNX_TENSOR_NAME));
    if (index == NO_TENSOR)
        return false;
    const listing_value *value = read_tensor(work, message);
    if (value)
        set_value(&work->list->tensors[index], value);
    return value || FAIL_IN(work->error, "'%s'", work->list->tensors[index].name);
}

/* A graph's input or output. Old files list their weights among the inputs. */
static bool read_end(lister *work, bytes message, bool is_input)
{
    int index = tensor_named(work, text_of(work, message, ONNX_VALUE_INFO_NAME));
    if (index == NO_TENSOR)
        return false;
    listing_tensor *item = &work->list->tensors[index];
    bytes type = proto_find(proto_find(message, ONNX_VALUE_INFO_TYPE).data, ONNX_TYPE_TENSOR).data;
    proto_field form = proto_find(type, ONNX_TENSOR_TYPE_SHAPE);
    if (!item->value) {
        item->type = onnx_type(proto_find(type, ONNX_TENSOR_TYPE_ELEMENT).value);
        bool has_rank = form.number && proto_count(form.data, ONNX_SHAPE_DIM) <= MAX_RANK;
        item->shape.rank = has_rank ? 0 : UNKNOWN;
        cursor in = {form.data};
        for (bytes dim;
             has_rank && item->shape.rank < MAX_RANK && proto_next_of(&in, ONNX_SHAPE_DIM, &dim);) {
            proto_field size = proto_find(dim, ONNX_DIM_VALUE);
            item->shape.dims[item->shape.rank++] =
                size.number && size.value <= MAX_ELEMENTS ? (int64_t)size.value : UNKNOWN;
        }
    }
    return is_input ? item->value || listing_mark_input(work->list, index, NULL, work->error)
                    : listing_mark_output(work->list, index, NULL, work->error);
}

static const char *const *keep_texts(lister *work, bytes message, uint32_t number, size_t *count)
{
    const char **texts = (const char **)region_new(
        &work->list->memory, proto_count(message, number), sizeof *texts, work->error);
    cursor in = {message};
    *count = 0;
    for (bytes text; texts && proto_next_of(&in, number, &text); ++*count)
        if (!(texts[*count] = keep_text(work, text)))
            return NULL;
    return texts;
}

/* A single value that is left out is 0 or "", as writers of proto3 leave it. */
static bool read_attribute(lister *work, bytes message, listing_attribute *item)
{
    static const char *const no_text = "";
    static const int64_t no_integer;
    static const float no_real;
    uint64_t kind = proto_find(message, ONNX_ATTRIBUTE_TYPE).value;
    *item = (listing_attribute){text_of(work, message, ONNX_ATTRIBUTE_NAME),
                                .is_list = kind >= ONNX_KIND_FLOATS};
    size_t count = 1;
    const void *values = "";
    if (kind == ONNX_KIND_FLOAT || kind == ONNX_KIND_FLOATS) {
        item->kind = ATTRIBUTE_REAL;
        values = item->reals = keep_numbers(
            work, message, item->is_list ? ONNX_ATTRIBUTE_FLOATS : ONNX_ATTRIBUTE_FLOAT,
            WIRE_FIXED32, sizeof(float), &count);
        item->reals = count ? item->reals : &no_real;
    } else if (kind == ONNX_KIND_INT || kind == ONNX_KIND_INTS) {
        item->kind = ATTRIBUTE_INTEGER;
        values = item->integers =
            keep_numbers(work, message, item->is_list ? ONNX_ATTRIBUTE_INTS : ONNX_ATTRIBUTE_INT,
                         WIRE_VARINT, sizeof(int64_t), &count);
        item->integers = count ? item->integers : &no_integer;
    } else if (kind == ONNX_KIND_STRING || kind == ONNX_KIND_STRINGS) {
        item->kind = ATTRIBUTE_TEXT;
        item->texts = keep_texts(
            work, message, item->is_list ? ONNX_ATTRIBUTE_STRINGS : ONNX_ATTRIBUTE_STRING, &count);
        values = (const void *)item->texts;
        item->texts = count ? item->texts : &no_text;
    } else if (kind == ONNX_KIND_TENSOR) {
        item->kind = ATTRIBUTE_TENSOR;
        values = item->tensor = read_tensor(work, proto_find(message, ONNX_ATTRIBUTE_TENSOR).data);
    }
    item->count = item->is_list ? (int)MIN(count, INT_MAX) : 1;
    return item->name && values;
}

/* A Constant node's output is listed as a constant. */
static bool hold_constant(lister *work, const listing_node *item)
{
    const listing_attribute *given = item->attributes;
    if (strcmp(item->op, "Constant") != 0 || item->attribute_count != 1 ||
        item->output_count != 1 || item->outputs[0] == NO_TENSOR ||
        given->kind == ATTRIBUTE_OTHER || given->kind == ATTRIBUTE_TEXT)
        return true;
    listing_value value = {given->kind == ATTRIBUTE_REAL ? TYPE_FLOAT32 : TYPE_INT64,
                           {given->is_list, {given->count}}};
    value.data = (bytes){(const uint8_t *)given->integers,
                         (size_t)given->count * listing_type_size(value.type)};
    const listing_value *kept =
        given->kind == ATTRIBUTE_TENSOR
            ? given->tensor
            : region_copy(&work->list->memory, &value, sizeof value, work->error);
    if (kept)
        set_value(&work->list->tensors[item->outputs[0]], kept);
    return kept != NULL;
}

static bool read_node(lister *work, bytes message)
{
    listing *list = work->list;
    size_t input_count, output_count, attribute_count = proto_count(message, ONNX_NODE_ATTRIBUTE);
    if (!proto_is_message(message))
        return DAMAGED(work->error);
    const char *const *inputs = keep_texts(work, message, ONNX_NODE_INPUT, &input_count);
    const char *const *outputs = keep_texts(work, message, ONNX_NODE_OUTPUT, &output_count);
    const char *op = text_of(work, message, ONNX_NODE_OP_TYPE),
               *domain = text_of(work, message, ONNX_NODE_DOMAIN);
    if (!inputs || !outputs || !op || !domain)
        return false;
    if (MAX(MAX(input_count, output_count), attribute_count) > LISTING_MAX_PORT)
        return FAIL(work->error, CNN_ERROR_UNSUPPORTED,
                    "a node has over %d inputs, outputs or attributes", LISTING_MAX_PORT);
    if (*domain && strcmp(domain, "ai.onnx") != 0)
        op = region_format(&list->memory, work->error, "%s.%s", domain, op);
    int *results = region_new(&list->memory, output_count, sizeof *results, work->error);
    listing_node *item =
        op && results ? listing_add_node(list, output_count ? outputs[0] : "", op, (int)input_count,
                                         0, (int)attribute_count, work->error)
                      : NULL;
    if (!item)
        return false;
    for (size_t i = 0; i < input_count + output_count; i++) {
        const char *name = i < input_count ? inputs[i] : outputs[i - input_count];
        int index = *name ? tensor_named(work, name) : NO_TENSOR;
        if (*name && index == NO_TENSOR)
            return false;
        if (i < input_count)
            item->inputs[i] = (listing_input){name, index};
        else if (*name && list->tensors[index].producer != NO_NODE)
            return FAIL(work->error, CNN_ERROR_INVALID, "two nodes compute '%s'", name);
        else
            results[i - input_count] = index;
    }
    cursor in = {message};
    listing_attribute *next = item->attributes;
    for (bytes attribute; proto_next_of(&in, ONNX_NODE_ATTRIBUTE, &attribute);)
        if (!read_attribute(work, attribute, next++))
            return FAIL_IN(work->error, "node '%s'", item->name);
    return listing_set_outputs(list, list->node_count - 1, results, (int)output_count,
                               work->error) &&
           hold_constant(work, item);
}

static bool read_model(lister *work, bytes file)
{
    bytes body = proto_find(file, ONNX_MODEL_GRAPH).data, part;
    if (!proto_is_message(file) || !body.size || !proto_is_message(body))
        return DAMAGED(work->error);
    for (cursor in = {file}; proto_next_of(&in, ONNX_MODEL_OPSET_IMPORT, &part);) {
        bytes domain = proto_find(part, ONNX_OPSET_DOMAIN).data;
        if (!domain.size || (domain.size == strlen("ai.onnx") && bytes_match(domain, 0, "ai.onnx")))
            work->list->producer_version =
                (int)MIN(proto_find(part, ONNX_OPSET_VERSION).value, INT_MAX);
    }
    bool ok = true;
    for (cursor in = {body}; ok && proto_next_of(&in, ONNX_GRAPH_INITIALIZER, &part);)
        ok = read_initializer(work, part);
    for (cursor in = {body}; ok && proto_next_of(&in, ONNX_GRAPH_INPUT, &part);)
        ok = read_end(work, part, true);
    for (cursor in = {body}; ok && proto_next_of(&in, ONNX_GRAPH_NODE, &part);)
        ok = read_node(work, part);
    for (cursor in = {body}; ok && proto_next_of(&in, ONNX_GRAPH_OUTPUT, &part);)
        ok = read_end(work, part, false);
    return ok;
}

listing *onnx_list(bytes file, const char *path, cnn_error *error)
{
    lister work = {listing_new(LISTING_ONNX, error), path, .error = error};
    bool ok = work.list && read_model(&work, file);
    file_unmap(&work.weights);
    name_map_free(&work.opened);
    if (!ok) {
        listing_free(work.list);
        return NULL;
    }
    work.list->extra = file;
    return work.list;
}
