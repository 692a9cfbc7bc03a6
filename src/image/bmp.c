/* Decodes BMP: palettes, run lengths and bit fields. */
#include "image/codecs.h"

#include "base/size.h"

#include <stdlib.h>

enum {
    FILE_HEADER_SIZE = 14,
    OS2_HEADER_SIZE = 12,
    WINDOWS_HEADER_SIZE = 40,
    HEADER_WITH_ALPHA_SIZE = 56,
};

enum {
    UNCOMPRESSED,
    RUNS_8,
    RUNS_4,
    BIT_FIELDS
};

/* What follows a zero count in run-length data; more is the length of a literal run. */
enum {
    END_OF_LINE,
    END_OF_PICTURE,
    MOVE
};

typedef struct bmp {
    int64_t width, height; /* a negative height means that the top row comes first */
    uint32_t bits, compression;
    uint32_t masks[4]; /* red, green, blue, alpha */
    uint8_t palette[256][3];
    cursor pixels;
} bmp;

static void read_masks(cursor *in, uint32_t header_size, bmp *file)
{
    static const uint32_t masks_16[4] = {0x7c00, 0x3e0, 0x1f},
                          masks_24[4] = {0xff0000, 0xff00, 0xff};
    memcpy(file->masks, file->bits == 16 ? masks_16 : masks_24, sizeof file->masks);
    if (file->compression == BIT_FIELDS)
        for (int c = 0; c < (header_size >= HEADER_WITH_ALPHA_SIZE ? 4 : 3); c++)
            file->masks[c] = cursor_u32(in);
}

/* Entries are blue, green, red and, except for OS/2, a spare byte. */
static void read_palette(bytes data, size_t begin, size_t end, size_t entry_size, bmp *file)
{
    for (size_t i = 0; i < COUNT_OF(file->palette) && begin + (i + 1) * entry_size <= end; i++)
        for (size_t c = 0; c < 3; c++)
            file->palette[i][c] = data.data[begin + i * entry_size + 2 - c];
}

static bool is_supported(const bmp *file)
{
    uint32_t bits = file->bits;
    switch (file->compression) {
    case UNCOMPRESSED:
        return bits == 24 || (bits <= 32 && __builtin_popcount(bits) == 1);
    case RUNS_8:
        return bits == 8;
    case RUNS_4:
        return bits == 4;
    case BIT_FIELDS:
        return bits == 16 || bits == 24 || bits == 32;
    default:
        return false;
    }
}

static bool read_header(bytes data, bmp *file, cnn_error *error)
{
    cursor in = {data, false};
    cursor_take(&in, FILE_HEADER_SIZE - 4);
    uint32_t pixel_offset = cursor_u32(&in), header_size = cursor_u32(&in);
    bool os2 = header_size == OS2_HEADER_SIZE;
    const uint8_t *fields = cursor_take(&in, (os2 ? OS2_HEADER_SIZE : WINDOWS_HEADER_SIZE) - 4);
    if (!fields)
        return FAIL_CUT_SHORT(error, "BMP");
    file->width = os2 ? load_u16(fields) : (int32_t)load_u32(fields);
    file->height = os2 ? load_u16(fields + 2) : (int32_t)load_u32(fields + 4);
    file->bits = load_u16(fields + (os2 ? 6 : 10));
    file->compression = os2 ? UNCOMPRESSED : load_u32(fields + 12);
    if (!is_supported(file) || (!os2 && header_size < WINDOWS_HEADER_SIZE))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "BMP with a %u-byte header, %u bits and compression %u is not supported; "
                    "convert it to PNG",
                    header_size, file->bits, file->compression);
    read_masks(&in, header_size, file);
    file->pixels = (cursor){data, in.failed};
    if (!cursor_take(&file->pixels, pixel_offset))
        return FAIL_CUT_SHORT(error, "BMP");
    if (pixel_offset < FILE_HEADER_SIZE + header_size)
        return FAIL(error, CNN_ERROR_INVALID, "the BMP file's header is damaged");
    read_palette(data, FILE_HEADER_SIZE + header_size, pixel_offset, os2 ? 3 : 4, file);
    return image_check_stated_size(data, llabs(file->height), file->width, error);
}

static uint8_t *stored_row(const bmp *file, const image *picture, int row)
{
    return image_at(picture, file->height < 0 ? row : picture->height - 1 - row, 0);
}

/* The first pixel is in the high bits. */
static unsigned packed_index(const uint8_t *from, size_t x, uint32_t bits)
{
    return (from[x * bits / 8] >> (8 - bits - x * bits % 8)) & ((1U << bits) - 1);
}

static uint8_t field(uint32_t pixel, uint32_t mask)
{
    return mask ? (uint8_t)((uint64_t)(pixel & mask) * UINT8_MAX / mask) : 0;
}

static void read_rows(bmp *file, const image *picture)
{
    size_t width = (size_t)picture->width, pixel_size = file->bits / 8;
    size_t row_size = divide_up(width * file->bits, 8), padding = round_up(row_size, 4) - row_size;
    for (int row = 0; row < picture->height; row++) {
        cursor_take(&file->pixels, row ? padding : 0);
        const uint8_t *from = cursor_take(&file->pixels, row_size);
        if (!from)
            return;
        uint8_t *to = stored_row(file, picture, row);
        for (size_t x = 0; x < width; x++, to += picture->channels) {
            if (file->bits <= 8) {
                memcpy(to, file->palette[packed_index(from, x, file->bits)], 3);
                continue;
            }
            uint32_t pixel = 0;
            memcpy(&pixel, from + x * pixel_size, pixel_size);
            for (int c = 0; c < picture->channels; c++)
                to[c] = field(pixel, file->masks[c]);
        }
    }
}

static void read_runs(bmp *file, const image *picture)
{
    cursor *in = &file->pixels;
    size_t width = (size_t)picture->width, x = 0;
    for (int row = 0; row < picture->height && !in->failed;) {
        uint8_t count = cursor_u8(in), value = cursor_u8(in);
        if (count || value > MOVE) {
            size_t length = count ? count : value, period = count ? 8 / file->bits : length;
            const uint8_t *from =
                count ? &value : cursor_take(in, round_up(divide_up(length * file->bits, 8), 2));
            for (size_t i = 0; from && i < length && x < width; i++, x++)
                memcpy(stored_row(file, picture, row) + 3 * x,
                       file->palette[packed_index(from, i % period, file->bits)], 3);
        } else if (value == END_OF_LINE) {
            x = 0;
            row++;
        } else if (value == MOVE) {
            x += cursor_u8(in);
            row += cursor_u8(in);
        } else {
            return;
        }
    }
}

bool decode_bmp(bytes data, decoding *result, cnn_error *error)
{
    bmp file = {0};
    image *picture = &result->picture;
    if (!read_header(data, &file, error) ||
        !image_new(picture, (int)llabs(file.height), (int)file.width, file.masks[3] ? 4 : 3, error))
        return false;
    if (file.compression == RUNS_8 || file.compression == RUNS_4) {
        /* Pixels that the runs pass over have the first colour. */
        for (size_t i = 0; i < image_area(picture); i++)
            memcpy(picture->pixels + 3 * i, file.palette[0], 3);
        read_runs(&file, picture);
    } else {
        read_rows(&file, picture);
    }
    return !file.pixels.failed || FAIL_CUT_SHORT(error, "BMP");
}
