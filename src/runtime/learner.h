/* One training step of a graph: forward, backward and the update of the weights.
 *
 * The parameters are the float weights and biases of convolution, depthwise and dense nodes and
 * the scale and offset of batch norm. The learner copies them, and batch norm's running
 * statistics, into one array and points the graph's constants there, so the graph always shows
 * the current weights. That array belongs to the graph and outlives the learner. A plan packs
 * weights when it is made, so make a new one after training further. */
#ifndef RUNTIME_LEARNER_H
#define RUNTIME_LEARNER_H

#include "runtime/optimiser.h"
#include "runtime/plan.h"

typedef struct learner learner;

typedef struct learner_request {
    feed input; /* float32; its shape has the batch size, which is the same in every step */
    int logits; /* the tensor that the loss is computed from */
    /* Nodes before this index are frozen: they run as in inference and have no backward pass. */
    int first_trained_node;
    optimiser_kind optimiser;
    /* Keep the gradients and leave the update to learner_update. Otherwise learner_backward
     * updates each layer while its gradient is in cache. */
    bool separate_update;
    /* With separate_update, the size of a batch that several processes share, or 0. The gradients
     * are then good only for being summed over the processes and given to learner_update. */
    size_t whole_batch;
    uint64_t seed;       /* with the step and the sample, the key of dropout */
    size_t first_sample; /* of this process, within a batch that several share */
    compute compute;
} learner_request;

/* The bytes that learner_new would allocate. Changes nothing. */
bool learner_memory(const graph *model, const learner_request *request, uint64_t *bytes_needed,
                    cnn_error *error);

/* Fails, naming the node, if a trained node has no backward pass. */
learner *learner_new(graph *model, const learner_request *request, pool *workers, cnn_error *error);
void learner_free(learner *self);

/* Goes on with a copy of the graph that has the same parameters and takes images of another size.
 * The state stays where it is. After a failure the learner can only be freed. */
bool learner_resize(learner *self, const graph *resized, shape input, cnn_error *error);

learner_state learner_get_state(learner *self);

/* Where to put the batch. */
float *learner_input(learner *self);
/* Returns the logits, and updates the running statistics. */
const float *learner_forward(learner *self, uint64_t step_number);
/* Where to put the gradient of the loss with respect to the logits, after learner_forward. */
float *learner_logit_gradient(learner *self);

/* Called, last layer first, when gradients `begin` up to `end` are complete. */
typedef void gradients_ready(void *user, size_t begin, size_t end);
/* `settings` may be NULL when nothing is updated here, and `ready` always. */
void learner_backward(learner *self, const update_settings *settings, gradients_ready *ready,
                      void *user);
/* Only with separate_update. */
void learner_update(learner *self, const update_settings *settings);

/* Each step's time, forward and backward together. */
int learner_step_count(const learner *self);
step_report learner_step_report(const learner *self, int index);

#endif
