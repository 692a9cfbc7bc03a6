/* The decoders behind decode.c, one for each format. */
#ifndef IMAGE_CODECS_H
#define IMAGE_CODECS_H

#include "base/bytes.h"
#include "image/image.h"

/* A picture as its file has it. The caller frees it, after a failure too. */
typedef struct decoding {
    int least_side; /* given: see image_decode */
    image picture;  /* with 2 or 4 channels, the last is alpha */
    bytes exif;     /* within the file's data; may be empty */
} decoding;

typedef bool decoder(bytes data, decoding *result, cnn_error *error);

decoder decode_bmp, decode_gif, decode_jpeg, decode_png, decode_pnm, decode_webp;

/* image_check_size, and then whether a file of this length can hold so many pixels. */
bool check_stated_size(bytes data, int64_t height, int64_t width, cnn_error *error);

/* PNG, GIF or JPEG, through stb_image. */
bool decode_with_stb(bytes data, image *picture, cnn_error *error);
/* Only in a build with libjpeg. */
bool decode_with_libjpeg(bytes data, int least_side, image *picture, cnn_error *error);

#define FAIL_CUT_SHORT(error, format)                                                              \
    FAIL(error, CNN_ERROR_INVALID, "the " format " file is cut short")

#endif
