/* CRC-32C, the checksum of our own files and of TensorFlow's. */
#ifndef BASE_CHECKSUM_H
#define BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start, over more data. */
uint32_t crc32c(uint32_t crc, const void *data, size_t size);

/* The same without the CPU's CRC instruction. */
uint32_t crc32c_portable(uint32_t crc, const void *data, size_t size);

/* The form in which TensorFlow stores a CRC. */
static inline uint32_t crc32c_mask(uint32_t crc)
{
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8U;
}

#endif
