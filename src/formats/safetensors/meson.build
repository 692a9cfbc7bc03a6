full_sources += files('resnet.c', 'safetensors.c')
