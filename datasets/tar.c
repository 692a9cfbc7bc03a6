/* A tar archive is a header block for each member, then its contents padded to whole blocks. */
#include "datasets/tar.h"

#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "datasets/gzip.h"

#include <stdlib.h>

enum {
    BLOCK_SIZE = 512,
    NAME_SIZE = 100,
    SIZE_OFFSET = 124, /* in octal */
    SIZE_SIZE = 12,
    TYPE_OFFSET = 156,
};

static bool unpack_member(const gzip_reader *in, char header[BLOCK_SIZE], const char *folder,
                          cnn_error *error)
{
    header[NAME_SIZE] = header[SIZE_OFFSET + SIZE_SIZE] = 0;
    const char *name = path_name(header);
    bool plain = (header[TYPE_OFFSET] == '0' || !header[TYPE_OFFSET]) && *name && *name != '.';
    region memory = {0};
    file_writer writer = {0};
    const char *path = path_join(&memory, folder, name, error);
    bool ok = path && (!plain || file_begin(&writer, path, error));
    for (uint64_t left = strtoull(header + SIZE_OFFSET, NULL, 8); ok && left;) {
        char block[BLOCK_SIZE];
        size_t size = (size_t)MIN(left, sizeof block);
        ok = gzip_read(in, block, sizeof block, error);
        if (ok && plain)
            file_append(&writer, block, size);
        left -= size;
    }
    ok = ok && (!plain || file_commit(&writer, error));
    file_abandon(&writer);
    region_free(&memory);
    return ok;
}

bool tar_unpack_flat(const char *archive, const char *folder, cnn_error *error)
{
    gzip_reader in;
    char header[BLOCK_SIZE];
    bool ok = gzip_open(&in, archive, error) && gzip_read(&in, header, sizeof header, error);
    while (ok && header[0])
        ok = unpack_member(&in, header, folder, error) &&
             gzip_read(&in, header, sizeof header, error);
    gzip_close(&in);
    return ok;
}
