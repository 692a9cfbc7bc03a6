/* Where a classifier's frozen part ends. A stage is the layers that work at one resolution. */
#ifndef TRAIN_TRANSFER_STAGES_H
#define TRAIN_TRANSFER_STAGES_H

#include "graph/graph.h"
#include "train/settings.h"

/* A place in the running order that only one tensor crosses. */
typedef struct boundary {
    int node;                           /* the first that is trained */
    int tensor;                         /* all that the trained part needs of the frozen one */
    shape form;                         /* of that tensor, for one picture */
    double frozen_flops, trained_flops; /* forward, for one picture */
} boundary;

/* The model's preprocessing gives its input's size. */
bool boundary_find(const graph *model, freeze_kind freeze, boundary *found, cnn_error *error);

#endif
