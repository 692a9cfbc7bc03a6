/* Spherical k-means on a sample of the training pictures' features. Other pictures then set how
 * unlike the prototypes a picture may be. */
#include "train/summarise.h"

#include "graph/prototypes.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_PICTURES = 40,
    MOST_CLUSTERED = 384,
    FEWEST_HELD_OUT = 50,
    MOST_HELD_OUT = 256,
    ROUNDS = 8,
};

/* Of pictures like the training ones, this share is called unknown. */
#define FALSE_ALARMS 0.03
/* Of the mean deviation, is added to each, so that a feature that never varied has a finite gain.
 */
#define DEVIATION_FLOOR 0.1

typedef struct sample_rows {
    float *values;
    size_t count;
} sample_rows;

static void set_gains(const prototypes *known, sample_rows rows)
{
    double total = 0;
    for (size_t i = 0; i < known->width; i++) {
        double sum = 0, squares = 0;
        for (size_t row = 0; row < rows.count; row++) {
            double value = rows.values[row * known->width + i];
            sum += value / (double)rows.count;
            squares += value * value / (double)rows.count;
        }
        total += known->features[i].gain = (float)sqrt(fmax(squares - sum * sum, 0));
    }
    double floor = DEVIATION_FLOOR * total / (double)known->width;
    for (size_t i = 0; i < known->width; i++)
        known->features[i].gain = floor > 0 ? (float)(1 / (known->features[i].gain + floor)) : 0;
}

static void move_prototypes(const prototypes *known, sample_rows rows, const int *members)
{
    prototype_feature *features = known->features;
    for (size_t i = 0; i < known->width; i++)
        memset(features[i].directions, 0, sizeof features[i].directions);
    for (size_t row = 0; row < rows.count; row++)
        for (size_t i = 0; i < known->width; i++)
            features[i].directions[members[row]] +=
                features[i].gain * rows.values[row * known->width + i];
    for (int k = 0; k < PROTOTYPE_COUNT; k++) {
        double squares = 0;
        for (size_t i = 0; i < known->width; i++)
            squares += features[i].directions[k] * features[i].directions[k];
        for (size_t i = 0; squares > 0 && i < known->width; i++)
            features[i].directions[k] *= (float)(1 / sqrt(squares));
    }
}

static void cluster_rows(const prototypes *known, sample_rows rows)
{
    int members[MOST_CLUSTERED];
    for (int k = 0; k < PROTOTYPE_COUNT; k++)
        members[k] = k;
    move_prototypes(known, (sample_rows){rows.values, PROTOTYPE_COUNT}, members);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t row = 0; row < rows.count; row++)
            prototypes_likeness(known, rows.values + row * known->width, &members[row]);
        move_prototypes(known, rows, members);
    }
}

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static float least_likeness(const prototypes *known, sample_rows held_out)
{
    float likeness[MOST_HELD_OUT];
    for (size_t row = 0; row < held_out.count; row++)
        likeness[row] = prototypes_likeness(known, held_out.values + row * known->width, NULL);
    qsort(likeness, held_out.count, sizeof *likeness, compare_floats);
    /* Of n judges, a new picture falls below the kth with a chance of k in n + 1. */
    long rank = lround(FALSE_ALARMS * (double)(held_out.count + 1));
    return likeness[MAX(rank, 1) - 1];
}

bool summarise_features(graph *model, const feature_set *stored, const train_env *env,
                        cnn_error *error)
{
    const uint32_t *counts = env->data->counts;
    boundary head;
    if (counts[SPLIT_TRAIN] < FEWEST_PICTURES)
        return true;
    if (!boundary_find(model, FREEZE_ALL, &head, error))
        return false;
    prototypes known = {.width = shape_elements(&head.form)};
    if (known.width > MOST_PROTOTYPE_FEATURES)
        return true;
    /* Without enough validation pictures, the judges are training ones that are not clustered. */
    batch_request batches[] = {
        {SPLIT_TRAIN, 0, MIN(counts[SPLIT_TRAIN], MOST_CLUSTERED), .shuffle = true},
        {SPLIT_VALIDATION, 0, MIN(counts[SPLIT_VALIDATION], MOST_HELD_OUT), .shuffle = true}};
    if (batches[1].count < FEWEST_HELD_OUT) {
        uint32_t held_out = MIN(counts[SPLIT_TRAIN] / 2, MOST_HELD_OUT);
        batches[0].count = MIN(counts[SPLIT_TRAIN] - held_out, MOST_CLUSTERED);
        batches[1] = (batch_request){SPLIT_TRAIN, batches[0].count, held_out, .shuffle = true};
    }
    region memory = {0};
    sample_rows rows[COUNT_OF(batches)];
    known.features = region_new(&memory, known.width, sizeof *known.features, error);
    bool ok = known.features != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(batches); i++) {
        float *values = region_new(&memory, batches[i].count, known.width * sizeof(float), error);
        rows[i] = (sample_rows){values, batches[i].count};
        if (values && stored)
            features_fill(stored, env->data, &batches[i], values, NULL);
        ok = values && (stored || features_sample(model, &head, &batches[i], env, values, error));
    }
    if (ok) {
        set_gains(&known, rows[0]);
        cluster_rows(&known, rows[0]);
        known.least_likeness = least_likeness(&known, rows[1]);
        ok = prototypes_store(&known, model, error);
    }
    region_free(&memory);
    return ok;
}
