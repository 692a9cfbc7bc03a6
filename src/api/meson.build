core_sources += files('call.c', 'classifier.c', 'classify.c', 'context.c', 'model.c', 'session.c')
full_sources += files('evaluate.c', 'predict_files.c', 'run_files.c', 'score.c', 'train.c')
full_sources += files('check.c', 'destination.c', 'export.c', 'export_measure.c')
full_sources += files('audit.c', 'heat_files.c', 'stream.c')
