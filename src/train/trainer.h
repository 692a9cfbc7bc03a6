/* The training step: draws a batch, takes its loss, updates the weights and their average. */
#ifndef TRAIN_TRAINER_H
#define TRAIN_TRAINER_H

#include "datasets/dataset.h"
#include "runtime/learner.h"
#include "train/cluster.h"
#include "train/features.h"
#include "train/loss.h"
#include "train/settings.h"

/* Where a run stands. With the arrays of weights and moments, it decides every later step. */
typedef struct run_position {
    uint64_t step;
    int epoch;       /* from 0 */
    uint32_t sample; /* the next batch's first position in the epoch */
    tally seen;      /* the epoch so far */
} run_position;

typedef struct trainer {
    /* The caller sets these four, and zeros the rest. */
    const train_settings *settings; /* complete */
    const train_env *env;           /* with loaded data */
    const feature_set *stored;      /* what the frozen layers give, or NULL to run them */
    int first_epoch;                /* the learning rate's schedule starts with this one */

    learner *learner;
    graph
        *resized; /* what the learner runs while it takes smaller images than the model; or NULL */
    exchange *traffic; /* NULL when alone */
    learner_state state;
    size_t weight_count; /* parameters and running statistics */
    float *average;      /* of those, or NULL */
    int32_t *labels;
    uint32_t batch; /* the setting, or the number of samples if that is smaller */
    span shard;     /* of each batch, for this rank */
    run_position position;
    double rate; /* of the last step */
} trainer;

/* The tensor that a classifier's softmax or sigmoid reads, or NO_TENSOR with an error. */
int find_logits(const graph *model, cnn_error *error);

/* The bytes that trainer_start would allocate at this batch size. */
bool trainer_memory(const graph *model, const train_settings *settings, uint32_t batch,
                    const train_env *env, uint64_t *bytes_needed, cnn_error *error);

/* Starts from the graph's weights, or draws new ones if `initialise` is set. Call trainer_end
 * whether or not this succeeds. */
bool trainer_start(trainer *training, graph *model, bool initialise, cnn_error *error);
void trainer_end(trainer *training);

/* The following steps take images of this size. */
bool trainer_resize(trainer *training, const graph *model, int height, int width, cnn_error *error);

/* The fraction of the peak rate to use at `progress`, which runs from 0 to 1. Every schedule rises
 * in a straight line until `warmup`. */
double schedule_factor(schedule_kind kind, double warmup, double progress);

/* Every step is a full batch: the last of an epoch wraps round to its first samples. Fails with
 * CNN_ERROR_DIVERGED, on all ranks, if the loss is not finite. */
bool trainer_step(trainer *training, cnn_error *error);

bool trainer_epoch_is_over(const trainer *training);
void trainer_next_epoch(trainer *training);

/* Fails with CNN_ERROR_DIVERGED if `loss` or any weight is not finite. */
bool trainer_check_finite(const trainer *training, double loss, cnn_error *error);

/* After the weights were set from outside. */
void trainer_restart_average(trainer *training);

/* Makes the graph show the averaged weights, if there are any. A second call undoes it. */
void trainer_swap_average(trainer *training);

#endif
