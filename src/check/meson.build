full_sources += files(
  'dot.c',
  'model_file.c',
  'problems.c',
  'release.c',
  'summary.c',
)
full_sources += files('tflite.c', 'tflite_kernels.c', 'tflite_releases.c')
