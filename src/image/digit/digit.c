/* Runs the stages of the digit clean-up, and draws the strokes that they find in MNIST's frame. */
#include "image/digit/digit.h"

#include "image/digit/stages.h"
#include "image/resize.h"

#include <math.h>
#include <string.h>

enum {
    FIGURE_SIDE = 20,
    LEAST_WORKING_SIDE = 168, /* smaller pictures are enlarged, to place edges within a pixel */
    EDGE_PERCENT = 3,         /* strokes this near to an edge suggest a close crop */
};

/* What MNIST's digits have in common, with room for JPEG's noise. */
enum {
    INK_LEVEL = 64,
    LEAST_PEAK = 200,
    LEAST_FIGURE_SIDE = 14,
    MOST_FIGURE_SIDE = 22,
    PAPER_LEVEL = 12, /* the median pixel is no lighter */
};
static const float MOST_OFF_CENTRE = 1.25F;

static const float CENTRE = DIGIT_SIDE / 2.0F; /* the index of the pixel where MNIST has it */
static const float STROKE_WIDTH = 2.5F;        /* MNIST's usual one, in its pixels */

typedef struct point {
    float y, x;
} point;

/* The picture must not be all black. */
static point centre_of_mass(const image *plane)
{
    int mass = 0, down = 0, across = 0;
    for (int y = 0; y < plane->height; y++) {
        for (int x = 0; x < plane->width; x++) {
            int value = *image_at(plane, y, x);
            mass += value;
            down += value * y;
            across += value * x;
        }
    }
    return (point){(float)down / (float)mass, (float)across / (float)mass};
}

bool digit_is_mnist_style(const image *picture)
{
    if (picture->height != DIGIT_SIDE || picture->width != DIGIT_SIDE || picture->channels != 1)
        return false;
    box bounds = {DIGIT_SIDE, DIGIT_SIDE, 0, 0};
    int peak = 0, paper = 0;
    for (int y = 0; y < DIGIT_SIDE; y++) {
        for (int x = 0; x < DIGIT_SIDE; x++) {
            int value = picture->pixels[y * DIGIT_SIDE + x];
            peak = MAX(peak, value);
            paper += value <= PAPER_LEVEL;
            if (value >= INK_LEVEL)
                bounds = box_union(bounds, (box){y, x, y + 1, x + 1});
        }
    }
    if (peak < LEAST_PEAK || 2 * paper < DIGIT_SIDE * DIGIT_SIDE ||
        box_side(bounds) < LEAST_FIGURE_SIDE || box_side(bounds) > MOST_FIGURE_SIDE)
        return false;
    point centre = centre_of_mass(picture);
    return fabsf(centre.y - CENTRE) <= MOST_OFF_CENTRE &&
           fabsf(centre.x - CENTRE) <= MOST_OFF_CENTRE;
}

/* A long stroke's area is its width times half of its outline. */
static float stroke_width(const image *ink)
{
    int area = 0, edges = 0;
    for (int y = 0; y < ink->height; y++) {
        for (int x = 0; x < ink->width; x++) {
            const uint8_t *pixel = image_at(ink, y, x);
            if (!*pixel)
                continue;
            area++;
            edges += (!x || !pixel[-1]) + (!y || !pixel[-ink->width]);
        }
    }
    /* Steps along the grid overstate a slanted outline by 4 / pi on average. */
    return (float)area / (float)MAX(edges, 1) * (float)(4 / M_PI);
}

/* Moves `figure` into `digit` by whole pixels, as MNIST's makers did, but never cuts it. */
static void place(const image *figure, const image *digit)
{
    int peak = 0, room = DIGIT_SIDE - FIGURE_SIDE;
    for (size_t i = 0; i < image_area(figure); i++)
        peak = MAX(peak, figure->pixels[i]);
    if (!peak)
        return;
    point centre = centre_of_mass(figure);
    int top = MIN(MAX((int)lrintf(CENTRE - centre.y), 0), room);
    int left = MIN(MAX((int)lrintf(CENTRE - centre.x), 0), room);
    for (int y = 0; y < FIGURE_SIDE; y++)
        for (int x = 0; x < FIGURE_SIDE; x++)
            *image_at(digit, top + y, left + x) =
                (uint8_t)(*image_at(figure, y, x) * UINT8_MAX / peak);
}

