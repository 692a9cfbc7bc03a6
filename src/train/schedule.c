/* How the learning rate changes over a run. */
#include "train/schedule.h"

#include <math.h>

double schedule_factor(schedule_kind kind, double warmup, double progress)
{
    if (progress < warmup)
        return progress / warmup;
    double decay = warmup < 1 ? (progress - warmup) / (1 - warmup) : 0;
    switch (kind) {
    case SCHEDULE_COSINE:
        return (1 + cos(M_PI * decay)) / 2;
    case SCHEDULE_ONE_CYCLE:
        return 1 - decay;
    default:
        return 1;
    }
}
