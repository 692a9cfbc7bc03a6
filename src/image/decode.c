/* Tells a picture's format, calls its decoder, and makes the result opaque and upright. */
#include "image/decode.h"

#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "image/codecs.h"
#include "image/orient.h"

#include <ctype.h>
#include <strings.h>

typedef struct image_format {
    const char *name;
    decoder *decode; /* NULL for a format that is only named */
} image_format;

static bool is_bmp(bytes data)
{
    /* Two letters prove little, so the size of the header that follows has to be plausible. */
    return bytes_match(data, 0, "BM") && data.size >= 18 && load_u32(data.data + 14) <= 124;
}

static bool is_pnm(bytes data)
{
    return data.size > 3 && data.data[0] == 'P' && data.data[1] >= '1' && data.data[1] <= '6' &&
           isspace(data.data[2]);
}

static bool is_tiff(bytes data)
{
    return data.size >= 4 &&
           (memcmp(data.data, "II*\0", 4) == 0 || memcmp(data.data, "MM\0*", 4) == 0 ||
            memcmp(data.data, "II+\0", 4) == 0 || memcmp(data.data, "MM\0+", 4) == 0);
}

/* Whether an ISO media file lists `brand` in its first box. */
static bool has_brand(bytes data, const char *brand)
{
    enum {
        LONGEST_BOX = 256
    };
    if (!bytes_match(data, 4, "ftyp"))
        return false;
    size_t end = MIN(load_big_u32(data.data), LONGEST_BOX);
    for (size_t at = 8; at < end; at += 4)
        if (bytes_match(data, at, brand))
            return true;
    return false;
}

static image_format format_of(bytes data)
{
    if (bytes_match(data, 0, "\xff\xd8\xff"))
        return (image_format){"JPEG", decode_jpeg};
    if (bytes_match(data, 0, "\x89PNG\r\n\x1a\n"))
        return (image_format){"PNG", decode_png};
    if (bytes_match(data, 0, "GIF87a") || bytes_match(data, 0, "GIF89a"))
        return (image_format){"GIF", decode_gif};
    if (bytes_match(data, 0, "RIFF") && bytes_match(data, 8, "WEBP"))
        return (image_format){"WebP", decode_webp};
    if (is_bmp(data))
        return (image_format){"BMP", decode_bmp};
    if (is_pnm(data))
        return (image_format){"PNM", decode_pnm};
    if (is_tiff(data))
        return (image_format){"TIFF", decode_tiff};
    if (has_brand(data, "avif") || has_brand(data, "avis"))
        return (image_format){"AVIF", decode_heif};
    if (has_brand(data, "heic") || has_brand(data, "heix") || has_brand(data, "mif1"))
        return (image_format){"HEIC", decode_heif};
    if (bytes_match(data, 0, "\xff\x0a") || bytes_match(data, 4, "JXL "))
        return (image_format){"JPEG XL", NULL};
    if (bytes_match(data, 4, "jP  "))
        return (image_format){"JPEG 2000", NULL};
    return (image_format){NULL, NULL};
}

bool image_has_signature(bytes data)
{
    return format_of(data).name != NULL;
}

bool image_has_extension(const char *path)
{
    static const char *const extensions[] = {
        ".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".bmp",  ".gif", ".webp", ".pbm", ".pgm",
        ".ppm", ".pnm",  ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff", ".jxl", ".jp2"};
    const char *extension = path_extension(path);
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

static bool refuse(bytes data, const char *format_name, cnn_error *error)
{
    if (format_name)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "%s pictures are not supported; convert them to JPEG or PNG, for example "
                    "with ImageMagick: mogrify -format jpg FILE...",
                    format_name);
    if (!data.size)
        return FAIL(error, CNN_ERROR_INVALID, "the file is empty");
    size_t first = bytes_match(data, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (first < data.size && isspace(data.data[first]))
        first++;
    if (bytes_match(data, first, "<"))
        return FAIL(error, CNN_ERROR_INVALID,
                    "this is a web page or other markup (HTML, SVG), not a picture");
    return FAIL(error, CNN_ERROR_INVALID,
                "this is not a picture in a known format (JPEG, PNG, BMP, GIF, PNM, WebP, HEIC, "
                "AVIF or TIFF)");
}

/* Whether the picture, which has alpha, is mostly transparent and otherwise light. */
static bool is_light_drawing(const image *picture)
{
    uint64_t cover = 0, light = 0, area = image_area(picture);
    int channels = picture->channels;
    const uint8_t *pixel = picture->pixels;
    for (uint64_t i = 0; i < area; i++, pixel += channels) {
        uint64_t alpha = pixel[channels - 1];
        cover += alpha;
        light += alpha * (channels == 2 ? pixel[0] : image_luma(pixel));
    }
    return cover < area * UINT8_MAX / 2 && light > cover * UINT8_MAX * 3 / 4;
}

/* Removes alpha, in place. */
static void flatten(image *picture, unsigned backdrop)
{
    int colours = picture->channels - 1;
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    for (size_t left = image_area(picture); left; left--, from += colours + 1) {
        unsigned alpha = from[colours];
        for (int c = 0; c < colours; c++)
            *to++ = (uint8_t)((from[c] * alpha + backdrop * (255 - alpha) + 127) / 255);
    }
    picture->channels = colours;
}

bool image_decode_as(bytes data, const image_request *request, image *picture, image_facts *facts,
                     cnn_error *error)
{
    *picture = (image){0};
    *facts = (image_facts){0};
    image_format format = format_of(data);
    if (!format.decode)
        return refuse(data, format.name, error);
    decoding result = {format.name, request->least_side};
    image *stored = &result.picture;
    bool ok = format.decode(data, &result, error);
    if (ok && result.is_deep) {
        facts->is_deep = true;
        facts->in_use = levels_in_use(stored);
        levels_apply(stored, request->range, facts->in_use);
    }
    if (ok && stored->channels % 2 == 0)
        flatten(stored, request->is_drawing && is_light_drawing(stored) ? 0 : UINT8_MAX);
    facts->frame = result.frame.height > 0 ? result.frame : image_whole(stored);
    int orientation = result.orientation ? result.orientation : exif_orientation(result.exif);
    if (!ok || !image_orient(stored, &facts->frame, orientation, error)) {
        image_free(stored);
        return false;
    }
    *picture = *stored;
    return true;
}

bool image_decode(bytes data, int least_side, image *picture, cnn_error *error)
{
    image_facts unused;
    return image_decode_as(data, &(image_request){least_side}, picture, &unused, error);
}

bool image_read(const char *path, int least_side, image *picture, cnn_error *error)
{
    *picture = (image){0};
    mapped_file file;
    if (!file_map(path, &file, error))
        return false;
    bool ok = image_decode(file.contents, least_side, picture, error);
    file_unmap(&file);
    return ok || FAIL_IN(error, "%s", path);
}

const char *image_decoders(void)
{
    return "stb_image"
#ifdef CNN_HAVE_JPEG
           ", libjpeg"
#endif
#ifdef CNN_HAVE_WEBP
           ", libwebp"
#endif
        ;
}
