/* Separates ink from paper. The paper is what is left when everything thin is painted over, so
 * gradients, tints and the edges of shadows all belong to it. */
#include "image/digit/stages.h"

#include "image/resize.h"

enum {
    COARSE_SIDE = 96,   /* enough to tell dark strokes from light ones */
    WIDEST_STROKE = 3,  /* the picture's side is at least this many times a stroke's width */
    DARKEST_PAPER = 40, /* below this level, dividing by the light would only amplify noise */
    FAINTEST_INK = 10,  /* of 255, as a fraction of the paper's brightness */
    INK_OVER_NOISE = 6, /* ink stands this many spreads of the paper's grain above it */
    ROUNDING_NOISE = 3, /* and this many levels more */
    FLOOR_OVER_NOISE = 4,
    FAINTEST_PERCENT = 22, /* of the strongest ink; anything fainter is paper */
};

static int closing_radius(const image *gray)
{
    return MAX(longer_side(gray) / (2 * WIDEST_STROKE), 1);
}

/* The median of a lattice of pixels around one, which spans half of the picture. */
static int local_median(const image *coarse, int y, int x)
{
    enum {
        REACH = COARSE_SIDE / 4,
        STEP = REACH / 4
    };
    uint8_t histogram[256] = {0};
    int count = 0, level = UINT8_MAX;
    int top = y >= REACH ? y - REACH : y % STEP, bottom = MIN(y + REACH + 1, coarse->height);
    int left = x >= REACH ? x - REACH : x % STEP, right = MIN(x + REACH + 1, coarse->width);
    for (int v = top; v < bottom; v += STEP) {
        const uint8_t *row = image_at(coarse, v, 0);
        for (int u = left; u < right; u += STEP, count++) {
            histogram[row[u]]++;
            level = MIN(level, row[u]);
        }
    }
    for (int below = histogram[level]; below <= count / 2 && level < UINT8_MAX;)
        below += histogram[++level];
    return level;
}

/* How much thin dark detail there is. The gaps between light strokes are thin and dark as well,
 * but no darker than most of what is around them, so they do not count. */
static bool weigh_dark_detail(const image *coarse, double *weight, cnn_error *error)
{
    image paper;
    bool ok = plane_copy(coarse, &paper, error) &&
              plane_close(&paper, closing_radius(coarse), true, error);
    *weight = 0;
    for (int y = 0; ok && y < coarse->height; y++) {
        for (int x = 0; x < coarse->width; x++) {
            int level = *image_at(coarse, y, x), painted = *image_at(&paper, y, x);
            int median = painted > level + 1 ? local_median(coarse, y, x) : level;
            double depth = MAX(MIN(painted, median) - level, 0);
            *weight += depth * depth * depth;
        }
    }
    image_free(&paper);
    return ok;
}

bool ink_is_light(const image *gray, bool *light, cnn_error *error)
{
    image coarse;
    double dark_weight = 0, light_weight = 0;
    bool ok = image_scaled(gray, COARSE_SIDE, 1, &coarse, error) &&
              weigh_dark_detail(&coarse, &dark_weight, error);
    if (ok)
        plane_invert(&coarse);
    ok = ok && weigh_dark_detail(&coarse, &light_weight, error);
    *light = light_weight > dark_weight;
    image_free(&coarse);
    return ok;
}

/* The level of the strongest ink, leaving out what a few specks may have. */
static int peak_level(const image *ink)
{
    size_t histogram[256], last = image_area(ink) - 1;
    plane_histogram(ink, histogram);
    return histogram_rank(histogram, last - MIN((size_t)longer_side(ink) / 8, last));
}

/* Lowers every pixel by `base`, and zeroes those that are then below `least`. */
static void threshold(const image *ink, int base, int least)
{
    for (size_t i = 0; i < image_area(ink); i++)
        ink->pixels[i] = (uint8_t)(ink->pixels[i] - base < least ? 0 : ink->pixels[i] - base);
}

/* Zeroes the grain of paper and camera, and everything if nothing stands out from it. */
static void remove_grain(const image *depth)
{
    size_t histogram[256], area = image_area(depth);
    plane_histogram(depth, histogram);
    /* Low ranks, because strokes may cover most of a closely cropped picture. */
    int grain = histogram_rank(histogram, area / 4);
    int spread = MAX(grain - histogram_rank(histogram, area / 20), 1);
    bool blank = peak_level(depth) - grain < INK_OVER_NOISE * spread + ROUNDING_NOISE;
    threshold(depth, grain, blank ? UINT8_MAX + 1 : FLOOR_OVER_NOISE * spread);
}

bool ink_extract(const image *gray, bool cropped, cnn_error *error)
{
    plane_smooth(gray);
    image paper;
    if (!plane_copy(gray, &paper, error) ||
        !plane_close(&paper, closing_radius(gray), !cropped, error)) {
        image_free(&paper);
        return false;
    }
    /* Noise is judged in levels, and ink as a fraction of the light that falls on it. */
    for (size_t i = 0; i < image_area(gray); i++)
        gray->pixels[i] = paper.pixels[i] - gray->pixels[i];
    remove_grain(gray);
    for (size_t i = 0; i < image_area(gray); i++)
        gray->pixels[i] =
            (uint8_t)(gray->pixels[i] * UINT8_MAX / MAX(paper.pixels[i], DARKEST_PAPER));
    image_free(&paper);
    int peak = peak_level(gray);
    threshold(gray, 0, peak < FAINTEST_INK ? UINT8_MAX + 1 : peak * FAINTEST_PERCENT / 100);
    return true;
}
