/* Makes the graph of a ResNet from its weights, whose names and shapes tell its layers. */
#ifndef FORMATS_SAFETENSORS_RESNET_H
#define FORMATS_SAFETENSORS_RESNET_H

#include "graph/graph.h"

/* Reads a safetensors file with the names of timm, torchvision or Transformers. The graph goes from
 * `input`, with pixels from 0 to 1, through `logits` to `softmax`, and keeps no pointer into
 * `file`. A file with weights that such a ResNet has no place for is refused. */
graph *resnet_read(bytes file, cnn_error *error);

#endif
