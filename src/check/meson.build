full_sources += files(
  'dot.c',
  'model_file.c',
  'problems.c',
  'release.c',
  'summary.c',
)
