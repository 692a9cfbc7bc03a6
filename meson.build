project('cnn', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release', 'optimization=2'],
)

assert(host_machine.endian() == 'little', 'cnn needs a little-endian machine')

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DCNN_VERSION="@0@"'.format(meson.project_version()),
  '-fno-math-errno',
  '-ffunction-sections',
  '-fdata-sections',
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)
is_apple = host_machine.system() == 'darwin'
add_project_link_arguments(is_apple ? '-Wl,-dead_strip' : '-Wl,--gc-sections', language: 'c')
inference_only = get_option('inference_only')
if inference_only
  add_project_arguments('-DCNN_INFERENCE_ONLY', language: 'c')
endif
with_avx512 = get_option('avx512') or not inference_only
if not with_avx512
  add_project_arguments('-DKERNELS_NO_AVX512', '-fno-asynchronous-unwind-tables', language: 'c')
endif
includes = include_directories('include', 'src', '.')

# Each folder adds to these, and to core_sources and full_sources. The core is what inference needs.
core_objects = []
core_dependencies = [dependency('threads'), cc.find_library('m', required: false)]
full_dependencies = []

# Builds for boards and the inference-only library compile for size what neither a training step nor
# a prediction spends its time in.
compact = (meson.is_cross_build() or inference_only) and get_option('optimization') in ['2', '3']
cold_options = compact ? ['optimization=s'] : []
cold_folders = ['src/graph', 'src/runtime', 'src/passes', 'src/formats', 'src/train', 'src/check',
  'src/api']
hot_sources = []
cold_sources = []

foreach folder : [
  'src/base',
  'src/graph',
  'kernels',
  'src/ops',
  'src/runtime',
  'src/passes',
  'src/image',
  'datasets',
  'src/formats',
  'src/train',
  'src/check',
  'src/api',
]
  core_sources = []
  full_sources = []
  subdir(folder)
  folder_sources = inference_only ? core_sources : core_sources + full_sources
  if folder in cold_folders
    cold_sources += folder_sources
  else
    hot_sources += folder_sources
  endif
endforeach

if inference_only
  full_dependencies = []
endif

core_objects += static_library('cold', cold_sources,
  override_options: cold_options,
  include_directories: includes,
  dependencies: core_dependencies + full_dependencies,
  gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)

engine = static_library('engine', hot_sources,
  objects: core_objects,
  include_directories: includes,
  dependencies: core_dependencies + full_dependencies,
  gnu_symbol_visibility: 'hidden',
)
engine_dependency = declare_dependency(
  link_with: engine,
  link_args: meson.get_external_property('static_programs', false) ? ['-static'] : [],
  include_directories: includes,
  dependencies: core_dependencies + full_dependencies,
)

if get_option('python')
  subdir('src/cli')
  subdir('src/python')
  subdir_done()
endif

subdir('lib')
if inference_only
  subdir_done()
endif

subdir('src/cli')
# Here and not in src/cli, so that the program is build/cnn.
program = executable('cnn', cli_sources,
  override_options: cold_options,
  dependencies: [engine_dependency, mpi],
  install: true,
)

if meson.can_run_host_binaries()
  foreach form, where : {
    'man': ['cnn.1', get_option('mandir') / 'man1'],
    'completion': ['cnn.bash', get_option('datadir') / 'bash-completion/completions'],
  }
    custom_target(form,
      command: [program, 'help', '--' + form],
      capture: true,
      output: where[0],
      install: true,
      install_dir: where[1],
    )
  endforeach
endif
install_data('LICENSE', 'NOTICE', install_dir: get_option('datadir') / 'doc/cnn')

if not meson.is_subproject()
  subdir('bench')
  subdir('tests')
endif
