/* Sets up and runs a small training job. */
#include "tests/train/trial.h"

static const char NET[] = "conv 3x3 8 bn\nresidual\nconv 3x3 8 bn\nend\npool\n"
                          "dense 16\ndropout 0.2\ndense classes\n";

static bool on_progress(void *user, const char *task, uint64_t done, uint64_t total,
                        const char *unit)
{
    (void)done, (void)total, (void)unit;
    trial *test = user;
    return strcmp(task, "training") != 0 || ++test->calls != test->cancel_at;
}

static void on_notice(void *user, notice_level level, const char *message)
{
    trial *test = user;
    snprintf(level == NOTICE_WARNING ? test->warning : test->note, sizeof test->note, "%s",
             message);
}

static bool on_epoch(void *user, const epoch_result *result)
{
    ((trial *)user)->epochs[result->epoch - 1] = *result;
    return true;
}

static void make_split(dataset_arrays *arrays, dataset_split split, uint32_t count, int signal)
{
    uint8_t *pixels = test_memory(count, (size_t)SIDE * SIDE);
    int32_t *labels = test_memory(count, sizeof *labels);
    rng stream = rng_keyed(0, RANDOM_TRIAL, split, 0);
    for (uint32_t i = 0; i < count * SIDE * SIDE; i++) {
        uint32_t sample = i / (SIDE * SIDE), row = i / SIDE % SIDE;
        labels[sample] = (int32_t)(sample % CLASSES);
        pixels[i] = (uint8_t)(rng_below(&stream, 128) + (row / 3 == sample % CLASSES ? signal : 0));
    }
    arrays->splits[split].count = count;
    arrays->splits[split].pixels = pixels;
    arrays->splits[split].labels = labels;
}

trial *new_trial(const char *out, int signal)
{
    trial *test = test_memory(1, sizeof *test);
    test->arrays = (dataset_arrays){SIDE, SIDE, 1, CLASSES};
    make_split(&test->arrays, SPLIT_TRAIN, TRAIN_COUNT, signal);
    make_split(&test->arrays, SPLIT_TEST, TEST_COUNT, signal);
    test->watcher = (observer){on_progress, on_notice, test};
    test->job = (train_job){.arrays = &test->arrays,
                            .net_text = NET,
                            .settings = SETTINGS_UNSET,
                            .out = out ? test_path(out) : NULL,
                            .checkpoint_every = 1,
                            .watcher = &test->watcher,
                            .epoch_done = on_epoch,
                            .user = test};
    test->job.settings.epochs = 3;
    test->job.settings.batch = 16;
    ASSERT_OK(compute_select(&test->job.compute, NULL, NULL, 2, &test_error));
    return test;
}

bool run_trial(trial *test)
{
    graph *model = train(&test->job, &test->outcome, &test_error);
    bool trained = model != NULL;
    graph_free(model);
    return trained;
}

bool same_model(const trial *a, const trial *b)
{
    mapped_file left, right;
    ASSERT_OK(file_map(a->job.out, &left, &test_error));
    ASSERT_OK(file_map(b->job.out, &right, &test_error));
    bool same = left.contents.size == right.contents.size &&
                memcmp(left.contents.data, right.contents.data, left.contents.size) == 0;
    file_unmap(&left);
    file_unmap(&right);
    return same;
}
