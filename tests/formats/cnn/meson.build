suites += {'cnn_file': files('test_cnn_file.c')}
