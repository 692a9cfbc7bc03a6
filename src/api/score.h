/* Scores a classifier on a data set, and tests what was assumed about its pixels. */
#ifndef API_SCORE_H
#define API_SCORE_H

#include "api/classifier.h"
#include "train/evaluate.h"

/* Another pixel range or order of the channels, with which a model scores clearly better. */
typedef struct pixel_advice {
    char flags[128]; /* "--mean 127.5 --std 127.5", or "" if there is none */
    /* The pictures on which both were tried, and how many of those each got right. */
    uint32_t count, correct, correct_before;
} pixel_advice;

/* How to open a data set as the model's training did: with its split, so that the test pictures are
 * ones that it never saw, and with its columns. */
dataset_options classifier_dataset_options(const classifier *subject, const char *data_dir,
                                           const cnn_tables *tables, const observer *watcher);

/* Gives the data the model's classes: by name, or for a model without labels by order, with a
 * warning. */
bool classifier_match_classes(const classifier *subject, dataset *data, const observer *watcher,
                              cnn_error *error);

/* The data is loaded by the classifier's preprocessing, and has its labels. Refuses scores that are
 * NaN. */
bool classifier_score(const classifier *subject, const train_env *env, dataset_split split,
                      evaluation *result, pixel_advice *advice, cnn_error *error);

#endif
