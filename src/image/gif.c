/* Checks that a GIF file's first frame is whole, which stb_image does not, and has it decoded. */
#include "image/codecs.h"

enum {
    HEADER_SIZE = 13,
    FRAME_HEADER_SIZE = 9,
    EXTENSION = '!',
    FRAME = ',',
};

static void skip_palette(cursor *in, uint8_t flags)
{
    if (flags & 0x80)
        cursor_take(in, 3U << ((flags & 7) + 1));
}

/* Extensions and frames alike are one byte, then blocks up to an empty one. */
static void skip_blocks(cursor *in)
{
    cursor_u8(in);
    for (uint8_t size = cursor_u8(in); size; size = cursor_u8(in))
        cursor_take(in, size);
}

bool decode_gif(bytes data, decoding *result, cnn_error *error)
{
    cursor in = {data, false};
    const uint8_t *header = cursor_take(&in, HEADER_SIZE);
    if (!header)
        return FAIL_CUT_SHORT(error, "GIF");
    if (!image_check_stated_size(data, load_u16(header + 8), load_u16(header + 6), error))
        return false;
    skip_palette(&in, header[10]);
    uint8_t kind = cursor_u8(&in);
    for (; kind == EXTENSION; kind = cursor_u8(&in))
        skip_blocks(&in);
    if (kind == FRAME) {
        cursor_take(&in, FRAME_HEADER_SIZE - 1);
        skip_palette(&in, cursor_u8(&in));
        skip_blocks(&in);
    }
    if (in.failed)
        return FAIL_CUT_SHORT(error, "GIF");
    return decode_with_stb(data, &result->picture, error);
}
