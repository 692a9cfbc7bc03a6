/* The functions that fill a kernel table, for dispatch.c. */
#ifndef KERNELS_FILL_H
#define KERNELS_FILL_H

#include "kernels/kernels.h"

void reference_fill_matrix(kernel_table *table);
void reference_fill_elementwise(kernel_table *table);
void reference_fill_channels(kernel_table *table);
void reference_fill_convolution(kernel_table *table);
void reference_fill_winograd(kernel_table *table);

/* Call these only on a CPU that has the instructions. */
void avx2_fill(kernel_table *table);
void avx512_fill(kernel_table *table);
void neon_fill(kernel_table *table);

/* Replaces the matrix product. False if the library cannot be loaded. */
bool openblas_fill(kernel_table *table);
const char *openblas_core(void);

#endif
