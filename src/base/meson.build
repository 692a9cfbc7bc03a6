core_sources += files(
  'buffer.c',
  'checksum.c',
  'error.c',
  'escape.c',
  'file.c',
  'machine.c',
  'memory.c',
  'name_map.c',
  'path.c',
  'pool.c',
  'progress.c',
  'random.c',
  'suggest.c',
  'table.c',
  'text.c',
  'units.c',
)
full_sources += files('accents.c')
