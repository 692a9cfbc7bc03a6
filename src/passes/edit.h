/* What the passes share for looking at a graph and changing it. */
#ifndef PASSES_EDIT_H
#define PASSES_EDIT_H

#include "graph/graph.h"

/* How a tensor is connected. */
typedef struct usage {
    int producer; /* the index of a node, or NO_NODE */
    int readers;  /* inputs of nodes, and outputs of the graph */
    bool is_output;
} usage;

/* An entry for each tensor, to be released with free(). */
usage *usage_of(const graph *model, cnn_error *error);

/* The one of `nodes` that computes the tensor, or NULL. */
static inline const node *usage_producer(const usage *uses, const node *nodes, int index)
{
    return uses[index].producer == NO_NODE ? NULL : &nodes[uses[index].producer];
}

/* Whether the node has a number of inputs that its op accepts. Passes leave other nodes alone. */
bool node_is_complete(const node *item);
/* Whether it is a float convolution, depthwise convolution or dense node with constant weights, and
 * a constant bias that fits them if it has one. */
bool node_is_float_layer(const graph *model, const node *item);
/* The output channels of such a node. */
size_t node_channels(const graph *model, const node *item);

/* The numbers that a tensor has for one picture, or 0 if that is unknown. */
size_t tensor_width(const graph *model, int index);
/* Whether the tensor has lost its height and width. */
bool tensor_is_vector(const graph *model, int index);
/* Whether any activation is quantised, which leaves the model without gradients. */
bool computes_in_integers(const graph *model);

static inline bool is_float_constant(const tensor *item)
{
    return item->data && item->type == DTYPE_F32;
}

/* Marks a node for removal by the next pass_prune. */
static inline void node_remove(node *item)
{
    item->output = NO_TENSOR;
}

/* Replaces an input, or adds one at the end. NO_TENSOR gives false and leaves `error` alone. */
bool node_set_input(graph *model, node *item, int which, int index, cnn_error *error);

/* Hands over the nodes, to be released with free(), so that a pass can append them again with new
 * ones in between. */
node *take_nodes(graph *model, int *count);

/* Makes the first input, under `name`, the result of `kind` on a new float input of shape `form`
 * and the constant `operand`. NO_TENSOR gives false and leaves `error` alone. */
bool put_in_front(graph *model, op_kind kind, const char *name, shape form, int operand,
                  cnn_error *error);

/* "NAME/role", where NAME is that of tensor `owner`, or NULL. */
const char *derived_name(graph *model, int owner, const char *role, cnn_error *error);
/* graph_add_constant under such a name. */
int add_derived_constant(graph *model, int owner, const char *role, dtype type, shape form,
                         const void *data, cnn_error *error);
/* Whether the node pads each image by up to `widest` cells a side; if so, sets those of `border`.
 */
bool node_is_border(const graph *model, const node *item, int32_t widest, window *border);

/* Whether no position of a pool's window lies wholly in its explicit padding. */
static inline bool window_always_meets_image(const window *frame)
{
    return frame->before[0] < frame->size[0] && frame->after[0] < frame->size[0] &&
           frame->before[1] < frame->size[1] && frame->after[1] < frame->size[1];
}

/* `item` may be NULL. */
static inline bool node_is_never_negative(const node *item)
{
    return item && (item->op == OP_RELU || item->op == OP_RELU6 || item->op == OP_SIGMOID);
}

/* Makes the newest node the first. */
void move_last_node_first(graph *model);

/* A constant that holds `form`, for a reshape. */
int add_shape_constant(graph *model, int owner, const shape *form, cnn_error *error);

/* The data of a constant that the pass has just added. */
static inline void *fresh_data(graph *model, int index)
{
    return (void *)model->tensors[index].data;
}

#endif
