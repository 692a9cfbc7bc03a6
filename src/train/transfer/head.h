/* Fits a classifier's last layer to fixed features: logistic regression with a penalty on the
 * squared weights. The problem is convex, so it needs neither a learning rate nor a seed. */
#ifndef TRAIN_TRANSFER_HEAD_H
#define TRAIN_TRANSFER_HEAD_H

#include "train/env.h"
#include "train/loss.h"

typedef struct head_problem {
    const float *features; /* [count, width] */
    const int32_t *labels;
    size_t count, width;
    size_t skipped;   /* floats between the end of a row and the next row */
    bool scales_each; /* the features differ in kind, so each is brought to the same deviation */
} head_problem;

typedef struct head_solution {
    float *weights,
        *bias;            /* [width, classes] and [classes]; both NULL if only figures are wanted */
    double penalty;       /* 0 has it chosen by cross-validation */
    double held_out_loss; /* the mean in that cross-validation */
    tally fitted;
    /* If set, gets the verdict on each sample of a fit that has not seen it. Needs `penalty` to be
     * chosen, or given. */
    verdict *unseen;
} head_solution;

/* The classes are those of the site's data. Features that are not finite give CNN_ERROR_DIVERGED.
 */
bool head_fit(const head_problem *problem, const train_env *env, head_solution *solution,
              cnn_error *error);

/* The most that head_fit allocates for a problem of this size. */
uint64_t head_bytes(size_t count, size_t width, size_t classes);

#endif
