/* Scores a model on one split of a data set. */
#ifndef TRAIN_EVALUATE_H
#define TRAIN_EVALUATE_H

#include "train/features.h"
#include "train/loss.h"

#include <cnn/evaluate.h>

/* Start from {0}. */
typedef struct evaluation {
    tally total;
    verdict *verdicts; /* one a sample */
    float *tag_counts; /* with tags, for each how often it was said, and how often rightly */
    float *logits;     /* of the first samples of the validation split */
    uint32_t logit_rows;
} evaluation;

/* A model as evaluation sees it: `run` turns up to `batch` prepared pictures into logits. */
typedef struct scorer {
    uint32_t batch;
    float *inputs; /* where `run` expects the pictures */
    const float *(*run)(void *user, uint32_t count);
    void *user;
    const feature_set *stored; /* what it takes in place of the pictures, or NULL */
    const preprocessing *size; /* as in a batch_request */
} scorer;

/* How many pictures of this size to run at once: enough for speed, and few for memory. */
uint32_t evaluation_batch(int height, int width, int threads);

/* The data is loaded, and its labels are the model's. Replaces what `result` held. Ranks share the
 * work, and all get the whole result. */
bool evaluate(const scorer *model, const train_env *env, dataset_split split, evaluation *result,
              cnn_error *error);

/* The same for a net that is being trained, as it would be exported now. `stored` may be NULL. */
bool evaluate_graph(const graph *model, const feature_set *stored, const train_env *env,
                    dataset_split split, evaluation *result, cnn_error *error);

void evaluation_free(evaluation *result);

/* Sparse, so that it grows with the samples and not with the square of the classes. */
typedef struct confusion {
    cnn_confusion_cell *cells; /* row by row */
    size_t cell_count;
    cnn_confusion_cell *mistakes; /* the cells off the diagonal, largest first */
    size_t mistake_count;
    cnn_class_score *classes; /* or tags, which have no cells */
    double macro_f1, calibration_error;
} confusion;

bool confusion_new(const evaluation *result, const dataset *data, dataset_split split,
                   region *memory, confusion *matrix, cnn_error *error);
uint32_t confusion_at(const confusion *matrix, int truth, int predicted);

#endif
