suites += {'base': files('test_base.c')}
