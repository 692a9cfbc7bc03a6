/* Builds small graphs and runs them, for the tests of ops and passes. */
#ifndef TESTS_OPS_DRAFT_H
#define TESTS_OPS_DRAFT_H

#include "base/size.h"
#include "runtime/plan.h"
#include "tests/support/support.h"

enum {
    DRAFT_INPUTS = 8,
    DRAFT_THREADS = 3
};

typedef struct draft {
    graph *model;
    rng stream;
    /* What each input of the graph is fed. */
    shape shapes[DRAFT_INPUTS];
    const void *values[DRAFT_INPUTS];
} draft;

draft draft_start(uint64_t seed);
/* A copy with a graph of its own, for a pass to change. */
draft draft_copy(const draft *source);

/* From `low` up to and including `high`. */
int draft_pick(draft *work, int low, int high);

/* Without `data`, the values are random: floats from -1 to 1, or any bytes. */
int draft_input(draft *work, dtype type, shape form, const void *data);
int draft_constant(draft *work, dtype type, shape form, const void *data);
/* A float constant of random numbers in a range. */
int draft_uniform(draft *work, shape form, float low, float high);
#define INTEGERS(work, ...)                                                                        \
    draft_constant(work, DTYPE_I32, SHAPE(COUNT_OF(((int32_t[]){__VA_ARGS__}))),                   \
                   (int32_t[]){__VA_ARGS__})

int draft_node(draft *work, op_kind kind, attributes settings, const int *inputs, int count);
#define NODE_WITH(work, kind, settings, ...)                                                       \
    draft_node(work, kind, settings, (int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})))
#define NODE(work, kind, ...) NODE_WITH(work, kind, (attributes){0}, __VA_ARGS__)
#define WITH(...) ((attributes){__VA_ARGS__})

attributes draft_window(int size, int stride, padding_kind padding);

/* Gives a tensor a type and one scale, and returns it. */
int draft_quantise(draft *work, int index, dtype type, float scale, int32_t zero_point);
/* Makes a tensor an output of this name, and returns it. */
int draft_output(draft *work, int index, const char *name);

/* The size that a tensor will have, or 0 if its shape cannot be inferred. */
size_t draft_bytes(const draft *work, int index);

/* Computes one tensor. Its data lasts until the test ends, and is NULL if planning failed. */
tensor draft_try(const draft *work, int index, const char *backend, int threads);
/* The same on the best back end with several threads; it has to succeed. */
tensor draft_run(const draft *work, int index);

/* The tensor has this shape, and the numbers that follow. */
void assert_values(tensor actual, shape form, const double *expected, size_t count);
#define ASSERT_VALUES(actual, form, ...)                                                           \
    assert_values(actual, form, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

/* The number of nodes of a kind. */
int count_nodes(const graph *model, op_kind kind);

#endif
