backend_sources = files('backends.c')
backend_flags = []
backend_objects = []
