/* Reading whole files, and atomic writing. */
#include "base/file.h"

#include "base/buffer.h"
#include "base/machine.h"
#include "base/path.h"
#include "base/size.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SMALLEST_BLOCK = 1 << 16,
    ALWAYS_COPIED = 1 << 25, /* without asking how much memory is free */
    LARGEST_COPIED = 1 << 30,
    CHANGED = -1, /* beside the values of errno */
    LARGEST_STREAM = 1 << 29
};

static bool cannot(const char *verb, const char *path, int code, cnn_error *error)
{
    return FAIL(error, code == ENOMEM ? CNN_ERROR_MEMORY : CNN_ERROR_IO, "cannot %s %s: %s", verb,
                path, code == CHANGED ? "it changed while it was being read" : strerror(code));
}

/* Returns 0 or an errno. */
static int read_stream(int descriptor, mapped_file *file)
{
    buffer contents = {0};
    int code = 0;
    for (ssize_t got = 1; got != 0 && !code;) {
        uint8_t piece[1 << 14];
        got = read(descriptor, piece, sizeof piece);
        if (got >= 0)
            buffer_append(&contents, piece, (size_t)got);
        else if (errno != EINTR)
            code = errno;
        if (contents.failed || contents.size > LARGEST_STREAM)
            code = contents.failed ? ENOMEM : EFBIG;
    }
    if (code)
        buffer_free(&contents);
    /* Spare room would be wasted, and would hide an overrun from a sanitizer. */
    uint8_t *exact = contents.size ? realloc(contents.data, contents.size) : NULL;
    *file = (mapped_file){{exact ? exact : contents.data, contents.size}, true};
    return code;
}

/* Half of one version and half of the next could pass for a whole file. */
static int read_block(int descriptor, const struct stat *before, mapped_file *file)
{
    cnn_error ignored;
    size_t size = (size_t)before->st_size;
    uint8_t *block = block_new(size, &ignored);
    int code = block ? 0 : ENOMEM;
    for (size_t done = 0; done < size && !code;) {
        ssize_t got = read(descriptor, block + done, size - done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            code = got == 0 ? CHANGED : errno;
    }
    struct stat after;
    if (!code && fstat(descriptor, &after) == 0 &&
        (after.st_size != before->st_size || system_modified(&after) != system_modified(before)))
        code = CHANGED;
    if (code)
        block_free(block);
    else
        *file = (mapped_file){{block, size}, .in_block = true};
    return code;
}

static int map_or_read(int descriptor, mapped_file *file)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode) || status.st_size < SMALLEST_BLOCK)
        return read_stream(descriptor, file);
    if ((uint64_t)status.st_size > SIZE_MAX / 2)
        return EFBIG;
    if (status.st_size <= ALWAYS_COPIED ||
        (uint64_t)status.st_size <= MIN(LARGEST_COPIED, machine_available_memory() / 4))
        return read_block(descriptor, &status, file);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return errno;
    file->contents = (bytes){data, (size_t)status.st_size};
    return 0;
}

