core_sources += files('sniff.c')

subdir('cnn')
subdir('npy')
subdir('tensorflow')
subdir('tflite')
subdir('events')
subdir('safetensors')
subdir('listing')
