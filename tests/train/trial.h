/* A training job on small made-up pictures, with a record of what it did. */
#ifndef TESTS_TRAIN_TRIAL_H
#define TESTS_TRAIN_TRIAL_H

#include "tests/support/support.h"
#include "train/train.h"

enum {
    SIDE = 8,
    CLASSES = 3,
    TRAIN_COUNT = 70,
    TEST_COUNT = 30,
    MOST_EPOCHS = 64,
};

/* A job, and what its observer saw. */
typedef struct trial {
    train_job job;
    dataset_arrays arrays;
    observer watcher;
    int calls, cancel_at;
    char warning[512], note[512]; /* the last of each */
    epoch_result epochs[MOST_EPOCHS];
    train_outcome outcome;
} trial;

/* Three epochs at batch 16. The pictures are noise, with a stripe of brightness `signal` whose
 * place tells the class. `out` may be NULL. */
trial *new_trial(const char *out, int signal);
bool run_trial(trial *test);

/* Whether the two wrote the same bytes. */
bool same_model(const trial *a, const trial *b);

#endif
