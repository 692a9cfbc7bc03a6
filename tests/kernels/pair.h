/* Runs a fast kernel and the plain one on copies of the same data. */
#ifndef TESTS_KERNELS_PAIR_H
#define TESTS_KERNELS_PAIR_H

#include "kernels/kernels.h"
#include "tests/support/support.h"

/* Draws sizes and data from `stream`, calls the kernel, and returns what it wrote. */
typedef struct outcome {
    const float *values;
    size_t count;
} outcome;
typedef outcome kernel_trial(const kernel_table *kernels, rng *stream);

void check_trial(kernel_trial *trial, int index);

static inline size_t pick(rng *stream, size_t low, size_t high)
{
    return low + rng_below(stream, (uint32_t)(high - low + 1));
}

void add_winograd_tests(TCase *cases);

#endif
