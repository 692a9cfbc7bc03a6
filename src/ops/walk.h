/* Visits the elements of a row-major array in runs, together with the matching elements of two
 * strided operands. Broadcasting, reducing, transposing, slicing and padding are all such walks. */
#ifndef OPS_WALK_H
#define OPS_WALK_H

#include "base/pool.h"
#include "graph/tensor.h"

enum {
    WALK_OPERANDS = 2,
    /* Enough element-wise work to be worth handing to another thread. */
    TASK_ELEMENTS = 16384
};

/* Strides and starts are in elements. A stride that runs backwards has wrapped around. */
typedef struct walk {
    int rank;
    size_t dims[MAX_RANK];
    size_t strides[WALK_OPERANDS][MAX_RANK];
    size_t starts[WALK_OPERANDS];
} walk;

/* `count` neighbours from `index` on. Operand k has them at offsets[k], steps[k] apart. */
typedef struct walk_run {
    size_t index, count;
    size_t offsets[WALK_OPERANDS], steps[WALK_OPERANDS];
} walk_run;

typedef void walk_visitor(const void *job, const walk_run *run);

/* A walk over `form` in which the operands stand still. */
walk walk_over(const shape *form);
/* Makes the operand a row-major array of shape `form`, broadcast as in NumPy. */
void walk_broadcast(walk *path, int operand, const shape *form);
/* The row-major strides of a shape. */
void walk_strides(const shape *form, size_t strides[MAX_RANK]);

/* Visits every element once: in order if `workers` is NULL. */
void walk_visit(const walk *path, pool *workers, walk_visitor *visit, const void *job);
/* The same for a plain array, which both operands follow. */
void walk_flat(size_t count, pool *workers, walk_visitor *visit, const void *job);

/* Copy elements of `size` bytes from operand 0 to the row-major array, and the other way. */
void walk_gather(const walk *path, pool *workers, const void *from, void *to, size_t size);
void walk_scatter(const walk *path, pool *workers, const void *from, void *to, size_t size);

#endif
