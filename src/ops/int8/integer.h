/* The ops that compute on int8 and uint8 tensors, and what they share. Their results are the same
 * on every CPU and for any number of threads. */
#ifndef OPS_INT8_INTEGER_H
#define OPS_INT8_INTEGER_H

#include "kernels/int8/int8.h"
#include "ops/op.h"

enum {
    BYTE_VALUES = 256
};

extern const op op_int8_convolution; /* depthwise and dense too */
extern const op op_int8_pool, op_int8_mean;
extern const op op_int8_arithmetic; /* add, subtract and multiply */
extern const op op_int8_lookup;     /* any function of one element */
extern const op op_int8_concat, op_int8_softmax, op_int8_quantise;

/* The integer op for the site, or NULL if its inputs or its kind have none. */
const op *integer_op(const op_site *site);

/* Whether the tensor is int8 or uint8 with one scale. */
bool is_quantised_bytes(const tensor *item);

/* Refuses an output that is not like that. */
bool output_is_bytes(const tensor *output, cnn_error *error);
/* The same, after giving an output that has no quantisation that of the first input. */
bool output_defaults_to_input(const op_site *site, tensor *output, cnn_error *error);

static inline double scale_of(const tensor *item)
{
    return item->quantisation.scales[0];
}

int8_coding coding_of(const tensor *item);
/* That of the site's output, within the limits of any fused clamp. */
int8_coding output_coding(const op_site *site);

/* A ratio of scales as a float. It is capped where every result but 0 saturates anyway. */
float capped_ratio(double ratio);

/* How the product of two tensors becomes `output`'s bytes. */
int8_scaling scaling_of(const tensor *a, const tensor *b, const tensor *output);

/* For an addition or subtraction: the ratios of the inputs' scales to the output's, in fixed point.
 */
int8_sum integer_sum_of(const op_site *site, const int8_scaling *state);

/* What each byte of one tensor becomes in another. */
typedef struct byte_table {
    uint8_t bytes[BYTE_VALUES];
    bool is_identity;
} byte_table;

/* `function` is a node with a function of one element, or NULL to keep the real number. */
void byte_table_fill(byte_table *table, const tensor *from, const node *function, const tensor *to);
/* `y` may be `x`. */
void byte_table_apply(const byte_table *table, const int8_kernels *kernels, const uint8_t *x,
                      uint8_t *y, size_t count);

#endif
