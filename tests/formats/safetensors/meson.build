suites += {'safetensors': files('test_safetensors.c')}
