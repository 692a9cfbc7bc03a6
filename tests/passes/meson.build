suites += {
  'passes': draft + files('test_passes.c'),
  'quantise': draft + files('test_quantise.c'),
}
