/* Whole runs on small made-up pictures: learning, cancelling, resuming and stopping early. */
#include "base/path.h"
#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "formats/load.h"
#include "graph/net.h"
#include "tests/train/suites.h"
#include "tests/train/trial.h"
#include "train/step_benchmark.h"

START_TEST(each_optimiser_learns)
{
    trial *test = new_trial(NULL, 100);
    test->job.settings.method = _i;
    test->job.settings.standardise = _i;
    test->job.settings.epochs = 12;
    ASSERT_OK(run_trial(test));
    ck_assert_double_ge(test->outcome.test.accuracy, 0.9);
    ck_assert_double_lt(test->epochs[11].train.loss, test->epochs[0].train.loss / 2);
}
END_TEST

static trial *elaborate_trial(const char *out, int method)
{
    trial *test = new_trial(out, 100);
    train_settings *settings = &test->job.settings;
    settings->method = method;
    settings->average = 0.9;
    settings->patience = 5;
    settings->shift = 1;
    settings->brightness = 0.1;
    settings->standardise = STANDARDISE_DATASET;
    return test;
}

START_TEST(a_run_cancelled_anywhere_resumes_to_the_same_bits)
{
    int method = _i ? METHOD_SGD : METHOD_ADAMW;
    trial *whole = elaborate_trial("whole.cnn", method);
    ASSERT_OK(run_trial(whole));
    /* The last call only says that the work is done. */
    for (int at = 1; at < whole->calls; at++) {
        trial *broken = elaborate_trial("broken.cnn", method);
        broken->cancel_at = at;
        remove(broken->job.out);
        ASSERT_FAILS(run_trial(broken), "--resume");
        ck_assert(test_error.status == CNN_ERROR_CANCELLED && !path_is_file(broken->job.out));

        broken->job.resume = true;
        broken->job.net_text = NULL;
        broken->job.settings = (train_settings)SETTINGS_UNSET;
        ASSERT_OK(run_trial(broken));
        ck_assert_msg(same_model(whole, broken), "cancelled at call %d", at);
        ck_assert_double_eq(broken->epochs[2].train.loss, whole->epochs[2].train.loss);
        ck_assert_str_eq(broken->warning, "");
    }
}
END_TEST

static trial *progressive_trial(const char *out)
{
    trial *test = new_trial(out, 100);
    test->job.net_text = "whiten 2x2\nconv 3x3 16 bn\nglobalpool max\ndense classes";
    test->job.settings.epochs = 4;
    test->job.settings.progressive = true;
    return test;
}

START_TEST(a_progressive_run_resumes_at_any_size)
{
    trial *whole = progressive_trial("whole.cnn"), *plain = progressive_trial("plain.cnn");
    plain->job.settings.progressive = false;
    ASSERT_OK(run_trial(whole) && run_trial(plain));
    ck_assert(!same_model(whole, plain));
    ck_assert_double_lt(whole->epochs[3].train.loss, whole->epochs[0].train.loss);
    for (int at = 1; at < whole->calls; at += 2) {
        trial *broken = progressive_trial("broken.cnn");
        broken->cancel_at = at;
        ASSERT_FAILS(run_trial(broken), "--resume");
        broken->job.resume = true;
        broken->job.settings = (train_settings)SETTINGS_UNSET;
        ASSERT_OK(run_trial(broken));
        ck_assert_msg(same_model(whole, broken), "cancelled at call %d", at);
    }
    whole->job.net_text = "conv 3x3 8 bn\ndense classes";
    ASSERT_FAILS(run_trial(whole), "--progressive needs a net that also takes 4x4 images");
}
END_TEST

