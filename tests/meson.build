check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# Each folder adds its programs, as suites += {'name': files(...)}. One file of each defines
# test_cases(); see support/support.h.
suites = {}
foreach folder : [
  'base',
  'graph',
  'kernels',
  'ops',
  'runtime',
  'passes',
  'image',
  'datasets',
  'formats',
  'train',
  'check',
  'fuzz',
  'api',
]
  subdir(folder)
endforeach

support = static_library('support', 'support/support.c', 'support/rig.c', backend_sources,
  c_args: backend_flags,
  objects: backend_objects,
  dependencies: [engine_dependency, check],
)
foreach name, sources : suites
  test(name,
    executable('test_' + name, sources, link_with: support, dependencies: [engine_dependency, check]),
    env: {'CNN_PROGRAM': program.full_path(), 'CNN_SOURCE_DIR': meson.project_source_root()},
    depends: program,
    timeout: 900,
  )
endforeach
