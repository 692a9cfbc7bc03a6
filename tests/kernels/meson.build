backend_sources = files('backends.c')
backend_flags = []
backend_objects = []

# The AVX-512 kernels once more, with their instructions emulated.
if 'avx512' in instruction_sets and cc.has_header('simde/x86/avx512.h')
  backend_flags += '-DKERNELS_SIMDE'
  backend_objects += static_library('emulated_avx512', simd_sources,
    c_args: [compact_flags, backend_flags, '-DVECTOR_HEADER="kernels/avx512/vector.h"', '-Wno-psabi'],
    override_options: ['optimization=1', 'b_sanitize=none'],
    include_directories: includes,
  ).extract_all_objects(recursive: false)
endif

suites += {'kernels': files('test_kernels.c', 'test_winograd.c')}
