core_sources += files('check.c', 'reference.c')

# For each CPU family, the levels with their files and the flags that only those are compiled with.
half_avx512_headers = [
  '-DVECTOR_HEADER="kernels/avx512/vector.h"',
  '-DHALF_HEADER="kernels/half/avx512.h"',
]
half_amx_sources = files('amx.c')
half_shared_sources = files('gemm.c', 'moves.c')
half_avx512_sources = files('avx512.c') + half_shared_sources
half_neon_headers = ['-DVECTOR_HEADER="kernels/neon/vector.h"', '-DHALF_HEADER="kernels/half/neon.h"']
half_sets = {
  'x86_64': {
    'avx512': {
      'sources': half_amx_sources + half_avx512_sources,
      # The tile instructions need no flag, but a compiler that has one has an assembler for them.
      'flags': ['-mavx512f', '-mavx512bw', '-mavx512vl', '-mavx512dq', '-mfma', '-mavx512bf16',
        '-mamx-bf16'],
      'defines': half_avx512_headers,
    },
  },
  'aarch64': {
    'neon_bf16': {
      'sources': files('neon_bf16.c') + half_shared_sources,
      'flags': ['-march=armv8.2-a+bf16'],
      'defines': half_neon_headers,
    },
    'neon_f16': {
      'sources': files('moves.c', 'neon_f16.c'),
      'flags': ['-march=armv8.2-a+fp16'],
      'defines': half_neon_headers + '-DKERNELS_FLOAT16',
    },
  },
}

# A compiler that is too old for a level builds without it.
half_levels = []
foreach name, level : half_sets.get(host_machine.cpu_family(), {})
  if (with_avx512 or name != 'avx512') and cc.has_multi_arguments(level['flags'])
    half_levels += '-DKERNELS_HALF_' + name.to_upper()
    tuning = name.startswith('neon') ? cc.get_supported_arguments('-fno-schedule-insns') : []
    core_objects += static_library('half_' + name, level['sources'],
      c_args: simd_flags + level['flags'] + level['defines'] + tuning,
      include_directories: includes,
      gnu_symbol_visibility: 'hidden',
    ).extract_all_objects(recursive: false)
  endif
endforeach

core_objects += static_library('half_dispatch', 'dispatch.c',
  c_args: half_levels,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)
