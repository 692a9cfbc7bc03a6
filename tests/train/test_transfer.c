/* Fine-tuning small nets: what is kept, what is trained, and resuming. */
#include "formats/cnn/cnn_file.h"
#include "graph/net.h"
#include "tests/train/suites.h"
#include "tests/train/trial.h"
#include "train/features.h"

static const char TWO_STAGES[] = "input 8x8x1 classes 5\nconv 3x3 8 bn\npool\n"
                                 "residual\ndepthwise 3x3 bn\nconv 1x1 8 bn\nend\n"
                                 "conv 3x3 24\nglobalpool\ndense classes\n";

static graph *new_source(const char *text)
{
    net *design = net_parse("source", text, &test_error);
    graph *model = design ? net_build(design, &(net_request){0}, &test_error) : NULL;
    ASSERT_OK(model);
    net_free(design);
    net_initialise(model, 0, INITIALISE_HE, 1);
    return model;
}

static trial *new_tuning(const char *out, const char *source_text, int freeze)
{
    trial *test = new_trial(out, 100);
    test->job.net_text = NULL;
    test->job.from = test_path("source.cnn");
    test->job.settings.freeze = freeze;
    graph *source = new_source(source_text);
    ASSERT_OK(cnn_file_write(test->job.from, source, NULL, 0, &test_error));
    graph_free(source);
    return test;
}

/* The weights of the layer with this number, counting those that have any. */
static const tensor *weights_of(const graph *model, int layer)
{
    const node *item = model->nodes;
    while ((item->op != OP_CONV && item->op != OP_DEPTHWISE && item->op != OP_DENSE) || layer-- > 0)
        item++;
    return &model->tensors[item->inputs[1]];
}

static bool same_weights(const graph *a, const graph *b, int layer)
{
    const tensor *left = weights_of(a, layer), *right = weights_of(b, layer);
    return memcmp(left->data, right->data, tensor_bytes(left)) == 0;
}

START_TEST(only_the_layers_that_are_not_frozen_change)
{
    static const int first_changed[] = {[FREEZE_NONE] = 0, [FREEZE_EARLY] = 1, [FREEZE_ALL] = 4};
    trial *head = new_tuning(NULL, TWO_STAGES, _i), *more = new_tuning(NULL, TWO_STAGES, _i);
    head->job.settings.epochs = 1;
    graph *before = train(&head->job, &head->outcome, &test_error);
    graph *after = train(&more->job, &more->outcome, &test_error);
    ASSERT_OK(before && after);
    for (int layer = 0; layer < 5; layer++)
        ck_assert_int_eq(same_weights(before, after, layer), layer < first_changed[_i]);
    ck_assert_int_eq(weights_of(after, 4)->shape.dims[1], CLASSES);
    /* With all else frozen, the last layer also reads the mean of the residual block. */
    ck_assert_int_eq(weights_of(after, 4)->shape.dims[0] > 24, _i == FREEZE_ALL);
    ck_assert_double_gt(head->outcome.test.accuracy, 0.8);
    ck_assert_double_gt(more->outcome.test.accuracy, 0.8);
    graph_free(before);
    graph_free(after);
}
END_TEST

START_TEST(stored_features_give_what_the_frozen_layers_would)
{
    trial *stored = new_tuning(NULL, TWO_STAGES, FREEZE_EARLY);
    trial *computed = new_tuning(NULL, TWO_STAGES, FREEZE_EARLY);
    /* Any augmentation rules stored features out, and this much changes no pixel. */
    computed->job.settings.brightness = 1e-9;
    ASSERT_OK(run_trial(stored) && run_trial(computed));
    for (int i = 1; i < 3; i++) {
        ck_assert_double_eq_tol(stored->epochs[i].train.loss, computed->epochs[i].train.loss, 1e-3);
        ck_assert_double_eq_tol(stored->epochs[i].test.loss, computed->epochs[i].test.loss, 1e-3);
    }
}
END_TEST

START_TEST(a_last_stage_that_does_harm_is_dropped)
{
    trial *test = new_tuning(NULL, TWO_STAGES, UNSET), *head = new_tuning(NULL, TWO_STAGES, UNSET);
    /* The second rate ends in NaN. */
    test->job.settings.rate = _i ? 1e30 : 3;
    head->job.settings.epochs = 1;
    graph *kept = train(&test->job, &test->outcome, &test_error);
    graph *plain = train(&head->job, &head->outcome, &test_error);
    ASSERT_OK(kept && plain);
    ck_assert(_i ? strstr(test->warning, "diverged") != NULL
                 : test->epochs[2].test.loss > 2 * test->outcome.test.loss);
    for (int layer = 0; layer < 4; layer++)
        ck_assert(same_weights(kept, plain, layer));
    /* The last layer has seen the validation images too. */
    ck_assert_double_ne(test->outcome.test.loss, test->epochs[0].test.loss);
    ck_assert_double_gt(test->outcome.test.accuracy, 0.8);
    graph_free(kept);
    graph_free(plain);
}
END_TEST

