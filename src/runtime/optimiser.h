/* The rules by which weights are updated, and the arrays that they work on. */
#ifndef RUNTIME_OPTIMISER_H
#define RUNTIME_OPTIMISER_H

#include <stddef.h>
#include <stdint.h>

typedef enum optimiser_kind {
    OPTIMISER_ADAM, /* AdamW when there is weight decay */
    OPTIMISER_SGD,  /* with momentum */
    OPTIMISER_NONE, /* no update: learner_backward only leaves the gradients */
    OPTIMISER_MUON, /* for the filters of convolutions, and Adam for all else */
} optimiser_kind;

typedef struct update_settings {
    uint64_t step; /* from 0, for Adam's bias correction */
    float rate;
    float beta1; /* the momentum of SGD too */
    float beta2, epsilon;
    /* Filters and dense weights, never biases or batch norm, shrink by rate * weight_decay. */
    float weight_decay;
    float muon_rate;  /* in place of `rate`, for what Muon trains */
    float head_scale; /* multiplies the rate of the weights that give the logits; 0 means 1 */
} update_settings;

/* All that a checkpoint needs. Arrays have one layout, which depends on the graph and on
 * first_trained_node alone, and gaps that stay zero; only the gradients of a shared batch have
 * another. Those that are not needed are NULL. */
typedef struct learner_state {
    float *weights; /* `count` parameters, then `statistics_count` running statistics */
    float *first_moments, *second_moments; /* `count` each */
    float *gradients;                      /* with separate_update or OPTIMISER_NONE */
    size_t count, statistics_count, gradient_count;
} learner_state;

#endif
