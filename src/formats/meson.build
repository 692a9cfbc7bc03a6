core_sources += files(
  'format_table.c',
  'model_io.c',
  'label_table.c',
  'labels.c',
  'load.c',
  'pixel_range.c',
  'protobuf.c',
  'sidecar.c',
  'sniff.c',
  'zip.c',
)
full_sources += files('export.c', 'json.c', 'resize_places.c')
full_dependencies += dependency('json-c', required: not inference_only, include_type: 'system')

subdir('cnn')
subdir('npy')
subdir('tensorflow')
subdir('tflite')
subdir('onnx')
subdir('keras')
subdir('c')
subdir('events')
subdir('safetensors')
subdir('listing')
subdir('targets')
