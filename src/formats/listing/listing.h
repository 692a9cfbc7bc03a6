/* A listing: what a model file holds, in the file's own words, whether or not we can run it.
 *
 * In a TensorFlow listing every node has an output 0, which goes by the node's name (a NoOp's has
 * TYPE_UNKNOWN); further outputs are "name:1" and so on; inputs and constants are nodes too.
 * In the other formats the nodes are the operators, named after their first output, and inputs
 * and constants are tensors that no node produces. */
#ifndef LISTING_LISTING_H
#define LISTING_LISTING_H

#include "base/file.h"
#include "base/memory.h"
#include "base/name_map.h"
#include "formats/listing/listing_type.h"

enum {
    LISTING_MAX_TENSORS = 1 << 22, /* and as many nodes */
    LISTING_MAX_PORT = 1 << 16
};

typedef enum listing_format {
    LISTING_CNN,
    LISTING_GRAPH_DEF,
    LISTING_SAVED_MODEL,
    LISTING_TFLITE,
    LISTING_ONNX,
    LISTING_KERAS,
} listing_format;

/* The contents of a constant: row-major, not aligned, and usually inside the mapped file. */
typedef struct listing_value {
    listing_type type;
    shape shape; /* of UNKNOWN rank if it has more than MAX_RANK dimensions */
    bytes data;
    bool repeats; /* `data` may be short: its last element fills the rest, or zeros if empty */
} listing_value;

typedef enum attribute_kind {
    ATTRIBUTE_OTHER, /* functions, and lists of tensors or functions: only `raw` has them */
    ATTRIBUTE_INTEGER,
    ATTRIBUTE_REAL,
    ATTRIBUTE_BOOL,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_TEXT,
    ATTRIBUTE_SHAPE,
    ATTRIBUTE_TENSOR,
} attribute_kind;

/* `count` values of one kind: 1 unless `is_list`. An empty list has the kind ATTRIBUTE_INTEGER. */
typedef struct listing_attribute {
    const char *name;
    attribute_kind kind;
    bool is_list;
    int count;
    union {
        const int64_t *integers; /* also bools, and types as the file numbers them */
        const float *reals;
        const char *const *texts;
        const shape *shapes;
        const listing_value *tensor;
    };
    bytes raw; /* the encoded AttrValue; {0} if the attribute was made in memory */
} listing_attribute;

typedef struct listing_tensor {
    const char *name;
    listing_type type;
    shape shape; /* the rank and any dimension may be UNKNOWN */
    quantisation quantisation;
    int producer;               /* a node, or NO_NODE */
    const listing_value *value; /* set for a constant */
} listing_tensor;

typedef struct listing_input {
    const char *name; /* as the file has it, without any "^"; "" for an optional one left out */
    int tensor;       /* NO_TENSOR if left out or dangling. A control input: the node's output 0 */
} listing_input;

typedef struct listing_node {
    const char *name, *op;
    const char *device;   /* "" if none */
    int version;          /* of the operator; 0 where the format has none */
    bool custom;          /* `op` is the name of a custom or Flex operator */
    bool has_all_outputs; /* TensorFlow: inference has found that the op has no further ones */
    int input_count, control_count, output_count, attribute_count;
    listing_input *inputs, *controls;
    int *outputs; /* tensors */
    listing_attribute *attributes;
    /* For a constant that was a variable: its moving average, if the checkpoint has one. */
    const listing_value *average;
    bytes raw; /* the encoded NodeDef, or {0}. Whoever changes the node clears it. */
} listing_node;

/* An input or output of the whole model. */
typedef struct listing_end {
    int tensor;
    const char *alias; /* its key in the signature, or NULL */
} listing_end;

/* Something wrong that did not stop the reading. `cnn check` reports each as an error. */
typedef struct listing_fault {
    const char *kind; /* a fixed word such as "dangling_input" */
    const char *node; /* a node's or tensor's name, or "" */
    const char *message;
} listing_fault;

