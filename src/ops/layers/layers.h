/* The float32 ops that networks spend their time in. */
#ifndef OPS_LAYERS_LAYERS_H
#define OPS_LAYERS_LAYERS_H

#include "ops/op.h"

extern const op op_conv, op_depthwise, op_dense, op_max_pool, op_average_pool, op_batch_norm,
    op_dropout, op_softmax, op_standardise;

#endif
