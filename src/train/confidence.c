/* Temperature scaling (Guo et al., 2017) and the thresholds of tags, and then spherical k-means on
 * the training pictures' features. Other pictures set how unlike those prototypes one may be. */
#include "train/confidence.h"

#include "base/buffer.h"
#include "graph/prototypes.h"
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_SAMPLES = 20,
    BISECTIONS = 14,
    CUTS_A_SIDE = 12,
};

#define LEAST_GAIN 0.25
#define MOST_GAIN 8.0
#define CUT_STEP 0.25
/* What a cut must add to a tag's F1 for each unit of distance from 0, so that chance moves none. */
#define CUT_COST 0.02

/* The derivative of the loss with respect to the gain of the logits. `scratch` holds two rows. */
static double slope_at(const criterion *rule, const evaluation *validation, const dataset *data,
                       double gain, float *scratch)
{
    float *gradient = scratch + rule->outputs;
    double slope = 0;
    for (uint32_t row = 0; row < validation->logit_rows; row++) {
        const float *logits = validation->logits + row * rule->outputs;
        int32_t label = dataset_label(data, SPLIT_VALIDATION, row);
        for (size_t i = 0; i < rule->outputs; i++)
            scratch[i] = (float)(gain * logits[i]);
        criterion_loss(rule, scratch, &label, 1, 1, gradient, &(tally){0});
        for (size_t i = 0; i < rule->outputs; i++)
            slope += (double)gradient[i] * logits[i];
    }
    return slope;
}

static double f1_at(const evaluation *validation, const dataset *data, size_t tag, double cut)
{
    uint32_t found = 0, claimed_or_true = 0;
    for (uint32_t row = 0; row < validation->logit_rows; row++) {
        bool said = validation->logits[row * (size_t)data->tag_count + tag] >= cut;
        bool has = dataset_tags_of(data, dataset_label(data, SPLIT_VALIDATION, row))[tag];
        found += said && has;
        claimed_or_true += (uint32_t)said + has;
    }
    return 2.0 * found / MAX(claimed_or_true, 1);
}

static bool fit_thresholds(graph *model, const evaluation *validation, const dataset *data,
                           double gain, cnn_error *error)
{
    buffer text = {0};
    for (size_t tag = 0; tag < (size_t)data->tag_count; tag++) {
        double best = 0, highest = -INFINITY;
        for (int step = -CUTS_A_SIDE; step <= CUTS_A_SIDE; step++) {
            double cut = step * CUT_STEP;
            double merit = f1_at(validation, data, tag, cut / gain) - CUT_COST * fabs(cut);
            best = merit > highest ? cut : best;
            highest = fmax(merit, highest);
        }
        buffer_printf(&text, "%s%.3g", tag ? " " : "", 1 / (1 + exp(-best)));
    }
    const char *list = buffer_text(&text);
    bool ok =
        buffer_check(&text, error) && graph_set_property(model, PROPERTY_THRESHOLDS, list, error);
    buffer_free(&text);
    return ok;
}

bool confidence_fit_temperature(graph *model, const evaluation *validation, const train_env *env,
                                cnn_error *error)
{
    if (validation->logit_rows < FEWEST_SAMPLES)
        return true;
    criterion rule = criterion_of(env->data);
    rule.log_priors = env->log_priors;
    /* As if half a sample were wrong, so that a model without a mistake does not become certain. */
    rule.smoothing = 0.5F / (float)validation->logit_rows;
    float *scratch = memory_new(2 * rule.outputs, sizeof *scratch, error);
    if (!scratch)
        return false;
    double low = LEAST_GAIN, high = MOST_GAIN, gain = 1;
    for (int i = 0; i < BISECTIONS; i++) {
        gain = sqrt(low * high);
        *(slope_at(&rule, validation, env->data, gain, scratch) > 0 ? &high : &low) = gain;
    }
    free(scratch);
    const char *text = region_format(&model->memory, error, "%.3g", 1 / gain);
    return text && graph_set_property(model, PROPERTY_TEMPERATURE, text, error) &&
           (!rule.tag_marks || fit_thresholds(model, validation, env->data, gain, error));
}

bool confidence_fold_temperature(graph *model, const observer *watcher)
{
    const char *stated = graph_property(model, PROPERTY_TEMPERATURE);
    const char *thresholds = graph_property(model, PROPERTY_THRESHOLDS);
    float temperature = stated ? strtof(stated, NULL) : 0;
    cnn_error unused;
    int logits = find_logits(model, &unused);
    const node *head = &model->nodes[boundary_last_dense(model)];
    if (!(temperature > 0) || head->output != logits || head->op != OP_DENSE ||
        head->input_count != 3)
        return false;
    observer_notice(watcher, NOTICE_INFO,
                    "the probabilities are calibrated on the validation images, at temperature %s",
                    stated);
    for (int input = 1; input <= 2; input++) {
        const tensor *weights = &model->tensors[head->inputs[input]];
        float *values = (float *)weights->data;
        for (size_t i = 0, count = shape_elements(&weights->shape); i < count; i++) {
            values[i] /= temperature;
            if (input == 1 || !thresholds)
                continue;
            char *rest;
            float threshold = strtof(thresholds, &rest);
            thresholds = rest;
            values[i] -= threshold > 0 && threshold < 1 ? logf(threshold / (1 - threshold)) : 0;
        }
    }
    return true;
}

enum {
    FEWEST_PICTURES = 40,
    MOST_CLUSTERED = 384,
    FEWEST_HELD_OUT = 50,
    MOST_HELD_OUT = 256,
    ROUNDS = 8,
};

/* Of pictures like the training ones, this fraction is called unknown. */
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

bool confidence_fit_prototypes(graph *model, const feature_set *stored, const train_env *env,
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
