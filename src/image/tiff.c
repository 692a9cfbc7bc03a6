/* Decodes the first page of a TIFF file with libtiff. Up to 8 bits it does all the work; deeper
 * samples are gathered here, since it would keep only their high bits. */
#include "image/codecs.h"

#ifdef CNN_HAVE_TIFF
#include "base/memory.h"
#include "base/size.h"
#include "image/library.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <tiffio.h>

#define FUNCTIONS(X)                                                                               \
    X(TIFFClientOpen)                                                                              \
    X(TIFFClose)                                                                                   \
    X(TIFFGetFieldDefaulted)                                                                       \
    X(TIFFIsTiled)                                                                                 \
    X(TIFFComputeStrip)                                                                            \
    X(TIFFComputeTile)                                                                             \
    X(TIFFReadEncodedStrip)                                                                        \
    X(TIFFReadEncodedTile)                                                                         \
    X(TIFFRGBAImageOK)                                                                             \
    X(TIFFReadRGBAImageOriented)                                                                   \
    X(TIFFSetErrorHandler)                                                                         \
    X(TIFFSetWarningHandler)

#define FAIL_DAMAGED(error) FAIL(error, CNN_ERROR_INVALID, "the TIFF file is damaged or cut short")

enum {
    REASON_SIZE = 1024,     /* as TIFFRGBAImageOK asks */
    LARGEST_TILE = 1 << 24, /* pixels, unless the picture has more */
};

static struct {
    FUNCTIONS(LIBRARY_FIELD)
} library;
static void *loaded;

typedef struct source {
    bytes data;
    uint64_t position;
} source;

typedef struct page {
    TIFF *file;
    uint32_t height, width;
    uint16_t bits, channels, format, photometric, planar, orientation;
} page;

static void load(void)
{
    loaded =
        library_load((const char *const[]){"libtiff.so.6", "libtiff.so.5", "libtiff.6.dylib", NULL},
                     (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, &library);
    if (loaded) { /* it would print */
        library.TIFFSetErrorHandler(NULL);
        library.TIFFSetWarningHandler(NULL);
    }
}

static tmsize_t read_source(thandle_t handle, void *to, tmsize_t size)
{
    source *in = handle;
    size_t start = (size_t)MIN(in->position, in->data.size);
    size_t count = MIN((size_t)size, in->data.size - start);
    memcpy(to, in->data.data + start, count);
    in->position += count;
    return (tmsize_t)count;
}

static toff_t size_of_source(thandle_t handle)
{
    return ((const source *)handle)->data.size;
}

static toff_t seek_source(thandle_t handle, toff_t offset, int whence)
{
    source *in = handle;
    in->position = offset + (whence == SEEK_CUR   ? in->position
                             : whence == SEEK_END ? in->data.size
                                                  : 0);
    return in->position;
}

static int close_source(thandle_t handle)
{
    (void)handle;
    return 0;
}

static bool is_gray(const page *sheet)
{
    return sheet->photometric == PHOTOMETRIC_MINISBLACK ||
           sheet->photometric == PHOTOMETRIC_MINISWHITE;
}

static bool refuse(const char *reason, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_UNSUPPORTED,
                "this kind of TIFF is not supported (%s); " CONVERT_ADVICE, reason);
}

/* Asking for the file's own orientation leaves the rows as they are stored. */
static bool read_shallow(const page *sheet, image *picture, cnn_error *error)
{
    char reason[REASON_SIZE] = "";
    if (!library.TIFFRGBAImageOK(sheet->file, reason))
        return refuse(reason, error);
    if (!image_new(picture, (int)sheet->height, (int)sheet->width, 4, error))
        return false;
    if (!library.TIFFReadRGBAImageOriented(sheet->file, sheet->width, sheet->height,
                                           (uint32_t *)(void *)picture->pixels, sheet->orientation,
                                           1))
        return FAIL_DAMAGED(error);
    /* libtiff has multiplied colours by their alpha, and not grays. */
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    bool gray = is_gray(sheet);
    for (size_t left = image_area(picture); left; left--, from += 4) {
        int alpha = from[3];
        for (int c = 0; c < (gray ? 1 : 3); c++)
            *to++ = gray ? from[0] : (uint8_t)MIN(from[c] + UINT8_MAX - alpha, UINT8_MAX);
        if (gray)
            *to++ = (uint8_t)alpha;
    }
    picture->channels = gray ? 2 : 3;
    return true;
}

