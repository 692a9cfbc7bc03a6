/* Nets as short text files (docs/nets.md), and the graphs that are built from them. */
#ifndef GRAPH_NET_H
#define GRAPH_NET_H

#include "base/buffer.h"
#include "graph/graph.h"

enum {
    MAX_NET_BYTES = 1 << 20,
    MAX_NET_LAYERS = 4096,
    MAX_NET_SIDE = 1 << 14,  /* of an input, a window or a stride */
    MAX_NET_UNITS = 1 << 20, /* the channels, units or classes of a layer */
    MAX_WHITENED_SIDE = 4,
    UNITS_OF_CLASSES = -1,
};

typedef enum layer_kind {
    LAYER_CONV,
    LAYER_DEPTHWISE,
    LAYER_WHITEN, /* a convolution with fixed filters, which are fitted to the data */
    LAYER_DENSE,
    LAYER_MAX_POOL,
    LAYER_AVERAGE_POOL,
    LAYER_GLOBAL_POOL,
    LAYER_DROPOUT,
    LAYER_RESIDUAL, /* starts a block's main branch */
    LAYER_SHORTCUT, /* starts its other branch, which is the identity if this is left out */
    LAYER_END,      /* adds the two */
    LAYER_EXCITE,   /* squeeze-and-excite: scales each channel by a function of all their means */
    LAYER_KIND_COUNT
} layer_kind;

typedef enum layer_activation {
    ACTIVATION_USUAL, /* a ReLU, where the layer's place calls for one */
    ACTIVATION_RELU6,
    ACTIVATION_SWISH,
    ACTIVATION_HARD_SWISH,
    ACTIVATION_COUNT
} layer_activation;

typedef struct net_layer {
    layer_kind kind;
    int line;
    int units; /* may be UNITS_OF_CLASSES */
    window window;
    float rate; /* dropout */
    bool batch_norm;
    bool linear; /* asked to have no ReLU */
    layer_activation activation;
    bool maximum;   /* a global pool takes that, and not the mean */
    bool hard_gate; /* an excite layer has a hard sigmoid */
    /* PyTorch's names for the layer and its batch norm, or for the two of an excite; or NULL. */
    const char *stored[2];
} net_layer;

typedef struct net {
    const char *name;            /* a built-in name or a path */
    const char *summary;         /* one line; NULL unless it is built in */
    int height, width, channels; /* 0 without an input line */
    int classes;                 /* what to assume when no data set says */
    net_layer *layers;
    int layer_count;
    region memory;
    size_t layer_room;
} net;

/* The name of built-in net `index`, or NULL past the last. */
const char *net_builtin_name(int index);
bool net_is_builtin(const char *name);

/* A built-in net, or else a file. */
net *net_load(const char *name, cnn_error *error);
/* `name` stands in messages, before the line number. */
net *net_parse(const char *name, const char *text, cnn_error *error);
void net_free(net *design);

/* Whether its lines say which tensors of a safetensors file are theirs. All do, or none. */
static inline bool net_names_weights(const net *design)
{
    return design->layers[design->layer_count - 1].stored[0] != NULL;
}

/* What a graph does first to its input, which runs from 0 to 1. */
typedef enum standardisation {
    STANDARDISE_NONE,
    STANDARDISE_IMAGE,   /* each image to mean 0 and deviation 1 */
    STANDARDISE_DATASET, /* each channel by the mean and deviation below */
} standardisation;

/* Zeros take the net's own size and classes. */
typedef struct net_request {
    int height, width, channels, classes;
    standardisation standardise;
    float mean[3], deviation[3];
} net_request;

/* The request with the net's own values in place of zeros. */
bool net_complete_request(const net *design, const net_request *request, net_request *complete,
                          cnn_error *error);

/* A graph from `input` [?, h, w, c] through `logits` to `softmax` and `output`, with every shape
 * stated and the preprocessing of a plain stretch. Its weights are zeros that take no memory until
 * they are written, so the leanest order is net_build, learner_new, net_initialise. */
graph *net_build(const net *design, const net_request *request, cnn_error *error);

/* The filters of a `whiten` layer. net_build makes them copy each value of a patch. */
#define WHITENING_FILTERS "whiten1/weights"

/* The number of nodes up to the end of a `whiten` layer, which are never trained; or 0. */
int net_fixed_nodes(const graph *model);

typedef enum initialiser {
    INITIALISE_HE,       /* scaled by each layer's fan-in; biases 0 */
    INITIALISE_TUTORIAL, /* normal with deviation 0.1, truncated at 0.2; biases 0.1 */
    /* As He's, but 3x3 convolutions under batch norm start by passing their input on, and all
     * filters under batch norm have a mean length of 1. */
    INITIALISE_IDENTITY,
} initialiser;

/* Draws the weights of the nodes from `first_node` on, in place: they must be writable floats. */
void net_initialise(graph *model, int first_node, initialiser kind, uint64_t seed);

/* net_load, net_build and net_initialise with the net's own sizes. */
graph *net_create(const char *name, uint64_t seed, cnn_error *error);

/* What a layer gives and costs for one image. */
typedef struct layer_cost {
    shape output;
    uint64_t parameters;
    double flops; /* of the forward pass */
} layer_cost;

/* Fills `total`, and `layers`, which has one entry a layer, unless it is NULL. */
bool net_measure(const net *design, const net_request *request, layer_cost *layers,
                 layer_cost *total, cnn_error *error);

/* Appends the net as text that net_parse reads, with shapes, parameters and FLOPs as comments. */
bool net_print(const net *design, const net_request *request, buffer *out, cnn_error *error);

#endif
