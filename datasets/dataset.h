/* Labelled pictures, in a training split and a test split.
 *
 * dataset_open finds out what is there, so that the caller can choose an input size. The calls
 * that narrow or relabel the set come next. Then dataset_load brings the pictures to that size,
 * and batches can be drawn (batch.h). */
#ifndef DATASETS_DATASET_H
#define DATASETS_DATASET_H

#include "base/pool.h"
#include "base/progress.h"
#include "graph/preprocessing.h"
#include "image/image.h"

typedef enum dataset_split {
    SPLIT_TRAIN,
    SPLIT_TEST,
    SPLIT_VALIDATION, /* empty unless dataset_hold_out fills it */
    SPLIT_COUNT,
} dataset_split;

typedef enum dataset_kind {
    DATASET_IDX,
    DATASET_CIFAR,
    DATASET_PIXEL_CSV,
    DATASET_FILES, /* folders of pictures, or a CSV that lists them */
    DATASET_ARRAYS,
} dataset_kind;

/* What the user says about a table, by the flags of these names. NULL leaves it to the reader. */
typedef struct table_options {
    const char *file_column, *label_column, *images, *encoding;
    /* The columns that a model was trained by. They stand in for the flags in a table that has
     * them. */
    const char *trained_file_column, *trained_label_column;
    bool multi_label;
} table_options;

/* The properties of a model that keep those two flags. */
#define PROPERTY_FILE_COLUMN "file_column"
#define PROPERTY_LABEL_COLUMN "label_column"

/* Start from {0}. */
typedef struct dataset_options {
    const char *data_dir; /* where a named set is looked for first, or NULL */
    uint64_t seed;        /* decides the split, if the set has no test split, and dataset_limit */
    bool for_evaluation;  /* one class or a test split is enough; size and style are not surveyed */
    const observer *watcher; /* must last until dataset_load has returned */
    table_options tables;
} dataset_options;

/* Read only. */
typedef struct dataset {
    dataset_kind kind;
    const char *location; /* the absolute path of its folder or file; "" for arrays */
    const char *const *labels;
    int label_count;
    uint32_t counts[SPLIT_COUNT]; /* dataset_load lowers them by the files that it has to skip */
    bool was_split;               /* it has no test split of its own, so the seed chose one */

    /* As stored. Of files, these are the median of a sample, in which a JPEG with sides of 512
     * and more counts as smaller. */
    int height, width, channels;
    int black, white; /* the levels that its 16-bit pictures use, for `preprocessing`; or both 0 */
    bool uniform;     /* all the pictures seem to have that size */
    bool digits;      /* handwriting in MNIST's style: the model should store the digit clean-up */
    bool symbols;     /* digits or letters in any style, which are not mirrored by default */
    bool sided; /* classes are named left and right, so they are not mirrored by default either */

    /* A hash of the samples' names and classes (of their pixels, if they are not files). It does
     * not depend on the seed, the location or the calls below: if it is the one seen in training,
     * the same seed gives the same split. */
    uint64_t identity;
    /* Set by dataset_load: a hash of the pixels and labels of all splits, in order. */
    uint64_t fingerprint;

    /* With --multi-label, a sample's label stands for a set of these tags; otherwise all are 0. */
    const char *const *tags;
    int tag_count;
    const uint8_t *tag_marks; /* [label_count, tag_count], 1 where the label has the tag */

    struct dataset_store *store;
} dataset;

/* What a model of the set gives a score for: its tags, or else its classes. */
static inline int dataset_output_count(const dataset *data)
{
    return data->tag_marks ? data->tag_count : data->label_count;
}

static inline const char *const *dataset_outputs(const dataset *data)
{
    return data->tag_marks ? data->tags : data->labels;
}

static inline const uint8_t *dataset_tags_of(const dataset *data, int label)
{
    return data->tag_marks + (size_t)label * (size_t)data->tag_count;
}

/* `name` is mnist, fashion-mnist, cifar10 or a path. A named set may be downloaded. The observer is
 * told where the labels and pictures were found, and what was passed over. */
dataset *dataset_open(const char *name, const dataset_options *options, cnn_error *error);

/* The caller's memory, which is not copied and must outlive the set. */
typedef struct dataset_arrays {
    int height, width, channels;
    int label_count;
    const char *const *label_names; /* NULL for "0", "1", ... */
    struct {
        uint32_t count;        /* with no test samples, the training ones are split */
        const uint8_t *pixels; /* [count, height, width, channels] */
        const int32_t *labels;
    } splits[SPLIT_COUNT];
} dataset_arrays;

dataset *dataset_from_arrays(const dataset_arrays *arrays, const dataset_options *options,
                             cnn_error *error);

/* Harmless on NULL. */
void dataset_free(dataset *data);

/* Keeps the first `count` samples of a split after shuffling. With 0, the split is not loaded. */
void dataset_limit(dataset *data, dataset_split split, uint32_t count);

/* Moves a fraction of each class from the training split to the validation split. */
void dataset_hold_out(dataset *data, double fraction);

/* Undoes the split, for a model that never saw this set: every sample becomes a test sample. Does
 * nothing to a set with a test split of its own. */
void dataset_test_on_all(dataset *data);

/* Renumbers the classes, or the tags, as a model has them, by name. A class that the model lacks is
 * an error. */
bool dataset_match_labels(dataset *data, const char *const *labels, int label_count,
                          cnn_error *error);

/* Prepares the pictures by `steps`; files are decoded into the cache, or found there. Warns of
 * skipped files and of identical ones in both splits. Call it once. */
bool dataset_load(dataset *data, const preprocessing *steps, pool *workers, cnn_error *error);

/* Tells the observer the classes and their counts, and warns of imbalance. */
bool dataset_describe(const dataset *data, cnn_error *error);

/* The samples of each class in a split. The result holds until the set is used again. */
const uint32_t *dataset_class_counts(const dataset *data, dataset_split split);

int dataset_label(const dataset *data, dataset_split split, uint32_t index);
/* The sample's number from 0, among all of the set, or those of its own test split. */
uint32_t dataset_row(const dataset *data, dataset_split split, uint32_t index);
/* The sample's path below the set's folder, or NULL if it is not a file. */
const char *dataset_file(const dataset *data, dataset_split split, uint32_t index);
/* After dataset_load: the prepared picture. Its pixels belong to the set and are read only. */
image dataset_picture(const dataset *data, dataset_split split, uint32_t index);

/* After dataset_load: each channel's mean and standard deviation over an even sample of the
 * training split, with pixels from 0 to 1. A deviation is never 0. */
void dataset_statistics(const dataset *data, float mean[3], float deviation[3]);

#endif
