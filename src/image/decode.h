/* Decodes PNG, JPEG, BMP, GIF, PNM and WebP. The kind is told from the content. */
#ifndef IMAGE_DECODE_H
#define IMAGE_DECODE_H

#include "base/bytes.h"
#include "image/image.h"

/* The picture comes upright, in 8 bits, with transparency over white. A JPEG may be decoded at a
 * fraction of its size, which is much faster, as long as both sides keep `least_side` pixels; 0
 * asks for the full size. */
bool image_decode(bytes data, int least_side, image *picture, cnn_error *error);

/* The same, except that light strokes on a transparent canvas go over black, where they show. */
bool image_decode_drawing(bytes data, int least_side, image *picture, cnn_error *error);

/* image_decode for a file; messages name it. */
bool image_read(const char *path, int least_side, image *picture, cnn_error *error);

/* The libraries that this build decodes with, such as "stb_image, libjpeg". */
const char *image_decoders(void);

/* Whether the name ends as a picture's does, in any case. This includes kinds that are refused,
 * such as HEIC, so that the user hears of them. */
bool image_has_extension(const char *path);

/* Whether the data begins as a picture does, including kinds that are refused. */
bool image_has_signature(bytes data);

#endif
