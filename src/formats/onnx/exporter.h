/* Keeps track of the ONNX values that stand for each tensor of a graph.
 *
 * ONNX convolves and pools only in NCHW, and our tensors are NHWC. A tensor stays in the layout in
 * which it was computed, and is transposed only when an op cannot work in that one.
 *
 * Quantised tensors are in ONNX's QDQ form: ops read and write real numbers, between
 * DequantizeLinear and QuantizeLinear nodes, which runtimes fuse with them into integer kernels. */
#ifndef FORMATS_ONNX_EXPORTER_H
#define FORMATS_ONNX_EXPORTER_H

#include "formats/onnx/encode.h"
#include "graph/graph.h"

typedef enum onnx_layout {
    ONNX_PLAIN,          /* as in our graph */
    ONNX_CHANNELS_FIRST, /* rank 4 only */
    ONNX_LAYOUT_COUNT
} onnx_layout;

typedef struct onnx_tensor {
    onnx_layout layout;                  /* in which it was computed */
    onnx_value *exact;                   /* as it was computed, before any rounding */
    onnx_value *real[ONNX_LAYOUT_COUNT]; /* as ops read it; made on first use */
    /* Its value if that is known; for dequantised weights, the quantised constant. */
    const tensor *constant;
    /* Set if it is this image flattened channel by channel, for a dense layer to make up for. */
    const shape *flattened_image;
    const node *reader; /* the last one */
    int reader_count;   /* an output of the graph counts as one */
} onnx_tensor;

typedef struct onnx_exporter {
    onnx_builder build;
    const graph *model; /* with inferred shapes */
    onnx_tensor *tensors;
} onnx_exporter;

/* For each axis of NCHW, the axis of NHWC that it is; and the reverse. */
extern const int64_t ONNX_TO_CHANNELS_FIRST[4], ONNX_TO_CHANNELS_LAST[4];

shape onnx_shape_in(const shape *form, onnx_layout layout);
/* Whether both layouts put the elements of an NHWC shape in the same order. */
bool onnx_layouts_coincide(const shape *form);

/* The node that alone reads the tensor, or NULL. */
const node *onnx_sole_reader(const onnx_exporter *writer, int index);

/* A tensor as an op reads it. A constant of a lower rank is shaped to broadcast in the layout. */
onnx_value *onnx_read(onnx_exporter *writer, int index, onnx_layout layout);
/* The same without dequantising. */
onnx_value *onnx_read_stored(onnx_exporter *writer, int index, onnx_layout layout);

/* A constant, read as the shape `view` with the same last axis, transposed by `order`, and then
 * given the shape `form`. It keeps its narrow type in the file. */
onnx_value *onnx_rearrange(onnx_exporter *writer, const tensor *constant, const char *role,
                           shape view, const int64_t *order, shape form);

/* Notes that `value` holds the real numbers of a tensor, or else its stored elements. */
void onnx_define(onnx_exporter *writer, int index, onnx_layout layout, onnx_value *value);
void onnx_define_stored(onnx_exporter *writer, int index, onnx_layout layout, onnx_value *value);

/* Rounds `value` as the tensor is quantised, if it is, so that the op before has integer ends. */
onnx_value *onnx_round_like(onnx_exporter *writer, int index, onnx_value *value);

onnx_value *onnx_transpose(onnx_exporter *writer, onnx_value *x, const int64_t *order, int rank);
onnx_value *onnx_reshape(onnx_exporter *writer, onnx_value *x, const shape *form);
onnx_value *onnx_cast(onnx_exporter *writer, onnx_value *x, dtype type);

/* Translates one node (export_ops.c). */
void onnx_export_node(onnx_exporter *writer, const node *item);

#endif
