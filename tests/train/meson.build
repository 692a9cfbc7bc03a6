suites += {
  'train': files(
    'test_cluster.c',
    'test_head.c',
    'test_loss.c',
    'test_run.c',
    'test_settings.c',
    'test_train.c',
    'test_transfer.c',
    'trial.c',
  ),
}
