/* Reads a file that may or may not be gzipped. Messages name it. */
#ifndef DATASETS_GZIP_H
#define DATASETS_GZIP_H

#include "base/error.h"

#include <stddef.h>

typedef struct gzip_reader {
    struct gzFile_s *stream;
    const char *path;
} gzip_reader;

bool gzip_open(gzip_reader *reader, const char *path, cnn_error *error);
/* Exactly `size` bytes. */
bool gzip_read(const gzip_reader *reader, void *to, size_t size, cnn_error *error);
/* Verifies the checksum, and that nothing is left. */
bool gzip_expect_end(const gzip_reader *reader, cnn_error *error);
/* Harmless after gzip_open has failed. */
void gzip_close(gzip_reader *reader);

#endif
