/* The --size flag of the commands that build a net. */
#ifndef CLI_NETS_H
#define CLI_NETS_H

#include "graph/tensor.h"

/* "150x200", or "64" for a square. A failure is wrong usage. */
bool read_image_size(const shape *size, int *height, int *width, cnn_error *error);

#endif
