/* Finds the connected patches of ink, and decides which make up the digit. */
#include "base/size.h"
#include "image/digit/stages.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

enum {
    JOINING_ROUNDS = 4,
    BREAK = 3, /* ink this many pixels apart is one patch: pens skip, and pencils are grainy */
    SMALLEST_FIGURE = 25, /* a figure spans at least this fraction (1/25) of the picture */
};

/* Shares of the figure's size, its mass or its strength. */
static const float STROKE_GAP = 0.3F;    /* between strokes, as when the bar of a 5 stands apart */
static const float STROKE_MASS = 0.06F;  /* anything lighter is a fragment */
static const float FRAGMENT_GAP = 0.04F; /* between the fragments of a stroke from a dry pen */
static const float FRAGMENT_MASS = 0.015F; /* anything lighter is a speck */
static const float FAINTEST_PART = 0.5F;
static const float EDGE_LEVEL = 0.36F;  /* where a stroke ends and its blur begins */
static const float EDGE_PENALTY = 0.2F; /* for a patch that runs out of the picture */

typedef struct patch {
    box bounds;
    float mass;
    int strength; /* of its strongest pixel */
    bool kept;
} patch;

typedef struct patches {
    patch *items;
    size_t count, capacity;
    uint32_t *owners;  /* for each pixel, 1 + the index of its patch, or 0 */
    uint32_t *pending; /* pixels whose neighbours are still to be looked at */
} patches;

static patch flood(const image *ink, patches *found, uint32_t start)
{
    patch result = {{ink->height, ink->width, 0, 0}};
    uint32_t owner = (uint32_t)found->count + 1;
    size_t waiting = 0;
    found->owners[start] = owner;
    found->pending[waiting++] = start;
    while (waiting) {
        uint32_t at = found->pending[--waiting];
        int y = (int)at / ink->width, x = (int)at % ink->width;
        result.bounds = box_union(result.bounds, (box){y, x, y + 1, x + 1});
        result.mass += (float)ink->pixels[at];
        result.strength = MAX(result.strength, ink->pixels[at]);
        for (int v = MAX(y - BREAK, 0); v <= MIN(y + BREAK, ink->height - 1); v++) {
            for (int u = MAX(x - BREAK, 0); u <= MIN(x + BREAK, ink->width - 1); u++) {
                uint32_t next = (uint32_t)(v * ink->width + u);
                if (ink->pixels[next] && !found->owners[next]) {
                    found->owners[next] = owner;
                    found->pending[waiting++] = next;
                }
            }
        }
    }
    return result;
}

static bool find_patches(const image *ink, patches *found, cnn_error *error)
{
    for (int y = 0; y < ink->height; y++) {
        for (int x = 0; x < ink->width; x++) {
            int at = y * ink->width + x;
            if (!ink->pixels[at] || found->owners[at])
                continue;
            if (!memory_reserve(&found->items, &found->capacity, found->count + 1, sizeof(patch),
                                error))
                return false;
            found->items[found->count] = flood(ink, found, (uint32_t)at);
            found->count++;
        }
    }
    return true;
}

static bool touches_edge(const image *ink, box bounds)
{
    return !bounds.top || !bounds.left || bounds.bottom == ink->height ||
           bounds.right == ink->width;
}

/* People aim at what they mean: long, strong and central counts most. The root of the mass keeps a
 * blot from outweighing a thin pen. */
static float prominence(const image *ink, const patch *candidate)
{
    box bounds = candidate->bounds;
    float down = (float)(bounds.top + bounds.bottom) / (float)ink->height - 1;
    float across = (float)(bounds.left + bounds.right) / (float)ink->width - 1;
    float height = (float)(bounds.bottom - bounds.top);
    float score = sqrtf(candidate->mass * (float)candidate->strength) * height;
    return score * (touches_edge(ink, bounds) ? EDGE_PENALTY : 1) /
           (1 + 3 * (down * down + across * across));
}

