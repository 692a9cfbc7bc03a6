/* Files that name a model's classes. Messages name the path. */
#ifndef FORMATS_LABELS_H
#define FORMATS_LABELS_H

#include "graph/graph.h"

#define LABELS_FILE "labels.txt"

/* Replaces the model's labels by exactly `class_count` from the file. */
bool labels_read(const char *path, int class_count, graph *model, cnn_error *error);

#endif
