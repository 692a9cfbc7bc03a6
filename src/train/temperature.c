/* Temperature scaling (Guo et al., 2017), and the thresholds of tags. */
#include "train/temperature.h"

#include "base/buffer.h"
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

bool temperature_fit(graph *model, const evaluation *validation, const train_env *env,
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

bool temperature_fold(graph *model, const observer *watcher)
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
