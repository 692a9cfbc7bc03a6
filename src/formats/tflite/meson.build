core_sources += files(
  'builtins.c',
  'contents.c',
  'decode.c',
  'faults.c',
  'flatbuffer.c',
  'import_layout.c',
  'import_needed.c',
  'import_ops.c',
  'import_patterns.c',
  'import_tensors.c',
  'metadata.c',
  'options.c',
  'read.c',
  'transpose.c',
)
full_sources += files('builder.c', 'encode.c', 'export_ops.c', 'list.c', 'lower.c', 'write.c')
