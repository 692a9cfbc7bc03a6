core_sources += files('classifier.c', 'classify.c', 'context.c', 'model.c', 'session.c')
full_sources += files('export.c', 'train.c')
