# libcnn: the engine with only its public functions showing, and what is installed with it.
library_dependencies = core_dependencies + full_dependencies

shared_cnn = shared_library('cnn',
  link_whole: engine,
  dependencies: library_dependencies,
  version: meson.project_version(),
  soversion: '0',
  install: true,
)

# Hidden symbols still clash in a static link, so the objects become one and those become local.
joined = custom_target('joined',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
  input: engine,
  output: 'joined.o',
)
public_only = custom_target('public_only',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  input: joined,
  output: 'cnn.o',
)
static_library('cnn', public_only, install: true)

headers = ['../include/cnn/cnn.h', '../include/cnn/status.h']
if not inference_only
  headers += '../include/cnn/train.h'
endif
install_headers(headers, subdir: 'cnn')

import('pkgconfig').generate(shared_cnn,
  description: 'Trains, runs and exports image classifiers',
  libraries_private: library_dependencies,
)

cnn_dependency = declare_dependency(
  link_with: shared_cnn,
  include_directories: include_directories('../include'),
)
meson.override_dependency('cnn', cnn_dependency)
