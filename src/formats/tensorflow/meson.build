full_sources += files('protobuf.c')
