/* Turns a picture into a model's input. Training and prediction both go through here, so they
 * give the same numbers. Safe on several threads at once. */
#ifndef IMAGE_PREPARE_H
#define IMAGE_PREPARE_H

#include "base/bytes.h"
#include "graph/preprocessing.h"
#include "image/image.h"

static inline size_t prepared_size(const preprocessing *steps)
{
    return (size_t)steps->height * (size_t)steps->width * (size_t)steps->channels;
}

/* Refuses a size or a number of channels that no picture has. */
bool prepare_check(const preprocessing *steps, cnn_error *error);

/* These write prepared_size() numbers, as [height, width, channels]. `raw` leaves out the digit
 * clean-up. `blank`, which may be NULL, is told whether the picture shows nothing. */
bool input_from_file(const char *path, const preprocessing *steps, bool raw, float *input,
                     bool *blank, cnn_error *error);
bool input_from_bytes(bytes encoded, const preprocessing *steps, bool raw, float *input,
                      bool *blank, cnn_error *error);
bool input_from_image(const image *picture, const preprocessing *steps, bool raw, float *input,
                      bool *blank, cnn_error *error);

/* The first half of the above: prepared_size() bytes, which is what data sets keep. */
bool prepare_bytes(bytes encoded, const preprocessing *steps, uint8_t *pixels, bool *blank,
                   cnn_error *error);
bool prepare_image(const image *picture, const preprocessing *steps, uint8_t *pixels, bool *blank,
                   cnn_error *error);

/* The second half: (pixel - mean) / deviation. `pixels` may be the last quarter of `input`. */
void prepare_floats(const uint8_t *pixels, const preprocessing *steps, float *input);

#endif
