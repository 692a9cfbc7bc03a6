/* The parts of `cnn inspect`. */
#ifndef CLI_INSPECT_H
#define CLI_INSPECT_H

#include "check/model_file.h"
#include "check/summary.h"
#include "cli/command.h"
#include "cli/json.h"

/* `shown` has a flag for each node. */
bool inspect_print_text(const model_file *file, const summary *totals, const bool *shown,
                        cnn_error *error);
void inspect_print_json(const model_file *file, const summary *totals, const bool *shown);

/* The keys "name", "dtype", "shape" and, if it has any, "quantisation". */
void inspect_tensor_keys(json *line, const listing_tensor *item);

/* Prints the constant `name`, or saves it to `out` as a .npy. `limit` values at most. */
bool inspect_weights(invocation *call, listing *list, const char *name, const char *out,
                     size_t limit, cnn_error *error);

#endif
