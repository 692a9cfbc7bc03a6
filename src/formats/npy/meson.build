core_sources += files('npy.c')