static bool belongs(const image *ink, const patch *figure, const patch *part)
{
    box a = figure->bounds, b = part->bounds;
    float down = (float)MAX(MAX(a.top - b.bottom, b.top - a.bottom), 0);
    float across = (float)MAX(MAX(a.left - b.right, b.left - a.right), 0);
    float gap = hypotf(down, across) / (float)box_side(a);
    if ((float)part->strength < FAINTEST_PART * (float)figure->strength)
        return false;
    if (touches_edge(ink, b) && gap > FRAGMENT_GAP)
        return false;
    if (part->mass >= STROKE_MASS * figure->mass)
        return gap <= STROKE_GAP && box_side(b) <= 2 * box_side(a);
    return gap <= FRAGMENT_GAP && part->mass >= FRAGMENT_MASS * figure->mass;
}

/* Whether none of the patch lies in the middle three fifths of its bounds. */
static bool is_hollow(const image *ink, const patches *found, const patch *outer)
{
    box bounds = outer->bounds;
    int down = (bounds.bottom - bounds.top) / 5, across = (bounds.right - bounds.left) / 5;
    for (int y = bounds.top + down; y < bounds.bottom - down; y++)
        for (int x = bounds.left + across; x < bounds.right - across; x++)
            if (found->owners[y * ink->width + x] == (uint32_t)(outer - found->items) + 1)
                return false;
    return true;
}

/* Whether `inner` is large and strong enough to be a digit that was written within `outer`. */
static bool encloses(const patch *outer, const patch *inner)
{
    box a = outer->bounds, b = inner->bounds;
    return a.top < b.top && a.left < b.left && a.bottom > b.bottom && a.right > b.right &&
           4 * (b.bottom - b.top) >= a.bottom - a.top &&
           (float)inner->strength >= FAINTEST_PART * (float)outer->strength;
}

/* The most prominent patch, of all or of those that `frame` encloses; NULL if there is none. */
static patch *most_prominent(const image *ink, const patches *found, const patch *frame)
{
    patch *best = NULL;
    FOR_EACH (patch, item, found->items, found->count)
        if ((!frame || encloses(frame, item)) &&
            (!best || prominence(ink, item) > prominence(ink, best)))
            best = item;
    return best;
}

/* Marks the digit's main patch and those that belong with it, and returns their union. A box on a
 * form, or a ring drawn around the digit, is left out. */
static patch choose_figure(const image *ink, const patches *found)
{
    patch *best = most_prominent(ink, found, NULL);
    patch *inside = best && is_hollow(ink, found, best) ? most_prominent(ink, found, best) : NULL;
    best = inside ? inside : best;
    if (!best)
        return (patch){0};
    best->kept = true;
    patch figure = *best;
    for (int round = 0; round < JOINING_ROUNDS; round++) {
        FOR_EACH (patch, part, found->items, found->count) {
            if (part->kept || encloses(part, best) || !belongs(ink, &figure, part))
                continue;
            part->kept = true;
            figure.bounds = box_union(figure.bounds, part->bounds);
            figure.mass += part->mass;
        }
    }
    return figure;
}

/* Returns the bounds of what is left. */
static box erase_others(const image *ink, const patches *found)
{
    size_t histogram[256] = {0}, count = 0;
    for (size_t at = 0; at < image_area(ink); at++) {
        if (found->items && found->owners[at] && found->items[found->owners[at] - 1].kept) {
            histogram[ink->pixels[at]]++;
            count++;
        } else {
            ink->pixels[at] = 0;
        }
    }
    float least = EDGE_LEVEL * (float)histogram_rank(histogram, count * 9 / 10);
    box bounds = {ink->height, ink->width, 0, 0};
    for (int y = 0; y < ink->height; y++) {
        for (int x = 0; x < ink->width; x++) {
            if ((float)*image_at(ink, y, x) < least)
                *image_at(ink, y, x) = 0;
            else
                bounds = box_union(bounds, (box){y, x, y + 1, x + 1});
        }
    }
    return bounds;
}

bool strokes_select(const image *ink, box *bounds, cnn_error *error)
{
    patches found = {.owners = memory_new(image_area(ink), sizeof(uint32_t), error),
                     .pending = memory_new(image_area(ink), sizeof(uint32_t), error)};
    bool ok = found.owners && found.pending && find_patches(ink, &found, error);
    *bounds = (box){0};
    if (ok && found.items &&
        box_side(choose_figure(ink, &found).bounds) * SMALLEST_FIGURE >= longer_side(ink))
        *bounds = erase_others(ink, &found);
    free(found.items);
    free(found.owners);
    free(found.pending);
    return ok;
}
