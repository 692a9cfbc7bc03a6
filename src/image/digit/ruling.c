/* Finds thin straight lines that run from edge to edge, and erases them. */
#include "image/digit/stages.h"

#include <math.h>

enum {
    MAX_LINES = 64,       /* in each direction */
    SLOPE_STEPS = 40,     /* each way from level */
    SAMPLES = 64,         /* along a line, to find it */
    MAX_MISSES = 8,       /* samples without ink */
    WOBBLE = 2,           /* pixels that a line may stray from straight */
    THICKEST_PERCENT = 5, /* of the picture's side */
    DARKER_PERCENT = 140, /* a stroke that runs along a line is this much stronger than it */
};

static const float STEEPEST_SLOPE = 0.25F;

/* The picture, or its transpose, so that the lines sought run along its rows. */
typedef struct view {
    uint8_t *pixels;
    int length, breadth;
    ptrdiff_t along, across; /* strides */
} view;

typedef struct rule {
    int offset; /* where it passes the middle of the picture */
    float slope;
    int thickness, strength; /* medians along it */
} rule;

/* The inked pixels next to each other across a line. */
typedef struct crossing {
    int begin, end, strength;
} crossing;

static int ink_at(const view *sheet, int along, int across)
{
    bool inside = across >= 0 && across < sheet->breadth;
    return inside ? sheet->pixels[along * sheet->along + across * sheet->across] : 0;
}

/* The inked position nearest to the line, or -1. */
static int ink_near(const view *sheet, const rule *line, int along)
{
    int across = line->offset + (int)lrintf(line->slope * (float)(2 * along - sheet->length) / 2);
    for (int distance = 0; distance <= WOBBLE; distance++) {
        if (ink_at(sheet, along, across - distance))
            return across - distance;
        if (ink_at(sheet, along, across + distance))
            return across + distance;
    }
    return -1;
}

static crossing cross(const view *sheet, const rule *line, int along)
{
    int start = ink_near(sheet, line, along);
    crossing run = {start, start, 0};
    if (start < 0)
        return run;
    while (ink_at(sheet, along, run.begin - 1))
        run.begin--;
    for (run.end = run.begin; ink_at(sheet, along, run.end); run.end++)
        run.strength = MAX(run.strength, ink_at(sheet, along, run.end));
    return run;
}

/* The samples without ink; too many if either end has none. */
static int count_misses(const view *sheet, const rule *line)
{
    if (ink_near(sheet, line, (sheet->length - 1) / (SAMPLES - 1)) < 0)
        return MAX_MISSES + 1;
    int misses = 0;
    for (int i = 0; i < SAMPLES && misses <= MAX_MISSES; i++)
        if (ink_near(sheet, line, (sheet->length - 1) * i / (SAMPLES - 1)) < 0)
            misses += i == SAMPLES - 2 ? MAX_MISSES + 1 : 1;
    return misses;
}

/* Picks the slope that fits best at the line's offset. Returns its misses. */
static int fit_slope(const view *sheet, rule *line)
{
    int fewest = MAX_MISSES + 1;
    for (int i = 0; i <= 2 * SLOPE_STEPS && fewest; i++) {
        int step = i % 2 ? -(i + 1) / 2 : i / 2; /* the most level first */
        rule trial = {line->offset, STEEPEST_SLOPE * (float)step / SLOPE_STEPS};
        int misses = count_misses(sheet, &trial);
        if (misses < fewest) {
            fewest = misses;
            line->slope = trial.slope;
        }
    }
    return fewest;
}

static void measure(const view *sheet, rule *line)
{
    size_t thicknesses[256] = {0}, strengths[256] = {0};
    for (int along = 0; along < sheet->length; along++) {
        crossing run = cross(sheet, line, along);
        thicknesses[MIN(run.end - run.begin, UINT8_MAX)]++;
        strengths[run.strength]++;
    }
    line->thickness = histogram_rank(thicknesses, (size_t)sheet->length / 2);
    line->strength = histogram_rank(strengths, (size_t)sheet->length / 2);
}

/* Whether there is any ink where count_misses() looks first. */
static bool reaches_edge(const view *sheet)
{
    for (int across = 0; across < sheet->breadth; across++)
        if (ink_at(sheet, (sheet->length - 1) / (SAMPLES - 1), across))
            return true;
    return false;
}

/* A line fits at several neighbouring offsets, of which the best is taken. */
static int find_rules(const view *sheet, rule *lines)
{
    int count = 0, fewest = MAX_MISSES + 1;
    rule best = {0};
    if (!reaches_edge(sheet))
        return 0;
    for (int offset = 0; offset <= sheet->breadth + WOBBLE && count < MAX_LINES; offset++) {
        rule line = {offset};
        int misses = fit_slope(sheet, &line);
        if (misses < fewest) {
            fewest = misses;
            best = line;
        } else if (misses > MAX_MISSES && fewest <= MAX_MISSES) {
            measure(sheet, &best);
            if (best.thickness * 100 <= MAX(sheet->length, sheet->breadth) * THICKEST_PERCENT)
                lines[count++] = best;
            fewest = MAX_MISSES + 1;
        }
    }
    return count;
}

static void erase_rule(const view *sheet, const rule *line)
{
    int darker = line->strength * DARKER_PERCENT / 100;
    for (int along = 0; along < sheet->length; along++) {
        crossing run = cross(sheet, line, along);
        bool thin = run.end - run.begin <= line->thickness + line->thickness / 3 + 1;
        if (!thin || run.strength > darker)
            continue;
        for (int across = run.begin; across < run.end; across++)
            sheet->pixels[along * sheet->along + across * sheet->across] = 0;
    }
}

void ruling_erase(const image *ink)
{
    const view sheets[] = {{ink->pixels, ink->width, ink->height, 1, ink->width},
                           {ink->pixels, ink->height, ink->width, ink->width, 1}};
    rule lines[2][MAX_LINES];
    int counts[] = {find_rules(&sheets[0], lines[0]), find_rules(&sheets[1], lines[1])};
    size_t histogram[256];
    plane_histogram(ink, histogram);
    int peak = histogram_rank(histogram, image_area(ink) - 1);
    /* A single upright line as strong as the pen may be the stem of a 1, a 4 or a 9. */
    if (counts[1] == 1 && !counts[0] && lines[1][0].strength * DARKER_PERCENT / 100 > peak)
        return;
    for (int direction = 0; direction < 2; direction++)
        for (int i = 0; i < counts[direction]; i++)
            erase_rule(&sheets[direction], &lines[direction][i]);
}
