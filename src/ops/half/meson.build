core_sources += files('backward.c', 'band.c', 'conv.c', 'dense.c', 'filter_gradient.c', 'forward.c',
                      'grid.c', 'pairs.c', )
