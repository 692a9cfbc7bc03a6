/* Names all that an importer cannot run, each thing once. */
#ifndef FORMATS_MISSING_H
#define FORMATS_MISSING_H

#include "base/error.h"
#include "base/name_map.h"

#include <string.h>

/* Start from {0}, and end with name_map_free on `seen`. */
typedef struct missing_names {
    name_map seen;
    cnn_error list; /* its message has the names, with commas between */
} missing_names;

/* `name` is borrowed. */
static inline bool missing_add(missing_names *missing, const char *name, cnn_error *error)
{
    if (name_map_find(&missing->seen, name, strlen(name)) >= 0)
        return true;
    error_append(&missing->list, "%s%s", missing->seen.count > 0 ? ", " : "", name);
    return name_map_put(&missing->seen, name, 0, error);
}

/* Fails. `first` is the first node with one of the ops, and `image` is the tensor that holds the
 * decoded picture, if starting there would help; otherwise NULL. */
static inline bool missing_refuse_ops(const missing_names *ops, const char *first,
                                      const char *image, cnn_error *error)
{
    error_set(error, CNN_ERROR_UNSUPPORTED,
              "the model needs ops that cnn cannot run: %s (the first is node '%s'); ",
              ops->list.message, first);
    if (image)
        error_append(error, "to start after the image is read, give --input '%s'", image);
    else
        error_append(error, "--input and --output can cut them off");
    return false;
}

#endif
