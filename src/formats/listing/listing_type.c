/* Names, sizes and values of the element types of a listing. */
#include "formats/listing/listing_type.h"

#include "base/half.h"

#include <math.h>

enum {
    REFERENCE_OFFSET = 100 /* DT_FLOAT_REF is DT_FLOAT + 100, and so on */
};

static const struct {
    const char *name, *constant;
    size_t size;
} types[TYPE_COUNT] = {
    [TYPE_UNKNOWN] = {"unknown", "DT_INVALID", 0},
    [TYPE_FLOAT32] = {"float32", "DT_FLOAT", 4},
    [TYPE_FLOAT64] = {"float64", "DT_DOUBLE", 8},
    [TYPE_INT32] = {"int32", "DT_INT32", 4},
    [TYPE_UINT8] = {"uint8", "DT_UINT8", 1},
    [TYPE_INT16] = {"int16", "DT_INT16", 2},
    [TYPE_INT8] = {"int8", "DT_INT8", 1},
    [TYPE_STRING] = {"string", "DT_STRING", 0},
    [TYPE_COMPLEX64] = {"complex64", "DT_COMPLEX64", 8},
    [TYPE_INT64] = {"int64", "DT_INT64", 8},
    [TYPE_BOOL] = {"bool", "DT_BOOL", 1},
    [TYPE_QINT8] = {"qint8", "DT_QINT8", 1},
    [TYPE_QUINT8] = {"quint8", "DT_QUINT8", 1},
    [TYPE_QINT32] = {"qint32", "DT_QINT32", 4},
    [TYPE_BFLOAT16] = {"bfloat16", "DT_BFLOAT16", 2},
    [TYPE_QINT16] = {"qint16", "DT_QINT16", 2},
    [TYPE_QUINT16] = {"quint16", "DT_QUINT16", 2},
    [TYPE_UINT16] = {"uint16", "DT_UINT16", 2},
    [TYPE_COMPLEX128] = {"complex128", "DT_COMPLEX128", 16},
    [TYPE_FLOAT16] = {"float16", "DT_HALF", 2},
    [TYPE_RESOURCE] = {"resource", "DT_RESOURCE", 0},
    [TYPE_VARIANT] = {"variant", "DT_VARIANT", 0},
    [TYPE_UINT32] = {"uint32", "DT_UINT32", 4},
    [TYPE_UINT64] = {"uint64", "DT_UINT64", 8},
    [TYPE_INT4] = {"int4", "DT_INT4", 0},
    [TYPE_UINT4] = {"uint4", "DT_UINT4", 0},
};

static const listing_type graph_types[DTYPE_COUNT] = {
    [DTYPE_F32] = TYPE_FLOAT32, [DTYPE_F16] = TYPE_FLOAT16, [DTYPE_I8] = TYPE_INT8,
    [DTYPE_U8] = TYPE_UINT8,    [DTYPE_I32] = TYPE_INT32,   [DTYPE_I64] = TYPE_INT64,
    [DTYPE_BOOL] = TYPE_BOOL,   [DTYPE_F64] = TYPE_FLOAT64, [DTYPE_I16] = TYPE_INT16,
};

listing_type listing_type_from_number(int64_t number)
{
    if (number > REFERENCE_OFFSET)
        number -= REFERENCE_OFFSET;
    bool known = number > 0 && number < TYPE_COUNT && types[number].name;
    return known ? (listing_type)number : TYPE_UNKNOWN;
}

listing_type listing_type_from_dtype(dtype type)
{
    return graph_types[type];
}

bool listing_type_to_dtype(listing_type type, dtype *result)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (graph_types[i] == type) {
            *result = (dtype)i;
            return true;
        }
    }
    return false;
}

const char *listing_type_name(listing_type type)
{
    return types[listing_type_from_number(type)].name;
}

const char *listing_type_constant(listing_type type)
{
    return types[listing_type_from_number(type)].constant;
}

size_t listing_type_size(listing_type type)
{
    return types[listing_type_from_number(type)].size;
}

bool listing_type_is_float(listing_type type)
{
    return type == TYPE_FLOAT32 || type == TYPE_FLOAT64 || type == TYPE_FLOAT16 ||
           type == TYPE_BFLOAT16;
}

static double float_at(listing_type type, const void *at)
{
    if (type == TYPE_FLOAT32)
        return load_f32(at);
    if (type == TYPE_FLOAT64)
        return load_f64(at);
    if (type == TYPE_FLOAT16)
        return half_to_float(load_u16(at));
    uint32_t bits = (uint32_t)load_u16(at) << 16;
    return load_f32(&bits);
}

double listing_type_real(listing_type type, const void *at)
{
    if (type == TYPE_UINT64)
        return (double)load_u64(at);
    return listing_type_is_float(type) ? float_at(type, at)
                                       : (double)listing_type_integer(type, at);
}

int64_t listing_type_integer(listing_type type, const void *at)
{
    if (listing_type_is_float(type)) {
        double value = float_at(type, at);
        return fabs(value) < 0x1p63 ? (int64_t)value : 0;
    }
    switch (type) {
    case TYPE_BOOL:
    case TYPE_UINT8:
    case TYPE_QUINT8:
        return *(const uint8_t *)at;
    case TYPE_INT8:
    case TYPE_QINT8:
        return *(const int8_t *)at;
    case TYPE_INT16:
    case TYPE_QINT16:
        return (int16_t)load_u16(at);
    case TYPE_UINT16:
    case TYPE_QUINT16:
        return load_u16(at);
    case TYPE_INT32:
    case TYPE_QINT32:
        return (int32_t)load_u32(at);
    case TYPE_UINT32:
        return load_u32(at);
    case TYPE_INT64:
    case TYPE_UINT64:
        return (int64_t)load_u64(at);
    default:
        return 0;
    }
}
