full_sources += files('events.c', 'outline.c')