START_TEST(whitening_decorrelates_patches_and_is_not_trained)
{
    enum {
        VALUES = 4,
        PATCHES = SIDE * SIDE / VALUES
    };
    trial *test = progressive_trial("model.cnn");
    ASSERT_OK(run_trial(test));
    graph *model = model_load(test->job.out, NULL, NULL, &test_error);
    ASSERT_OK(model);
    const float *filters = model->tensors[graph_find(model, WHITENING_FILTERS)].data;
    double moments[VALUES][VALUES] = {0};
    for (int patch = 0; patch < TRAIN_COUNT * PATCHES; patch++) {
        const uint8_t *corner = test->arrays.splits[SPLIT_TRAIN].pixels +
                                (size_t)(patch / (SIDE / 2) * 2 * SIDE + patch % (SIDE / 2) * 2);
        double outputs[VALUES] = {0};
        for (int i = 0; i < VALUES * VALUES; i++) {
            int value = i / VALUES, pixel = corner[value / 2 * SIDE + value % 2];
            outputs[i % VALUES] += pixel / 255.0 * filters[value * 2 * VALUES + i % VALUES];
        }
        for (int i = 0; i < VALUES * VALUES; i++)
            moments[i / VALUES][i % VALUES] += outputs[i / VALUES] * outputs[i % VALUES];
    }
    for (int i = 0; i < VALUES * VALUES; i++)
        ck_assert_double_eq_tol(moments[i / VALUES][i % VALUES] / (TRAIN_COUNT * PATCHES),
                                i / VALUES == i % VALUES, 0.02);
    graph_free(model);
    test->job.net_text = "conv 3x3 8\nwhiten 2x2\ndense classes";
    ASSERT_FAILS(run_trial(test), "must be the first layer");
}
END_TEST

START_TEST(resuming_says_what_has_changed)
{
    trial *test = new_trial("model.cnn", 100);
    test->job.resume = true;
    ASSERT_OK(run_trial(test));
    ck_assert_ptr_nonnull(strstr(test->warning, "starts afresh"));

    test->job.settings.epochs = 4;
    ASSERT_OK(run_trial(test));
    ck_assert_ptr_nonnull(strstr(test->warning, "--epochs has changed from 3 to 4"));
    ck_assert_int_eq(test->outcome.epochs, 4);

    ((uint8_t *)test->arrays.splits[SPLIT_TRAIN].pixels)[0]++;
    ASSERT_OK(run_trial(test));
    ck_assert_ptr_nonnull(strstr(test->warning, "the data has changed"));

    test->arrays.label_names = (const char *const[]){"a", "b", "c"};
    ASSERT_FAILS(run_trial(test), "other classes");
    test->job.settings.has_seed = true;
    test->job.settings.seed = 5;
    ASSERT_FAILS(run_trial(test), "--seed has changed from 0 to 5");
    test->job.net_text = "dense classes";
    ASSERT_FAILS(run_trial(test), "--net has changed");
}
END_TEST

START_TEST(a_checkpoint_with_a_short_or_newer_record_is_refused)
{
    trial *test = new_trial("model.cnn", 100);
    ASSERT_OK(run_trial(test));
    const char *path = test_path("model.ckpt");
    graph *model = model_load(path, NULL, NULL, &test_error);
    cnn_section record = {"trun"};
    ASSERT_OK(model && cnn_file_section(model, record.tag, &record.contents));
    test->job.resume = true;

    ASSERT_OK(cnn_file_write(path, model, NULL, 0, &test_error));
    ASSERT_FAILS(run_trial(test), "not a checkpoint");
    ASSERT_OK(cnn_file_write(path, model, &record, 1, &test_error));
    ASSERT_FAILS(run_trial(test), "'mom1' does not fit");
    int width = model->preprocessing.width;
    model->preprocessing.width = 0;
    ASSERT_OK(cnn_file_write(path, model, &record, 1, &test_error));
    ASSERT_FAILS(run_trial(test), "damaged");
    model->preprocessing.width = width;
    while (record.contents.size > 40) {
        record.contents.size -= 37;
        ASSERT_OK(cnn_file_write(path, model, &record, 1, &test_error));
        ASSERT_FAILS(run_trial(test), "damaged");
    }
    record.contents = (bytes){(const uint8_t *)&(uint32_t){2}, sizeof(uint32_t)};
    ASSERT_OK(cnn_file_write(path, model, &record, 1, &test_error));
    ASSERT_FAILS(run_trial(test), "version 2");
    graph_free(model);
}
END_TEST

