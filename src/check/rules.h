/* The sets of rules behind `cnn check`. Each adds what it finds to the list, and returns false
 * only if it could not do its work. */
#ifndef CHECK_RULES_H
#define CHECK_RULES_H

#include "check/problems.h"
#include "formats/listing/listing.h"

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
} subject;

/* Reports a needed node that decodes an image file, with the command that cuts it off. */
void report_decoder(const subject *model, const listing_node *item, const char *target_flags,
                    problem_list *found);
bool op_decodes_images(const char *op);
bool op_is_random(const char *op);

/* For every target: the listing's faults, variables, weights that are not finite, placeholders. */
bool check_general(const subject *model, problem_list *found, cnn_error *error);

/* A .tflite file against LiteRT. `model->list->file` holds the file. */
bool check_tflite(const subject *model, problem_list *found, cnn_error *error);

/* A TensorFlow graph against the converter to .tflite. */
bool check_conversion(const subject *model, problem_list *found, cnn_error *error);

/* A TensorFlow graph against TensorFlow Mobile's Android build. */
bool check_mobile(const subject *model, problem_list *found, cnn_error *error);

#endif
