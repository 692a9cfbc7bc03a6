/* What a net's frozen layers make of each picture, computed once. */
#ifndef TRAIN_TRANSFER_FEATURES_H
#define TRAIN_TRANSFER_FEATURES_H

#include "datasets/batch.h"
#include "train/env.h"
#include "train/transfer/stages.h"

/* Start from {0}. */
typedef struct feature_set {
    boundary place;
    size_t width; /* the floats of one sample */
    /* The training samples, then the validation ones, so that both together are one array too, and
     * then the test ones. */
    float *values;
    size_t first[SPLIT_COUNT], count;
    bool computed;
} feature_set;

uint64_t features_bytes(const boundary *place, const dataset *data);

/* The memory is not resident until it is filled. */
bool features_allocate(feature_set *set, const boundary *place, const dataset *data,
                       cnn_error *error);
void features_free(feature_set *set);

enum {
    MOST_FEATURE_SETS = 2
};

/* How many of `count` pictures go through the frozen layers at once. */
uint32_t features_batch(const graph *model, uint64_t count);

/* Fills all the sets in one pass over the pictures, which the ranks share. */
bool features_compute(const graph *model, feature_set *const *sets, int set_count,
                      const train_env *env, cnn_error *error);

/* Writes the features of just the requested samples, on this rank alone. */
bool features_sample(const graph *model, const boundary *place, const batch_request *samples,
                     const train_env *env, float *values, cnn_error *error);

/* As dataset_fill does with pictures, but with no augmentation. */
void features_fill(const feature_set *set, const dataset *data, const batch_request *request,
                   float *inputs, int32_t *labels);

#endif
