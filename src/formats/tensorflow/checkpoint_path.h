/* Finds the files of a TensorFlow 1 checkpoint. Results live in `memory`. */
#ifndef FORMATS_TENSORFLOW_CHECKPOINT_PATH_H
#define FORMATS_TENSORFLOW_CHECKPOINT_PATH_H

#include "base/memory.h"

/* The prefix, such as "logs/model.ckpt-1000", from itself, one of its files or their folder. Of
 * several in a folder it is the one that the file "checkpoint" names, or else the latest step. */
const char *checkpoint_prefix(const char *path, region *memory, cnn_error *error);

/* The .meta file of a prefix; failing that the folder's latest, or its graph.pbtxt. */
const char *checkpoint_graph(const char *prefix, region *memory, cnn_error *error);

#endif
