/* File names and folders. */
#include "base/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return dot && dot != name ? dot : name + strlen(name);
}

char *path_join(region *memory, const char *folder, const char *name, cnn_error *error)
{
    return region_format(memory, error, "%s%s%s", folder, *path_name(folder) ? "/" : "", name);
}

char *path_beside(region *memory, const char *path, const char *name, cnn_error *error)
{
    return region_format(memory, error, "%.*s%s", (int)(path_name(path) - path), path, name);
}

char *path_with_extension(region *memory, const char *path, const char *extension, cnn_error *error)
{
    int stem = (int)(path_extension(path) - path);
    return region_format(memory, error, "%.*s%s", stem, path, extension);
}

char *path_in_cache(region *memory, const char *name, cnn_error *error)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache)
        return region_format(memory, error, "%s/cnn/%s", cache, name);
    if (home && *home)
        return region_format(memory, error, "%s/.cache/cnn/%s", home, name);
    error_set(error, CNN_ERROR_IO, "there is no cache folder; set HOME or XDG_CACHE_HOME");
    return NULL;
}

bool path_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_make_folder(const char *path, cnn_error *error)
{
    char *prefix = strdup(path);
    if (!prefix)
        return FAIL_MEMORY(error);
    int code = *path ? 0 : ENOENT;
    for (size_t end = 1; !code && path[end - 1]; end++) {
        if (path[end] && path[end] != '/')
            continue;
        prefix[end] = 0;
        if (mkdir(prefix, 0777) != 0)
            code = errno == EEXIST ? ENOTDIR : errno;
        if (path_is_folder(prefix))
            code = 0;
        prefix[end] = path[end];
    }
    free(prefix);
    return !code ||
           FAIL(error, CNN_ERROR_IO, "cannot make the folder %s: %s", path, strerror(code));
}
