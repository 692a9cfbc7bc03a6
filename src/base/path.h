/* File names and folders. Results that are new text live in the given region. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/memory.h"

/* What follows the last slash. */
const char *path_name(const char *path);
/* The name's last dot and what follows it, or the "" at the end of the path. */
const char *path_extension(const char *path);

char *path_join(region *memory, const char *folder, const char *name, cnn_error *error);
/* `name` in the folder that holds `path`. */
char *path_beside(region *memory, const char *path, const char *name, cnn_error *error);
/* `path` with `extension`, which includes the dot, in place of its own. */
char *path_with_extension(region *memory, const char *path, const char *extension,
                          cnn_error *error);
/* `name` in the user's cache folder: $XDG_CACHE_HOME/cnn or ~/.cache/cnn. Makes nothing. */
char *path_in_cache(region *memory, const char *name, cnn_error *error);

/* These follow links. */
bool path_is_file(const char *path);
bool path_is_folder(const char *path);

/* Makes the folder and its parents, unless they exist. */
bool path_make_folder(const char *path, cnn_error *error);

#endif
