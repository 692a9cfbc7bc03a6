core_sources += files('geometry.c', '../compute.c')
