/* What a model's file leaves unsaid about its inputs and outputs: which input is the picture and of
 * what shape, and which output holds the scores. */
#ifndef FORMATS_MODEL_IO_H
#define FORMATS_MODEL_IO_H

#include "graph/graph.h"

typedef struct picture_layout {
    int height, width, channels;
    int batch;
    bool channels_first;
} picture_layout;

/* Reads a known shape as pictures: [N, H, W, C], [N, C, H, W], [N, H, W], [H, W, C], or flat
 * squares such as [N, 784]. `stated`, if it has a size, settles what a flat shape stands for. */
bool layout_of_shape(const shape *form, const preprocessing *stated, picture_layout *layout);

/* Puts `count` pictures of NHWC floats into the memory of `input`, in its type and layout. */
void layout_feed(picture_layout layout, const tensor *input, void *feed_data, const float *inputs,
                 size_t count);

/* The node that computes a tensor, past those that only rename, reshape or convert it; or NULL. */
const node *origin_of(const graph *model, int index);

static inline bool op_gives_logits(op_kind kind)
{
    return kind == OP_DENSE || kind == OP_CONV || kind == OP_ADD;
}

/* The tensor that is likeliest to hold a classifier's scores: an output, or what an output's ArgMax
 * reads. NO_TENSOR if the model has no output. */
int scores_tensor(const graph *model);
/* Its place among the outputs; 0 if there are no scores, as when the only output is a class index.
 */
int scores_output(const graph *model);

/* A known shape for input number `which`: its own with a batch of 1 if it is otherwise known, else
 * the size that the model resizes it to, and else the first of the usual picture shapes with which
 * the scores come out as one row. */
bool likely_input_shape(const graph *model, int which, shape *form, bool *guessed,
                        cnn_error *error);

/* Element `index` of a tensor's data as a real number, through its quantisation. */
float tensor_get_real(const tensor *item, const void *data, size_t index);
void tensor_set_real(const tensor *item, void *data, size_t index, float value);

#endif
