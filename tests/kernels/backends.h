/* The back ends that tests go through. */
#ifndef TESTS_KERNELS_BACKENDS_H
#define TESTS_KERNELS_BACKENDS_H

#include "kernels/kernels.h"

/* Back end `index` modulo the number that this machine can run. The first is the reference; on
 * x86-64 one is AVX-512 through SIMDe, if that was found. */
const kernel_table *test_backend(size_t index);
size_t test_backend_count(void);

#endif
