/* Where a classifier's frozen layers end, and the features that they make of each picture, computed
 * once. A stage is the layers that work at one resolution. */
#ifndef TRAIN_FEATURES_H
#define TRAIN_FEATURES_H

#include "datasets/batch.h"
#include "graph/graph.h"
#include "train/env.h"
#include "train/settings.h"

/* A place in the running order that only one tensor crosses, apart from the means of earlier blocks
 * that the last layer may read. */
typedef struct boundary {
    int node;                           /* the first that is trained */
    int tensor;                         /* all that the trained layers need of the frozen ones */
    shape form;                         /* of that tensor, for one picture */
    double frozen_flops, trained_flops; /* forward, for one picture */
    bool is_bypassed; /* by such means, so the trained part cannot be run from `tensor` alone */
} boundary;

/* The index of the last dense node, or 0 if there is none. */
int boundary_last_dense(const graph *model);

/* The model's preprocessing gives its input's size. */
bool boundary_find(const graph *model, freeze_kind freeze, boundary *found, cnn_error *error);

/* How many of the last layer's features, the first ones, are the means of earlier blocks. */
size_t boundary_tapped_features(const graph *model, const boundary *head);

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
