/* Element types, shapes and tensors. */
#ifndef GRAPH_TENSOR_H
#define GRAPH_TENSOR_H

#include "base/error.h"
#include "base/units.h"

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_RANK = 8,
    UNKNOWN = -1,
    NO_TENSOR = -1,
    NO_NODE = -1,
};

/* No tensor has more elements, so an index into one fits an int. */
#define MAX_ELEMENTS INT32_MAX

/* The numbers are stored in .cnn files: append only. */
typedef enum dtype {
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_I8,
    DTYPE_U8,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_BOOL,
    DTYPE_F64,
    DTYPE_I16,
    DTYPE_COUNT
} dtype;

/* The rank, or any dimension, may be UNKNOWN. Images are NHWC. */
typedef struct shape {
    int rank;
    int64_t dims[MAX_RANK];
} shape;

#define SHAPE(...)                                                                                 \
    ((shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* real = scale * (stored - zero point). `count` is 0 for none, 1 for the whole tensor, or the
 * length of dimension `axis`; of a depthwise filter, it may be the product of the last two. */
typedef struct quantisation {
    int count, axis;
    const float *scales;
    const int32_t *zero_points;
} quantisation;

typedef struct tensor {
    const char *name;
    dtype type;
    shape shape;
    quantisation quantisation;
    /* Set for a constant, row-major and aligned for its type. It may lie in a read-only file, so
     * replace it rather than write to it. */
    const void *data;
} tensor;

size_t dtype_size(dtype type);
/* NumPy's names: "float32", "uint8", "bool". */
const char *dtype_name(dtype type);

/* Element `index` of an array of any type. Stores truncate and saturate; NaN becomes 0. */
double element_real(dtype type, const void *data, size_t index);
int64_t element_integer(dtype type, const void *data, size_t index);
void element_set_real(dtype type, void *data, size_t index, double value);

bool shape_is_known(const shape *form);
bool shape_equal(const shape *a, const shape *b);
/* Whether `actual` agrees with all that `pattern` knows. */
bool shape_fits(const shape *pattern, const shape *actual);
/* Refuses a shape that is not known, or has more than MAX_ELEMENTS. */
bool shape_check(const shape *form, cnn_error *error);
/* These three need a shape that has passed shape_check. */
size_t shape_elements(const shape *form);
/* The product of dimensions `begin` up to `end`. */
size_t shape_product(const shape *form, int begin, int end);
size_t tensor_bytes(const tensor *item);

/* The product of the first `count` dimensions of any shape; an UNKNOWN one counts as 1. */
double shape_volume(const shape *form, int count);

/* For messages: shape_format(&form).text is "[?, 28, 28, 1]". */
shape_text shape_format(const shape *form);

#endif
