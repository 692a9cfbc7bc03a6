/* Cuts and repairs a TensorFlow graph on its listing, so also one that we cannot run. */
#ifndef CHECK_REWRITE_H
#define CHECK_REWRITE_H

#include "formats/load.h"

/* Writes the model at `path`, in any of TensorFlow's formats, to `out` as a frozen .pb. It keeps
 * what the outputs of `cut` need, or else the graph's own outputs, and the inputs of `cut` become
 * placeholders. With `for_mobile` it is also repaired for TensorFlow Mobile. The watcher of `cut`
 * hears what changed, and is warned of what still has no kernel. Messages name the path. */
bool rewrite_graph(const char *path, const load_options *cut, bool for_mobile, const char *out,
                   cnn_error *error);

#endif
