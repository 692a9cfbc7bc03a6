/* Reading whole files, and writing them so that a crash or a full disk never harms the old one.
 * Every message names the path. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/bytes.h"
#include "base/error.h"

#include <stdio.h>

typedef struct mapped_file {
    bytes contents;
    bool on_heap;  /* the contents are from malloc */
    bool in_block; /* they are from block_new; with neither, they are the file's own pages */
} mapped_file;

/* Gives a copy of the contents, aligned to 16 bytes at least, so that nothing that later happens to
 * the file matters. Only a file that is larger than 1 GiB, or than a quarter of the free memory, is
 * mapped instead, and must not be rewritten in place. An empty file is no error. */
bool file_map(const char *path, mapped_file *file, cnn_error *error);
/* Harmless on {0}. */
void file_unmap(mapped_file *file);

/* Reads up to `size` bytes from the start of a regular file, and returns how many; 0 on failure. */
size_t file_read_start(const char *path, void *start, size_t size);
/* Whether `mark` stands in the first 4,096 bytes of a regular file. */
bool file_has_mark(const char *path, const char *mark);

/* Opens a file that does not exist yet, or sets errno. It never takes the place of a standard
 * stream that is closed, so what the calling program prints cannot land in it. */
FILE *file_create(const char *path);

/* A file that is written under a temporary name, then synced and renamed into place. A link is
 * followed, and a device or pipe is written directly. */
typedef struct file_writer {
    FILE *stream;
    char *path, *temporary;
    int failure; /* the errno of the first write that failed */
} file_writer;

bool file_begin(file_writer *writer, const char *path, cnn_error *error);
/* A failure is reported by file_commit. */
void file_append(file_writer *writer, const void *data, size_t size);
/* Puts the contents on the disk, so that file_commit needs no more room. No more can be appended.
 */
bool file_sync(file_writer *writer, cnn_error *error);
/* file_begin, file_append and file_sync in one, for files that are committed together. */
bool file_stage(file_writer *writer, const char *path, const void *data, size_t size,
                cnn_error *error);
/* Ends the writer whether or not it succeeds. */
bool file_commit(file_writer *writer, cnn_error *error);
/* Removes the temporary file. Harmless on {0} and after file_commit. */
void file_abandon(file_writer *writer);

/* The three steps in one. */
bool file_write(const char *path, const void *data, size_t size, cnn_error *error);

/* Finds out, before long work, whether file_begin would succeed. Leaves nothing behind. */
bool file_check_writable(const char *path, cnn_error *error);

#endif
