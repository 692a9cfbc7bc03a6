/* The steps of the .tflite writer: lowering, the operator for each node, and its version. */
#ifndef FORMATS_TFLITE_EXPORT_H
#define FORMATS_TFLITE_EXPORT_H

#include "formats/tflite/contents.h"
#include "graph/graph.h"

/* What an operator's integer kernel asks of the quantisation. */
typedef enum integer_form {
    INTEGER_NONE,   /* there is no such kernel */
    INTEGER_FREE,   /* any scales */
    INTEGER_SAME,   /* those of the output, for all values */
    INTEGER_UNIT,   /* an output that spans 0 to 1 */
    INTEGER_SIGNED, /* an output that spans -1 to 1 */
    INTEGER_AS_IS,  /* the operator takes any tensor as it is */
} integer_form;

enum {
    ALL_INPUTS = INT32_MAX
};

typedef struct export_rule {
    int32_t builtin;
    integer_form integer;
    int value_inputs; /* how many inputs hold values; the rest are axes or sizes */
    int int8_version;
    bool fuses; /* has a fused activation */
} export_rule;

/* Ops that lowering decomposes have a rule only for their quantisation. */
const export_rule *tflite_export_rule(op_kind op);

/* Rewrites a graph so that each node is one operator, and stores all types and shapes in it. */
bool tflite_lower(graph *model, cnn_error *error);

/* The version that TensorFlow's converter gives an operator like this one. */
int32_t tflite_operator_version(const tflite_subgraph *subgraph, const tflite_operator *item,
                                int int8_version);

#endif
