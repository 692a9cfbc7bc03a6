core_sources += files('dispatch.c', 'reference.c')

# For each CPU family, the files with the flags that only they are compiled with.
int8_sets = {
  'x86_64': {'avx2': ['-mavx2']},
  'aarch64': {'neon': [], 'neon_dot': ['-march=armv8.2-a+dotprod']},
  'arm': {
    'neon': ['-march=armv7-a', '-mfpu=neon-vfpv4'],
    'neon_dot': ['-march=armv8.2-a+dotprod', '-mfpu=neon-fp-armv8'],
  },
}
foreach name, flags : int8_sets.get(host_machine.cpu_family(), {})
  core_objects += static_library('int8_' + name, name + '.c',
    c_args: flags,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
  ).extract_all_objects(recursive: false)
endforeach
