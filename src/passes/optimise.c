/* The passes that every model goes through, in the order in which they help each other. */
#include "passes/passes.h"

static bool run_passes(graph *model, bool recognises, cnn_error *error)
{
    return graph_validate(model, error) && pass_prune(model, error) &&
           pass_drop_identities(model, error) && pass_dequantise(model, error) &&
           pass_fold_constants(model, error) && pass_cancel_transposes(model, error) &&
           (!recognises || pass_recognise_activations(model, error)) &&
           pass_fold_layers(model, error);
}

bool pass_simplify(graph *model, cnn_error *error)
{
    return run_passes(model, false, error);
}

bool pass_optimise(graph *model, cnn_error *error)
{
    return run_passes(model, true, error);
}
