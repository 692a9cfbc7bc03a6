core_sources += files(
  'activations.c',
  'edit.c',
  'fold_constants.c',
  'fold_layers.c',
  'identities.c',
  'inputs.c',
  'optimise.c',
  'prune.c',
  'transposes.c',
  'trials.c',
  'dequantise.c',
)
full_sources += files('quantise_constants.c', 'quantise.c', 'trainable.c')
