/* What the parts of the .tflite reader share. Functions that return an int give a tensor of the
 * graph, or NO_TENSOR with the error set; given NO_TENSOR they pass it on, so calls chain. */
#ifndef FORMATS_TFLITE_IMPORTER_H
#define FORMATS_TFLITE_IMPORTER_H

#include "formats/format.h"
#include "formats/load_options.h"
#include "formats/tflite/contents.h"
#include "graph/builder.h"

/* The code of a folded SELU. A file with a negative code is refused as damaged. */
enum {
    FOLDED_SELU = INT16_MIN
};

/* What has become of one tensor of the file. */
typedef struct imported {
    int value;               /* its tensor in the graph, or NO_TENSOR before its first use */
    int weights;             /* the same in our layout for weights, or NO_TENSOR */
    int32_t weights_builtin; /* the operator whose layout that is */
    /* A constant is its own source, and the source of its DEQUANTIZE. NULL for other tensors. */
    const tflite_tensor *source;
    const tflite_operator *producer; /* or NULL */
    bool is_fed, is_fetched;         /* it was named as an input, or as an output */
    bool is_needed;
    bool is_blocked; /* it comes from an operator that we cannot run */
} imported;

typedef struct importer {
    const tflite_subgraph *subgraph;
    imported *tensors;
    graph *model;
    graph_builder *build; /* its scope is the output that is being made */
    region *scratch;
    cnn_error *error;
    bool is_cut; /* only a part of the subgraph is read */

    /* The operator in hand, and which of its outputs is being made. */
    const tflite_operator *current;
    int output;
} importer;

typedef struct import_rule {
    int32_t builtin;
    int (*convert)(importer *state, op_kind op);
    op_kind op;     /* for `convert`, where it serves several operators */
    int min_inputs; /* which are then known to be present */
    bool many_outputs;
} import_rule;

/* NULL if we cannot run the operator. */
const import_rule *tflite_import_rule(int32_t builtin);

/* Replaces the operators that end a dilated convolution or a SELU by that layer. */
bool import_fold_patterns(importer *state);
/* Folds those, and marks the tensors between `ends`, or if that is NULL of the whole subgraph.
 * Fails if they need operators that we cannot run, naming them all. */
bool import_find_needed(importer *state, const load_options *ends);
bool import_is_needed(const importer *state, const tflite_operator *item);

#define IMPORT_FAIL(state, ...) build_fail((state)->build, __VA_ARGS__)

/* Tensor `index` of the file. */
int import_tensor(importer *state, int32_t index);
/* A graph input for it. */
int import_feed(importer *state, int32_t index);

/* Input `which` of the operator in hand: as the file states it, or NULL if it is left out. */
const tflite_tensor *import_stated(const importer *state, int which);
/* As it is. */
int import_input(importer *state, int which);
/* As float, if it is quantised. */
int import_real(importer *state, int which);
/* The filter or dense weights, in our layout; dequantised if input 0 is float. */
int import_weights(importer *state);
/* The values of a constant of integers, in scratch memory, or NULL with the error set. */
const int64_t *import_integers(importer *state, int which, int *count);

/* An int32 constant; the values saturate. */
int import_vector(importer *state, const int64_t *values, int count);

/* `x` in another shape, with the same type and quantisation. */
int import_reshaped(importer *state, int x, const int64_t *dims, int rank);
/* The last node, followed by the fused activation. It gets the output's name and quantisation. */
int import_result(importer *state, op_kind op, const int *inputs, int count,
                  const attributes *settings);
/* The same for a node on float values, whose result is quantised if the output is. */
int import_real_result(importer *state, op_kind op, const int *inputs, int count,
                       const attributes *settings);

/* The operators that rearrange tensors, for the table of rules. */
int import_reshape(importer *state, op_kind op);
int import_squeeze(importer *state, op_kind op);
int import_expand_dims(importer *state, op_kind op);
int import_pad(importer *state, op_kind op);
int import_strided_slice(importer *state, op_kind op);
int import_slice(importer *state, op_kind op);
int import_split(importer *state, op_kind op);
int import_unpack(importer *state, op_kind op);
int import_gather(importer *state, op_kind op);

/* Adds the labels and preprocessing that the file's metadata gives, if it has any. */
bool tflite_import_metadata(const tflite_contents *contents, bytes file, graph *model,
                            region *scratch, cnn_error *error);

#endif
