/* Collects the constants and the statements of generated C, and places its tensors in one arena.
 *
 * A tensor is float32, or bytes that are kept as levels from 0 to 255 whatever their sign. The
 * first failure is remembered, and later calls do no harm. The functions that return text return a
 * C expression, which lives as long as the exporter. */
#ifndef FORMATS_C_EXPORTER_H
#define FORMATS_C_EXPORTER_H

#include "formats/c/routines.h"
#include "graph/graph.h"
#include "ops/op.h"
#include "ops/walk.h"
#include "runtime/arena.h"

typedef struct c_tensor {
    int storage; /* the tensor that owns its bytes: itself, unless it is a view or made in place */
    arena_slot slot;
    /* Its value if that is known; for dequantised weights, the quantised constant. */
    const tensor *constant;
    const char *name;   /* once it has been declared */
    const node *reader; /* the last one */
    int reader_count;   /* the graph's output counts as one */
    int last_read;      /* the moment at which its storage is last needed, as far as is known */
    bool is_done;       /* its node has been fused into an earlier one */
} c_tensor;

/* Start from zeros, and set the fields up to `error`. */
typedef struct c_exporter {
    const graph *model;
    cnn_error *error;

    const tensor *tensors; /* with the shapes for one picture */
    c_tensor *known;
    bool failed;
    const char *scope; /* the node that messages name */
    int moment;        /* node `i` runs at moment `i + 1`, after the pixels are read */
    region memory;
    arena layout;
    c_routine_set routines;
    buffer constants, statements;
    size_t constant_bytes;
    int constant_count, call_count;
} c_exporter;

/* Infers the shapes, for an input whose shape is known. */
bool c_exporter_start(c_exporter *writer);
void c_exporter_free(c_exporter *writer);

void *c_allocate(c_exporter *writer, size_t count, size_t size);
const char *c_format(c_exporter *writer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails with a message that names the scope as a node. */
void c_refuse(c_exporter *writer, const char *reason);

/* The node that alone reads the tensor, or NULL. */
const node *c_sole_reader(const c_exporter *writer, int index);

/* A pointer to a tensor that the present node reads, be it constant or computed. */
const char *c_read(c_exporter *writer, int index);
/* A pointer to the memory for its result. */
const char *c_result(c_exporter *writer, int index);
/* Makes the result another name for the bytes of `source`. */
void c_share(c_exporter *writer, int index, int source);
/* Does that if the two are of one size and type, and no later node needs `source`. */
bool c_try_in_place(c_exporter *writer, int index, int source);

/* These define a constant. An array is of float32, int32, int8 or uint8. */
const char *c_array(c_exporter *writer, const char *role, dtype type, const void *data,
                    size_t count);
const char *c_struct(c_exporter *writer, const char *type, const int64_t *fields, size_t count,
                     const char *layout);
const char *c_walk(c_exporter *writer, const walk *path);

/* Appends a call of a routine; `format` gives its arguments. */
void c_call(c_exporter *writer, const char *routine, const char *format, ...) PRINTF_LIKE(3, 4);

/* Lays out the arena, and appends the declarations of the pointers into it. */
bool c_declare_tensors(c_exporter *writer, buffer *out);

/* Translates one node (export_ops.c). */
void c_export_node(c_exporter *writer, const node *item);
/* Writes a tensor's real numbers to the array `to`. */
void c_export_reals(c_exporter *writer, int index, const char *to);

#endif
