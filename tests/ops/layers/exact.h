/* The layers once more, in float64 and straight from their definitions. */
#ifndef TESTS_OPS_LAYERS_EXACT_H
#define TESTS_OPS_LAYERS_EXACT_H

#include "tests/support/rig.h"

/* Runs the rig forward, and backward if it trains. Checks the output and every gradient against
 * float64, to 1e-4 of the tensor's largest value, and the gradients against finite differences. */
void check_against_exact(rig *bench);

#endif
