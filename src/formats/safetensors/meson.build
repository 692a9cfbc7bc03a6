full_sources += files('safetensors.c')
