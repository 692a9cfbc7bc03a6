/* libcnn: loads image classifiers of any supported format, runs them and exports them.
 *
 * A function that can fail returns a cnn_status and, unless `error` is NULL, describes the failure
 * there. Nothing prints, exits or aborts. A model never changes once it is loaded, so any number of
 * threads may share it, each with a context of its own.
 *
 * An options struct starts with its own size, so that later releases can add fields. Zero means the
 * default for every other field, and a NULL pointer means all the defaults:
 *
 *     cnn_load_options options = CNN_OPTIONS(cnn_load_options);
 */
#ifndef CNN_CNN_H
#define CNN_CNN_H

#include <cnn/status.h>
#include <stddef.h>
#include <stdint.h>

/* A tag applies where its probability is at least this. */
#define CNN_TAG_THRESHOLD 0.5F

#ifdef __cplusplus
#define CNN_OPTIONS(type)                                                                          \
    ([] {                                                                                          \
        type options = {};                                                                         \
        options.size = sizeof options;                                                             \
        return options;                                                                            \
    }())
extern "C" {
#else
#define CNN_OPTIONS(type)                                                                          \
    {                                                                                              \
        .size = sizeof(type)                                                                       \
    }
#endif

/* The library's version, such as "0.1.0". */
CNN_API const char *cnn_version(void);

/* How far a job has come. */
typedef struct cnn_progress {
    const char *task; /* what is being done, in words */
    uint64_t done, total;
    /* Training only. The figures are those of the last finished epoch, and NaN before. */
    int epochs_done;
    double train_loss, train_accuracy, test_loss, test_accuracy;
    double validation_loss, validation_accuracy, learning_rate, images_per_second;
    const char *unit; /* of `done` and `total`, such as "images"; "epochs" when one has ended */
} cnn_progress;

/* The options of a long job have these two callbacks, which may be NULL, and a `user` to pass to
 * them. They are called on the caller's thread. A nonzero result of the first cancels the job,
 * which then gives CNN_ERROR_CANCELLED. The second gets each note and warning that the command
 * would print. Messages call an option by the command's flag, such as --input-shape for
 * `input_shape`. */
typedef int (*cnn_progress_callback)(void *user, const cnn_progress *progress);
typedef void (*cnn_notice_callback)(void *user, int is_warning, const char *message);

/* How to read a data set's table, where its headings leave that open. Any may be NULL. */
typedef struct cnn_tables {
    const char *file_column, *label_column; /* by heading, or by number from 1 */
    const char *images;                     /* the folder that holds the pictures */
    const char *encoding;                   /* iconv's name for it; by default UTF-8 */
} cnn_tables;

/* A model with its labels and preprocessing, and the working memory to run one. */
typedef struct cnn_model cnn_model;
typedef struct cnn_context cnn_context;

/* How to load a model. Nothing that it points to is needed after the call. */
typedef struct cnn_load_options {
    size_t size;
    const char *backend;     /* a value of --backend, such as "auto", "reference" or "neon" */
    const char *labels_path; /* a file with one label a line */
    /* The model takes (pixel - mean) / std, for pixels from 0 to 255. Each points to three numbers,
     * for red, green and blue. They replace a range that the model states, as ours all do. */
    const float *mean, *std;
    int threads;  /* of each context; 0 means 1, and -1 all the cores */
    int digit;    /* 1: clean pictures up to look like MNIST; -1: never; 0: as the model says */
    int bgr;      /* 1: the model takes blue first, and `mean` and `std` are in that order too */
    int averaged; /* 1: take the moving averages that a TensorFlow checkpoint has of its weights */
    const char *resize;   /* "stretch", "crop" or "pad"; by default as the model says */
    const char *encoding; /* of a labels file that is not in UTF-8 */
    /* The tensors that take the picture and hold the scores. The model is cut down to them. */
    const char *input, *output;
    /* The input's shape, if the model leaves it open; -1 leaves an axis open. */
    const int64_t *input_shape;
    size_t input_rank;
    const char *convolution;    /* "auto", "im2col", "winograd" or "direct" */
    const char *precision;      /* "f32", "bf16" or "f16" */
    cnn_notice_callback notice; /* is told what had to be assumed */
    void *user;
} cnn_load_options;

/* Loads a .cnn, checkpoint, TensorFlow, .tflite, ONNX or Keras model, with the labels and
 * preprocessing beside it. The file may be replaced afterwards: in place if it has at most 1 GiB
 * and a quarter of the free memory, and otherwise by renaming. On failure `*model` is NULL. */
CNN_API cnn_status cnn_model_load(const char *path, const cnn_load_options *options,
                                  cnn_model **model, cnn_error *error);

/* The same for the bytes of a model's file, at any alignment. They are copied. */
CNN_API cnn_status cnn_model_load_memory(const void *data, size_t size,
                                         const cnn_load_options *options, cnn_model **model,
                                         cnn_error *error);

/* Frees a model, with its labels and tensors. Free its contexts first. Harmless on NULL. */
CNN_API void cnn_model_free(cnn_model *model);

/* The number of classes, or 0 if the model is not an image classifier; cnn_run still works then. */
CNN_API int cnn_model_class_count(const cnn_model *model);

/* Nonzero if the classes are tags, of which each applies whose probability is at least 0.5. */
CNN_API int cnn_model_is_multi_label(const cnn_model *model);

/* A class's name, which is its number if the model has no labels; NULL past the last. */
CNN_API const char *cnn_model_label(const cnn_model *model, int index);

/* Element types. The numbers never change. */
typedef enum cnn_type {
    CNN_FLOAT32 = 0,
    CNN_FLOAT16 = 1,
    CNN_INT8 = 2,
    CNN_UINT8 = 3,
    CNN_INT32 = 4,
    CNN_INT64 = 5,
    CNN_BOOL = 6,
    CNN_FLOAT64 = 7,
    CNN_INT16 = 8
} cnn_type;

/* NumPy's name for a type, such as "float32"; NULL if there is no such type. */
CNN_API const char *cnn_type_name(cnn_type type);

#define CNN_MAX_RANK 8

/* A named array, row-major; images are [batch, height, width, channels]. */
typedef struct cnn_tensor {
    const char *name;
    const void *data;
    cnn_type type;
    int rank;                   /* -1 if a model leaves it open */
    int64_t dims[CNN_MAX_RANK]; /* likewise */
    float scale;                /* set by the library if quantised: real = scale * (stored - */
    int32_t zero_point;         /* zero_point); otherwise both are 0 */
} cnn_tensor;

/* Element `index` of a tensor that has data, as it is stored, whatever its type. */
CNN_API double cnn_tensor_value(const cnn_tensor *tensor, size_t index);

/* The model's input number `index`, without data; NULL past the last. */
CNN_API const cnn_tensor *cnn_model_input(const cnn_model *model, int index);

/* The same for its outputs. */
CNN_API const cnn_tensor *cnn_model_output(const cnn_model *model, int index);

/* Makes a context, which holds the memory and threads for one prediction or run at a time. On
 * failure `*result` is NULL. */
CNN_API cnn_status cnn_context_new(const cnn_model *model, cnn_context **result, cnn_error *error);

/* Frees a context and ends its threads. Harmless on NULL. */
CNN_API void cnn_context_free(cnn_context *context);

/* An answer. It belongs to the context, and holds until that is used again. */
typedef struct cnn_prediction {
    int index; /* of the likeliest class */
    float probability;
    const char *label;
    const float *probabilities; /* of every class */
    int blank;                  /* nonzero if the picture shows nothing */
    /* 1 if the picture is unlike all that the model was trained on, 0 if it is not, and -1 if the
     * model cannot tell. The nearest class is given either way. */
    int unknown;
} cnn_prediction;

/* Classifies a picture of any size, after the model's own preprocessing. `channels` is 1 for gray,
 * 3 for RGB or 4 for RGBA, which goes over white. Rows start `stride` bytes apart; 0 means that
 * they follow each other. Scores that are NaN or infinite give CNN_ERROR_INVALID. */
CNN_API cnn_status cnn_predict_pixels(cnn_context *context, const uint8_t *pixels, int height,
                                      int width, int channels, size_t stride,
                                      const cnn_prediction **prediction, cnn_error *error);

/* The same for the bytes of a PNG, JPEG, BMP, GIF, PNM or WebP file. */
CNN_API cnn_status cnn_predict_encoded(cnn_context *context, const void *data, size_t size,
                                       const cnn_prediction **prediction, cnn_error *error);

/* The same for such a file. */
CNN_API cnn_status cnn_predict_file(cnn_context *context, const char *path,
                                    const cnn_prediction **prediction, cnn_error *error);

/* Feeds and fetches any tensors by name, with no preprocessing. Inputs are converted to their
 * tensors' types. Set the name of each output, and the rest is filled in; its data holds until the
 * context is used again. A call with the names and shapes of the one before reuses its plan. */
CNN_API cnn_status cnn_run(cnn_context *context, const cnn_tensor *inputs, int input_count,
                           cnn_tensor *outputs, int output_count, cnn_error *error);

/* How to export a model. */
typedef struct cnn_export_options {
    size_t size;
    const char *format; /* "cnn", "pb", "tflite" or "savedmodel"; by default the path's extension */
    const char *input_name, *output_name; /* new names for the first of each */
    cnn_type weights;                     /* CNN_FLOAT32, CNN_FLOAT16 or CNN_INT8 */
    int batch;                            /* fixes the batch size; -1 opens it */
} cnn_export_options;

/* Writes the model for inference, as `cnn export` does, with its labels and preprocessing. A
 * `path` that ends in a slash means a SavedModel. The SavedModel that the model was loaded from is
 * refused, since it holds more than is written back. A failure leaves an earlier file as it was.
 * The inference-only library lacks this function. */
CNN_API cnn_status cnn_export(const cnn_model *model, const char *path,
                              const cnn_export_options *options, cnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
