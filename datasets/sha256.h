/* SHA-256, the checksum that model hubs publish. */
#ifndef DATASETS_SHA256_H
#define DATASETS_SHA256_H

#include "base/bytes.h"

enum {
    SHA256_TEXT_SIZE = 65
};

/* In lower-case hexadecimal. */
void sha256_text(bytes data, char text[SHA256_TEXT_SIZE]);

#endif
