core_sources += files('decode.c', 'encode.c', 'read.c', 'write.c')
