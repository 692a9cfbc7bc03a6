suites += {'api': files('test_api.c')}
