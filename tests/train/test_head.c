/* Fitting a last layer, and the minimiser beneath it. */
#include "tests/train/suites.h"
#include "train/transfer/head.h"
#include "train/transfer/minimise.h"

#include <math.h>

enum {
    COUNT = 90,
    WIDTH = 7,
    CLASSES = 3,
};

typedef struct bowl {
    float point[WIDTH], gradient[WIDTH];
} bowl;

/* Lowest at (0, 1, 2, ...), and 729 times as steep along the last axis as along the first. */
static double evaluate_bowl(void *user)
{
    bowl *valley = user;
    double value = 1;
    for (int i = 0; i < WIDTH; i++) {
        double away = valley->point[i] - (double)i;
        value += pow(3, i) * away * away;
        valley->gradient[i] = (float)(2 * pow(3, i) * away);
    }
    return value;
}

START_TEST(the_minimiser_finds_the_bottom_of_a_narrow_valley)
{
    bowl valley = {0};
    objective function = {WIDTH, valley.point, valley.gradient, evaluate_bowl, &valley, 200};
    /* The second time it starts at the bottom. */
    for (int round = 0; round < 2; round++) {
        ASSERT_OK(minimise(&function, &test_error));
        for (int i = 0; i < WIDTH; i++)
            ck_assert_double_eq_tol(valley.point[i], i, 0.02);
    }
}
END_TEST

typedef struct sample_fit {
    float *features;
    int32_t labels[COUNT];
    float weights[WIDTH * CLASSES], bias[CLASSES];
    head_solution solution;
} sample_fit;

/* Features lie far from zero, and feature k is higher by `signal` in class k. */
static sample_fit *new_fit(float signal)
{
    sample_fit *fit = test_memory(1, sizeof *fit);
    rng stream = rng_keyed(3, RANDOM_TRIAL, 0, 0);
    fit->features = test_random_floats(&stream, (size_t)COUNT * WIDTH);
    for (int i = 0; i < COUNT * WIDTH; i++) {
        fit->labels[i / WIDTH] = i / WIDTH % CLASSES;
        fit->features[i] += 20 + (i % WIDTH == fit->labels[i / WIDTH] ? signal : 0);
    }
    fit->solution = (head_solution){fit->weights, fit->bias};
    return fit;
}

static bool run_fit(sample_fit *fit)
{
    compute machine;
    ASSERT_OK(compute_select(&machine, NULL, NULL, 1, &test_error));
    train_env env = {&(dataset){.label_count = CLASSES}, &machine};
    return head_fit(&(head_problem){fit->features, fit->labels, COUNT, WIDTH}, &env, &fit->solution,
                    &test_error);
}

static double plain_loss(const sample_fit *fit)
{
    double loss = 0;
    for (int row = 0; row < COUNT; row++) {
        double total = 0;
        for (int label = 0; label < CLASSES; label++) {
            double logit = fit->bias[label];
            for (int i = 0; i < WIDTH; i++)
                logit += (double)fit->features[row * WIDTH + i] * fit->weights[i * CLASSES + label];
            total += exp(logit);
            loss -= label == fit->labels[row] ? logit : 0;
        }
        loss += log(total);
    }
    return loss;
}

START_TEST(with_hardly_a_penalty_no_nudge_lowers_the_loss)
{
    sample_fit *fit = new_fit(0.6F);
    fit->solution.penalty = 1e-6;
    ASSERT_OK(run_fit(fit));
    double lowest = plain_loss(fit);
    ck_assert_double_eq_tol(fit->solution.fitted.loss, lowest, 0.01);
    for (int i = 0; i < 2 * WIDTH * CLASSES; i++) {
        /* The bias makes up for the features' mean. */
        sample_fit nudged = *fit;
        float nudge = i % 2 ? 0.2F : -0.2F;
        nudged.weights[i / 2] += nudge;
        nudged.bias[i / 2 % CLASSES] -= 20 * nudge;
        ck_assert_double_gt(plain_loss(&nudged), lowest);
    }
}
END_TEST

START_TEST(noise_gets_a_higher_penalty_than_a_clear_signal)
{
    sample_fit *noise = new_fit(0), *clear = new_fit(4);
    ASSERT_OK(run_fit(noise) && run_fit(clear));
    ck_assert_double_gt(noise->solution.penalty, 10 * clear->solution.penalty);
    ck_assert_double_gt(noise->solution.held_out_loss, 1);
    ck_assert_double_lt(clear->solution.held_out_loss, 0.01);
    ck_assert_uint_eq(clear->solution.fitted.correct, COUNT);
}
END_TEST

