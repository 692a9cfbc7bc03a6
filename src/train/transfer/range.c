/* Tries the usual pixel ranges on a model. */
#include "train/transfer/range.h"

#include "formats/pixel_range.h"
#include "train/features.h"
#include "train/transfer/head.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_SAMPLES = 100,
    MOST_SAMPLES = 600,
};

/* The FLOPs to spend on each range, as far as the limits on samples allow. */
#define WORK 3e11
/* The commoner ranges come first, and chance should not displace them. */
#define CLEARLY_LOWER 0.9

static pixel_range range_of(const usual_range *usual)
{
    pixel_range range;
    memcpy(range.mean, usual->mean, sizeof range.mean);
    memcpy(range.deviation, usual->deviation, sizeof range.deviation);
    return range;
}

static bool score_model(const graph *model, const train_env *env, double *loss, cnn_error *error)
{
    boundary head;
    if (!boundary_find(model, FREEZE_ALL, &head, error))
        return false;
    const dataset *data = env->data;
    double affordable = fmax(fmin(WORK / head.frozen_flops, MOST_SAMPLES), FEWEST_SAMPLES);
    batch_request samples = {SPLIT_TRAIN, 0, MIN((uint32_t)affordable, data->counts[SPLIT_TRAIN]),
                             .shuffle = true};
    size_t width = shape_elements(&head.form);
    float *features = memory_new(samples.count, width * sizeof(float), error);
    int32_t *labels = features ? memory_new(samples.count, sizeof *labels, error) : NULL;
    for (uint32_t i = 0; labels && i < samples.count; i++)
        labels[i] = dataset_label(data, SPLIT_TRAIN, batch_sample(data, &samples, i));
    head_problem problem = {features, labels, samples.count, width};
    head_solution solution = {0};
    bool ok = labels && features_sample(model, &head, &samples, env, features, error) &&
              head_fit(&problem, env, &solution, error);
    *loss = ok ? solution.held_out_loss : INFINITY;
    free(labels);
    free(features);
    /* The wrong range may well overflow. */
    return ok || error->status == CNN_ERROR_DIVERGED;
}

/* Passes on only a wish to stop, since a bar for each part of each trial would be noise. */
typedef struct trials {
    const observer *watcher;
    uint64_t done;
} trials;

static bool report(trials *progress, cnn_error *error)
{
    return observer_progress(progress->watcher, "trying pixel ranges", progress->done,
                             USUAL_RANGE_COUNT, "ranges", error);
}

static bool relay_progress(void *progress, const char *task, uint64_t done, uint64_t total,
                           const char *unit)
{
    (void)task, (void)done, (void)total, (void)unit;
    cnn_error ignored;
    return report(progress, &ignored);
}

bool range_choose(const graph *body, const train_env *env, pixel_range *chosen, cnn_error *error)
{
    trials progress = {env->watcher};
    train_env quiet = *env;
    quiet.watcher = &(observer){.progress = relay_progress, .user = &progress};
    const usual_range *best = usual_ranges;
    double lowest = INFINITY;
    for (; progress.done < USUAL_RANGE_COUNT; progress.done++) {
        const usual_range *each = &usual_ranges[progress.done];
        if (each->channels && each->channels != body->preprocessing.channels)
            continue;
        double loss = INFINITY;
        pixel_range range = range_of(each);
        graph *model = body_complete(body, &range, dataset_output_count(env->data), error);
        bool ok = model && score_model(model, &quiet, &loss, error);
        graph_free(model);
        if (!ok)
            return false;

        if (loss < CLEARLY_LOWER * lowest) {
            lowest = loss;
            best = each;
        }
    }
    if (!report(&progress, error))
        return false;
    observer_notice(env->watcher, NOTICE_INFO,
                    "the model does not state its pixel range; of the usual ones, %s works best on "
                    "your images (--mean and --std set it)",
                    best->name);
    *chosen = range_of(best);
    return true;
}
