/* The target for our checkpoints: one that loads is resumed for a few steps. */
#include "tests/fuzz/exercise.h"

#include "base/size.h"
#include "train/checkpoint.h"
#include "train/train.h"

#include <stdlib.h>

enum {
    SIDE = 4,
    MOST_STEPS = 3,
};

static const int32_t labels[] = {0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1};
static const uint8_t pixels[COUNT_OF(labels) * SIDE * SIDE] = {200, 17, 0, 90};
static const dataset_arrays samples = {
    SIDE, SIDE, 1, 2, .splits = {{COUNT_OF(labels), pixels, labels}, {2, pixels, labels}}};

static bool count_down(void *user, const char *task, uint64_t done, uint64_t total,
                       const char *unit)
{
    (void)task, (void)done, (void)total, (void)unit;
    return --*(int *)user > 0;
}

/* A cancelled run leaves a checkpoint. */
static bool train_until_cancelled(workshop *shop, train_settings settings, int steps, bool resume)
{
    train_job job = {.arrays = &samples,
                     .net_text = "input 4x4x1\nconv 3x3 2 bn\npool\ndropout 0.2\ndense classes\n",
                     .settings = settings,
                     .out = workshop_path(shop, "run.cnn"),
                     .resume = resume,
                     .watcher = &(observer){count_down, NULL, &steps}};
    train_outcome outcome;
    if (!job.out || !compute_select(&job.compute, NULL, NULL, 1, &shop->error))
        return false;
    graph_free(train(&job, &outcome, &shop->error));
    return shop->error.status == CNN_ERROR_CANCELLED;
}

static bool seed_checkpoint(workshop *shop)
{
    train_settings plain = SETTINGS_UNSET;
    plain.epochs = 100;
    plain.batch = 4;
    train_settings elaborate = plain;
    elaborate.method = METHOD_SGD;
    elaborate.average = 0.9;
    elaborate.patience = 50;
    elaborate.validation = 0.3;
    const char *path = workshop_path(shop, "run" CHECKPOINT_EXTENSION);
    return train_until_cancelled(shop, plain, MOST_STEPS, false) && add_seed_file(shop, path) &&
           train_until_cancelled(shop, elaborate, 4 * MOST_STEPS, false) &&
           add_seed_file(shop, path);
}

static bool read_checkpoint(workshop *shop, bytes input)
{
    const char *path = workshop_write(shop, "run" CHECKPOINT_EXTENSION, input);
    run_record record = {.settings = SETTINGS_UNSET};
    run_position position = {0};
    graph *model = path ? checkpoint_read(path, &record, &position, &shop->error) : NULL;
    bool loaded = model != NULL;
    if (loaded && exercise_graph(shop, model))
        train_until_cancelled(shop, (train_settings)SETTINGS_UNSET, MOST_STEPS, true);
    graph_free(model);
    free(record.history);
    return loaded;
}

static void repair_checkpoint(uint8_t *data, size_t size)
{
    cnn_target.repair(data, size);
}

const fuzz_target checkpoint_target = {"checkpoint", seed_checkpoint, read_checkpoint,
                                       repair_checkpoint};
