/* Draws a run's history as an SVG line chart. */
#include "train/chart.h"

#include "base/size.h"

#include <math.h>

/* Coordinates are whole numbers, which no locale changes, and fine enough to look smooth. */
enum {
    WIDTH = 4800,
    HEIGHT = 2900,
    LEFT = 620,
    RIGHT = WIDTH - 160,
    TOP = 120,
    BOTTOM = HEIGHT - 420,
    TICKS = 5,
    MOST_DOTS = 30,
    SERIES_COUNT = 3,
};

static const char *const SERIES[SERIES_COUNT] = {"train", "validation", "test"};

typedef struct axis {
    double low, high, step;
} axis;

static double value_of(const epoch_result *result, int series, chart_kind kind)
{
    const score scores[SERIES_COUNT] = {result->train, result->validation, result->test};
    return kind == CHART_LOSS ? scores[series].loss : 100 * scores[series].accuracy;
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double range)
{
    double rough = range / TICKS, power = pow(10, floor(log10(rough)));
    double lead = rough / power;
    return power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
}

static axis value_axis(chart_kind kind, const epoch_result *history, size_t count)
{
    double low = kind == CHART_LOSS ? 0 : 99, high = kind == CHART_LOSS ? 1e-3 : 1;
    for (size_t i = 0; i < count; i++)
        for (int series = 0; series < SERIES_COUNT; series++) {
            double value = value_of(&history[i], series, kind);
            if (isfinite(value)) {
                low = MIN(low, MAX(value, 0));
                high = MAX(high, value);
            }
        }
    high = MAX(high, kind == CHART_LOSS ? 0 : low + 1);
    double step = round_step(high - low);
    return (axis){floor(low / step) * step, ceil(high / step) * step, step};
}

static int place_epoch(size_t epoch, size_t count)
{
    if (count < 2)
        return (LEFT + RIGHT) / 2;
    return LEFT + (int)((double)(epoch - 1) / (double)(count - 1) * (RIGHT - LEFT));
}

static int place_value(const axis *values, double value)
{
    double share = (value - values->low) / (values->high - values->low);
    return BOTTOM - (int)(fmin(fmax(share, 0), 1) * (BOTTOM - TOP));
}

static void draw_axes(buffer *out, const axis *values, const char *unit, size_t count)
{
    for (int i = 0; i <= TICKS + 2 && i * values->step <= (values->high - values->low) * 1.001;
         i++) {
        double value = values->low + i * values->step;
        int y = place_value(values, value);
        buffer_printf(out,
                      "<path class='grid' d='M%d %dH%d'/>"
                      "<text x='%d' y='%d' dy='.35em' text-anchor='end'>%.4g%s</text>\n",
                      LEFT, y, RIGHT, LEFT - 70, y, value, unit);
    }
    size_t step = (size_t)round_step((double)MAX(count, TICKS));
    for (size_t epoch = 1; epoch <= count; epoch++)
        if (epoch == 1 || epoch % step == 0)
            buffer_printf(out, "<text x='%d' y='%d' text-anchor='middle'>%zu</text>\n",
                          place_epoch(epoch, count), BOTTOM + 190, epoch);
    buffer_printf(out, "<text x='%d' y='%d' text-anchor='middle'>epoch</text>\n",
                  (LEFT + RIGHT) / 2, HEIGHT - 50);
}

static void draw_series(buffer *out, chart_kind kind, int series, const axis *values,
                        const epoch_result *history, size_t count)
{
    buffer_printf(out, "<g class='%s'><polyline points='", SERIES[series]);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%d,%d ", place_epoch(i + 1, count),
                      place_value(values, value_of(&history[i], series, kind)));
    buffer_printf(out, "'/>");
    for (size_t i = count > MOST_DOTS ? count - 1 : 0; i < count; i++) {
        double value = value_of(&history[i], series, kind);
        buffer_printf(out, "<circle cx='%d' cy='%d' r='32'><title>epoch %zu: %.4g</title></circle>",
                      place_epoch(i + 1, count), place_value(values, value), i + 1, value);
    }
    buffer_printf(out, "</g>\n");
}

void chart_draw(buffer *out, chart_kind kind, const epoch_result *history, size_t count)
{
    if (count == 0)
        return;
    const char *title = kind == CHART_LOSS ? "Loss" : "Accuracy";
    buffer_printf(out, "<figure><figcaption><b>%s</b>", title);
    for (int series = 0; series < SERIES_COUNT; series++)
        if (!isnan(value_of(history, series, kind)))
            buffer_printf(out, " <span class='key %s'>%s</span>", SERIES[series], SERIES[series]);
    buffer_printf(out,
                  "</figcaption>\n<svg viewBox='0 0 %d %d' role='img' aria-label='%s by epoch'>",
                  WIDTH, HEIGHT, title);
    axis values = value_axis(kind, history, count);
    draw_axes(out, &values, kind == CHART_LOSS ? "" : "%", count);
    for (int series = 0; series < SERIES_COUNT; series++)
        if (!isnan(value_of(history, series, kind)))
            draw_series(out, kind, series, &values, history, count);
    buffer_printf(out, "</svg></figure>\n");
}
