suites += {'listing': files('test_listing.c')}
