/* The operations of a graph, and their attributes. Semantics are TensorFlow's unless stated. */
#ifndef GRAPH_NODE_H
#define GRAPH_NODE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum op_kind {
#define OP(NAME, name) OP_##NAME,
#include "graph/op_list.h"
#undef OP
    OP_COUNT
} op_kind;

static inline bool op_convolves(op_kind kind)
{
    return kind == OP_CONV || kind == OP_DEPTHWISE;
}

/* Whether it only gives its input another shape, or none. */
static inline bool op_only_reshapes(op_kind kind)
{
    return kind == OP_RESHAPE || kind == OP_SQUEEZE || kind == OP_EXPAND_DIMS ||
           kind == OP_IDENTITY;
}

typedef enum padding_kind {
    PADDING_VALID,
    PADDING_SAME, /* the odd cell goes to the bottom and right */
    PADDING_EXPLICIT,
} padding_kind;

/* Each pair is vertical, then horizontal. */
typedef struct window {
    int32_t size[2]; /* pools only: a convolution takes it from its filter */
    int32_t stride[2];
    int32_t dilation[2];         /* convolutions only */
    int32_t padding;             /* a padding_kind */
    int32_t before[2], after[2]; /* PADDING_EXPLICIT only */
} window;

typedef struct attributes {
    window window;
    int32_t axis, keep_dims, radius;
    int32_t type; /* a dtype */
    int32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask;
    float alpha, beta, bias;
    int32_t align_corners, half_pixel_centers;
} attributes;

/* Whether one of a strided slice's masks applies to this entry. */
static inline bool mask_has(int32_t mask, int entry)
{
    return ((uint32_t)mask >> entry) & 1;
}

/* A node has one output, and goes by that tensor's name. */
typedef struct node {
    op_kind op;
    int input_count;
    int *inputs; /* tensor indices */
    int output;
    attributes attributes;
} node;

#endif
