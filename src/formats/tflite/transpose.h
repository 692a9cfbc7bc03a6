/* Turning weights between our layout and the file's. */
#ifndef FORMATS_TFLITE_TRANSPOSE_H
#define FORMATS_TFLITE_TRANSPOSE_H

#include <stddef.h>

/* From [rows, columns] to [columns, rows], for elements of `size` bytes at any alignment. */
void transpose_matrix(void *to, const void *from, size_t rows, size_t columns, size_t size);

#endif
