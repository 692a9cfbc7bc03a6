/* Element types, and small questions about a file's contents. */
#include "formats/tflite/contents.h"

#include "base/size.h"

static const tflite_type types[] = {
    {"float32", 32, 1, DTYPE_F32},      {"float16", 16, 19, DTYPE_F16},
    {"int32", 32, 3, DTYPE_I32},        {"uint8", 8, 4, DTYPE_U8},
    {"int64", 64, 9, DTYPE_I64},        {"string", 0, 7, DTYPE_COUNT},
    {"bool", 8, 10, DTYPE_BOOL},        {"int16", 16, 5, DTYPE_I16},
    {"complex64", 64, 8, DTYPE_COUNT},  {"int8", 8, 6, DTYPE_I8},
    {"float64", 64, 2, DTYPE_F64},      {"complex128", 128, 18, DTYPE_COUNT},
    {"uint64", 64, 23, DTYPE_COUNT},    {"resource", 0, 20, DTYPE_COUNT},
    {"variant", 0, 21, DTYPE_COUNT},    {"uint32", 32, 22, DTYPE_COUNT},
    {"uint16", 16, 17, DTYPE_COUNT},    {"int4", 4, 29, DTYPE_COUNT},
    {"bfloat16", 16, 14, DTYPE_COUNT},  {"int2", 2, 0, DTYPE_COUNT},
    {"uint4", 4, 30, DTYPE_COUNT},      {"float8_e4m3fn", 8, 0, DTYPE_COUNT},
    {"float8_e5m2", 8, 0, DTYPE_COUNT},
};

const tflite_type *tflite_type_of(int32_t number)
{
    return number >= 0 && (size_t)number < COUNT_OF(types) ? &types[number] : NULL;
}

int32_t tflite_type_number(dtype type)
{
    int32_t number = 0;
    while (types[number].ours != type)
        number++;
    return number;
}

const tflite_tensor *tflite_tensor_at(const tflite_subgraph *subgraph, tflite_ints list, int which)
{
    if (which >= list.count || list.items[which] < 0 || list.items[which] >= subgraph->tensor_count)
        return NULL;
    return &subgraph->tensors[list.items[which]];
}

const char *tflite_operator_name(const tflite_subgraph *subgraph, const tflite_operator *item)
{
    const tflite_tensor *output = tflite_tensor_at(subgraph, item->outputs, 0);
    return output ? output->name : item->code.name;
}

shape tflite_initial_shape(const tflite_tensor *item)
{
    shape form = {.rank = item->shape.count <= MAX_RANK ? item->shape.count : UNKNOWN};
    for (int i = 0; i < form.rank; i++)
        form.dims[i] = MAX(item->shape.items[i], UNKNOWN);
    return form;
}

shape tflite_open_shape(const tflite_tensor *item)
{
    shape form = tflite_initial_shape(item);
    if (item->signature.count == form.rank && item->data.size == 0)
        for (int i = 0; i < form.rank; i++)
            if (item->signature.items[i] < 0)
                form.dims[i] = UNKNOWN;
    return form;
}
