/* Compares two models of any formats: the work of `cnn diff`. */
#ifndef CHECK_COMPARE_H
#define CHECK_COMPARE_H

#include "base/memory.h"
#include "graph/tensor.h"
#include "ops/compute.h"

/* One aspect of the two models, in words. */
typedef struct aspect {
    const char *what;      /* a fixed word: "format", "input", "op"... */
    const char *which;     /* the input's number or the op's name, or "" */
    const char *values[2]; /* "-" where a model has no such thing */
    bool differs;
} aspect;

typedef struct compare_request {
    const char *paths[2];
    const shape *input_shape; /* for models that leave it open, or NULL */
    double tolerance;         /* as a fraction of the largest result, or of 1 if that is more */
    compute compute;
} compare_request;

/* Start from {0}. */
typedef struct comparison {
    aspect *aspects;
    size_t count, room;
    double largest_difference; /* of the results; NAN if they were not compared */
    const char *not_run;       /* why not, or NULL */
    region memory;
} comparison;

bool compare_models(const compare_request *request, comparison *result, cnn_error *error);
void comparison_free(comparison *result);

#endif
