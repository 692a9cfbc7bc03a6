/* What training minimises, computed from logits: softmax cross-entropy for one class a picture, or
 * the sum of each tag's sigmoid cross-entropy for several. */
#ifndef TRAIN_LOSS_H
#define TRAIN_LOSS_H

#include "datasets/dataset.h"

/* A sum over samples. Start from {0}. */
typedef struct tally {
    double loss; /* without label smoothing, so that all recipes and both splits compare */
    uint64_t correct, count;
} tally;

/* The loss is the mean cross-entropy, without label smoothing. Both are NaN for no samples. */
typedef struct score {
    double loss, accuracy;
} score;

score score_of(const tally *sum);

/* What a model made of one sample. */
typedef struct verdict {
    /* The first of the likeliest classes. With tags, it is the true label if every tag is right,
     * and otherwise -1 less the number of the tag that is furthest off. */
    int32_t label;
    float probability; /* of the answer */
    double loss;       /* not finite if a logit is not */
} verdict;

void tally_add(tally *sum, verdict sample, int32_t truth);

typedef struct criterion {
    size_t outputs;
    const uint8_t *tag_marks; /* as in a data set; NULL for classes */
    /* The logarithm of each class's share of the samples, or NULL. It is added to the logits, so
     * that the net need not learn it, and then treats rare classes as it does common ones. */
    const float *log_priors;
    float smoothing; /* the fraction of each target that is spread over the classes */
} criterion;

static inline criterion criterion_of(const dataset *data)
{
    return (criterion){(size_t)dataset_output_count(data), data->tag_marks};
}

verdict criterion_judge(const criterion *rule, const float *logits, int32_t truth);

/* Adds the batch to `sum`, and writes the gradient of its summed loss times `weight`. */
void criterion_loss(const criterion *rule, const float *logits, const int32_t *labels, size_t batch,
                    float weight, float *gradient, tally *sum);

#endif
