/* How MD5 and SHA-256 end a message. */
#ifndef DATASETS_DIGEST_H
#define DATASETS_DIGEST_H

#include "base/bytes.h"

enum {
    DIGEST_BLOCK = 64
};

/* What follows the data's last whole block, a one bit, zeros, and the length in bits: one block or
 * two. */
typedef struct digest_tail {
    uint8_t data[2 * DIGEST_BLOCK];
    size_t size;
} digest_tail;

static inline digest_tail digest_tail_of(bytes data, bool big_endian)
{
    uint64_t bits = (uint64_t)data.size * 8;
    size_t rest = data.size % DIGEST_BLOCK;
    digest_tail tail = {.size =
                            rest < DIGEST_BLOCK - sizeof bits ? DIGEST_BLOCK : 2 * DIGEST_BLOCK};
    if (rest)
        memcpy(tail.data, data.data + data.size - rest, rest);
    tail.data[rest] = 0x80;
    if (big_endian)
        bits = __builtin_bswap64(bits);
    memcpy(tail.data + tail.size - sizeof bits, &bits, sizeof bits);
    return tail;
}

#endif
