suites += {'sniff': files('test_sniff.c'), 'sidecar': files('test_sidecar.c')}

subdir('cnn')
subdir('npy')
subdir('tensorflow')
subdir('tflite')
subdir('events')
subdir('safetensors')
subdir('listing')
