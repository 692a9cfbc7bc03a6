/* Judges each label by a last layer that was fitted without that picture. */
#include "passes/passes.h"
#include "train/audit/audit.h"

#include "train/features.h"
#include "train/transfer/body.h"
#include "train/transfer/head.h"
#include "train/transfer/range.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* More pixels than this, or than twice a small picture's own, add time and little else. */
    LARGEST_SIDE = 160,
    SMALLEST_SIDE = 64,
    FEWEST_A_CLASS = 5, /* with fewer, a class cannot be learnt from the other pictures */
};

bool audit_prepare_body(graph *body, const dataset *data, cnn_error *error)
{
    if (!body_extract(body, error))
        return false;
    preprocessing *steps = &body->preprocessing;
    int side = MIN(MAX(2 * MAX(data->height, data->width), SMALLEST_SIDE), LARGEST_SIDE);
    if (side < MIN(steps->height, steps->width) && takes_image_size(body, side, side) &&
        !pass_set_image_size(body, side, side, error))
        return false;
    steps->resize = RESIZE_STRETCH;
    steps->black = data->black;
    steps->white = data->white;
    return body_tap_blocks(body, audited_count(data), data->label_count, error);
}

graph *audit_judge(const graph *body, const train_env *env, cnn_error *error)
{
    pixel_range range = body_range(body);
    return body->preprocessing.known || range_choose(body, env, &range, error)
               ? body_complete(body, &range, env->data->label_count, error)
               : NULL;
}

static bool add_suspects(const dataset *data, const verdict *verdicts, findings *found,
                         cnn_error *error)
{
    const uint32_t *counts = dataset_class_counts(data, SPLIT_TRAIN);
    for (uint32_t i = 0; i < audited_count(data); i++) {
        int label = audited_at(data, i).label;
        if (verdicts[i].label == label || counts[label] < FEWEST_A_CLASS)
            continue;
        finding item = {FINDING_LABEL, region_copy(&found->memory, &i, sizeof i, error), 1,
                        verdicts[i].label, -expm1(-verdicts[i].loss)};
        if (!item.pictures || !findings_add(found, item, error))
            return false;
    }
    return found->checked_labels = true;
}

bool audit_labels(const graph *judge, const train_env *env, findings *found, cnn_error *error)
{
    const dataset *data = env->data;
    uint32_t count = audited_count(data);
    boundary head;
    feature_set features = {0};
    int32_t *labels = memory_new(count, sizeof *labels, error);
    verdict *verdicts = memory_new(count, sizeof *verdicts, error);
    for (uint32_t i = 0; labels && i < count; i++)
        labels[i] = audited_at(data, i).label;
    bool ok = labels && verdicts && boundary_find(judge, FREEZE_ALL, &head, error) &&
              features_allocate(&features, &head, data, error) &&
              features_compute(judge, (feature_set *[]){&features}, 1, env, error) &&
              head_fit(&(head_problem){features.values, labels, count, features.width,
                                       .scales_each = boundary_tapped_features(judge, &head) > 0},
                       env, &(head_solution){.unseen = verdicts}, error) &&
              add_suspects(data, verdicts, found, error);
    features_free(&features);
    free(verdicts);
    free(labels);
    return ok;
}
