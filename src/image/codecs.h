/* The decoders behind decode.c, one for each format. */
#ifndef IMAGE_CODECS_H
#define IMAGE_CODECS_H

#include "base/bytes.h"
#include "image/image.h"

/* A picture as its file has it. The caller frees it, after a failure too. */
typedef struct decoding {
    const char *format; /* given: its name */
    int least_side;     /* given: see image_request */
    image picture;      /* with 2 or 4 channels, the last is alpha */
    bool is_deep;       /* its pixels are uint16_t */
    image_window frame; /* see image_facts; {0} for the whole */
    bytes exif;         /* within the file's data; may be empty */
    int orientation;    /* as EXIF numbers it; 0 leaves it to `exif` */
} decoding;

typedef bool decoder(bytes data, decoding *result, cnn_error *error);

decoder decode_bmp, decode_gif, decode_heif, decode_jpeg, decode_png, decode_pnm, decode_tiff,
    decode_webp;

/* PNG, GIF or JPEG, through stb_image. */
bool decode_with_stb(bytes data, image *picture, cnn_error *error);
/* A PNG of 16 bits. */
decoder decode_deep_with_stb;
/* Only in a build with libjpeg. */
decoder decode_with_libjpeg;

#define FAIL_CUT_SHORT(error, format)                                                              \
    FAIL(error, CNN_ERROR_INVALID, "the " format " file is cut short")

#define CONVERT_ADVICE                                                                             \
    "convert the pictures, for example with ImageMagick: mogrify -format png FILE..."
#define FAIL_ABSENT(error, format, library, package)                                               \
    FAIL(error, CNN_ERROR_UNSUPPORTED,                                                             \
         "%s needs " library ", which is not installed; install it (" package                      \
         "), or " CONVERT_ADVICE,                                                                  \
         format)
#define FAIL_NOT_BUILT(error, format, library, package)                                            \
    FAIL(error, CNN_ERROR_UNSUPPORTED,                                                             \
         "this build has no " library ", which %s needs; install it (" package                     \
         ") and build again, or " CONVERT_ADVICE,                                                  \
         format)

#endif