/* Signed 16-bit samples are moved up to begin at 0. */
static float sample_at(const page *sheet, const uint8_t *block, size_t index)
{
    const uint8_t *at = block + index * (sheet->bits / 8);
    bool is_signed = sheet->format == SAMPLEFORMAT_INT;
    if (sheet->bits == 16)
        return (float)(load_u16(at) ^ (is_signed ? 0x8000 : 0));
    if (sheet->format != SAMPLEFORMAT_IEEEFP)
        return is_signed ? (float)(int32_t)load_u32(at) : (float)load_u32(at);
    float value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* A block is a tile or a strip, of all channels or of one. */
static bool gather(const page *sheet, int channels, float *values, cnn_error *error)
{
    TIFF *file = sheet->file;
    bool tiled = library.TIFFIsTiled(file), apart = sheet->planar == PLANARCONFIG_SEPARATE;
    uint32_t rows = 0, columns = sheet->width;
    library.TIFFGetFieldDefaulted(file, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &rows);
    if (tiled)
        library.TIFFGetFieldDefaulted(file, TIFFTAG_TILEWIDTH, &columns);
    else
        rows = MIN(rows, sheet->height);
    uint64_t area = (uint64_t)rows * columns;
    if (!area || area > MAX((uint64_t)sheet->height * sheet->width, LARGEST_TILE))
        return FAIL_DAMAGED(error);
    size_t step = apart ? 1 : sheet->channels, pixel = step * (sheet->bits / 8);
    uint8_t *block = memory_new((size_t)area, pixel, error);
    uint32_t across = (uint32_t)divide_up(sheet->width, columns);
    uint32_t blocks = across * (uint32_t)divide_up(sheet->height, rows);
    bool ok = block != NULL;
    for (uint32_t i = 0; ok && i < blocks * (apart ? (uint32_t)channels : 1); i++) {
        uint32_t top = i % blocks / across * rows, left = i % across * columns;
        uint32_t height = MIN(rows, sheet->height - top), width = MIN(columns, sheet->width - left);
        uint16_t plane = (uint16_t)(i / blocks);
        tmsize_t size = (tmsize_t)((size_t)height * columns * pixel);
        ok = size ==
                 (tiled ? library.TIFFReadEncodedTile(
                              file, library.TIFFComputeTile(file, left, top, 0, plane), block, size)
                        : library.TIFFReadEncodedStrip(
                              file, library.TIFFComputeStrip(file, top, plane), block, size)) ||
             FAIL_DAMAGED(error);
        for (size_t at = 0; ok && at < (size_t)height * width; at++) {
            size_t y = at / width, x = at % width;
            float *to = values + ((top + y) * sheet->width + left + x) * (size_t)channels + plane;
            for (size_t c = 0; c < (apart ? 1 : (size_t)channels); c++)
                to[c] = sample_at(sheet, block, (y * columns + x) * step + c);
        }
    }
    free(block);
    return ok;
}

/* 32-bit samples have no range of their own. Floats are taken to run from 0 to 1, and whole numbers
 * from 0 to 65,535, if they fit; others are stretched. In place. */
static void to_sixteen_bits(const page *sheet, float *values, size_t count)
{
    double low = INFINITY, high = -INFINITY;
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            continue;
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
        whole &= values[i] == rintf(values[i]);
    }
    bool is_fraction = sheet->format == SAMPLEFORMAT_IEEEFP && high <= 1;
    if (low >= 0 && (is_fraction || (whole && high <= UINT16_MAX))) {
        low = 0;
        high = is_fraction ? 1 : UINT16_MAX;
    }
    for (size_t i = 0; i < count; i++) {
        double fraction = isfinite(values[i]) && high > low ? (values[i] - low) / (high - low) : 0;
        uint16_t value = (uint16_t)lrint(
            UINT16_MAX * (sheet->photometric == PHOTOMETRIC_MINISWHITE ? 1 - fraction : fraction));
        memcpy((char *)values + i * sizeof value, &value, sizeof value);
    }
}

static bool read_deep(const page *sheet, decoding *result, cnn_error *error)
{
    int colours = is_gray(sheet) ? 1 : 3;
    bool real = sheet->format == SAMPLEFORMAT_IEEEFP;
    if (sheet->bits != 32 && (sheet->bits != 16 || real))
        return refuse("its samples are not of 16 or 32 bits, or are half floats", error);
    if (sheet->channels < colours || sheet->channels > colours + 1)
        return refuse("its channels are neither gray nor RGB", error);
    image *picture = &result->picture;
    *picture = (image){(int)sheet->height, (int)sheet->width,
                       sheet->bits == 16 ? sheet->channels : colours};
    float *values = memory_new(image_bytes(picture), sizeof *values, error);
    picture->pixels = (uint8_t *)values;
    result->is_deep = true;
    if (!values || !gather(sheet, picture->channels, values, error))
        return false;
    to_sixteen_bits(sheet, values, image_bytes(picture));
    return true;
}

bool decode_tiff(bytes data, decoding *result, cnn_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!loaded)
        return FAIL_ABSENT(error, "TIFF", "libtiff", "libtiff6");
    source in = {data};
    page sheet = {library.TIFFClientOpen("", "rm", &in, read_source, read_source, seek_source,
                                         close_source, size_of_source, NULL, NULL),
                  .photometric = PHOTOMETRIC_MINISBLACK};
    if (!sheet.file)
        return FAIL_DAMAGED(error);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_IMAGELENGTH, &sheet.height);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_IMAGEWIDTH, &sheet.width);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_BITSPERSAMPLE, &sheet.bits);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_SAMPLESPERPIXEL, &sheet.channels);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_SAMPLEFORMAT, &sheet.format);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_PHOTOMETRIC, &sheet.photometric);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_PLANARCONFIG, &sheet.planar);
    library.TIFFGetFieldDefaulted(sheet.file, TIFFTAG_ORIENTATION, &sheet.orientation);
    result->orientation = sheet.orientation;
    bool deep = sheet.bits > 8 && (is_gray(&sheet) || sheet.photometric == PHOTOMETRIC_RGB);
    bool ok =
        image_check_stated_size(data, sheet.height, sheet.width, error) &&
        (deep ? read_deep(&sheet, result, error) : read_shallow(&sheet, &result->picture, error));
    library.TIFFClose(sheet.file);
    return ok;
}
#else
bool decode_tiff(bytes data, decoding *result, cnn_error *error)
{
    (void)data;
    return FAIL_NOT_BUILT(error, result->format, "libtiff", "libtiff-dev");
}
#endif
