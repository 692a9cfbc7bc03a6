suites += {'npy': files('test_npy.c')}
