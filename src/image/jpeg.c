/* Looks through a JPEG file's segments, refuses what cannot be decoded, and picks the decoder. */
#include "image/codecs.h"

#include "base/buffer.h"

enum {
    FRAME_BASELINE = 0xc0,
    FRAME_PROGRESSIVE = 0xc2,
    HUFFMAN_TABLES = 0xc4,
    FRAME_ARITHMETIC = 0xc9,
    FRAME_ARITHMETIC_PROGRESSIVE = 0xca,
    ARITHMETIC_TABLES = 0xcc,
    FRAME_LAST = 0xcf,
    RESTART_FIRST = 0xd0,
    START_OF_IMAGE = 0xd8,
    END_OF_IMAGE = 0xd9,
    START_OF_SCAN = 0xda,
    APP_EXIF = 0xe1,
    APP_ADOBE = 0xee,
};

enum {
    FRAME_HEADER_SIZE = 6, /* precision, height (2 bytes), width (2), components; then 3 for each */
    LONGEST_CODE = 16,
    MOST_CODES = 256,
    MAX_SCANS = 256, /* each is a pass over the whole picture; encoders write about 10 */
};

typedef struct jpeg_outline {
    int frame_marker, scans;
    bytes frame, exif;
    bool has_adobe, has_end, has_bad_table;
} jpeg_outline;

/* Passes over coded data and stray bytes to a marker that means something here; 0 at the end. */
static int next_marker(cursor *in)
{
    while (!in->failed && in->rest.size) {
        const uint8_t *found = memchr(in->rest.data, 0xff, in->rest.size);
        if (!found)
            break;
        cursor_take(in, (size_t)(found - in->rest.data) + 1);
        int marker = in->rest.size ? in->rest.data[0] : 0;
        bool bare = marker >= RESTART_FIRST && marker <= START_OF_IMAGE;
        if (marker >= FRAME_BASELINE && marker != 0xff && !bare)
            return cursor_u8(in);
    }
    return 0;
}

/* Each table is a byte, the number of codes of each length, and a value for each code. stb_image
 * trusts the numbers. */
static bool are_valid_tables(bytes segment)
{
    for (cursor in = {segment, false}; in.rest.size;) {
        unsigned codes = 0;
        cursor_u8(&in);
        for (int length = 1; length <= LONGEST_CODE; length++)
            codes += cursor_u8(&in);
        if (codes > MOST_CODES || !cursor_take(&in, codes))
            return false;
    }
    return true;
}

static jpeg_outline read_outline(bytes data)
{
    jpeg_outline outline = {0};
    cursor in = {data, false};
    int marker = next_marker(&in);
    for (; marker && marker != END_OF_IMAGE; marker = next_marker(&in)) {
        const uint8_t *length = cursor_take(&in, 2);
        size_t size = length && load_big_u16(length) > 2 ? load_big_u16(length) - 2U : 0;
        bytes segment = {cursor_take(&in, size), size};
        if (!segment.data)
            break;
        outline.scans += marker == START_OF_SCAN;
        outline.has_bad_table |= marker == HUFFMAN_TABLES && !are_valid_tables(segment);
        outline.has_adobe |= marker == APP_ADOBE;
        if (marker == APP_EXIF && !outline.exif.data && bytes_match(segment, 0, "Exif"))
            outline.exif = segment;
        bool is_frame =
            marker <= FRAME_LAST && marker != HUFFMAN_TABLES && marker != ARITHMETIC_TABLES;
        if (is_frame && !outline.frame.data && size >= FRAME_HEADER_SIZE) {
            outline.frame_marker = marker;
            outline.frame = segment;
        }
    }
    outline.has_end = marker == END_OF_IMAGE;
    return outline;
}

static bool refuse(const char *feature, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_UNSUPPORTED,
                "%s JPEG is not supported; convert it, for example with ImageMagick: "
                "mogrify -format png FILE...",
                feature);
}

