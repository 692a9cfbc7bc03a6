suites += {
  'protobuf': files('test_protobuf.c'),
  'tensorflow': files('test_tensorflow.c'),
}