START_TEST(constant_features_give_a_fair_guess_and_infinite_ones_an_error)
{
    sample_fit *fit = new_fit(0);
    memset(fit->features, 0, sizeof(float) * COUNT * WIDTH);
    ASSERT_OK(run_fit(fit));
    ck_assert_double_eq_tol(plain_loss(fit) / COUNT, log(CLASSES), 1e-4);
    fit->features[5] = INFINITY;
    ASSERT_FAILS(run_fit(fit), "infinite");
}
END_TEST

enum {
    MANY_CLASSES = 700,
    MANY_COUNT = 3 * MANY_CLASSES + 1, /* two slices, of which the second is short */
    MANY_WIDTH = 16,
};

static bool count_down(void *calls, const char *task, uint64_t done, uint64_t total,
                       const char *unit)
{
    (void)done, (void)total, (void)unit;
    return strcmp(task, "fitting the last layer") != 0 || --*(int *)calls != 0;
}

/* Each class lies closely round a random point. The final fit may make `calls` reports. */
static bool fit_many(head_solution *solution, int *calls, double *loss)
{
    rng stream = rng_keyed(5, RANDOM_TRIAL, 0, 0);
    const float *centres = test_random_floats(&stream, (size_t)MANY_CLASSES * MANY_WIDTH);
    float *features = test_random_floats(&stream, (size_t)MANY_COUNT * MANY_WIDTH);
    int32_t *labels = test_memory(MANY_COUNT, sizeof *labels);
    for (int i = 0; i < MANY_COUNT * MANY_WIDTH; i++) {
        labels[i / MANY_WIDTH] = i / MANY_WIDTH % MANY_CLASSES;
        features[i] = features[i] / 10 + centres[i % (MANY_CLASSES * MANY_WIDTH)];
    }
    *solution = (head_solution){test_memory((size_t)MANY_WIDTH * MANY_CLASSES, sizeof(float)),
                                test_memory(MANY_CLASSES, sizeof(float))};
    compute machine;
    ASSERT_OK(compute_select(&machine, NULL, NULL, 1, &test_error));
    train_env env = {&(dataset){.label_count = MANY_CLASSES}, &machine,
                     .watcher = &(observer){count_down, NULL, calls}};
    if (!head_fit(&(head_problem){features, labels, MANY_COUNT, MANY_WIDTH}, &env, solution,
                  &test_error))
        return false;
    for (int row = 0; row < MANY_COUNT; row++) {
        float logits[MANY_CLASSES];
        memcpy(logits, solution->bias, sizeof logits);
        for (int i = 0; i < MANY_WIDTH * MANY_CLASSES; i++)
            logits[i % MANY_CLASSES] +=
                features[row * MANY_WIDTH + i / MANY_CLASSES] * solution->weights[i];
        *loss += criterion_judge(&(criterion){MANY_CLASSES}, logits, labels[row]).loss;
    }
    return true;
}

START_TEST(many_classes_are_fitted_in_slices)
{
    head_solution solution;
    double loss = 0;
    ASSERT_OK(fit_many(&solution, &(int){-1}, &loss));
    ck_assert(solution.fitted.count == MANY_COUNT && solution.fitted.correct == MANY_COUNT);
    ck_assert_double_eq_tol(solution.fitted.loss / loss, 1, 0.01);
    ck_assert_double_lt(loss / MANY_COUNT, 0.2);
    /* The logits of 50,000 images in 10,000 classes alone would take 2 GB. */
    ck_assert_uint_lt(head_bytes(50000, 64, 10000), 100000000);
}
END_TEST

START_TEST(a_fit_stops_at_the_slice_in_which_it_is_cancelled)
{
    head_solution solution;
    int calls = 10;
    ASSERT_FAILS(fit_many(&solution, &calls, &(double){0}), "interrupted");
    ck_assert(test_error.status == CNN_ERROR_CANCELLED && calls >= -1);
}
END_TEST

void add_head_tests(TCase *cases)
{
    tcase_add_test(cases, many_classes_are_fitted_in_slices);
    tcase_add_test(cases, a_fit_stops_at_the_slice_in_which_it_is_cancelled);
    tcase_add_test(cases, the_minimiser_finds_the_bottom_of_a_narrow_valley);
    tcase_add_test(cases, with_hardly_a_penalty_no_nudge_lowers_the_loss);
    tcase_add_test(cases, noise_gets_a_higher_penalty_than_a_clear_signal);
    tcase_add_test(cases, constant_features_give_a_fair_guess_and_infinite_ones_an_error);
}
