suites += {'api': files('test_api.c'), 'threads': files('routes.c', 'test_threads.c')}
if cc.has_function('mallinfo2', prefix: '#include <malloc.h>')
  suites += {'growth': files('routes.c', 'test_growth.c')}
endif

wrapped = []
foreach function : ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'strdup', 'region_new']
  wrapped += '-Wl,--wrap=' + function
endforeach
test('faults',
  executable('test_faults', 'test_faults.c', '../support/support.c',
    dependencies: [engine_dependency, check],
    link_args: wrapped,
  ),
  timeout: 900,
)
