core_sources += files('call.c', 'classifier.c', 'classify.c', 'context.c', 'model.c', 'session.c')
full_sources += files('build.c', 'destination.c', 'export.c', 'train.c')
