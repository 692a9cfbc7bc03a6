core_sources += files(
  'buffer.c',
  'checksum.c',
  'error.c',
  'escape.c',
  'file.c',
  'machine.c',
  'memory.c',
  'name_map.c',
  'overwrite.c',
  'parse.c',
  'path.c',
  'pool.c',
  'progress.c',
  'random.c',
  'suggest.c',
  'system.c',
  'table.c',
  'text.c',
  'units.c',
)
full_sources += files('accents.c')

# It is a library of its own on macOS.
core_dependencies += dependency('iconv')

# What system.c may use.
system_features = configuration_data()
# Apple's headers also declare what only a later macOS has.
only_available = cc.get_supported_arguments('-Werror=unguarded-availability-new')
foreach name, header : {
  'malloc_trim': 'malloc.h',
  'pipe2': 'unistd.h',
  'sched_getaffinity': 'sched.h',
}
  system_features.set('HAVE_' + name.to_upper(),
    cc.has_header_symbol(header, name, args: ['-D_GNU_SOURCE'] + only_available))
endforeach
system_features.set('HAVE_ST_MTIM',
  cc.has_member('struct stat', 'st_mtim', prefix: '#include <sys/stat.h>', args: '-D_GNU_SOURCE'))
configure_file(output: 'system_features.h', configuration: system_features)

# ARMv6 and other 32-bit CPUs without 64-bit atomic instructions leave them to a library.
atomics_test = '''
  #include <stdatomic.h>
  atomic_ullong wide;
  atomic_bool narrow;
  int main(void) { return (int)atomic_fetch_add(&wide, 1) + atomic_exchange(&narrow, 1); }'''
if not cc.links(atomics_test, name: 'atomics without libatomic')
  core_dependencies += declare_dependency(link_args: '-latomic')
endif
