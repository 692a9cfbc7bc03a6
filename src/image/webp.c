/* Decodes WebP with libwebp, if the build has it. Of an animation, the first frame. */
#include "image/codecs.h"

#ifdef CNN_HAVE_WEBP
#include <webp/decode.h>

enum {
    RIFF_HEADER_SIZE = 12,
    FRAME_HEADER_SIZE = 16
};

/* The contents of the first chunk of this type; empty if there is none. */
static bytes find_chunk(bytes data, const char *wanted)
{
    cursor in = {data, false};
    cursor_take(&in, RIFF_HEADER_SIZE);
    for (;;) {
        const uint8_t *type = cursor_take(&in, 4);
        uint32_t size = cursor_u32(&in);
        const uint8_t *body = cursor_take(&in, size);
        if (!type || !body)
            return (bytes){0};
        if (memcmp(type, wanted, 4) == 0)
            return (bytes){body, size};
        cursor_take(&in, size & 1);
    }
}

bool decode_webp(bytes data, decoding *result, cnn_error *error)
{
    result->exif = find_chunk(data, "EXIF");
    bytes frame = find_chunk(data, "ANMF");
    if (frame.size > FRAME_HEADER_SIZE)
        data = (bytes){frame.data + FRAME_HEADER_SIZE, frame.size - FRAME_HEADER_SIZE};
    int width, height;
    image *picture = &result->picture;
    if (WebPGetInfo(data.data, data.size, &width, &height)) {
        if (!image_check_stated_size(data, height, width, error) ||
            !image_new(picture, height, width, 4, error))
            return false;
        if (WebPDecodeRGBAInto(data.data, data.size, picture->pixels, image_bytes(picture),
                               4 * width))
            return true;
    }
    return FAIL(error, CNN_ERROR_INVALID, "the WebP file is damaged or cut short");
}
#else
bool decode_webp(bytes data, decoding *result, cnn_error *error)
{
    (void)data;
    return FAIL_NOT_BUILT(error, result->format, "libwebp", "libwebp-dev");
}
#endif
