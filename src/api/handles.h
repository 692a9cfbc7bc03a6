/* What stands behind the public handles. */
#ifndef API_HANDLES_H
#define API_HANDLES_H

#include "api/call.h"
#include "api/classifier.h"

#include <cnn/cnn.h>

struct cnn_model {
    graph *source;       /* as stored, so that cnn_run can reach every tensor */
    classifier *subject; /* on a copy of it; NULL if it is none */
    cnn_error why_not;   /* says why, then */
    cnn_tensor *ends;    /* the inputs, then the outputs */
    const char *origin;  /* the absolute path of the SavedModel that it came from, or NULL */
    compute compute;
    bool raw;
};

/* Takes over `source`, even on failure; a NULL one is a failure that `error` describes already. */
cnn_model *model_wrap(graph *source, const char *path, const cnn_load_options *options,
                      cnn_error *error);

cnn_tensor tensor_to_public(const tensor *item);

#endif
