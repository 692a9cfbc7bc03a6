/* zlib's file functions, with our errors. */
#include "datasets/gzip.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

enum {
    BUFFER_SIZE = 1 << 17
};

bool gzip_open(gzip_reader *reader, const char *path, cnn_error *error)
{
    errno = ENOMEM; /* zlib sets none when it runs out */
    *reader = (gzip_reader){gzopen(path, "rbe"), path};
    if (!reader->stream)
        return FAIL(error, CNN_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    gzbuffer(reader->stream, BUFFER_SIZE);
    return true;
}

static bool explain(const gzip_reader *reader, cnn_error *error)
{
    int code, system_code = errno;
    gzerror(reader->stream, &code);
    if (code == Z_MEM_ERROR)
        return FAIL_MEMORY(error);
    if (code == Z_ERRNO)
        return FAIL(error, CNN_ERROR_IO, "cannot read %s: %s", reader->path, strerror(system_code));
    const char *state = code == Z_DATA_ERROR                          ? "damaged"
                        : code == Z_OK && gztell(reader->stream) == 0 ? "empty"
                                                                      : "cut short";
    return FAIL(error, CNN_ERROR_INVALID, "%s: the file is %s; get a new copy", reader->path,
                state);
}

bool gzip_read(const gzip_reader *reader, void *to, size_t size, cnn_error *error)
{
    return gzfread(to, 1, size, reader->stream) == size || explain(reader, error);
}

bool gzip_expect_end(const gzip_reader *reader, cnn_error *error)
{
    char extra;
    if (gzread(reader->stream, &extra, 1) > 0)
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s: the file is damaged: it is longer than its header says", reader->path);
    int code;
    gzerror(reader->stream, &code);
    return code == Z_OK || explain(reader, error);
}

void gzip_close(gzip_reader *reader)
{
    if (reader->stream)
        gzclose(reader->stream);
    reader->stream = NULL;
}
