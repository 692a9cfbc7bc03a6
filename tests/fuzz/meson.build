targets_library = static_library('targets',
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
  dependencies: engine_dependency,
)
fuzz_targets = declare_dependency(link_with: targets_library, dependencies: engine_dependency)

test('damage',
  executable('test_damage', 'test_damage.c', '../support/support.c',
    dependencies: [fuzz_targets, check],
  ),
  timeout: 900,
)

# Only in the build that tools/fuzz sets up.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzz', 'main.c', link_args: '-fsanitize=fuzzer', dependencies: fuzz_targets)
endif
