suites += {'image': files('test_image.c')}

# For tests/python/test_images.py. The second has its own JPEG decoder, as a build without
# libjpeg-turbo would.
executable('probe', 'probe.c', dependencies: engine_dependency)
executable('probe_without_libjpeg', 'probe.c', '../../src/image/jpeg.c',
  c_args: '-UCNN_HAVE_JPEG',
  dependencies: engine_dependency,
)
