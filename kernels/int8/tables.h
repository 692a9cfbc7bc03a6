/* The integer kernels of each instruction set. */
#ifndef KERNELS_INT8_TABLES_H
#define KERNELS_INT8_TABLES_H

#include "kernels/int8/int8.h"

/* The vector kernels leave the ends of arrays to the plain ones. */
extern const int8_kernels int8_reference, int8_avx2, int8_neon, int8_neon_dot;

/* The largest of the channels from `first` on. */
void int8_window_max_from(const int8_window *area, size_t first, uint8_t *y);

#endif
