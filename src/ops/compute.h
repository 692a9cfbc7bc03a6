/* What a computation runs on. */
#ifndef OPS_COMPUTE_H
#define OPS_COMPUTE_H

#include "base/error.h"

#include <stddef.h>

typedef enum conv_choice {
    CONV_AUTO, /* by the cost model */
    CONV_IM2COL,
    CONV_WINOGRAD, /* wherever it applies */
    CONV_DIRECT,   /* the first-layer kernel, wherever it applies */
} conv_choice;

typedef struct compute {
    const struct kernel_table *kernels;
    const char *backend; /* the name of the one in use, never "auto" */
    int threads;
    conv_choice convolution;
    size_t cache_bytes; /* a core's share of the second level; 0 if unknown */
} compute;

/* The size that blocks of work are cut to. */
size_t compute_cache_floats(const compute *target);

/* `backend` is a value of --backend and `convolution` one of --conv (auto, im2col, winograd,
 * direct); NULL means "auto". `threads` goes through pool_default_threads. */
bool compute_select(compute *result, const char *backend, const char *convolution, int threads,
                    cnn_error *error);

#endif
