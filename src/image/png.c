/* Checks a PNG file's chunks, which stb_image takes on trust, and has it decoded. */
#include "image/codecs.h"

enum {
    SIGNATURE_SIZE = 8,
    HEADER_SIZE = 13
};

static void fill_crc_table(uint32_t table[256])
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320U : 0);
        table[byte] = crc;
    }
}

static uint32_t chunk_crc(const uint32_t table[256], const uint8_t *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = (crc >> 8) ^ table[(crc ^ data[i]) & 0xff];
    return ~crc;
}

bool decode_png(bytes data, decoding *result, cnn_error *error)
{
    uint32_t table[256];
    fill_crc_table(table);
    cursor in = {data, false};
    cursor_take(&in, SIGNATURE_SIZE);
    for (;;) {
        uint32_t size = __builtin_bswap32(cursor_u32(&in));
        const uint8_t *type = cursor_take(&in, 4), *body = cursor_take(&in, size);
        uint32_t crc = __builtin_bswap32(cursor_u32(&in));
        if (!type || !body || in.failed)
            return FAIL_CUT_SHORT(error, "PNG");
        if (memcmp(type, "IEND", 4) == 0)
            return result->is_deep ? decode_deep_with_stb(data, result, error)
                                   : decode_with_stb(data, &result->picture, error);
        bool critical = !(type[0] & 0x20);
        if (critical && chunk_crc(table, type, (size_t)size + 4) != crc)
            return FAIL(error, CNN_ERROR_INVALID, "the PNG file is damaged: a checksum is wrong");
        if (memcmp(type, "IHDR", 4) == 0 && size == HEADER_SIZE) {
            if (!image_check_stated_size(data, load_big_u32(body + 4), load_big_u32(body), error))
                return false;
            result->is_deep = body[8] == 16;
        }
        if (memcmp(type, "eXIf", 4) == 0)
            result->exif = (bytes){body, size};
    }
}
