/* What stands behind the public handles, and what every public function needs. */
#ifndef API_HANDLES_H
#define API_HANDLES_H

#include "api/classifier.h"

#include <cnn/cnn.h>

struct cnn_model {
    graph *source;       /* as stored, so that cnn_run can reach every tensor */
    classifier *subject; /* on a copy of it; NULL if it is none */
    cnn_error why_not;   /* says why, then */
    cnn_tensor *ends;    /* the inputs, then the outputs */
    compute compute;
    bool raw;
};

/* Takes over `source`, even on failure; a NULL one is a failure that `error` describes already. */
cnn_model *model_wrap(graph *source, const char *path, const cnn_load_options *options,
                      cnn_error *error);

cnn_tensor tensor_to_public(const tensor *item);

/* Copies a caller's options, which may be NULL, shorter than ours, or longer with zeros there. */
bool options_copy(void *ours, size_t size, const void *theirs, cnn_error *error);

/* Ends a public function: hands `failure` to the caller's `error`, which may be NULL. */
cnn_status status_return(bool succeeded, const cnn_error *failure, cnn_error *error);

/* `REQUIRE(pointer, error)`: whether an argument is there. */
#define REQUIRE(argument, error)                                                                   \
    ((argument) != NULL || FAIL(error, CNN_ERROR_ARGUMENT, "%s: " #argument " is NULL", __func__))

#endif
