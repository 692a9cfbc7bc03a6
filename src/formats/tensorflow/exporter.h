/* The state of writing a graph as a GraphDef. A failure is remembered, and the functions go on
 * harmlessly after it, so that a translation reads as a formula and is checked once. */
#ifndef FORMATS_TENSORFLOW_EXPORTER_H
#define FORMATS_TENSORFLOW_EXPORTER_H

#include "base/buffer.h"
#include "graph/graph.h"

typedef struct exporter {
    graph *model;       /* a pruned copy, with every type and such shapes as can be inferred */
    const char **names; /* each tensor's name in the file */
    bool *written;      /* for each constant */
    const char *scope;  /* the name under which helper nodes go */
    name_map taken;
    int suffix;
    buffer *out;
    cnn_error *error;
    bool failed;
} exporter;

/* Appends the fields of a GraphDef. Call exporter_free afterwards, even if it fails. */
bool exporter_run(exporter *writer, const graph *model, buffer *out, cnn_error *error);
void exporter_free(exporter *writer);

/* The first step of exporter_run: copies and names the graph, and writes its inputs. */
bool exporter_start(exporter *writer, const graph *model, buffer *out, cnn_error *error);

void export_refuse(exporter *writer, const char *reason);

/* A NodeDef that is open for attributes. */
typedef struct open_node {
    const char *name;
    size_t start;
} open_node;

/* A NULL name is made up from the scope and the op. The inputs end at `count` or at a NULL. */
open_node export_begin(exporter *writer, const char *name, const char *op,
                       const char *const *inputs, int count);
void export_type(exporter *writer, const char *attribute, dtype type);
/* Returns the node's name, like all that follow. */
const char *export_end(exporter *writer, open_node item);

/* A node whose only attribute is T. `second` may be NULL. */
const char *export_plain(exporter *writer, const char *name, const char *op, dtype type,
                         const char *first, const char *second);
const char *export_cast(exporter *writer, const char *name, const char *input, dtype from,
                        dtype to);
const char *export_constant(exporter *writer, const char *name, dtype type, shape form,
                            const void *data);
const char *export_real(exporter *writer, float value);
const char *export_integers(exporter *writer, const int32_t *values, shape form);

/* A tensor of the graph. A constant is written when it is first asked for. */
const char *export_tensor(exporter *writer, int index);
/* The same as int32, the only type of index that every runtime has kernels for. */
const char *export_indices(exporter *writer, int index);
/* The type that export_tensor's result has: compact weights are dequantised. */
dtype exported_type(const tensor *item);

#endif
