core_sources += files(
  'reference/channels.c',
  'reference/convolution.c',
  'reference/elementwise.c',
  'reference/matrix.c',
  'reference/winograd.c',
)

dispatch_flags = []
if get_option('openblas')
  dispatch_flags += '-DKERNELS_OPENBLAS'
  core_sources += files('openblas/gemm.c')
  core_dependencies += cc.find_library('dl', required: false)
endif

core_objects += static_library('dispatch', 'dispatch.c',
  c_args: dispatch_flags,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)

subdir('int8')
