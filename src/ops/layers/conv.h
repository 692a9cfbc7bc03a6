/* What a convolution algorithm provides. */
#ifndef OPS_LAYERS_CONV_H
#define OPS_LAYERS_CONV_H

#include "ops/layers/batch_norm.h"
#include "ops/layers/geometry.h"
#include "ops/layers/layer.h"

/* What the cost model found for one algorithm. */
typedef struct conv_estimate {
    double cycles; /* of one core, over all passes; INFINITY where the algorithm does not apply */
    /* The arrangement that Winograd's cycles hold for. */
    winograd_form form;
    size_t block, slices, grain;
    bool rounded; /* its products take bfloat16 operands */
    bool staged;  /* see ops/layers/winograd.h */
} conv_estimate;

typedef struct conv_algorithm {
    conv_choice choice;
    bool pools; /* it can take on FUSE_POOL */
    conv_estimate (*estimate)(const op_site *site, const geometry *sizes);
    /* Returns the algorithm's own state, and sets the plan's name and scratch size. */
    void *(*prepare)(const op_site *site, const geometry *sizes, const conv_estimate *chosen,
                     op_plan *result, region *memory, cnn_error *error);
    void (*forward)(const op_call *call);
    void (*backward)(const op_call *call);
    bool swishes;          /* its forward pass applies FUSE_SWISH; else a pass of its own does */
    bool adds_in_training; /* its backward pass takes on FUSE_ADD, with layer_unfuse_gradient */
} conv_algorithm;

extern const conv_algorithm conv_im2col, conv_winograd, conv_direct, conv_half, conv_gemv;

/* The whole batch's result, as the kernels want it in the forward or the backward pass. */
conv_result conv_result_of(const op_call *call, const geometry *sizes, bool backward);

/* The products that a step makes: the output, and in training one or two gradients. */
static inline double conv_passes(const op_site *site)
{
    return 1 + site->training + (site->training && site->needs_input_gradient);
}

/* The cycles of rows x depth x columns multiply-adds, at two vectors a cycle. */
double conv_product_cycles(const kernel_table *kernels, double rows, double depth, size_t columns);

/* The filter, if it is known now and will not change; else NULL. */
static inline const float *conv_constant_filter(const op_site *site)
{
    return site->training ? NULL : site->inputs[1]->data;
}

#endif
