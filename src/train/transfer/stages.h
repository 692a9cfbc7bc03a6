/* Where a classifier's frozen part ends. A stage is the layers that work at one resolution. */
#ifndef TRAIN_TRANSFER_STAGES_H
#define TRAIN_TRANSFER_STAGES_H

#include "graph/graph.h"
#include "train/settings.h"

/* A place in the running order that only one tensor crosses, apart from the means of earlier blocks
 * that the last layer may read. */
typedef struct boundary {
    int node;                           /* the first that is trained */
    int tensor;                         /* all that the trained part needs of the frozen one */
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

#endif
