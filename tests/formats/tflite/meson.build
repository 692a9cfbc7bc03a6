suites += {'tflite': files('test_tflite.c')}
