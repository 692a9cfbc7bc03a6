/* The state of turning a TensorFlow listing into a graph, shared by the steps that do it. */
#ifndef FORMATS_TENSORFLOW_IMPORTER_H
#define FORMATS_TENSORFLOW_IMPORTER_H

#include "formats/format.h"
#include "formats/listing/listing.h"
#include "formats/listing/op_names.h"
#include "formats/load_options.h"
#include "graph/builder.h"

typedef struct importer importer;
typedef struct imported_node imported_node;

enum {
    ANY_OUTPUTS = -1
};

/* How one of TensorFlow's ops is expressed in ours. Tables of these end with a NULL `op`. */
typedef struct translation {
    const char *op;
    /* Adds what computes output `port`, and returns that tensor of the graph, or NO_TENSOR. */
    int (*convert)(importer *reader, const imported_node *from, int port);
    int inputs;    /* at least */
    op_kind kind;  /* for functions that serve several ops */
    int last_port; /* or ANY_OUTPUTS */
} translation;

extern const translation layer_translations[], arithmetic_translations[], array_translations[];
/* For patterns: a node that stands for its one input, and a convolution between SpaceToBatchND and
 * BatchToSpaceND, whose inputs are x, filter, block shape, paddings and crops. */
extern const translation passing_translation, dilated_translation;

/* A node of the listing, as inference sees it. */
struct imported_node {
    const listing_node *node;
    const translation *how; /* NULL if there is none */
    int *inputs;            /* tensors of the listing; a pattern replaces the node's own */
    int input_count;
    bool is_source; /* a placeholder, or the end of an input pipeline */
    bool dead;      /* on a branch that is not taken */
    bool needed;
    const listing_node *live_noise; /* of a dropout that was skipped though it is switched on */
};

typedef struct imported_tensor {
    bool fed, dead, needed;
    /* A scalar that is known without running, and the placeholder that was assumed for it. */
    bool known;
    double value;
    int assumption;
    bool decides;       /* this placeholder's assumed value chose a branch */
    const char *column; /* the feature column that a pipeline delivers here, or NULL */
    int result;         /* in the graph */
} imported_tensor;

struct importer {
    listing *list;
    const observer *watcher;
    bool averaged;    /* as in load_options */
    const int *order; /* of the nodes, for running */
    imported_node *nodes;
    imported_tensor *tensors;
    graph *model;
    graph_builder *build; /* its scope is the tensor that is being converted */
    region scratch;
    cnn_error *error;
};

static inline imported_node *producer_of(const importer *reader, int tensor_index)
{
    return &reader->nodes[reader->list->tensors[tensor_index].producer];
}

/* import_patterns.c: takes the branches of inference, and sees through dropout and dilation. */
bool import_find_patterns(importer *reader);

/* import_outputs.c: the tensors that the model is likely to be run for, the scores first. */
int *import_choose_outputs(importer *reader, int *count);

/* import_inputs.c */
bool is_source_node(const listing *list, const listing_node *item);
/* The feature column of an estimator in whose scope the node lies; empty if there is none. */
bytes column_of_node(const listing_node *item);
/* The tensor that a pipeline delivers to the numeric column in which the node lies, if it reads one
 * directly; else NO_TENSOR. */
int column_source(const listing *list, const listing_node *item);
/* Adds an input for a tensor that is fed or comes from a source. */
int emit_input(importer *reader, int tensor_index, const shape *given);

/* import_missing.c: fails if a needed node cannot be translated, naming all that cannot. */
bool import_check_needed(importer *reader);

#define IMPORT_REFUSE(reader, ...) build_fail((reader)->build, CNN_ERROR_UNSUPPORTED, __VA_ARGS__)

/* import_operands.c: the graph's tensor for input `which` of a node. */
int operand(const importer *reader, const imported_node *from, int which);
/* Reads a constant of exactly `count` numbers; `what` names it if it is anything else. */
bool constant_values(importer *reader, int index, double *values, size_t count, const char *what);
bool constant_integers(importer *reader, int index, int32_t *values, size_t count,
                       const char *what);
/* A node's type attribute, or `fallback` if it has none. Fails if graphs have no such type. */
bool type_attribute(importer *reader, const imported_node *from, const char *name, dtype fallback,
                    dtype *type);
/* An integer attribute, saturated to 32 bits. */
int32_t integer_attribute(const imported_node *from, const char *name, int32_t fallback);

/* import_constants.c */
int convert_constant(importer *reader, const imported_node *from, int port);
int convert_dequantize(importer *reader, const imported_node *from, int port);
int convert_fill(importer *reader, const imported_node *from, int port);
int convert_range(importer *reader, const imported_node *from, int port);

#endif
