/* The defaults of training, chosen from the data and the net. They depend on sizes and FLOPs and
 * never on a clock, so a run is the same on a fast machine and a slow one. */
#ifndef TRAIN_RECIPE_H
#define TRAIN_RECIPE_H

#include "datasets/dataset.h"
#include "graph/graph.h"
#include "graph/net.h"
#include "train/features.h"

/* With --progressive, these fractions of the epochs come first, each at this fraction of the
 * images' height and width. */
typedef struct size_stage {
    double epochs, side;
} size_stage;
extern const size_stage RECIPE_SMALLER_SIZES[2];

/* The name of the built-in net that suits the data. */
const char *recipe_net(const dataset *data, const train_settings *settings);

/* Fills the settings that are needed to load the data, and returns the input's channels. */
int recipe_fill_input(train_settings *settings, const dataset *data, const net *design);

/* Fills the rest, once the data is loaded. `flops` are those of one image's forward pass. */
void recipe_fill(train_settings *settings, const dataset *data, const net *design, double flops);

/* For fine-tuning a model that prepares pictures by `source`, in this order: the input, the split
 * once it is known what can be trained, and the rest. `weight` is the usual size of the weights
 * that are trained from `place` on. */
void recipe_fill_transfer_input(train_settings *settings, const dataset *data,
                                const preprocessing *source);
void recipe_fill_transfer_split(train_settings *settings, const dataset *data);
void recipe_fill_transfer(train_settings *settings, const dataset *data, const boundary *place,
                          double weight);

/* The fewest values that one image gives a channel of any batch norm. It is 0 if the model has
 * none, or is being fine-tuned, which keeps the statistics that it came with. */
int recipe_values_a_channel(const graph *model);
/* The smallest batch, on each rank, that is worth advising for the model. */
int recipe_least_batch(const graph *model);

#endif