START_TEST(checkpoints_of_earlier_releases_resume)
{
    static const char *const names[] = {"v1.ckpt", "v1-tuned.ckpt"};
    static const char *const labels[] = {"checks", "columns", "rows"};
    mapped_file stored;
    ASSERT_OK(file_map(test_stored(names[_i]), &stored, &test_error));
    test_write("model.ckpt", stored.contents.data, stored.contents.size);
    file_unmap(&stored);
    trial *test = new_trial("model.cnn", 100);
    test->arrays.label_names = labels;
    test->job.net_text = NULL;
    test->job.resume = true;
    test->job.settings.epochs = MOST_EPOCHS;
    ASSERT_OK(run_trial(test));
    ck_assert_int_eq(test->epochs[0].epoch, 0);
    ck_assert_int_eq(test->epochs[MOST_EPOCHS - 1].epoch, MOST_EPOCHS);
}
END_TEST

START_TEST(early_stopping_keeps_the_best_epoch_by_validation_loss)
{
    /* Pure noise can only be learnt by heart, which soon raises the validation loss. */
    trial *test = new_trial(NULL, 0);
    test->job.settings.epochs = MOST_EPOCHS;
    test->job.settings.patience = 3;
    test->job.settings.validation = 0.3;
    ASSERT_OK(run_trial(test));
    ck_assert_int_eq(test->outcome.epochs, test->outcome.best_epoch + 3);
    const epoch_result *best = &test->epochs[test->outcome.best_epoch - 1];
    for (int i = 0; i < test->outcome.epochs; i++)
        ck_assert_double_ge(test->epochs[i].validation.loss, best->validation.loss);
    /* The temperature changes the loss, and no answer. */
    ck_assert_double_eq(test->outcome.test.accuracy, best->test.accuracy);
}
END_TEST

START_TEST(averaging_changes_the_model_and_not_the_training)
{
    trial *plain = new_trial("plain.cnn", 100), *averaged = new_trial("averaged.cnn", 100);
    averaged->job.settings.average = 0.99;
    ASSERT_OK(run_trial(plain) && run_trial(averaged));
    ck_assert_double_eq(plain->epochs[2].train.loss, averaged->epochs[2].train.loss);
    ck_assert(!same_model(plain, averaged));
    ck_assert_double_lt(averaged->epochs[2].test.loss, averaged->epochs[0].test.loss);
}
END_TEST

START_TEST(a_step_benchmark_trains_through_many_epochs)
{
    compute machine;
    ASSERT_OK(compute_select(&machine, NULL, NULL, 1, &test_error));
    step_benchmark *practice = step_benchmark_new("linear", 1000, &machine, NULL, &test_error);
    ASSERT_OK(practice);
    for (int step = 0; step < 15; step++)
        ASSERT_OK(step_benchmark_step(practice, &test_error));
    ck_assert_int_gt(learner_step_count(step_benchmark_learner(practice)), 0);
    step_benchmark_free(practice);
    ASSERT_FAILS(step_benchmark_new("linear", 0, &machine, NULL, &test_error), "--batch");
}
END_TEST

void add_run_tests(TCase *cases)
{
    tcase_add_loop_test(cases, each_optimiser_learns, METHOD_ADAM, METHOD_SGD + 1);
    tcase_add_loop_test(cases, a_run_cancelled_anywhere_resumes_to_the_same_bits, 0, 2);
    tcase_add_test(cases, a_progressive_run_resumes_at_any_size);
    tcase_add_test(cases, whitening_decorrelates_patches_and_is_not_trained);
    tcase_add_test(cases, resuming_says_what_has_changed);
    tcase_add_test(cases, a_checkpoint_with_a_short_or_newer_record_is_refused);
    tcase_add_loop_test(cases, checkpoints_of_earlier_releases_resume, 0, 2);
    tcase_add_test(cases, early_stopping_keeps_the_best_epoch_by_validation_loss);
    tcase_add_test(cases, averaging_changes_the_model_and_not_the_training);
    tcase_add_test(cases, a_step_benchmark_trains_through_many_epochs);
}
