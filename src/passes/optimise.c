/* The passes that every model goes through, in the order in which they help each other. */
#include "passes/passes.h"

bool pass_optimise(graph *model, cnn_error *error)
{
    return graph_validate(model, error) && pass_prune(model, error) &&
           pass_drop_identities(model, error) && pass_widen(model, error) &&
           pass_fold_constants(model, error) && pass_fold_layers(model, error);
}
