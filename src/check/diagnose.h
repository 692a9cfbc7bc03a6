/* Finds out why a model would fail on a target: the work of `cnn check`. */
#ifndef CHECK_DIAGNOSE_H
#define CHECK_DIAGNOSE_H

#include "check/problems.h"
#include "formats/load.h"
#include "ops/compute.h"

typedef enum check_target {
    TARGET_CNN,
    TARGET_TFLITE,
    TARGET_TF_MOBILE,
    TARGET_OF_FILE, /* tflite for a .tflite, else cnn */
} check_target;

typedef struct check_request {
    const char *path;
    check_target target;
    load_options use; /* the tensors that the app feeds and fetches */
    int runtime;      /* see rules.h */
    compute compute;
} check_request;

/* Start from {0}; free `found`. */
typedef struct diagnosis {
    problem_list found;
    check_target target;
    bool ran;          /* whether there was a trial run */
    const char *trial; /* its input, or why there was none; NULL if errors came first */
} diagnosis;

/* What is wrong with the file is a problem, not a failure. */
bool diagnose(const check_request *request, diagnosis *result, cnn_error *error);

const char *check_target_name(check_target target);

#endif
