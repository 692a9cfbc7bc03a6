/* Makes a photo or drawing of one digit look like MNIST: light strokes of a marker's width on
 * black, 20 pixels high or wide, with their centre of mass in the middle of 28 by 28. */
#ifndef IMAGE_DIGIT_DIGIT_H
#define IMAGE_DIGIT_DIGIT_H

#include "image/image.h"

enum {
    DIGIT_SIDE = 28,
    DIGIT_WORKING_SIDE = 512, /* larger pictures are shrunk to this first */
};

/* Whether the picture is gray, DIGIT_SIDE square, and looks like that already. */
bool digit_is_mnist_style(const image *picture);

/* Fills `digit`, which is gray and DIGIT_SIDE square. It is all black if no strokes are found. A
 * picture in MNIST's style is only brought to that size. */
bool digit_clean(const image *picture, const image *digit, cnn_error *error);

#endif
