/* Takes a model that has loaded as far as the commands would. */
#ifndef TESTS_FUZZ_EXERCISE_H
#define TESTS_FUZZ_EXERCISE_H

#include "graph/graph.h"
#include "tests/fuzz/target.h"

/* Optimises the model, plans it, and runs it unless that would take long. True if it ran. */
bool exercise_graph(workshop *shop, graph *model);

/* Lists and loads the file. A model that runs is then checked or exported, as `input` happens to
 * decide. True if it loaded. */
bool exercise_file(workshop *shop, const char *path, bytes input);

#endif
