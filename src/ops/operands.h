/* Checks and readings of inputs that the shape rules share. */
#ifndef OPS_OPERANDS_H
#define OPS_OPERANDS_H

#include "ops/op.h"

#include <math.h>

static inline bool dtype_is_real(dtype type)
{
    return type == DTYPE_F32 || type == DTYPE_F16 || type == DTYPE_F64;
}

static inline bool is_quantised(const tensor *item)
{
    return item->quantisation.count > 0 && !dtype_is_real(item->type);
}

/* A list of integers that decides a shape. Padding amounts, two for each axis, are the longest. */
typedef struct integer_list {
    int count;
    int64_t values[2 * MAX_RANK];
} integer_list;

/* Reads an input that must be known when planning. `role` names it in messages. */
bool operand_integers(const tensor *item, const char *role, integer_list *list, cnn_error *error);

/* Counts a negative axis from the end, and checks the range. */
bool operand_axis(int64_t given, int rank, int *axis, cnn_error *error);

/* Marks the axes that `item` lists. */
bool operand_axes(const tensor *item, int rank, bool chosen[MAX_RANK], cnn_error *error);

/* Adds an axis of `length` where `given` says, and tells where that is from the front. */
bool shape_insert_axis(shape *form, int64_t given, int64_t length, int *axis, cnn_error *error);

/* Refuses inputs whose types differ from the first one's. */
bool operands_share_type(const op_site *site, cnn_error *error);

/* For an op that only moves elements: the output has the input's type, and its quantisation unless
 * it states its own. */
bool output_inherits(const tensor *input, tensor *output, cnn_error *error);

/* Checks the shapes of a dense node, whatever its types are, and sets the output's shape. */
bool output_dense_shape(const op_site *site, tensor *output, cnn_error *error);

/* Reads the result type that the node's attributes name; it must be int32 or int64. */
bool output_index_type(const op_site *site, tensor *output, cnn_error *error);

/* Sets an element of an integer or bool array, keeping the low bits as C and TensorFlow do. */
void element_set_wrapped(dtype type, void *data, size_t index, int64_t value);

/* Sets `count` elements of `size` bytes to the one at `value`. */
void elements_fill(void *data, size_t count, const void *value, size_t size);

/* Zeroed state for a plan, or NULL. */
static inline void *plan_state(op_plan *result, size_t size, region *memory, cnn_error *error)
{
    return result->state = region_new(memory, 1, size, error);
}

/* Adds room for an array to the plan's scratch memory, on a cache line, and tells where it is. */
bool plan_scratch(op_plan *result, uint64_t count, size_t size, size_t *offset, cnn_error *error);

#endif
