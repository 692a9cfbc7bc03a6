/* The sets of rules behind `cnn check`. Each adds what it finds to the list, and returns false
 * only if it could not do its work. */
#ifndef CHECK_RULES_H
#define CHECK_RULES_H

#include "base/progress.h"
#include "check/problems.h"
#include "formats/listing/listing.h"
#include "formats/targets/target.h"

/* A release such as 2.4.1 as one number that compares as releases do. */
#define RELEASE(major, minor, patch) ((major)*1000000 + (minor)*1000 + (patch))
enum {
    ANY_RELEASE = 0
};

/* For messages: release_format(RELEASE(2, 4, 0)).text is "2.4.0". */
typedef struct release_text {
    char text[40];
} release_text;
release_text release_format(int release);
/* Reads "1.13" or "2.4.1". */
bool release_parse(const char *text, int *release, cnn_error *error);
/* Reads the value of --runtime for a target; NULL gives ANY_RELEASE. The runtime of a .tflite may
 * also be named, as in "litert-2.1" or a Maven coordinate. A release of LiteRT gives that of
 * TensorFlow Lite whose operators it has. A bare number before 1.5 is LiteRT's, since TensorFlow
 * Lite began there. */
bool release_parse_for(target_kind kind, const char *text, int *release, const observer *watcher,
                       cnn_error *error);

/* The model under examination, and how the app will use it. */
typedef struct subject {
    const listing *list;
    const char *path;            /* quoted for a shell, to be put into a fix */
    const int *inputs, *outputs; /* tensors: those that the user named, or else the model's */
    int input_count, output_count;
    bool inputs_named;
    /* What the user named as flags for a fix, each after a space: " --input x"; or "". */
    const char *input_flags, *output_flags;
    const bool *needed; /* for each node, whether the outputs depend on it */
    int runtime;        /* the RELEASE on the phone, or ANY_RELEASE */
    const target_profile *target;
    bool is_export; /* we have just encoded it, so exporting it again mends nothing */
} subject;

/* Gives the last problem its fix: the command that exports the model for the target, with further
 * `flags` that each follow a space. */
static inline void advise_export(const subject *model, const char *flags, problem_list *found)
{
    const target_profile *runtime = model->target;
    bool is_folder = runtime->format == FORMAT_SAVED_MODEL;
    if (model->is_export && (runtime->formats & TARGET_BIT(FORMAT_ONNX)))
        problem_fix(found, "export it as a .onnx, which %s also loads", runtime->title);
    else if (model->is_export)
        problem_fix(found, "cut this part off with --input or --output, or export for another "
                           "--target");
    else
        problem_fix(found, "cnn export %s%s%s --target %s%s --out fixed%s%s", model->path,
                    model->input_flags, model->output_flags, runtime->name, flags,
                    is_folder ? "/" : ".", is_folder ? "" : format_of(runtime->format)->name);
}

/* A node of a graph whose op OpenCV has, against the forms that it gets wrong. */
void check_opencv_node(const subject *model, const listing_node *item, problem_list *found);

/* A file in a format that the target loads, against the target's row of the table. */
bool check_target(const subject *model, problem_list *found, cnn_error *error);

/* Reports a needed node that decodes an image file, with the command that cuts it off. */
void report_decoder(const subject *model, const listing_node *item, const char *target_flags,
                    problem_list *found);
bool op_decodes_images(const char *op);
bool op_is_random(const char *op);
/* Whether the constant holds NaN, or is an array that holds infinity. */
bool holds_bad_weights(const listing_value *value);

/* For every target: the listing's faults, variables, weights that are not finite, placeholders. */
bool check_general(const subject *model, problem_list *found, cnn_error *error);

/* A .tflite file against LiteRT. `model->list->file` holds the file. */
bool check_tflite(const subject *model, problem_list *found, cnn_error *error);
/* The part of that which depends on the release: operator versions, and known faults. */
bool check_tflite_releases(const subject *model, problem_list *found, cnn_error *error);

/* A TensorFlow graph against the converter to .tflite. */
bool check_conversion(const subject *model, problem_list *found, cnn_error *error);

/* A TensorFlow graph against TensorFlow Mobile's Android build. */
bool check_mobile(const subject *model, problem_list *found, cnn_error *error);

#endif
