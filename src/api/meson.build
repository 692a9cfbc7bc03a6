core_sources += files('classifier.c', 'classify.c', 'session.c')
