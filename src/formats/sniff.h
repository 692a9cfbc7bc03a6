/* Tells what a file is from its content. */
#ifndef FORMATS_SNIFF_H
#define FORMATS_SNIFF_H

#include "formats/format.h"

/* Anything that is no model fails with CNN_ERROR_INVALID and a message that says what it is
 * instead (empty, a Git LFS pointer, HTML, a zip, an image...) and what to do. A
 * model that is cut short still counts as its format. */
bool sniff_bytes(bytes contents, model_format *format, cnn_error *error);

/* The same for a file, a folder or a checkpoint's prefix. Messages name the path. */
bool sniff_path(const char *path, model_format *format, cnn_error *error);

#endif
