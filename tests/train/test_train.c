/* Runs the tests of training. */
#include "tests/train/suites.h"

void test_cases(TCase *cases)
{
    add_loss_tests(cases);
    add_settings_tests(cases);
    add_run_tests(cases);
    add_head_tests(cases);
    add_transfer_tests(cases);
    add_cluster_tests(cases);
}
