/* What type and shape inference knows of TensorFlow's ops. Private to this folder.
 *
 * Rules compute with doubles, where NAN is "not known", so that ignorance spreads through the
 * arithmetic by itself and no size from a file can overflow. */
#ifndef LISTING_OP_TABLE_H
#define LISTING_OP_TABLE_H

#include "formats/listing/listing.h"

#include <math.h>

enum {
    MAX_TRACKED = 32
};

/* The elements of a small tensor, such as a shape or a list of axes. */
typedef struct tracked {
    int count; /* UNKNOWN if nothing is known of them */
    /* TensorFlow could fold it into a constant. Otherwise it is a shape with gaps, which
     * TensorFlow slices, joins and reshapes to, but does no arithmetic on. */
    bool whole;
    double items[MAX_TRACKED];
} tracked;

typedef struct infer_site {
    const listing *list;
    const listing_node *node;
    int port;
    const tracked *const *values; /* for each tensor, or NULL */
} infer_site;

typedef shape shape_rule(const infer_site *site);
/* Called with the shape of output 0 once that is known to be small. */
typedef tracked value_rule(const infer_site *site, const shape *result);

typedef struct op_rule {
    const char *ops; /* names, separated by spaces */
    /* A word for each output: a type, or the attribute that holds it. "a=int32" gives a default,
     * without which it is the type of input 0; "T*N" is as many outputs as attribute N says. */
    const char *types;
    shape_rule *shape;
    value_rule *value;
} op_rule;

/* Each ends with an entry of NULLs. */
extern const op_rule layer_rules[], array_rules[];

#define UNKNOWN_SHAPE ((shape){.rank = UNKNOWN})

/* A negative `input` counts from the last. What is missing is unknown. */
shape input_shape(const infer_site *site, int input);
tracked input_value(const infer_site *site, int input);
/* The elements of a constant input; count is UNKNOWN unless it is whole. */
tracked input_constant(const infer_site *site, int input);
/* The only element of a constant input, or NAN. */
double input_scalar(const infer_site *site, int input);
/* The shape that the elements of an input spell out. */
shape input_as_shape(const infer_site *site, int input);

/* A dimension, or NAN; a negative axis counts from the last. */
double extent(shape form, int axis);
double extent_product(shape form);
/* `axis` from 0 to rank - 1, or UNKNOWN. */
int axis_within(double axis, int rank);
/* Sets a dimension, if there is such an axis. */
void set_extent(shape *form, int axis, double size);
shape with_axis(shape form, int axis, double size);
shape without_axis(shape form, int axis);
/* Unknown dimensions. */
shape of_rank(double rank);
/* All that either of two views of one shape knows. */
shape merged(shape a, shape b);
shape joined(shape a, shape b);

/* The rules that several tables use. */
shape_rule same_shape, scalar_shape, strided_slice_shape, slice_shape;
value_rule fold_copy, fold_cast, fold_shape, fold_size, fold_rank, fold_pack, fold_concat,
    fold_arithmetic, fold_product, fold_range, fold_fill, fold_gather, fold_strided_slice,
    fold_slice;

#endif
