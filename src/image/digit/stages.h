/* The stages of the digit clean-up. They work in place on pictures of one channel. */
#ifndef IMAGE_DIGIT_STAGES_H
#define IMAGE_DIGIT_STAGES_H

#include "base/size.h"
#include "image/image.h"

/* `bottom` and `right` are one past the last row and column. */
typedef struct box {
    int top, left, bottom, right;
} box;

static inline int box_side(box bounds)
{
    return MAX(bounds.bottom - bounds.top, bounds.right - bounds.left);
}

static inline box box_union(box a, box b)
{
    return (box){MIN(a.top, b.top), MIN(a.left, b.left), MAX(a.bottom, b.bottom),
                 MAX(a.right, b.right)};
}

static inline int longer_side(const image *plane)
{
    return MAX(plane->height, plane->width);
}

/* filter.c */

bool plane_copy(const image *plane, image *copy, cnn_error *error);
void plane_invert(const image *plane);
/* Averages over 3 by 3 pixels, with weights 1, 2, 1 each way. */
void plane_smooth(const image *plane);
/* Paints over dark features that a square of 2 * radius + 1 does not fit in. With `extend`, the
 * picture is taken to go on beyond its edges, so that a dark band along one stays. */
bool plane_close(const image *plane, int radius, bool extend, cnn_error *error);
/* Grows the pixels that are not 0 by `radius`, and makes them white, with a soft edge. */
bool plane_thicken(const image *plane, float radius, cnn_error *error);
/* The value that `rank` of the values counted in `histogram` lie below. */
int histogram_rank(const size_t histogram[256], size_t rank);
void plane_histogram(const image *plane, size_t histogram[256]);

/* ink.c */

/* Whether the strokes are lighter than what is around them. */
bool ink_is_light(const image *gray, bool *light, cnn_error *error);
/* Turns dark strokes on paper into their strength, which is 0 on the paper however it is lit.
 * `cropped` says that strokes may run along the edges. */
bool ink_extract(const image *gray, bool cropped, cnn_error *error);

/* ruling.c */

/* Erases the lines of ruled or squared paper, but not the strokes that cross them. */
void ruling_erase(const image *ink);

/* strokes.c */

/* Erases all but the strokes of the most prominent figure. `bounds` is empty if there is none. */
bool strokes_select(const image *ink, box *bounds, cnn_error *error);

#endif
