executable('kernels', 'kernels.c', '../tests/support/rig.c',
  dependencies: engine_dependency,
  build_by_default: false,
)
