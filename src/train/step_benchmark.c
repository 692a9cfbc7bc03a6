/* The real training step on made-up pictures. */
#include "train/step_benchmark.h"

#include "base/random.h"
#include "base/size.h"
#include "train/recipe.h"
#include "train/trainer.h"

#include <stdlib.h>

enum {
    /* So many that a net does not learn them by heart, which would make its gradients zero. */
    PICTURE_BYTES = 4 << 20,
    /* The default recipe is that of a set of this size. */
    TYPICAL_COUNT = 2000,
    /* The run never ends. */
    EPOCHS = 1000000,
};

struct step_benchmark {
    region memory;
    dataset *data;
    compute machine;
    train_env env;
    graph *model;
    train_settings settings;
    trainer trainer;
};

static dataset *make_up_data(const net_request *sizes, uint32_t batch, region *memory,
                             cnn_error *error)
{
    size_t size = (size_t)sizes->height * (size_t)sizes->width * (size_t)sizes->channels;
    uint32_t count = MAX((uint32_t)(PICTURE_BYTES / (size + sizeof(int32_t))), batch);
    uint8_t *pixels = region_new(memory, count, size, error);
    int32_t *labels = pixels ? region_new(memory, count, sizeof *labels, error) : NULL;
    if (!labels)
        return NULL;
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < count * size; i++)
        pixels[i] = (uint8_t)rng_next(&stream);
    for (uint32_t i = 0; i < count; i++)
        labels[i] = (int32_t)rng_below(&stream, (uint32_t)sizes->classes);
    dataset_arrays arrays = {sizes->height, sizes->width, sizes->channels, sizes->classes,
                             .splits = {{count, pixels, labels}, {1, pixels, labels}}};
    return dataset_from_arrays(&arrays, &(dataset_options){0}, error);
}

static bool prepare(step_benchmark *trial, const net *design, const compute *machine, pool *workers,
                    cnn_error *error)
{
    train_settings *settings = &trial->settings;
    net_request sizes = {.mean = {0.5F, 0.5F, 0.5F}, .deviation = {0.3F, 0.3F, 0.3F}};
    layer_cost total;
    if (!net_complete_request(design, &sizes, &sizes, error) ||
        !net_measure(design, &sizes, NULL, &total, error))
        return false;
    trial->data = make_up_data(&sizes, (uint32_t)settings->batch, &trial->memory, error);
    if (!trial->data)
        return false;
    dataset typical = *trial->data;
    typical.counts[SPLIT_TRAIN] = MAX(TYPICAL_COUNT, typical.counts[SPLIT_TRAIN]);
    typical.symbols = sizes.channels == 1;
    settings->height = sizes.height;
    settings->width = sizes.width;
    recipe_fill_input(settings, &typical, design);
    recipe_fill(settings, &typical, design, total.flops);
    settings->epochs = EPOCHS;

    sizes.standardise = (standardisation)settings->standardise;
    trial->model = net_build(design, &sizes, error);
    trial->machine = *machine;
    trial->env = (train_env){trial->data, &trial->machine, workers};
    trial->trainer = (trainer){settings, &trial->env};
    return trial->model &&
           dataset_load(trial->data, &trial->model->preprocessing, workers, error) &&
           trainer_start(&trial->trainer, trial->model, true, error);
}

step_benchmark *step_benchmark_new(const char *net_name, int batch, const compute *machine,
                                   pool *workers, cnn_error *error)
{
    net *design = net_load(net_name, error);
    step_benchmark *trial = design ? memory_new(1, sizeof *trial, error) : NULL;
    if (trial) {
        trial->settings = (train_settings)SETTINGS_UNSET;
        trial->settings.batch = batch;
        if (!settings_check(&trial->settings, false, error) ||
            !prepare(trial, design, machine, workers, error)) {
            step_benchmark_free(trial);
            trial = NULL;
        }
    }
    net_free(design);
    return trial;
}

void step_benchmark_free(step_benchmark *trial)
{
    if (!trial)
        return;
    trainer_end(&trial->trainer);
    graph_free(trial->model);
    dataset_free(trial->data);
    region_free(&trial->memory);
    free(trial);
}

bool step_benchmark_step(step_benchmark *trial, cnn_error *error)
{
    if (trainer_epoch_is_over(&trial->trainer))
        trainer_next_epoch(&trial->trainer);
    return trainer_step(&trial->trainer, error);
}

const learner *step_benchmark_learner(const step_benchmark *trial)
{
    return trial->trainer.learner;
}
