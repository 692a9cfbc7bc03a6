core_sources += files('dispatch.c', 'reference.c')

int8_sets = {
  'x86_64': ['avx2.c', ['-mavx2']],
  'aarch64': ['neon.c', []],
  'arm': ['neon.c', ['-march=armv7-a', '-mfpu=neon-vfpv4']],
}
if host_machine.cpu_family() in int8_sets
  int8_set = int8_sets[host_machine.cpu_family()]
  core_objects += static_library('int8', int8_set[0],
    c_args: int8_set[1],
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
  ).extract_all_objects(recursive: false)
endif
