suites += {'layers': files('exact.c', 'test_layers.c')}
