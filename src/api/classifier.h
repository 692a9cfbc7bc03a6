/* Any model as an image classifier: finds its picture input, its scores and its labels, and
 * assumes, saying so, what a foreign model does not state. */
#ifndef API_CLASSIFIER_H
#define API_CLASSIFIER_H

#include "base/progress.h"
#include "formats/model_io.h"
#include "graph/prototypes.h"
#include "runtime/plan.h"

#include <cnn/cnn.h>

/* Zeros leave things to the model; only `compute` must be set. */
typedef struct classifier_options {
    const char *input, *output;         /* tensors */
    shape input_shape;                  /* rank 0 for none */
    const char *labels_path, *encoding; /* the encoding of a labels file, or NULL for UTF-8 */
    bool has_mean, has_deviation, has_resize, digit, bgr;
    bool averaged; /* as in load_options */
    float mean[3], deviation[3];
    resize_mode resize;
    int batch; /* the pictures that one run should take, if the model allows it */
    compute compute;
    const observer *watcher;
} classifier_options;

typedef enum score_kind {
    SCORES_PROBABILITIES,
    SCORES_LOGITS,
    SCORES_UNKNOWN, /* taken as logits unless they look like probabilities */
} score_kind;

/* Read only, so threads can share it, each with a context_new(program, ...) of its own. */
typedef struct classifier {
    graph *model; /* optimised; it has complete preprocessing and a label for each class */
    plan *program;
    int class_count;
    bool labelled; /* otherwise the labels are "0", "1", ... */
    int batch;
    picture_layout layout;
    shape input_shape;
    int input, scores;
    int score_count; /* 1 stands for two classes */
    score_kind kind;
    bool multi_label;
    prototypes known; /* of width 0 if the model cannot tell what is unknown to it */
    int features;     /* what they are compared with */
    /* Neither the model nor the options state the range of a float input, or that it is RGB. */
    bool range_is_assumed, order_is_assumed;
} classifier;

/* Takes over `model`, even on failure. `path`, which may be NULL, is where to look for labels. */
classifier *classifier_new(graph *model, const char *path, const classifier_options *options,
                           cnn_error *error);
/* The same, short of the plan. */
classifier *classifier_describe(graph *model, const char *path, const classifier_options *options,
                                cnn_error *error);
/* Sets `program`, for `batch` pictures at a time if the model allows it. A copy of the struct can
 * be given a plan of its own in this way. */
bool classifier_plan(classifier *subject, int batch, const compute *machine, cnn_error *error);
void classifier_free(classifier *subject);

/* Whether, after this failure to make a classifier, other work on the model can go on: it need not
 * be one, unless the options say that it is. */
bool classifier_is_optional(const classifier_options *options, const cnn_error *failure);

/* Gives the graph that the classifier was copied from the labels and preprocessing that were
 * found or given, but none that were only assumed. */
bool classifier_annotate(const classifier *subject, const classifier_options *options,
                         graph *source, cnn_error *error);

/* Says so if --mean, --std or --bgr has replaced what the model states. A classifier does this by
 * itself, through its options' watcher. */
void warn_of_new_range(const preprocessing *stated, const preprocessing *used,
                       const observer *watcher);

/* Takes any number of pictures, prepared by model->preprocessing (image/prepare.h, dataset_fill),
 * and writes class_count probabilities for each. Allocates nothing. */
void classifier_run(const classifier *subject, context *state, const float *inputs, size_t count,
                    float *probabilities);

/* The floats that classifier_predict needs: the probabilities, and room for its own use. */
static inline size_t classifier_answer_floats(const classifier *subject)
{
    return (size_t)subject->class_count + subject->known.width;
}

/* As classifier_run for one picture, with all of `answer` but `blank`. Refuses scores that are not
 * finite. */
bool classifier_predict(const classifier *subject, context *state, const float *input,
                        float *probabilities, cnn_prediction *answer, cnn_error *error);

/* Whether the probabilities give the class of a sample with this label, or all its tags. */
bool classifier_is_right(const classifier *subject, const float *probabilities, int label,
                         const uint8_t *tag_marks);

/* Writes the `count` likeliest classes, best first; count is at most class_count. */
void classifier_rank(const classifier *subject, const float *probabilities, int count,
                     int *classes);

#endif
