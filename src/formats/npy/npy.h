/* NumPy's .npy arrays. Messages name the path. */
#ifndef FORMATS_NPY_NPY_H
#define FORMATS_NPY_NPY_H

#include "base/bytes.h"
#include "base/memory.h"
#include "graph/tensor.h"

/* Sets the type, shape and data, which is row-major and little-endian, in `memory`. */
bool npy_read(const char *path, tensor *array, region *memory, cnn_error *error);
bool npy_parse(bytes contents, tensor *array, region *memory, cnn_error *error);

/* Writes the type, shape and data. */
bool npy_write(const char *path, const tensor *array, cnn_error *error);

#endif
