core_sources += files('graph.c', 'tensor.c', 'validate.c')
