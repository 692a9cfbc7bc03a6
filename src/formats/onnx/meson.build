full_sources += files('encode.c', 'export_ops.c', 'exporter.c', 'write.c')
full_sources += files('import.c', 'import_arrays.c', 'import_layers.c', 'importer.c', 'list.c')
