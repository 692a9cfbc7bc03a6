suites += {'cnn_file': files('test_cnn_file.c'), 'stored': files('test_stored.c')}
