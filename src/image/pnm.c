/* Decodes PBM, PGM and PPM, plain or binary, at any depth. */
#include "image/codecs.h"

#include "base/size.h"

#include <ctype.h>

/* Past white space and comments. */
static void skip_space(cursor *in)
{
    for (bool comment = false; in->rest.size; cursor_u8(in)) {
        uint8_t next = in->rest.data[0];
        comment = next == '#' || (comment && next != '\n' && next != '\r');
        if (!comment && !isspace(next))
            break;
    }
}

static uint32_t read_number(cursor *in, int most_digits)
{
    skip_space(in);
    uint32_t value = 0;
    int digits = 0;
    for (; digits < most_digits && in->rest.size && isdigit(in->rest.data[0]); digits++)
        value = value * 10 + (uint32_t)(cursor_u8(in) - '0');
    in->failed |= digits == 0;
    return value;
}

enum {
    LONGEST_NUMBER = 9
};

/* In a bitmap, 1 is black. */
static void read_bitmap(cursor *in, bool plain, const image *picture)
{
    uint8_t *to = picture->pixels, byte = 0;
    for (int y = 0; y < picture->height && !in->failed; y++) {
        for (int x = 0; x < picture->width; x++) {
            if (!plain && x % 8 == 0)
                byte = cursor_u8(in);
            bool black = plain ? read_number(in, 1) != 0 : (byte << x % 8) & 0x80;
            *to++ = black ? 0 : UINT8_MAX;
        }
    }
}

static void read_samples(cursor *in, bool plain, uint32_t white, const image *picture)
{
    size_t count = image_bytes(picture);
    for (size_t i = 0; i < count && !in->failed; i++) {
        uint32_t value = plain ? read_number(in, LONGEST_NUMBER) : cursor_u8(in);
        if (!plain && white > UINT8_MAX)
            value = value << 8 | cursor_u8(in);
        uint32_t full = white > UINT8_MAX ? UINT16_MAX : UINT8_MAX;
        uint16_t scaled = (uint16_t)((MIN(value, white) * full + white / 2) / white);
        if (white > UINT8_MAX)
            memcpy(picture->pixels + i * sizeof scaled, &scaled, sizeof scaled);
        else
            picture->pixels[i] = (uint8_t)scaled;
    }
}

bool decode_pnm(bytes data, decoding *result, cnn_error *error)
{
    /* P1 to P3 are bitmap, gray and colour as text; P4 to P6 are the same in binary. */
    int variant = data.data[1] - '1';
    bool plain = variant < 3, bitmap = variant % 3 == 0, colour = variant % 3 == 2;
    cursor in = {data, false};
    cursor_take(&in, 2);
    uint32_t width = read_number(&in, LONGEST_NUMBER), height = read_number(&in, LONGEST_NUMBER);
    uint32_t white = bitmap ? 1 : read_number(&in, LONGEST_NUMBER);
    if (!isspace(cursor_u8(&in)) || white < 1 || white > UINT16_MAX)
        return FAIL(error, CNN_ERROR_INVALID, "the PNM file's header is damaged");
    result->is_deep = white > UINT8_MAX;
    int channels = colour ? 3 : 1;
    if (!image_check_stated_size(data, height, width, error) ||
        !image_new(&result->picture, (int)height, (int)width, channels << result->is_deep, error))
        return false;
    result->picture.channels = channels;
    if (bitmap)
        read_bitmap(&in, plain, &result->picture);
    else
        read_samples(&in, plain, white, &result->picture);
    return !in.failed || FAIL_CUT_SHORT(error, "PNM");
}