START_TEST(a_last_stage_that_helps_is_kept)
{
    /* Random features tell little of a faint stripe until they are trained. */
    static const char narrow[] =
        "input 8x8x1\nconv 3x3 8\npool\nconv 3x3 8\ndense 4\ndense classes\n";
    trial *test = new_tuning(NULL, narrow, UNSET);
    test->arrays = new_trial(NULL, 40)->arrays;
    test->job.settings.epochs = 20;
    test->job.settings.rate = 0.01;
    ASSERT_OK(run_trial(test));
    ck_assert_msg(strstr(test->note, "training helped"), "%s", test->note);
    ck_assert_double_gt(test->outcome.test.accuracy, test->epochs[0].test.accuracy);
}
END_TEST

START_TEST(a_cancelled_run_resumes_to_the_same_bits)
{
    trial *whole = new_tuning("whole.cnn", TWO_STAGES, _i);
    ASSERT_OK(run_trial(whole));
    for (int moment = 1; moment < whole->calls; moment += 3) {
        trial *broken = new_tuning("broken.cnn", TWO_STAGES, _i);
        broken->cancel_at = moment;
        ASSERT_FAILS(run_trial(broken), "interrupted");
        broken->job.resume = true;
        ASSERT_OK(run_trial(broken));
        ck_assert(same_model(whole, broken));
    }
}
END_TEST

START_TEST(a_run_of_one_epoch_resumes_at_the_usual_rate_with_a_warning)
{
    trial *test = new_tuning("model.cnn", TWO_STAGES, UNSET);
    trial *fresh = new_tuning(NULL, TWO_STAGES, FREEZE_EARLY);
    test->job.settings.epochs = fresh->job.settings.epochs = UNSET;
    ASSERT_OK(run_trial(test) && run_trial(fresh));
    ck_assert_int_eq(test->outcome.epochs, 1);
    test->job.resume = true;
    test->job.settings.epochs = fresh->outcome.epochs;
    ASSERT_OK(run_trial(test));
    ck_assert_double_eq(test->epochs[2].rate, fresh->epochs[2].rate);
    ck_assert_ptr_nonnull(strstr(test->warning, "whether or not it helps"));
}
END_TEST

START_TEST(flags_that_do_not_fit_are_named)
{
    trial *test = new_tuning("model.cnn", TWO_STAGES, UNSET);
    test->job.net = "lenet";
    ASSERT_FAILS(run_trial(test), "--net does not go with --from");
    test->job.net = NULL;
    test->job.range = &(pixel_range){.deviation = {1, 1, 1}};
    ASSERT_FAILS(run_trial(test), "--std does not go with --from");
    test->job.range = NULL;
    test->job.settings.height = test->job.settings.width = 12;
    ASSERT_OK(run_trial(test));
    test->job.resume = true;
    new_tuning(NULL, "input 8x8x1\nconv 3x3 4\ndense classes\n", UNSET);
    ASSERT_OK(run_trial(test));
    ck_assert_ptr_nonnull(strstr(test->warning, "is not the model that"));
    test->job.range = &(pixel_range){.deviation = {1, 1, 1}};
    ASSERT_OK(run_trial(test));
    ck_assert_ptr_nonnull(strstr(test->warning, "--mean and --std are ignored"));
    test->job.from = "resnet18";
    ASSERT_FAILS(run_trial(test), "started from source.cnn");

    test = new_tuning(NULL, "input 8x8x1\nconv 3x3 4\ndense 8\ndense classes\n", UNSET);
    test->job.settings.height = test->job.settings.width = 16;
    ASSERT_FAILS(run_trial(test), "made for 8x8");
    ASSERT_FAILS(run_trial(new_tuning(NULL, "input 8x8x1\ndense classes\n", UNSET)), "no layer");
    test->job.from = "resnet19";
    ASSERT_FAILS(run_trial(test), "resnet18, resnet18-small, resnet50");

    test = new_trial(NULL, 0);
    test->job.settings.freeze = FREEZE_ALL;
    ASSERT_FAILS(run_trial(test), "--freeze needs a model");
}
END_TEST

START_TEST(the_last_stage_of_a_resnet_is_its_last_two_blocks)
{
    net *design = net_load("resnet18", &test_error);
    graph *model = design ? net_build(design, &(net_request){0}, &test_error) : NULL;
    boundary place;
    ASSERT_OK(model && boundary_find(model, FREEZE_EARLY, &place, &test_error));
    ck_assert(shape_equal(&place.form, &SHAPE(1, 14, 14, 256)));
    ck_assert_str_eq(model->tensors[place.tensor].name, "block6/relu");
    ck_assert_double_eq_tol(place.trained_flops, 0.82e9, 0.01e9);
    graph_free(model);
    net_free(design);
}
END_TEST

void add_transfer_tests(TCase *cases)
{
    tcase_add_loop_test(cases, only_the_layers_that_are_not_frozen_change, 0, FREEZE_ALL + 1);
    tcase_add_test(cases, stored_features_give_what_the_frozen_layers_would);
    tcase_add_loop_test(cases, a_last_stage_that_does_harm_is_dropped, 0, 2);
    tcase_add_test(cases, a_run_of_one_epoch_resumes_at_the_usual_rate_with_a_warning);
    tcase_add_test(cases, a_last_stage_that_helps_is_kept);
    tcase_add_loop_test(cases, a_cancelled_run_resumes_to_the_same_bits, 0, FREEZE_AUTO + 1);
    tcase_add_test(cases, flags_that_do_not_fit_are_named);
    tcase_add_test(cases, the_last_stage_of_a_resnet_is_its_last_two_blocks);
}
