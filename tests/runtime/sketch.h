/* Builds small graphs with random weights for the runtime's tests. */
#ifndef TESTS_RUNTIME_SKETCH_H
#define TESTS_RUNTIME_SKETCH_H

#include "runtime/plan.h"
#include "tests/support/support.h"

enum {
    SKETCH_BATCH = 3,
    SKETCH_CLASSES = 4,
    SKETCH_THREADS = 3
};

typedef struct sketch {
    graph *model;
    rng stream;
    feed input;
    int logits;
    bool unfusable; /* an identity follows every node */
    bool smooth;    /* no ReLU or max-pool, whose kinks spoil finite differences */
} sketch;

/* A graph with only its input, whose batch is open. */
sketch sketch_start(uint64_t seed, int height, int width, int channels);

int sketch_weights(sketch *draft, shape form, float scale);
int sketch_node(sketch *draft, op_kind kind, const int *inputs, int count, attributes settings);
int sketch_unary(sketch *draft, op_kind kind, int x);
int sketch_conv(sketch *draft, int x, int size, int in, int out);
int sketch_norm(sketch *draft, int x, int channels);
int sketch_pool(sketch *draft, op_kind kind, int x, padding_kind padding);
int sketch_global_pool(sketch *draft, int x);
int sketch_dense(sketch *draft, int x, int in, int out, float scale);
/* Ends the graph with global pooling and a dense layer. */
void sketch_finish(sketch *draft, int x, int channels);

/* A net with branches, residuals, views and dropout. The seed alone decides what it computes. */
sketch sketch_random(uint64_t seed, bool smooth, bool unfusable);

/* The batch that belongs to a step. */
void sketch_fill(const sketch *draft, uint64_t step, float *batch);

/* The best back end, for up to SKETCH_THREADS threads however few cores there are. */
compute sketch_compute(void);

#endif
