/* Settings, the recipes that complete them, and the memory budget. */
#include "base/size.h"
#include "tests/train/suites.h"
#include "train/budget.h"
#include "train/recipe.h"

#include <math.h>
#include <stdlib.h>

static const dataset DIGITS = {.kind = DATASET_IDX,
                               .label_count = 10,
                               .counts = {60000},
                               .height = 28,
                               .width = 28,
                               .channels = 1,
                               .uniform = true,
                               .digits = true,
                               .symbols = true};
static const dataset PHOTOS = {.kind = DATASET_FILES,
                               .label_count = 2,
                               .counts = {1600},
                               .height = 375,
                               .width = 500,
                               .channels = 3};

static train_settings completed(train_settings settings, const dataset *data, const char *name)
{
    net *design = net_load(name ? name : recipe_net(data, &settings), &test_error);
    ASSERT_OK(design);
    int channels = recipe_fill_input(&settings, data, design);
    net_request request = {settings.height, settings.width, channels, data->label_count};
    layer_cost total;
    ASSERT_OK(net_measure(design, &request, NULL, &total, &test_error));
    recipe_fill(&settings, data, design, total.flops);
    net_free(design);
    ASSERT_OK(settings_check(&settings, true, &test_error));
    return settings;
}

START_TEST(every_recipe_is_complete_for_every_net_and_size_of_set)
{
    for (int i = 0; net_builtin_name(i); i++)
        for (uint32_t count = 1; count < 10000000; count *= 30) {
            train_settings settings = SETTINGS_UNSET;
            settings.recipe = _i % 2;
            dataset data = _i < 2 ? DIGITS : PHOTOS;
            data.counts[SPLIT_TRAIN] = count;
            settings = completed(settings, &data, net_builtin_name(i));
            ck_assert(settings.epochs > 0 && settings.rate > 0);
            ck_assert(!(settings.flip && data.symbols));
        }
}
END_TEST

START_TEST(the_tutorial_recipe_is_the_tutorials_but_yields_to_flags)
{
    train_settings asked = SETTINGS_UNSET;
    asked.recipe = RECIPE_TUTORIAL;
    train_settings got = completed(asked, &PHOTOS, "vgg-small");
    ck_assert(got.height == 150 && got.width == 200 && got.batch == 30 && got.rate == 1e-4);
    ck_assert(got.schedule == SCHEDULE_CONSTANT && got.warmup == 0 && got.smoothing == 0);
    ck_assert(got.weight_decay == 0 && got.initialiser == INITIALISE_TUTORIAL);
    ck_assert(got.standardise == STANDARDISE_NONE && !got.flip && !got.shift);

    asked.batch = 7;
    asked.augment = AUGMENT_TUTORIAL;
    got = completed(asked, &PHOTOS, "vgg-small");
    ck_assert(got.batch == 7 && got.standardise == STANDARDISE_IMAGE && got.flip && got.shift);
}
END_TEST

START_TEST(settings_survive_storage_and_bad_ones_are_refused)
{
    train_settings settings = completed((train_settings)SETTINGS_UNSET, &PHOTOS, NULL), copy;
    settings.seed = UINT64_MAX;
    buffer out = {0};
    settings_write(&settings, &out);
    cursor in = {{out.data, out.size}};
    settings_read(&in, &copy);
    buffer_free(&out);
    ck_assert(!in.failed && in.rest.size == 0 && copy.seed == UINT64_MAX);
#define ASSERT_SAME(type, field, ...) ck_assert(copy.field == settings.field);
    TRAIN_SETTINGS(ASSERT_SAME)

    copy.resize = RESIZE_PAD;
    ASSERT_FAILS(settings_compare(&copy, &settings, NULL, &test_error),
                 "--resize has changed from stretch to pad");
    copy.rate = NAN;
    ASSERT_FAILS(settings_check(&copy, false, &test_error), "--lr");
}
END_TEST

START_TEST(a_run_that_cannot_fit_is_told_a_batch_that_can)
{
    train_settings settings = completed((train_settings)SETTINGS_UNSET, &PHOTOS, "vgg-small");
    net *design = net_load("vgg-small", &test_error);
    graph *model = net_build(design, &(net_request){0}, &test_error);
    compute machine;
    ASSERT_OK(model && compute_select(&machine, NULL, NULL, 1, &test_error));
    train_env env = {.machine = &machine};
    const uint64_t available = 1U << 30;
    uint64_t needed;
    /* The second batch is too large even to plan. */
    uint32_t batch = _i ? 100000 : 256;
    ASSERT_FAILS(budget_check(model, &settings, batch, &env, available, &needed, &test_error),
                 "would fit");
    batch = (uint32_t)strtoul(strstr(test_error.message, "--batch") + strlen("--batch"), NULL, 10);
    ASSERT_OK(budget_check(model, &settings, batch, &env, available, &needed, &test_error));
    ck_assert(!budget_check(model, &settings, 2 * batch, &env, available, &needed, &test_error));
    ASSERT_FAILS(budget_check(model, &settings, 8, &env, 1 << 20, &needed, &test_error),
                 "not even --batch 1");
    graph_free(model);
    net_free(design);
}
END_TEST

void add_settings_tests(TCase *cases)
{
    tcase_add_loop_test(cases, every_recipe_is_complete_for_every_net_and_size_of_set, 0, 4);
    tcase_add_test(cases, the_tutorial_recipe_is_the_tutorials_but_yields_to_flags);
    tcase_add_test(cases, settings_survive_storage_and_bad_ones_are_refused);
    tcase_add_loop_test(cases, a_run_that_cannot_fit_is_told_a_batch_that_can, 0, 2);
}
