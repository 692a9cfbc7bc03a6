/* How the learning rate changes over a run. */
#ifndef TRAIN_SCHEDULE_H
#define TRAIN_SCHEDULE_H

#include "train/settings.h"

/* The share of the peak rate to use at `progress`, which runs from 0 to 1. Every schedule rises in
 * a straight line until `warmup`. */
double schedule_factor(schedule_kind kind, double warmup, double progress);

#endif
