/* Random changes to a training picture that keep its class. */
#ifndef DATASETS_AUGMENT_H
#define DATASETS_AUGMENT_H

#include "base/random.h"
#include "image/image.h"
#include "kernels/kernels.h"

/* {0} changes nothing. Each amount is the most that is drawn. */
typedef struct augmentation {
    int shift;        /* whole pixels, each way */
    float zoom;       /* 0.3 crops a random window whose sides are 70% to 100% of the picture's */
    float scale;      /* 0.1 resizes about the centre by 0.9 to 1.1 */
    float aspect;     /* 0.1 widens or narrows by up to a tenth */
    float rotation;   /* degrees, each way */
    bool flip;        /* left to right, half of the time */
    bool always_flip; /* left to right, always */
    float brightness; /* added to every pixel, as a fraction of white, each way */
    float contrast;   /* 0.2 multiplies the distance from the picture's mean by 0.8 to 1.2 */
    float saturation; /* likewise, the distance of each pixel from its gray */
    float cutout; /* the side of a gray square, as a fraction of the picture's; half of the time */
    bool black_border; /* what comes into view is black, as suits digits; otherwise the edge */
} augmentation;

/* Fills `result`, which is no larger than `source`, with a changed copy of it. All kernels give the
 * same one. */
void augment(const kernel_table *kernels, const image *source, const augmentation *amounts,
             rng *stream, const image *result);

#endif