bool file_map(const char *path, mapped_file *file, cnn_error *error)
{
    *file = (mapped_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot("read", path, errno, error);
    int code = map_or_read(descriptor, file);
    close(descriptor);
    return !code || cannot("read", path, code, error);
}

void file_unmap(mapped_file *file)
{
    if (file->on_heap)
        free((void *)file->contents.data);
    else if (file->in_block)
        block_free((void *)file->contents.data);
    else if (file->contents.data)
        munmap((void *)file->contents.data, file->contents.size);
    *file = (mapped_file){0};
}

size_t file_read_start(const char *path, void *start, size_t size)
{
    int descriptor = path_is_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    ssize_t got = read(descriptor, start, size);
    close(descriptor);
    return got > 0 ? (size_t)got : 0;
}

bool file_has_mark(const char *path, const char *mark)
{
    char start[4096];
    return memmem(start, file_read_start(path, start, sizeof start), mark, strlen(mark)) != NULL;
}

FILE *file_create(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return NULL;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    FILE *stream = moved < 0 ? NULL : fdopen(moved, "wb");
    int code = errno;
    close(descriptor);
    if (!stream && moved >= 0)
        close(moved);
    if (!stream)
        unlink(path);
    errno = code;
    return stream;
}

/* Opens a new file beside the target. Returns 0 or an errno. */
static int open_temporary(file_writer *writer, const struct stat *previous)
{
    int folder = (int)(path_name(writer->path) - writer->path);
    size_t size = (size_t)folder + 64;
    char *name = malloc(size);
    if (!name)
        return ENOMEM;
    for (unsigned attempt = 0; !writer->stream; attempt++) {
        snprintf(name, size, "%.*s.cnn-%ld-%u.tmp", folder, writer->path, (long)getpid(), attempt);
        writer->stream = file_create(name);
        if (!writer->stream && errno != EEXIST) {
            int code = errno;
            free(name);
            return code;
        }
    }
    writer->temporary = name;
    if (previous)
        fchmod(fileno(writer->stream), previous->st_mode & 0777);
    return 0;
}

static int open_writer(file_writer *writer, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || !*path_name(path)))
        return errno;
    if (exists && access(path, W_OK) != 0)
        return errno;
    bool regular = exists && S_ISREG(status.st_mode);
    writer->path = regular ? realpath(path, NULL) : strdup(path);
    if (!writer->path)
        return errno;
    if (regular || !exists)
        return open_temporary(writer, regular ? &status : NULL);
    writer->stream = fopen(path, "wbe");
    return writer->stream ? 0 : errno;
}

bool file_begin(file_writer *writer, const char *path, cnn_error *error)
{
    *writer = (file_writer){0};
    int code = open_writer(writer, path);
    if (!code)
        return true;
    file_abandon(writer);
    if (code == ENOENT)
        return FAIL(error, CNN_ERROR_IO, "cannot write %s: its folder does not exist", path);
    return cannot("write", path, code, error);
}

void file_append(file_writer *writer, const void *data, size_t size)
{
    if (!writer->failure && size && fwrite(data, 1, size, writer->stream) != size)
        writer->failure = errno ? errno : EIO;
}

bool file_sync(file_writer *writer, cnn_error *error)
{
    if (writer->stream) {
        if (!writer->failure && fflush(writer->stream) != 0)
            writer->failure = errno;
        if (!writer->failure && writer->temporary && fsync(fileno(writer->stream)) != 0 &&
            errno != EINVAL)
            writer->failure = errno;
        if (fclose(writer->stream) != 0 && !writer->failure)
            writer->failure = errno;
        writer->stream = NULL;
    }
    return !writer->failure || cannot("write", writer->path, writer->failure, error);
}

bool file_commit(file_writer *writer, cnn_error *error)
{
    bool ok = file_sync(writer, error) &&
              (!writer->temporary || rename(writer->temporary, writer->path) == 0 ||
               cannot("write", writer->path, errno, error));
    if (ok) {
        free(writer->temporary);
        writer->temporary = NULL;
    }
    file_abandon(writer);
    return ok;
}

void file_abandon(file_writer *writer)
{
    if (writer->stream)
        fclose(writer->stream);
    if (writer->temporary)
        unlink(writer->temporary);
    free(writer->temporary);
    free(writer->path);
    *writer = (file_writer){0};
}

bool file_stage(file_writer *writer, const char *path, const void *data, size_t size,
                cnn_error *error)
{
    if (!file_begin(writer, path, error))
        return false;
    file_append(writer, data, size);
    return file_sync(writer, error);
}

bool file_write(const char *path, const void *data, size_t size, cnn_error *error)
{
    file_writer writer;
    if (!file_begin(&writer, path, error))
        return false;
    file_append(&writer, data, size);
    return file_commit(&writer, error);
}

bool file_check_writable(const char *path, cnn_error *error)
{
    file_writer writer;
    if (!file_begin(&writer, path, error))
        return false;
    file_abandon(&writer);
    return true;
}