typedef struct listing {
    listing_format format;
    listing_node *nodes;           /* in the file's order; moves when a node is added */
    listing_tensor *tensors;       /* moves when a tensor is added */
    listing_end *inputs, *outputs; /* those that the file declares, or see listing_find_io */
    listing_fault *faults;
    int node_count, tensor_count, input_count, output_count, fault_count;

    int producer_version; /* GraphDef's versions.producer, the schema version, ONNX's operator set,
                             or Keras's first number */
    int function_count;   /* functions in a GraphDef's library, or subgraphs besides the first */
    bytes extra; /* a GraphDef's encoded fields other than its nodes, or a whole ONNX model */
    uint64_t file_size;

    region memory;    /* whatever should live as long as the listing */
    mapped_file file; /* a file that the listing points into, or {0}; unmapped with it */

    name_map names;      /* of tensors; the first of several with one name wins */
    uint64_t port_bytes; /* taken by the outputs of nodes after their first */
    size_t node_room, tensor_room, input_room, output_room, fault_room;
} listing;

listing *listing_new(listing_format format, cnn_error *error);
void listing_free(listing *list);

/* The functions that add something borrow the text: keep it in `list->memory`. */

/* A node with zeroed arrays of the given lengths and inputs set to {"", NO_TENSOR}. The pointer
 * holds until the next node is added. */
listing_node *listing_add_node(listing *list, const char *name, const char *op, int input_count,
                               int control_count, int attribute_count, cnn_error *error);
/* A tensor of unknown type and rank with no producer. Returns its index, or NO_TENSOR. */
int listing_add_tensor(listing *list, const char *name, cnn_error *error);
/* Makes the tensors, of which any may be NO_TENSOR, the outputs of a node. */
bool listing_set_outputs(listing *list, int node_index, const int *tensors, int count,
                         cnn_error *error);
bool listing_mark_input(listing *list, int tensor_index, const char *alias, cnn_error *error);
bool listing_mark_output(listing *list, int tensor_index, const char *alias, cnn_error *error);
bool listing_add_fault(listing *list, cnn_error *error, const char *kind, const char *node_name,
                       const char *format, ...) PRINTF_LIKE(5, 6);

/* For TensorFlow listings, once all nodes are added and again after a change to them. Makes the
 * tensors afresh, forgetting the model's inputs and outputs; resolves inputs by name; gives Const
 * and Placeholder outputs their type, shape and value from their attributes; and replaces the
 * faults "dangling_input" and "duplicate_name". */
bool listing_link(listing *list, cnn_error *error);
/* The same, keeping the inputs and outputs. */
bool listing_link_keeping_io(listing *list, cnn_error *error);
/* Output `port` of a TensorFlow node, made now if no input has referred to it; or NO_TENSOR. */
int listing_output(listing *list, int node_index, int port, cnn_error *error);

/* The tensor called `name`, with or without ":0", or NO_TENSOR. */
int listing_find(const listing *list, const char *name);
/* The same, with an error that lists the nearest names. It also finds signature keys, and outputs
 * such as "name:1" that no node reads. */
int listing_require(listing *list, const char *name, cnn_error *error);

/* NULL if the node has no such attribute. */
const listing_attribute *listing_attribute_find(const listing_node *item, const char *name);
/* These give `fallback`, TYPE_UNKNOWN or NULL if it is missing or of another kind. */
int64_t listing_attribute_integer(const listing_node *item, const char *name, int64_t fallback);
float listing_attribute_real(const listing_node *item, const char *name, float fallback);
const char *listing_attribute_text(const listing_node *item, const char *name,
                                   const char *fallback);
listing_type listing_attribute_type(const listing_node *item, const char *name);
const shape *listing_attribute_shape(const listing_node *item, const char *name);
/* A list of exactly `count` integers. */
const int64_t *listing_attribute_integers(const listing_node *item, const char *name, int count);

/* The number of elements of a shape; UNKNOWN if it is not fully known or the number overflows. */
int64_t listing_elements(const shape *form);
/* Element `index` of a constant, or 0 if the data does not reach that far. */
double listing_value_real(const listing_value *value, size_t index);
int64_t listing_value_integer(const listing_value *value, size_t index);

bool listing_is_tensorflow(const listing *list);

#endif
