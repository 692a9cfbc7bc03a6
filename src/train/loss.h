/* Softmax cross-entropy, computed from logits. */
#ifndef TRAIN_LOSS_H
#define TRAIN_LOSS_H

#include <stddef.h>
#include <stdint.h>

/* A sum over samples. Start from {0}. */
typedef struct tally {
    double loss; /* without label smoothing, so that all recipes and both parts compare */
    uint64_t correct, count;
} tally;

/* The loss is the mean cross-entropy, without label smoothing. Both are NaN for no samples. */
typedef struct score {
    double loss, accuracy;
} score;

score score_of(const tally *sum);

/* What a model made of one sample. */
typedef struct verdict {
    int32_t label; /* the first of the likeliest classes */
    float probability;
    double loss; /* not finite if a logit is not */
} verdict;

verdict judge_logits(const float *logits, size_t classes, int32_t truth);
void tally_add(tally *sum, verdict sample, int32_t truth);

/* Adds the batch to `sum`, and writes the gradient of its summed loss times `weight`. `smoothing`
 * is the share of each target that is spread evenly over the classes. */
void cross_entropy(const float *logits, const int32_t *labels, size_t batch, size_t classes,
                   float smoothing, float weight, float *gradient, tally *sum);

#endif
