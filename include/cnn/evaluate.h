/* libcnn: runs a model over many files, as `cnn predict`, `cnn eval` and `cnn run` do. The
 * conventions are those of cnn.h. The inference-only library lacks this part. */
#ifndef CNN_EVALUATE_H
#define CNN_EVALUATE_H

#include <cnn/cnn.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What came of one picture. It holds until the callback returns. */
typedef struct cnn_file_result {
    const char *path;
    const cnn_prediction *prediction; /* NULL if the file could not be classified */
    const char *error;                /* says why, then */
    const int *ranking;               /* the likeliest classes, best first */
    int ranking_count;
    int64_t frame; /* its number in standard input, from 0; otherwise -1 */
    /* With `heatmap_dir`: the file, and the map itself, row by row, with values from 0 to 1. */
    const char *heatmap_path;
    const float *heatmap;
    int heatmap_height, heatmap_width;
} cnn_file_result;

typedef struct cnn_predict_options {
    size_t size;
    size_t top; /* the classes to rank, as far as the model has them; 0 means 1 */
    /* Is called for each picture in order, and for each folder that has none. */
    void (*result)(void *user, const cnn_file_result *result);
    cnn_progress_callback progress;
    cnn_notice_callback notice;
    void *user;
    size_t frame_height, frame_width; /* if set, standard input has raw RGB frames of this size */
    size_t drop_frames;               /* nonzero: of the frames that wait, answer only the newest */
    const char *heatmap_dir; /* gets a picture of where the model looked, for its likeliest class */
} cnn_predict_options;

/* Classifies pictures on the model's threads. A folder stands for all the pictures below it, and
 * "-" for those in standard input, each of which is answered as soon as it has come. A picture that
 * fails is reported to `result`, and the job goes on. With a `count` of 0 this only fails if the
 * model is no classifier, and says why. */
CNN_API cnn_status cnn_predict_files(const cnn_model *model, const char *const *paths, size_t count,
                                     const cnn_predict_options *options, cnn_error *error);

typedef struct cnn_class_score {
    uint32_t count, correct;      /* the images of this class, and those that were recognised */
    uint32_t predicted;           /* the images of any class that were taken for this one */
    double precision, recall, f1; /* 0 where there is nothing to divide by */
} cnn_class_score;

/* A cell of the confusion matrix that is not zero. */
typedef struct cnn_confusion_cell {
    int32_t truth, predicted;
    uint32_t count;
} cnn_confusion_cell;

typedef struct cnn_evaluation {
    double accuracy, loss; /* a fraction, and the mean cross-entropy in nats */
    uint32_t count, correct;
    int class_count;
    const char *const *labels;
    const cnn_class_score *classes;
    const cnn_confusion_cell *cells; /* row by row */
    size_t cell_count;
    const cnn_confusion_cell *mistakes; /* the cells off the diagonal, largest first */
    size_t mistake_count;
    /* Where the model does not state its pixels, the usual ranges and channel orders are tried on a
     * sample. These are the flags that scored clearly better, such as "--bgr", or NULL. */
    const char *better_flags;
    uint32_t sample_count, sample_correct, sample_correct_with_flags;
    double macro_f1; /* the mean over the classes that occur or are predicted */
    /* How far the answers' probabilities are from their accuracy: the mean over 15 equal bins of
     * probability, weighted by their images. */
    double calibration_error;
    /* Nonzero if the classes are tags. An image is then correct if all its tags are, and there are
     * no cells. */
    int multi_label;
} cnn_evaluation;

typedef struct cnn_evaluate_options {
    size_t size;
    const char *data_dir; /* where to look first for a named data set */
    cnn_tables tables;
    /* "test", "train", or "all", which undoes a split. By default a set without a test split is
     * split as in training if it is the one that the model was trained on, and else scored whole.
     */
    const char *part;
    const uint64_t *seed; /* of the split; by default the one that the model remembers */
    size_t limit;         /* scores only so many images, after shuffling */
    cnn_progress_callback progress;
    cnn_notice_callback notice;
    void *user;
} cnn_evaluate_options;

/* Scores the model on a data set, which is named as for `cnn train --dataset`. Classes are matched
 * by name. On failure `*result` is NULL. */
CNN_API cnn_status cnn_evaluate(const cnn_model *model, const char *data,
                                const cnn_evaluate_options *options, cnn_evaluation **result,
                                cnn_error *error);

/* Harmless on NULL. */
CNN_API void cnn_evaluation_free(cnn_evaluation *result);

/* A tensor, and the .npy file that it is read from or written to. */
typedef struct cnn_array_file {
    const char *tensor; /* NULL stands for the model's next input, or for its scores */
    const char *path;   /* may be NULL for an output */
} cnn_array_file;

typedef struct cnn_run_options {
    size_t size;
    const cnn_array_file *inputs;
    size_t input_count;
    const cnn_tensor
        *values; /* further inputs, in memory; one that the model has lost is dropped */
    size_t value_count;
    const cnn_array_file *outputs; /* by default the scores */
    size_t output_count;
    const cnn_load_options *load; /* only `averaged`, `threads` and the choice of kernels count */
    /* Is called for each output, after its file has been written. */
    void (*result)(void *user, const cnn_tensor *output, const char *path);
    cnn_notice_callback notice;
    void *user;
} cnn_run_options;

/* Runs the model at `path` on NumPy arrays, with no preprocessing. Only the nodes between the
 * inputs and the outputs have to be ones that the library can run. No input file is ever replaced.
 */
CNN_API cnn_status cnn_run_files(const char *path, const cnn_run_options *options,
                                 cnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
