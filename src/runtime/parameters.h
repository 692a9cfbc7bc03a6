/* The trained weights of a schedule, gathered into one array, and their update. Private to the
 * runtime. */
#ifndef RUNTIME_PARAMETERS_H
#define RUNTIME_PARAMETERS_H

#include "base/size.h"
#include "runtime/optimiser.h"
#include "runtime/schedule.h"

/* A constant that training changes. */
typedef struct parameter {
    int step, input; /* where it is read */
    int tensor;
    span place;     /* among the weights and moments of learner_state */
    size_t kept_at; /* among its gradients */
    bool factored;  /* what is kept there is the gradient's factors */
    bool statistic; /* its op updates it, and it has no gradient */
    bool decays;
    bool is_head; /* the weights that give the logits */
    /* Holds the gradient from the step's backward call to its update, if gradients are not kept. */
    arena_slot gradient;
} parameter;

typedef struct parameter_set {
    parameter *items; /* in the order of their steps */
    int count;
    learner_state state;
} parameter_set;

/* Finds the parameters and gives each its places. Sets the counts of `state`, but no arrays. The
 * batches are those of this process and of all that share it, as for factors_size. */
bool parameters_find(parameter_set *set, schedule *order, int logits, size_t own_batch,
                     size_t whole_batch, cnn_error *error);

/* Copies the values into `state.weights`, and makes the schedule read them there. */
bool parameters_gather(const parameter_set *set, schedule *order, cnn_error *error);

/* Makes the graph read them there too. */
void parameters_publish(const parameter_set *set, graph *model);

static inline bool optimiser_uses_adam(optimiser_kind optimiser)
{
    return optimiser == OPTIMISER_ADAM || optimiser == OPTIMISER_MUON;
}

/* The rule and the arrays with which one parameter is updated. */
weight_update parameter_update(const parameter_set *set, const parameter *item,
                               optimiser_kind optimiser, const update_settings *settings);

#endif