static bool check_outline(bytes data, const jpeg_outline *outline, cnn_error *error)
{
    const uint8_t *frame = outline->frame.data;
    if (!frame || !outline->scans || outline->has_bad_table)
        return FAIL(error, CNN_ERROR_INVALID, "the JPEG file is damaged or cut short");
    int marker = outline->frame_marker, precision = frame[0], components = frame[5];
    if (marker > FRAME_PROGRESSIVE && marker != FRAME_ARITHMETIC &&
        marker != FRAME_ARITHMETIC_PROGRESSIVE)
        return refuse("lossless or hierarchical", error);
    if (precision == 12)
        return refuse("12-bit", error);
    if (components == 2 || components > 4)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the JPEG file has %d channels", components);
    if (outline->scans > MAX_SCANS)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the JPEG file has more than %d scans",
                    MAX_SCANS);
    return image_check_stated_size(data, load_big_u16(frame + 1), load_big_u16(frame + 3), error);
}

#ifndef CNN_HAVE_JPEG
/* The Huffman tables of the standard's annex K, which Motion JPEG frames leave out. */
static const uint8_t standard_tables[] = {
    0xff, 0xc4, 0x01, 0xa2, 0x00, 0x00, 0x01, 0x05, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x00, 0x00,
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08, 0x09, 0x0a,
    0x0b, 0x10, 0x00, 0x02, 0x01, 0x03, 0x03, 0x02, 0x04, 0x03, 0x05, 0x05, 0x04, 0x04, 0x00, 0x00,
    0x01, 0x7d, 0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05, 0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51,
    0x61, 0x07, 0x22, 0x71, 0x14, 0x32, 0x81, 0x91, 0xa1, 0x08, 0x23, 0x42, 0xb1, 0xc1, 0x15, 0x52,
    0xd1, 0xf0, 0x24, 0x33, 0x62, 0x72, 0x82, 0x09, 0x0a, 0x16, 0x17, 0x18, 0x19, 0x1a, 0x25, 0x26,
    0x27, 0x28, 0x29, 0x2a, 0x34, 0x35, 0x36, 0x37, 0x38, 0x39, 0x3a, 0x43, 0x44, 0x45, 0x46, 0x47,
    0x48, 0x49, 0x4a, 0x53, 0x54, 0x55, 0x56, 0x57, 0x58, 0x59, 0x5a, 0x63, 0x64, 0x65, 0x66, 0x67,
    0x68, 0x69, 0x6a, 0x73, 0x74, 0x75, 0x76, 0x77, 0x78, 0x79, 0x7a, 0x83, 0x84, 0x85, 0x86, 0x87,
    0x88, 0x89, 0x8a, 0x92, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98, 0x99, 0x9a, 0xa2, 0xa3, 0xa4, 0xa5,
    0xa6, 0xa7, 0xa8, 0xa9, 0xaa, 0xb2, 0xb3, 0xb4, 0xb5, 0xb6, 0xb7, 0xb8, 0xb9, 0xba, 0xc2, 0xc3,
    0xc4, 0xc5, 0xc6, 0xc7, 0xc8, 0xc9, 0xca, 0xd2, 0xd3, 0xd4, 0xd5, 0xd6, 0xd7, 0xd8, 0xd9, 0xda,
    0xe1, 0xe2, 0xe3, 0xe4, 0xe5, 0xe6, 0xe7, 0xe8, 0xe9, 0xea, 0xf1, 0xf2, 0xf3, 0xf4, 0xf5, 0xf6,
    0xf7, 0xf8, 0xf9, 0xfa, 0x01, 0x00, 0x03, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01,
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08, 0x09, 0x0a,
    0x0b, 0x11, 0x00, 0x02, 0x01, 0x02, 0x04, 0x04, 0x03, 0x04, 0x07, 0x05, 0x04, 0x04, 0x00, 0x01,
    0x02, 0x77, 0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05, 0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07,
    0x61, 0x71, 0x13, 0x22, 0x32, 0x81, 0x08, 0x14, 0x42, 0x91, 0xa1, 0xb1, 0xc1, 0x09, 0x23, 0x33,
    0x52, 0xf0, 0x15, 0x62, 0x72, 0xd1, 0x0a, 0x16, 0x24, 0x34, 0xe1, 0x25, 0xf1, 0x17, 0x18, 0x19,
    0x1a, 0x26, 0x27, 0x28, 0x29, 0x2a, 0x35, 0x36, 0x37, 0x38, 0x39, 0x3a, 0x43, 0x44, 0x45, 0x46,
    0x47, 0x48, 0x49, 0x4a, 0x53, 0x54, 0x55, 0x56, 0x57, 0x58, 0x59, 0x5a, 0x63, 0x64, 0x65, 0x66,
    0x67, 0x68, 0x69, 0x6a, 0x73, 0x74, 0x75, 0x76, 0x77, 0x78, 0x79, 0x7a, 0x82, 0x83, 0x84, 0x85,
    0x86, 0x87, 0x88, 0x89, 0x8a, 0x92, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98, 0x99, 0x9a, 0xa2, 0xa3,
    0xa4, 0xa5, 0xa6, 0xa7, 0xa8, 0xa9, 0xaa, 0xb2, 0xb3, 0xb4, 0xb5, 0xb6, 0xb7, 0xb8, 0xb9, 0xba,
    0xc2, 0xc3, 0xc4, 0xc5, 0xc6, 0xc7, 0xc8, 0xc9, 0xca, 0xd2, 0xd3, 0xd4, 0xd5, 0xd6, 0xd7, 0xd8,
    0xd9, 0xda, 0xe2, 0xe3, 0xe4, 0xe5, 0xe6, 0xe7, 0xe8, 0xe9, 0xea, 0xf2, 0xf3, 0xf4, 0xf5, 0xf6,
    0xf7, 0xf8, 0xf9, 0xfa};

