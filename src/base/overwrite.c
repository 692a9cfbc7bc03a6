/* Decides which files a job may replace. */
#include "base/overwrite.h"

#include "base/path.h"
#include "base/size.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The absolute path, free of links, of the folder that holds `path`. */
static bool find_parent(const char *path, char parent[PATH_MAX])
{
    char typed[PATH_MAX];
    int length = snprintf(typed, sizeof typed, "%.*s.", (int)(path_name(path) - path), path);
    return length < PATH_MAX && realpath(typed, parent);
}

bool overwrite_same_file(const char *first, const char *second)
{
    struct stat a, b;
    /* A device or a pipe holds nothing that could be lost. */
    if (stat(first, &a) == 0 && stat(second, &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino &&
               (S_ISREG(a.st_mode) || S_ISDIR(a.st_mode));
    char parents[2][PATH_MAX];
    return strcmp(path_name(first), path_name(second)) == 0 && find_parent(first, parents[0]) &&
           find_parent(second, parents[1]) && strcmp(parents[0], parents[1]) == 0;
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == 0);
}

/* Both the name and, if it is a link, the file behind it count. */
static bool lies_near(const char *path, const char *input)
{
    char folder[PATH_MAX], place[PATH_MAX];
    if (path_is_folder(input) ? !realpath(input, folder) : !find_parent(input, folder))
        return false;
    return (find_parent(path, place) && is_within(place, folder)) ||
           (realpath(path, place) && is_within(place, folder));
}

bool overwrite_check(const output_file *output, const input_file *inputs, size_t input_count,
                     cnn_error *error)
{
    const char *path = output->path;
    FOR_EACH (const input_file, input, inputs, input_count)
        if (input->path && overwrite_same_file(path, input->path))
            return FAIL(error, CNN_ERROR_ARGUMENT, "%s is %s; write to another name", path,
                        input->role);
    struct stat status;
    if (output->is_ours || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0)
        return true;
    if (!output->is_typed)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s would be replaced, and cnn did not write it; move it away, or choose "
                    "another --out",
                    path);
    FOR_EACH (const input_file, input, inputs, input_count)
        if (!output->has_usual_extension && input->path && lies_near(path, input->path))
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "%s is another kind of file, and may belong to %s; remove it, or write to "
                        "another name",
                        path, input->path);
    return true;
}