static bool draw(const image *ink, box bounds, const image *digit, cnn_error *error)
{
    /* Growing by r adds 2r to both the strokes' width and the figure's side. */
    float fraction = STROKE_WIDTH / FIGURE_SIDE, side = (float)box_side(bounds);
    float growth = MAX((fraction * side - stroke_width(ink)) / (1 - fraction), 0);
    int canvas_side = (int)lrintf(side + growth);
    int height = bounds.bottom - bounds.top, width = bounds.right - bounds.left;
    image canvas;
    if (!image_new(&canvas, canvas_side, canvas_side, 1, error))
        return false;
    for (int y = 0; y < height; y++)
        memcpy(image_at(&canvas, (canvas_side - height) / 2 + y, (canvas_side - width) / 2),
               image_at(ink, bounds.top + y, bounds.left), (size_t)width);
    uint8_t pixels[FIGURE_SIDE * FIGURE_SIDE];
    image figure = {FIGURE_SIDE, FIGURE_SIDE, 1, pixels};
    bool ok = plane_thicken(&canvas, growth / 2, error) &&
              image_resize(&canvas, RESIZE_STRETCH, &figure, error);
    if (ok)
        place(&figure, digit);
    image_free(&canvas);
    return ok;
}

static bool find_strokes(const image *gray, bool cropped, const image *ink, box *bounds,
                         cnn_error *error)
{
    image_copy_pixels(gray, ink);
    if (!ink_extract(ink, cropped, error))
        return false;
    if (!cropped)
        ruling_erase(ink);
    return strokes_select(ink, bounds, error);
}

static int edges_reached(const image *ink, box bounds)
{
    int near = MAX(longer_side(ink) * EDGE_PERCENT / 100, 1);
    if (!box_side(bounds))
        return 0;
    return (bounds.top <= near) + (bounds.left <= near) + (ink->height - bounds.bottom <= near) +
           (ink->width - bounds.right <= near);
}

/* A stroke along an edge is first taken for the end of the paper. If what is left reaches two
 * edges, and with such strokes it reaches all four, the picture was cropped to the digit. */
static bool find_digit(const image *gray, const image *ink, box *bounds, cnn_error *error)
{
    if (!find_strokes(gray, false, ink, bounds, error))
        return false;
    if (edges_reached(ink, *bounds) < 2)
        return true;
    if (!find_strokes(gray, true, ink, bounds, error))
        return false;
    return edges_reached(ink, *bounds) == 4 || find_strokes(gray, false, ink, bounds, error);
}

static bool clean_gray(const image *gray, const image *digit, cnn_error *error)
{
    bool light;
    if (!ink_is_light(gray, &light, error))
        return false;
    if (light)
        plane_invert(gray);
    image ink;
    box bounds = {0};
    bool ok = plane_copy(gray, &ink, error) && find_digit(gray, &ink, &bounds, error);
    memset(digit->pixels, 0, image_bytes(digit));
    ok = ok && (!box_side(bounds) || draw(&ink, bounds, digit, error));
    image_free(&ink);
    return ok;
}

bool digit_clean(const image *picture, const image *digit, cnn_error *error)
{
    if (picture->height == picture->width) {
        if (!image_resize(picture, RESIZE_STRETCH, digit, error))
            return false;
        if (digit_is_mnist_style(digit))
            return true;
    }
    int side = MIN(MAX(longer_side(picture), LEAST_WORKING_SIDE), DIGIT_WORKING_SIDE);
    image gray;
    bool ok = image_scaled(picture, side, 1, &gray, error) && clean_gray(&gray, digit, error);
    image_free(&gray);
    return ok;
}
