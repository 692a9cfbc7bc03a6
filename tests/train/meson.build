suites += {'train': files('test_loss.c', 'test_run.c', 'test_settings.c', 'test_train.c')}
