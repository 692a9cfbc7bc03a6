suites += {'api': files('test_api.c'), 'threads': files('routes.c', 'test_threads.c')}
if cc.has_function('mallinfo2', prefix: '#include <malloc.h>')
  suites += {'growth': files('routes.c', 'test_growth.c')}
endif

# In a static program, the C library's own calls would be made to fail too.
if meson.get_external_property('static_programs', false)
  subdir_done()
endif

allocators = ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'posix_memalign', 'strdup', 'region_new']
# The linker sends these functions to the test, which makes them fail.
foreach name, functions : {
  'faults': allocators + 'fsync',
  'full_disk': ['fdopen', 'fwrite', 'fflush', 'fsync', 'mkdir'],
}
  wrapped = []
  foreach function : functions
    wrapped += '-Wl,--wrap=' + function
  endforeach
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), '../support/support.c',
      dependencies: [fuzz_targets, check],
      link_args: wrapped,
    ),
    timeout: 900,
  )
endforeach
