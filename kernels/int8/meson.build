core_sources += files('check.c', 'dispatch.c', 'reference.c')

int8_avx2_flags = ['-mavx2']
int8_avx512_flags = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']

# For each CPU family, its levels: their files, and the flags that only those are compiled with.
int8_levels = {
  'x86_64': {
    'avx2': [files('x86_elements.c', 'x86_products.c'), int8_avx2_flags],
    'avx_vnni': [files('x86_products.c'), int8_avx2_flags + '-DINT8_VNNI'],
    'avx512': [files('x86_elements.c', 'x86_products.c'), int8_avx512_flags],
    'avx512_vnni': [files('x86_products.c', 'amx.c'), int8_avx512_flags + '-DINT8_VNNI'],
    'vbmi': [files('vbmi.c'), int8_avx512_flags + '-mavx512vbmi'],
  },
  'aarch64': {
    'neon': [files('neon.c'), []],
    'neon_dot': [files('neon_dot.c'), ['-march=armv8.2-a+dotprod']],
    'neon_i8mm': [files('neon_i8mm.c'), ['-march=armv8.2-a+i8mm', '-fno-schedule-insns']],
  },
  'arm': {
    'neon': [files('neon.c'), ['-march=armv7-a', '-mfpu=neon-vfpv4']],
    'neon_dot': [files('neon_dot.c'), ['-march=armv8.2-a+dotprod', '-mfpu=neon-fp-armv8']],
  },
}.get(host_machine.cpu_family(), {})
foreach name, level : int8_levels
  if '-mavx512f' in level[1] and not with_avx512
    continue
  endif
  core_objects += static_library('int8_' + name, level[0],
    c_args: level[1],
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
  ).extract_all_objects(recursive: false)
endforeach
