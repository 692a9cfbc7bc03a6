core_sources += files(
  'bmp.c',
  'decode.c',
  'digit/digit.c',
  'digit/filter.c',
  'digit/ink.c',
  'digit/ruling.c',
  'digit/strokes.c',
  'gif.c',
  'image.c',
  'jpeg.c',
  'orient.c',
  'png.c',
  'pnm.c',
  'prepare.c',
  'resize.c',
  'stb.c',
  'webp.c',
)
full_sources += files('thumbnail.c', 'walk.c')
full_dependencies += dependency('zlib')

# Only the header is used, so nothing is linked. Some systems keep it in a folder of its own.
stb = dependency('stb', required: false, include_type: 'system')
if stb.found()
  core_dependencies += stb.partial_dependency(compile_args: true, includes: true)
else
  cc.has_header('stb_image.h', required: true)
endif

jpeg = dependency('libjpeg', required: get_option('jpeg'))
if jpeg.found()
  core_sources += files('libjpeg.c')
  core_dependencies += [jpeg, declare_dependency(compile_args: '-DCNN_HAVE_JPEG')]
endif

webp = dependency('libwebp', required: get_option('webp'))
if webp.found()
  core_dependencies += [webp, declare_dependency(compile_args: '-DCNN_HAVE_WEBP')]
endif
