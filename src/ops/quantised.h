/* Between quantised elements and the real numbers that they stand for. */
#ifndef OPS_QUANTISED_H
#define OPS_QUANTISED_H

#include "base/pool.h"
#include "graph/tensor.h"

/* For a tensor with one scale: the stored value nearest to `real`, within the type's range. Halves
 * round to even, and NaN counts as 0. */
int32_t quantised_value(const tensor *item, double real);
/* And the real number that a stored value stands for. */
double quantised_real(const tensor *item, int32_t level);

/* Converts `data`, which has the type, shape and any quantisation of `item`, to floats. */
void tensor_to_floats(const tensor *item, const void *data, float *values, pool *workers);
/* The reverse, for a quantised tensor with one scale. */
void tensor_from_floats(const tensor *item, const float *values, void *data, pool *workers);

/* Refuses an output that is not an integer of at most 16 bits with one scale. */
bool output_is_quantised(const tensor *output, cnn_error *error);

#endif
