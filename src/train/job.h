/* What a training run is asked to do, and what it reports. */
#ifndef TRAIN_JOB_H
#define TRAIN_JOB_H

#include "base/parse.h"
#include "datasets/dataset.h"
#include "graph/graph.h"
#include "ops/compute.h"
#include "train/cluster.h"
#include "train/loss.h"
#include "train/settings.h"

typedef struct epoch_result {
    int epoch, epochs; /* the first is 1 */
    score train;       /* over the epoch's batches, as they were augmented and trained on */
    score validation, test;
    double rate; /* at the epoch's last step */
    double images_per_second;
} epoch_result;

/* Start from {.settings = SETTINGS_UNSET}, and set `compute` and one source of data. */
typedef struct train_job {
    const char *dataset, *data_dir; /* as for dataset_open */
    table_options tables;
    const dataset_arrays *arrays; /* in place of `dataset` */
    const char *net;              /* a built-in name or a file; NULL picks one for the data */
    const char *net_text;         /* in place of `net` */
    const char *from;             /* a published net or a model to fine-tune, in place of `net` */
    const pixel_range *range;     /* what that model takes, or NULL */
    train_settings settings;
    compute compute;
    const cluster *peers; /* NULL to train alone; every rank calls train() */

    /* The model's path. The checkpoint, report and frozen copy lie beside it. With NULL nothing is
     * written, and the next five count for nothing. */
    const char *out;
    bool out_is_default; /* the user did not type it, so it replaces only a model of ours */
    bool resume, report;
    int checkpoint_every; /* in epochs; 0 writes one only when the run is cancelled */
    int export_every;     /* in epochs; 0 for never */
    const char *logdir;   /* for TensorBoard, or NULL */

    const observer *watcher; /* may be NULL; it sees every step, and can cancel */
    /* May be NULL. Returning false cancels the run. */
    bool (*epoch_done)(void *user, const epoch_result *result);
    void *user;
} train_job;

typedef struct train_outcome {
    int epochs;     /* that were run */
    int best_epoch; /* whose weights early stopping kept, or 0 */
    score test;     /* of the model that is returned */
    uint32_t test_count;
    bool has_report;
    bool from_would_help; /* it started from scratch on few photos */
} train_outcome;

/* The model's properties: the name of the model that it started from, and in decimal a hash of
 * that model's weights, and the seed and the data set's identity, which give the split. */
#define PROPERTY_FROM "from"
#define PROPERTY_FROM_HASH "from_hash"
#define PROPERTY_SPLIT_SEED "split_seed"
#define PROPERTY_SPLIT_IDENTITY "split_identity"

#define CHECKPOINT_EXTENSION ".ckpt"
#define REPORT_EXTENSION ".html"
#define FROZEN_EXTENSION ".pb"

#endif
