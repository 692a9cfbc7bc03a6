/* Passes that simplify a graph in place and keep what it computes.
 *
 * They take a graph that graph_validate accepts, and never write to a constant's data, so a
 * graph_copy that shares it is safe. They remove what the outputs do not need, so tensor and node
 * indices change: afterwards go by `inputs`, `outputs` or names. The inputs and outputs keep their
 * order and names. After a failure the graph is only fit to be freed. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "graph/graph.h"

/* All that is needed before writing a model: dequantising, pruning, folding constants and shapes,
 * dropping identities, cancelling transposes and folding layers. Shapes may be unknown. A node
 * whose inputs or attributes are wrong is left for planning to report. The types and shapes that
 * are stored for computed tensors are not updated: infer_graph does that. */
bool pass_simplify(graph *model, cnn_error *error);

/* The same before running or training one, with its activations recognised. */
bool pass_optimise(graph *model, cnn_error *error);

/* Finds swish, GELU, hard swish, hard sigmoid and ReLU6 wherever element-wise arithmetic amounts
 * to one of them, however it is spelled. */
bool pass_recognise_activations(graph *model, cnn_error *error);

/* The opposite: replaces every op that has a decomposed form. */
bool pass_decompose(graph *model, cnn_error *error);

/* Moves transposes towards the outputs until they meet and cancel, or vanish into a reshape or a
 * dense layer's weights. So a model with channels first runs as one with channels last. */
bool pass_cancel_transposes(graph *model, cnn_error *error);

/* Removes the nodes and tensors that no output needs. Inputs stay. */
bool pass_prune(graph *model, cnn_error *error);

/* Makes the given tensors the inputs and outputs, and prunes. With no outputs, the present ones
 * stay. The given inputs come first, followed by those of the present ones that are still needed.
 * A computed tensor that becomes an input gets the type and shape that can be inferred for it. */
bool pass_cut(graph *model, const int *inputs, int input_count, const int *outputs,
              int output_count, cnn_error *error);

/* Turns float16 constants, and quantised ones that float nodes read, into float32. */
bool pass_dequantise(graph *model, cnn_error *error);

/* Computes the nodes that depend only on constants and known dimensions. A reshape to a computed
 * shape gets a constant one if at most one entry, which becomes -1, is open. */
bool pass_fold_constants(graph *model, cnn_error *error);

/* Removes identities and dropout. One stays, as an identity, where an output needs its name. */
bool pass_drop_identities(graph *model, cnn_error *error);

/* Folds batch norm, and arithmetic with a constant for each channel, into the float convolution or
 * dense node before it, and zero padding into the convolution after it (as PADDING_EXPLICIT), or
 * into a max-pool that follows a ReLU. Any other batch norm with constant statistics becomes a
 * multiplication and an addition. */
bool pass_fold_layers(graph *model, cnn_error *error);

/* Sets the first dimension of every input of rank 2 or more; UNKNOWN opens it. Reshapes that
 * spell out the old batch size follow. */
bool pass_set_batch(graph *model, int64_t batch, cnn_error *error);

/* Gives input number `which` the shape `form`, whose batch may be UNKNOWN. If the input's shape
 * allows that, this only fills in what was unknown. Otherwise a sample must have as many elements
 * as before, as [N, 784] has for [N, 28, 28, 1], and a reshape is put in front. */
bool pass_set_input_shape(graph *model, int which, shape form, cnn_error *error);

/* Gives each layer weights of its own, and turns division by a constant into multiplication. */
bool pass_make_trainable(graph *model, cnn_error *error);

/* Makes a classifier, or the body of one, take images of another size. Its shapes must have been
 * inferred. Fails if its layers fit no other size, which takes_image_size tells beforehand. */
bool pass_set_image_size(graph *model, int height, int width, cnn_error *error);
bool takes_image_size(const graph *model, int height, int width);

#endif
