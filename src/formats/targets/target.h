/* Targets: what each runtime takes, as data. `export` lowers a graph to a target, and `check` holds
 * anyone's file to the same description. docs/checking.md gives the sources. */
#ifndef FORMATS_TARGETS_TARGET_H
#define FORMATS_TARGETS_TARGET_H

#include "formats/format.h"
#include "graph/tensor.h"

/* Those from TARGET_TFLITE to TARGET_TF_SERVING are in the order of CNN_TARGETS. */
typedef enum target_kind {
    TARGET_CNN, /* takes every graph as it is */
    TARGET_TFLITE,
    TARGET_TF_MOBILE,
    TARGET_MEDIAPIPE,
    TARGET_TFLITE_MICRO,
    TARGET_OPENCV,
    TARGET_TF_SERVING,
    /* These follow from the format. */
    TARGET_TENSORFLOW,
    TARGET_ONNX_RUNTIME,
    TARGET_OPENCV_5,
    TARGET_C,
    TARGET_OF_FILE, /* not a target: the usual one for the file's format */
} target_kind;

/* What a runtime demands. */
enum {
    TARGET_NO_CLASS_INDEX = 1 << 0, /* no output may be an ArgMax */
    TARGET_ONE_OUTPUT = 1 << 1,     /* it gives the app one output */
    TARGET_FIXED_SHAPES = 1 << 2,   /* it cannot resize tensors, so an open batch becomes 1 */
    TARGET_TAKES_PIXELS = 1 << 3,  /* it scales one picture's pixels itself, so needs their range */
    TARGET_NO_METADATA = 1 << 4,   /* it reads none, and has no room to spare */
    TARGET_FLOAT_WEIGHTS = 1 << 5, /* a float layer needs float32 weights */
    TARGET_STATIC_ARENA = 1 << 6,  /* the app sizes an arena and registers each operator */
    TARGET_NUMBERED_FOLDER = 1 << 7, /* it looks for the model in a folder named by a version */
    TARGET_RGB_CLASSIFIER = 1 << 8,  /* it feeds [1, height, width, 3] with one mean and deviation,
                                        and reads a score for each label */
    TARGET_NO_LONE_SHIFT = 1 << 9,   /* a constant for each channel must be a layer's bias */
    TARGET_ONNX_CONVENTIONS = 1 << 10, /* an open batch; our own nets give only their scores */
};

#define TARGET_BIT(format_or_type) (1U << (format_or_type))

/* Lists of ops have spaces between the names. A mask of 0 or a list that is NULL sets no limit. */
typedef struct target_profile {
    const char *name;    /* for --target */
    const char *title;   /* for messages */
    const char *oldest;  /* the oldest release that our files are tested in, or NULL */
    model_format format; /* its usual one */
    unsigned formats;    /* all that it loads */
    unsigned demands;
    unsigned input_types, output_types, inner_types;
    const char *operators;       /* of a .tflite */
    const char *float_operators; /* those among them that have no int8 kernel */
    const char *graph_ops;       /* of a GraphDef */
} target_profile;

const target_profile *target_of(target_kind kind);
/* The row for a file of this format: that of `kind`, or for TARGET_CNN and TARGET_OF_FILE the usual
 * one. */
target_kind target_for_format(target_kind kind, model_format format);

/* Refuses a format, quantised weights in float layers, a type of input or a batch size that the
 * target is known to reject or to get wrong. A batch of 0 is the model's own. */
bool target_check_options(const target_profile *runtime, model_format format, dtype weights,
                          dtype boundary, int64_t batch, cnn_error *error);

/* Whether all channels have the same mean and the same deviation. */
bool target_has_one_range(const float *mean, const float *deviation, int channels);

/* Whether a uint8 input with this quantisation, fed a picture's own bytes, gets (pixel - mean) /
 * deviation closely enough. */
bool target_takes_plain_bytes(float scale, int32_t zero_point, float mean, float deviation);

/* Whether the word that starts here is the name of this .tflite operator, apart from letter case
 * and underscores. */
bool target_spells_operator(const char *word, const char *name);
/* Whether any word of the list is. */
bool target_lists_operator(const char *list, const char *name);

#endif
