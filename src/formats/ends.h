/* What a model's file leaves unsaid about its two ends: which input is the picture and of what
 * shape, and which output holds the scores. */
#ifndef FORMATS_ENDS_H
#define FORMATS_ENDS_H

#include "graph/graph.h"

typedef struct picture_layout {
    int height, width, channels;
    int batch;
    bool channels_first;
} picture_layout;

/* Reads a known shape as pictures: [N, H, W, C], [N, C, H, W], [N, H, W], [H, W, C], or flat
 * squares such as [N, 784]. `stated`, if it has a size, settles what a flat shape stands for. */
bool layout_of_shape(const shape *form, const preprocessing *stated, picture_layout *layout);

/* The node that computes a tensor, past those that only rename, reshape or convert it; or NULL. */
const node *origin_of(const graph *model, int index);

/* The first output that is not a class index; failing that, what the first output's ArgMax reads.
 */
int scores_tensor(const graph *model);

/* A known shape for input number `which`: its own with a batch of 1 if it is otherwise known, and
 * else the first of the usual picture shapes with which the scores come out as one row. */
bool likely_input_shape(const graph *model, int which, shape *form, bool *guessed,
                        cnn_error *error);

/* Whether the first thing that the model does to its input makes sense only for pixels from 0 to
 * 255: dividing by about that, as Keras's Rescaling does, even if that was folded into the first
 * convolution, or taking off a mean of that size. */
bool scales_bytes_itself(const graph *model, int input);

/* Element `index` of a tensor's data as a real number, through its quantisation. */
float tensor_get_real(const tensor *item, const void *data, size_t index);
void tensor_set_real(const tensor *item, void *data, size_t index, float value);

#endif
