/* The files beside a model whose format cannot hold its labels and preprocessing: a sidecar file
 * named after the model, and the labels file that the sidecar file names. docs/formats.md describes
 * both. */
#ifndef FORMATS_SIDECAR_H
#define FORMATS_SIDECAR_H

#include "base/buffer.h"
#include "base/progress.h"
#include "graph/graph.h"

#define SIDECAR_SUFFIX ".preprocessing.txt"

/* Set by the functions below to the path of the labels file that they wrote or read. */
#define LABELS_PROPERTY "labels_file"

typedef struct sidecar_facts {
    uint32_t model_checksum;
    preprocessing preprocessing;
    const char *labels_name; /* in the sidecar file's folder, or NULL */
    int label_count;
    uint32_t labels_checksum;
    bool labels_are_ours; /* as against a file of the user's that had the same labels */
} sidecar_facts;

/* Sets the properties of `model` unless it is NULL. Messages name the path. */
bool sidecar_parse(const char *path, sidecar_facts *record, graph *model, region *memory,
                   cnn_error *error);

/* "stretch", "crop" or "pad". */
const char *resize_mode_name(resize_mode mode);

/* `path` is a model's file or a SavedModel's folder, which has just been written. An existing
 * labels.txt is replaced only if this model's sidecar file says that we wrote it, it is unchanged,
 * and no other model uses it. Otherwise the labels get a file named after the model. */
bool sidecar_write(graph *model, const char *path, const observer *watcher, cnn_error *error);

/* The same, and writes the model's own file, `path`, too. No file is replaced until all are on the
 * disk. */
bool sidecar_write_with_model(graph *model, const char *path, const buffer *contents,
                              const observer *watcher, cnn_error *error);

/* Appends the labels as a labels file has them, one on each line. */
void sidecar_encode_labels(const graph *model, buffer *out);

/* Gives the model what its sidecar file holds. No sidecar file is no error, and one that was
 * written for another file of this name is passed over with a warning. */
bool sidecar_read(graph *model, const char *path, const observer *watcher, cnn_error *error);

/* For a model with no sidecar file: reads a labels file beside it, if there is one that fits and
 * that was not written for another model. */
bool sidecar_find_labels(graph *model, const char *path, int class_count, const char *encoding,
                         const observer *watcher, cnn_error *error);

#endif
