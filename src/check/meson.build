full_sources += files(
  'problems.c',
  'release.c',
)
