/* libcnn: builds and trains a classifier. The conventions are those of cnn.h. The inference-only
 * library lacks this part. */
#ifndef CNN_TRAIN_H
#define CNN_TRAIN_H

#include <cnn/cnn.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Pictures and their classes, in the caller's memory, which is not copied. */
typedef struct cnn_samples {
    const uint8_t *pixels; /* [count, height, width, channels] */
    const int32_t *labels; /* each from 0 to class_count - 1 */
    size_t count;
} cnn_samples;

/* How far training has come. The figures are those of the last finished epoch, and NaN before. */
typedef struct cnn_progress {
    const char *task; /* what is being done, in words */
    uint64_t done, total;
    int epochs_done;
    double train_loss, train_accuracy, test_loss, test_accuracy;
} cnn_progress;

/* What to train, on what, and how. */
typedef struct cnn_train_options {
    size_t size;

    /* Either a data set as `cnn train --dataset` takes it... */
    const char *dataset, *data_dir;
    /* ...or arrays. With no test samples, a fifth of the training ones is set aside. */
    cnn_samples train, test;
    const char *const *class_names; /* by default "0", "1", ... */
    int height, width, channels, class_count;

    const char *net;      /* a built-in net or a net file; by default one that suits the data */
    const char *net_text; /* or the text of a net file */
    int epochs, batch;
    double learning_rate;
    uint64_t seed;

    const char *backend;
    /* Called on the caller's thread after each step and epoch. Returning nonzero cancels the run,
     * which then gives CNN_ERROR_CANCELLED. */
    int (*progress)(void *user, const cnn_progress *progress);
    void *user;
    int threads;    /* 0 means all the cores */
    int no_augment; /* nonzero: train on the pictures as they are */

    const void *reserved; /* ignored; it fills what is padding for older callers on 32-bit ARM */
    /* In place of a net, a model to fine-tune: its path, or "resnet18" or "resnet50", which are
     * downloaded once. */
    const char *from;
    const char *freeze; /* what of it stays as it is: "none", "early", "all" or "auto" */
} cnn_train_options;

/* Builds `net` or `net_text` with random weights from `seed`: to check a design, or to time or
 * export it before any training. The sizes and `class_count` are by default the net's own. Of the
 * other options only `class_names` and `backend` count. On failure `*model` is NULL. */
CNN_API cnn_status cnn_build(const cnn_train_options *options, cnn_model **model, cnn_error *error);

/* Builds the net, trains it and returns the model, whose contexts have one thread each. Nothing is
 * written but the cache folder: save the model with cnn_export. On failure `*model` is
 * NULL. */
CNN_API cnn_status cnn_train(const cnn_train_options *options, cnn_model **model, cnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
