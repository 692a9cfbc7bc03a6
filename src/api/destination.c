/* What a path to export to means. */
#include "api/destination.h"

#include "base/path.h"

#include <sys/stat.h>

bool destination_format(const char *path, model_format *format)
{
    if (!*path_name(path)) {
        *format = FORMAT_SAVED_MODEL;
        return true;
    }
    if (!format_from_extension(path, format) || *format > FORMAT_SAVED_MODEL)
        return false;
    /* A file called saved_model.pb is not a folder. */
    if (*format == FORMAT_SAVED_MODEL)
        *format = FORMAT_GRAPH_DEF;
    return true;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A SavedModel goes by the name of its folder or of the file in it. */
static const char *model_file(region *memory, const char *path, cnn_error *error)
{
    return path_is_folder(path) ? path_join(memory, path, "saved_model.pb", error) : path;
}

bool destination_check(const char *source, const char *path, cnn_error *error)
{
    region memory = {0};
    const char *from = model_file(&memory, source, error), *to = model_file(&memory, path, error);
    bool ok =
        from && to &&
        ((!same_file(source, path) && !same_file(from, to)) ||
         FAIL(error, CNN_ERROR_ARGUMENT, "%s is the model itself; write to another name", path));
    region_free(&memory);
    return ok;
}
