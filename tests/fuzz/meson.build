fuzz_targets = files(
  'arrays.c',
  'checkpoint.c',
  'data_sets.c',
  'exercise.c',
  'graph_text.c',
  'models.c',
  'pictures.c',
  'saved_model.c',
  'side_files.c',
  'target.c',
)
suites += {'damage': files('test_damage.c') + fuzz_targets}

# Only in the build that tools/fuzz sets up.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzz', 'main.c', fuzz_targets,
    link_args: '-fsanitize=fuzzer',
    dependencies: engine_dependency,
  )
endif
