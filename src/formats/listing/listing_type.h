/* The element types that a listing can hold: all of TensorFlow's, under TensorFlow's numbers. */
#ifndef LISTING_LISTING_TYPE_H
#define LISTING_LISTING_TYPE_H

#include "graph/tensor.h"

typedef enum listing_type {
    TYPE_UNKNOWN,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_INT32,
    TYPE_UINT8,
    TYPE_INT16,
    TYPE_INT8,
    TYPE_STRING,
    TYPE_COMPLEX64,
    TYPE_INT64,
    TYPE_BOOL,
    TYPE_QINT8,
    TYPE_QUINT8,
    TYPE_QINT32,
    TYPE_BFLOAT16,
    TYPE_QINT16,
    TYPE_QUINT16,
    TYPE_UINT16,
    TYPE_COMPLEX128,
    TYPE_FLOAT16,
    TYPE_RESOURCE,
    TYPE_VARIANT,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_INT4 = 29,
    TYPE_UINT4,
    TYPE_COUNT
} listing_type;

/* The type for a value of TensorFlow's DataType; a reference type gives what it refers to. */
listing_type listing_type_from_number(int64_t number);
listing_type listing_type_from_dtype(dtype type);
/* False if our graph has no such type. */
bool listing_type_to_dtype(listing_type type, dtype *result);

/* "float32", "uint8", "unknown". */
const char *listing_type_name(listing_type type);
/* "DT_FLOAT", as in TensorFlow's error messages. */
const char *listing_type_constant(listing_type type);
/* Bytes an element; 0 where that is not a fixed whole number, as for strings and int4. */
size_t listing_type_size(listing_type type);
bool listing_type_is_float(listing_type type);

/* The element at `at`, which need not be aligned. 0 for types that are not real numbers. */
double listing_type_real(listing_type type, const void *at);
int64_t listing_type_integer(listing_type type, const void *at);

#endif
