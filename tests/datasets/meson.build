suites += {
  'datasets': files(
    'fixture.c',
    'test_batch.c',
    'test_binary.c',
    'test_cache.c',
    'test_csv.c',
    'test_download.c',
    'test_folders.c',
  ),
}
