/* Turns a listing into a graph, node by node, for the formats whose ops stand in a table: ONNX and
 * Keras. Only what the outputs need is read, so an unknown op can be cut away.
 *
 * The shapes come from our own ops' rules, which are run beside the builder at two trial sizes. */
#ifndef LISTING_TRANSLATE_H
#define LISTING_TRANSLATE_H

#include "formats/format.h"
#include "formats/listing/listing.h"
#include "formats/load_options.h"
#include "graph/builder.h"

typedef struct translator translator;

/* Returns output `port` of the node in hand. `kind` is the rule's. */
typedef struct translation_rule {
    const char *ops; /* with spaces between */
    int (*convert)(translator *from, op_kind kind);
    op_kind kind;
    unsigned flags; /* for the format's own use */
} translation_rule;

typedef struct translation {
    const translation_rule *const *tables; /* ended by NULL, and each by a rule without ops */
    /* Optional: runs in place of the rule's `convert`. */
    int (*around)(translator *from, const translation_rule *rule);
    /* Completes "cnn does not read ..." for a node that has no rule. */
    void (*explain)(const listing_node *item, cnn_error *error);
    void *user;
} translation;

struct translator {
    graph_builder *build;
    const listing *list;
    const listing_node *node;
    int port;
    void *user;
};

/* The graph keeps no pointer into the listing. `outputs` stand in where the options name none. */
graph *translate(listing *list, const translation *format, const int *outputs, int output_count,
                 const load_options *options, cnn_error *error);

/* Gives the listing's tensors the types and shapes of as much as can be translated. */
bool translate_shapes(listing *list, const translation *format, cnn_error *error);

#define TRANSLATE_REFUSE(from, ...) build_fail((from)->build, CNN_ERROR_UNSUPPORTED, __VA_ARGS__)
#define TRANSLATE_INVALID(from, ...) build_fail((from)->build, CNN_ERROR_INVALID, __VA_ARGS__)

/* These follow the builder's rules for failure. Float16 arrives as float32. */
bool translate_has_input(const translator *from, int which);
int translate_input(translator *from, int which);
/* The same for any tensor of the listing that comes before the node. */
int translate_tensor(translator *from, int listed);

/* The type, quantisation and shape of a tensor, in which what varies is UNKNOWN. It has data if it
 * is a constant, or follows from shapes that are fixed. After a failure its rank is 0. */
tensor translate_facts(translator *from, int index);
/* For an input of the graph that no node has read yet. */
void translate_quantise_input(translator *from, int index, quantisation mapping);

/* Reads a tensor that must be known, into room for `most` numbers. Returns how many it has, or -1.
 */
int translate_numbers(translator *from, int index, double *values, int most);
/* One such number from an input, or `fallback` if the node lacks that input. */
double translate_number(translator *from, int which, double fallback);

/* Counts a negative axis from the end. Gives 0 after refusing one that is out of range. */
int translate_axis(translator *from, int64_t axis, int rank);
/* A transpose that takes one axis to another place. */
int translate_move_axis(translator *from, int x, int rank, int axis, int place);
/* A slice along one axis, with Python's meaning of the numbers. */
int translate_slice(translator *from, int x, int axis, int64_t begin, int64_t end, int64_t step);
/* A reshape to `form`, in which at most one size may be UNKNOWN. */
int translate_reshape(translator *from, int x, shape form);
/* The product of dimensions `begin` up to `end`, or UNKNOWN. */
int64_t translate_product(const shape *form, int begin, int end);

#endif
