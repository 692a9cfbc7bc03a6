/* Draws batches from a loaded data set. A batch is a function of its request alone, whatever the
 * threads and whatever was drawn before, so a resumed run needs no state from here. */
#ifndef DATASETS_BATCH_H
#define DATASETS_BATCH_H

#include "datasets/augment.h"
#include "datasets/dataset.h"

typedef struct batch_request {
    dataset_split split; /* must not be empty */
    uint32_t first;      /* a position in the epoch; positions past the end start over */
    uint32_t count;
    bool shuffle; /* otherwise a position is the sample's index */
    uint64_t seed, epoch;
    const augmentation *augment; /* or NULL; a set of `digits` is never flipped */
    const kernel_table *kernels; /* for `augment` and `size` */
    bool alternates_flips;       /* a picture is mirrored in every other epoch, and not at random */
    const preprocessing *size;   /* has a height and width below the stored ones; or NULL */
} batch_request;

/* Fills `inputs` as [count, height, width, channels], by the mean and deviation of the steps given
 * to dataset_load (0 and 255 give numbers from 0 to 1), and `labels` unless it is NULL. Allocates
 * nothing. */
void dataset_fill(const dataset *data, const batch_request *request, pool *workers, float *inputs,
                  int32_t *labels);

/* The index in its split of the batch's sample number `which`. */
uint32_t batch_sample(const dataset *data, const batch_request *request, uint32_t which);

/* Where `position` goes in a random order of `count` items that `key` picks. */
uint32_t shuffled_index(uint32_t position, uint32_t count, uint64_t key);

#endif
