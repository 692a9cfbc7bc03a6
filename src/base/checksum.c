/* CRC-32C. Loading a model checks every weight, so the speed of this bounds start-up time. */
#include "base/checksum.h"

#include "base/bytes.h"

static uint32_t shift_byte(uint32_t crc)
{
    for (int bit = 0; bit < 8; bit++)
        crc = (crc >> 1) ^ (0x82f63b78U & -(crc & 1));
    return crc;
}

uint32_t crc32c_portable(uint32_t crc, const void *data, size_t size)
{
    const uint8_t *next = data;
    crc = ~crc;
    if (size >= 1024) {
        /* table[k][b] is the effect of byte b when k more bytes follow it. Building it costs as
         * much as 1 KB of bitwise work, and spares the library a global. */
        uint32_t table[8][256];
        for (uint32_t byte = 0; byte < 256; byte++)
            table[0][byte] = shift_byte(byte);
        for (int k = 1; k < 8; k++)
            for (int byte = 0; byte < 256; byte++)
                table[k][byte] = (table[k - 1][byte] >> 8) ^ table[0][table[k - 1][byte] & 255];
        for (; size >= 8; size -= 8, next += 8) {
            uint64_t word = load_u64(next) ^ crc;
            crc = 0;
#pragma GCC unroll 8
            for (int k = 0; k < 8; k++)
                crc ^= table[7 - k][(word >> (8 * k)) & 255];
        }
    }
    for (; size; size--)
        crc = shift_byte(crc ^ *next++);
    return ~crc;
}

#ifdef __x86_64__
#include <nmmintrin.h>

__attribute__((target("sse4.2"))) static uint32_t crc32c_sse42(uint32_t crc, const uint8_t *next,
                                                               size_t size)
{
    uint64_t state = ~crc;
    for (; size >= 8; size -= 8, next += 8)
        state = _mm_crc32_u64(state, load_u64(next));
    return crc32c_portable(~(uint32_t)state, next, size);
}
#endif

uint32_t crc32c(uint32_t crc, const void *data, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return crc32c_sse42(crc, data, size);
#endif
    return crc32c_portable(crc, data, size);
}
