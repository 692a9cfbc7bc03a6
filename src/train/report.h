/* The HTML page that describes a finished run. It needs no script and no other file. */
#ifndef TRAIN_REPORT_H
#define TRAIN_REPORT_H

#include "train/checkpoint.h"
#include "train/evaluate.h"

/* Every report has this near its start. */
#define REPORT_MARK ": training report</title>"

typedef struct report {
    const char *model_path;
    const graph *model;
    const dataset *data;
    const run_record *record;
    const evaluation *test;
    const train_env *env; /* for the heat maps; may be NULL */
} report;

bool report_write(const char *path, const report *contents, cnn_error *error);

#endif
