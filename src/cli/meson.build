cli_sources = files(
  'audit.c',
  'check.c',
  'bench.c',
  'bench_case.c',
  'bench_machine.c',
  'diff.c',
  'eval.c',
  'export.c',
  'flags.c',
  'help.c',
  'inspect.c',
  'interrupt.c',
  'json.c',
  'main.c',
  'model_flags.c',
  'needs.c',
  'nets.c',
  'predict.c',
  'ranks.c',
  'run.c',
  'terminal.c',
  'train.c',
)

mpi = dependency('mpi', language: 'c', required: get_option('mpi'))
cli_sources += files(mpi.found() ? 'ranks_mpi.c' : 'ranks_alone.c')
