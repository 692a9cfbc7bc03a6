suites += {'mobile': files('test_mobile.c')}
