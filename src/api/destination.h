/* What a path to export to means, the same for `cnn export` and cnn_export. */
#ifndef API_DESTINATION_H
#define API_DESTINATION_H

#include "formats/sniff.h"

/* The format that the name asks for: by its extension, or a SavedModel if it ends in a slash. False
 * if it names none that we write. */
bool destination_format(const char *path, model_format *format);

/* Refuses a `path` that would replace the model that was read from `source`, by whatever name. */
bool destination_check(const char *source, const char *path, cnn_error *error);

#endif
