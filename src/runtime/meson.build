core_sources += files('arena.c', 'execution.c', 'fusion.c', 'infer.c', 'plan.c',
  'schedule.c')
full_sources += files('factors.c', 'learner.c', 'muon.c', 'parameters.c')
