/* What the parts of the rules for .tflite files share. */
#ifndef CHECK_TFLITE_H
#define CHECK_TFLITE_H

#include "check/rules.h"
#include "formats/tflite/contents.h"

/* The last release that we can tell apart from those after it. */
#define LAST_KNOWN_RELEASE RELEASE(2, 19, 0)

/* The RELEASE that first has this version of a built-in operator, or 0 if none that we know has. */
int tflite_first_release(const char *name, int version);

/* What LiteRT's kernels demand of their tensors' types and quantisation. The file has no faults. */
void check_tflite_kernels(const tflite_subgraph *subgraph, problem_list *found);

#endif