/* Says that four channels are plain CMYK, which stb_image does not assume. */
static const uint8_t cmyk_segment[] = {0xff, APP_ADOBE, 0,   14, 'A', 'd', 'o', 'b',
                                       'e',  0,         100, 0,  0,   0,   0,   0};

/* Whether each channel's resolution divides the highest. stb_image misreads the others. */
static bool has_whole_sampling(bytes frame)
{
    for (int shift = 0; shift <= 4; shift += 4) {
        unsigned factors = 0; /* a bit for each of 1 to 4 that occurs */
        for (size_t at = FRAME_HEADER_SIZE + 1; at < frame.size; at += 3)
            factors |= 1U << ((frame.data[at] >> shift) & 15);
        if (factors & 1U << 3 && factors & (1U << 2 | 1U << 4))
            return false;
    }
    return true;
}

static bool decode_without_libjpeg(bytes data, const jpeg_outline *outline, image *picture,
                                   cnn_error *error)
{
    if (outline->frame_marker >= FRAME_ARITHMETIC)
        return refuse("without libjpeg-turbo, arithmetic-coded", error);
    if (!has_whole_sampling(outline->frame))
        return refuse("fractionally sampled", error);
    if (!outline->has_end)
        return FAIL_CUT_SHORT(error, "JPEG");
    /* The file's own tables replace the standard ones, so none is ever left undefined. */
    buffer whole = {0};
    buffer_append(&whole, data.data, 2);
    buffer_append(&whole, standard_tables, sizeof standard_tables);
    if (outline->frame.data[5] == 4 && !outline->has_adobe)
        buffer_append(&whole, cmyk_segment, sizeof cmyk_segment);
    buffer_append(&whole, data.data + 2, data.size - 2);
    bool ok = buffer_check(&whole, error) &&
              decode_with_stb((bytes){whole.data, whole.size}, picture, error);
    buffer_free(&whole);
    return ok;
}
#endif

bool decode_jpeg(bytes data, decoding *result, cnn_error *error)
{
    jpeg_outline outline = read_outline(data);
    if (!check_outline(data, &outline, error))
        return false;
    result->exif = outline.exif;
#ifdef CNN_HAVE_JPEG
    return decode_with_libjpeg(data, result, error);
#else
    return decode_without_libjpeg(data, &outline, &result->picture, error);
#endif
}
