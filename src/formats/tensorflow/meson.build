full_sources += files(
  'decode_attribute.c',
  'decode_graph.c',
  'encode.c',
  'export_ops.c',
  'exporter.c',
  'protobuf.c',
  'write.c',
)
