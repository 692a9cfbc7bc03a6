/* Draws a run's history as an SVG line chart. */
#ifndef TRAIN_CHART_H
#define TRAIN_CHART_H

#include "train/train.h"

typedef enum chart_kind {
    CHART_LOSS,
    CHART_ACCURACY,
} chart_kind;

/* Appends a figure for an HTML page, which styles the classes train, validation, test and grid. */
void chart_draw(buffer *out, chart_kind kind, const epoch_result *history, size_t count);

#endif
