suites += {'events': files('test_events.c')}
