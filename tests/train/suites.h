/* The files of the training tests. */
#ifndef TESTS_TRAIN_SUITES_H
#define TESTS_TRAIN_SUITES_H

#include "tests/support/support.h"

void add_loss_tests(TCase *cases);
void add_settings_tests(TCase *cases);
void add_run_tests(TCase *cases);
void add_head_tests(TCase *cases);
void add_transfer_tests(TCase *cases);
void add_cluster_tests(TCase *cases);

#endif
