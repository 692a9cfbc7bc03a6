/* Runs one float op by itself on random data, for its tests and for the kernel benchmark. */
#ifndef TESTS_SUPPORT_RIG_H
#define TESTS_SUPPORT_RIG_H

#include "ops/op.h"

enum {
    RIG_INPUTS = 6
};

typedef struct rig_request {
    op_kind op;
    attributes attributes;
    shape shapes[RIG_INPUTS];
    int input_count; /* without the residual of FUSE_ADD, which the rig adds */
    unsigned fused;  /* what the op does not offer is dropped */
    limits clamp;
    bool valid_pool; /* the fused pool drops an odd row or column */
    bool training, needs_input_gradient;
    compute compute;
    uint64_t seed;
} rig_request;

/* Inputs are from -1 to 1, and constant unless `training`. Memory that the op should set before it
 * reads starts as NaN. The rig points into itself, so it must not move. */
typedef struct rig {
    region memory;
    const op *kind;
    node node;
    tensor tensors[RIG_INPUTS], output;
    const tensor *tensor_list[RIG_INPUTS];
    shape unpooled;
    op_site site;
    op_plan plan;
    op_call call;
    float *inputs[RIG_INPUTS], *gradients[RIG_INPUTS];
    float *output_gradient; /* random; the op gets a copy, which it may overwrite */
    size_t output_count;
} rig;

/* Call rig_free even after a failure. */
bool rig_start(rig *bench, const rig_request *request, cnn_error *error);
void rig_free(rig *bench);

const float *rig_forward(rig *bench);
void rig_backward(rig *bench);

#endif
