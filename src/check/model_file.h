/* A model of any format, opened to be described rather than run. */
#ifndef CHECK_MODEL_FILE_H
#define CHECK_MODEL_FILE_H

#include "check/summary.h"
#include "formats/load.h"

typedef struct model_file {
    const char *path; /* borrowed */
    model_format format;
    listing *list; /* with types, shapes, inputs and outputs worked out */
    graph *source; /* what the listing of a .cnn points into, else NULL */
} model_file;

/* Messages name the path. */
bool model_file_open(model_file *file, const char *path, cnn_error *error);
/* Harmless on {0} and after a failure to open. */
void model_file_close(model_file *file);

/* The totals of the file's listing. */
bool model_file_summarise(const model_file *file, summary *totals, region *memory,
                          cnn_error *error);

#endif
