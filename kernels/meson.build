core_sources += files(
  'cpu.c',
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

simd_sources = files(
  'simd/channels.c',
  'simd/depthwise.c',
  'simd/direct.c',
  'simd/elementwise.c',
  'simd/fill.c',
  'simd/gemm.c',
  'simd/matrix.c',
  'simd/pixels.c',
  'simd/winograd_filter.c',
  'simd/winograd_input.c',
  'simd/winograd_output.c',
)
simd_flags = ['-ffp-contract=fast']
compact_flags = ['-DKERNELS_COMPACT'] + cc.get_supported_arguments('-Wno-maybe-uninitialized')
if get_option('b_sanitize') != 'none' or get_option('b_coverage')
  simd_flags += compact_flags
endif

# Each instruction set's folder, with the flags that only its own files are compiled with.
instruction_sets = {}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'avx2': ['-mavx2', '-mfma']}
  instruction_sets += with_avx512 ? {'avx512': ['-mavx512f', '-mfma']} : {}
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets += {'neon': ['-fno-schedule-insns']}
elif host_machine.cpu_family() == 'arm'
  # GCC keeps vector operators off NEON, which flushes denormals, unless unsafe maths is allowed.
  instruction_sets += {'neon': [
    '-march=armv7-a',
    '-mfpu=neon-vfpv4',
    '-fno-schedule-insns',
    '-funsafe-math-optimizations',
    '-fno-associative-math',
    '-fno-reciprocal-math',
  ]}
endif

foreach name, flags : instruction_sets
  dispatch_flags += '-DKERNELS_' + name.to_upper()
  core_objects += static_library('simd_' + name, simd_sources,
    c_args: simd_flags + cc.get_supported_arguments(flags) + '-DVECTOR_HEADER="kernels/@0@/vector.h"'.format(name),
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
  ).extract_all_objects(recursive: false)
endforeach

core_objects += static_library('dispatch', 'dispatch.c',
  c_args: dispatch_flags,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)

subdir('int8')
subdir('half')
