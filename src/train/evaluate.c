/* Scores a model on one split of a data set. */
#include "train/evaluate.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "passes/passes.h"
#include "runtime/plan.h"
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>

enum {
    THREAD_PIXELS = 1 << 14,
    MOST_BATCH_THREADS = 4,
    LARGEST_BATCH = 50,
    STORED_BATCH = 16,
    GATHERED_AT_ONCE = 1024,
    MOST_KEPT_LOGITS = 1 << 22,
    CALIBRATION_BINS = 15,
};

uint32_t evaluation_batch(int height, int width, int threads)
{
    int pixels = THREAD_PIXELS * MIN(threads, MOST_BATCH_THREADS);
    return (uint32_t)MAX(MIN(pixels / height / width, LARGEST_BATCH), 1);
}

static void note_sample(const criterion *rule, const float *logits, uint32_t index, int32_t truth,
                        evaluation *result)
{
    result->verdicts[index] = criterion_judge(rule, logits, truth);
    if (index < result->logit_rows)
        memcpy(result->logits + index * rule->outputs, logits, rule->outputs * sizeof *logits);
    for (size_t tag = 0; rule->tag_marks && tag < rule->outputs; tag++) {
        if (logits[tag] >= 0) {
            result->tag_counts[2 * tag] += 1;
            result->tag_counts[2 * tag + 1] += rule->tag_marks[(size_t)truth * rule->outputs + tag];
        }
    }
}

static bool score_shard(const scorer *model, const train_env *env, dataset_split split, span shard,
                        evaluation *result, cnn_error *error)
{
    const dataset *data = env->data;
    const criterion rule = criterion_of(data);
    for (uint32_t first = (uint32_t)shard.begin; first < shard.end; first += model->batch) {
        batch_request request = {split, first, MIN(model->batch, (uint32_t)shard.end - first),
                                 .kernels = model->size ? env->machine->kernels : NULL,
                                 .size = model->size};
        if (model->stored)
            features_fill(model->stored, data, &request, model->inputs, NULL);
        else
            dataset_fill(data, &request, env->workers, model->inputs, NULL);
        const float *logits = model->run(model->user, request.count);
        for (uint32_t i = first; i < first + request.count; i++, logits += rule.outputs)
            note_sample(&rule, logits, i, dataset_label(data, split, i), result);
        if (!observer_progress(env->watcher, "evaluating", first + request.count - shard.begin,
                               shard.end - shard.begin, "images", error))
            return false;
    }
    return true;
}

/* Each rank has zeros for the others' samples. A float holds any class number exactly. */
static void gather_verdicts(const cluster *peers, verdict *verdicts, size_t count)
{
    float packed[GATHERED_AT_ONCE][3];
    for (size_t now; peers && count > 0; verdicts += now, count -= now) {
        now = MIN(count, GATHERED_AT_ONCE);
        for (size_t i = 0; i < now; i++) {
            packed[i][0] = (float)verdicts[i].label;
            packed[i][1] = verdicts[i].probability;
            packed[i][2] = (float)verdicts[i].loss;
        }
        cluster_sum(peers, (float *)packed, now * COUNT_OF(packed[0]));
        for (size_t i = 0; i < now; i++)
            verdicts[i] = (verdict){(int32_t)packed[i][0], packed[i][1], packed[i][2]};
    }
}

bool evaluate(const scorer *model, const train_env *env, dataset_split split, evaluation *result,
              cnn_error *error)
{
    uint32_t total = env->data->counts[split];
    evaluation_free(result);
    size_t outputs = (size_t)dataset_output_count(env->data);
    size_t tag_floats = 2 * (size_t)env->data->tag_count;
    result->logit_rows =
        split == SPLIT_VALIDATION ? (uint32_t)MIN(total, MOST_KEPT_LOGITS / outputs) : 0;
    result->verdicts = memory_new(total, sizeof *result->verdicts, error);
    result->logits = memory_new(result->logit_rows * outputs + tag_floats, sizeof(float), error);
    result->tag_counts = result->logits ? result->logits + result->logit_rows * outputs : NULL;
    bool ok = result->verdicts && result->logits &&
              score_shard(model, env, split, cluster_shard(env->peers, total), result, error);
    if (!cluster_agree(env->peers, ok, error) || !ok)
        return false;
    gather_verdicts(env->peers, result->verdicts, total);
    cluster_sum(env->peers, result->logits, result->logit_rows * outputs + tag_floats);
    for (uint32_t i = 0; i < total; i++)
        tally_add(&result->total, result->verdicts[i], dataset_label(env->data, split, i));
    return true;
}

/* After a short last batch, the rest of the input still holds the batch before. */
static const float *run_context(void *state, uint32_t count)
{
    (void)count;
    context_run(state);
    return context_fetch(state, 0);
}

static plan *plan_logits(const graph *model, const feature_set *stored, uint32_t batch,
                         const compute *machine, cnn_error *error)
{
    int logits = find_logits(model, error);
    if (logits == NO_TENSOR)
        return NULL;
    const preprocessing *steps = &model->preprocessing;
    feed input = {model->inputs[0], SHAPE(1, steps->height, steps->width, steps->channels)};
    if (stored)
        input = (feed){stored->place.tensor, stored->place.form};
    input.shape.dims[0] = batch;
    return plan_new(model, &(plan_request){&input, &logits, 1, 1, *machine}, error);
}

bool evaluate_graph(const graph *model, const feature_set *stored, const train_env *env,
                    dataset_split split, evaluation *result, cnn_error *error)
{
    uint32_t count = env->data->counts[split];
    if (count == 0) {
        evaluation_free(result);
        return true;
    }
    const preprocessing *steps = &model->preprocessing;
    uint32_t batch =
        MIN(stored ? STORED_BATCH
                   : evaluation_batch(steps->height, steps->width, env->machine->threads),
            count);
    /* A net with frozen layers has been folded already, and its tensors must keep their numbers. */
    graph *folded = graph_copy(model, false, error);
    plan *program = folded && (stored || pass_optimise(folded, error))
                        ? plan_logits(folded, stored, batch, env->machine, error)
                        : NULL;
    context *state = program ? context_new(program, env->workers, error) : NULL;
    bool ok = cluster_agree(env->peers, state != NULL, error) && state &&
              evaluate(&(scorer){batch, context_feed(state, 0), run_context, state, stored, steps},
                       env, split, result, error);
    context_free(state);
    plan_free(program);
    graph_free(folded);
    return ok;
}

void evaluation_free(evaluation *result)
{
    free(result->verdicts);
    free(result->logits);
    *result = (evaluation){0};
}

static int compare_places(const void *left, const void *right)
{
    const cnn_confusion_cell *a = left, *b = right;
    return a->truth != b->truth ? a->truth - b->truth : a->predicted - b->predicted;
}

static int compare_counts(const void *left, const void *right)
{
    const cnn_confusion_cell *a = left, *b = right;
    if (a->count == b->count)
        return compare_places(left, right);
    return a->count > b->count ? -1 : 1;
}

static void count_tags(const evaluation *result, const dataset *data, dataset_split split,
                       cnn_class_score *tags)
{
    for (uint32_t i = 0; i < result->total.count; i++)
        for (int tag = 0; tag < data->tag_count; tag++)
            tags[tag].count += dataset_tags_of(data, dataset_label(data, split, i))[tag];
    for (size_t tag = 0; result->total.count && tag < (size_t)data->tag_count; tag++) {
        tags[tag].predicted = (uint32_t)result->tag_counts[2 * tag];
        tags[tag].correct = (uint32_t)result->tag_counts[2 * tag + 1];
    }
}

/* Fills in each class's ratios, and returns the macro F1. */
static double rate_classes(cnn_class_score *classes, int count)
{
    double sum = 0;
    int present = 0;
    FOR_EACH (cnn_class_score, each, classes, count) {
        each->precision = (double)each->correct / MAX(each->predicted, 1);
        each->recall = (double)each->correct / MAX(each->count, 1);
        each->f1 = 2.0 * each->correct / MAX(each->count + each->predicted, 1);
        sum += each->f1;
        present += each->count || each->predicted;
    }
    return sum / MAX(present, 1);
}

static double calibration_error(const evaluation *result, const dataset *data, dataset_split split)
{
    double excess[CALIBRATION_BINS] = {0}, sum = 0;
    for (uint32_t i = 0; i < result->total.count; i++) {
        const verdict *said = &result->verdicts[i];
        int bin = (int)fminf(fmaxf(said->probability * CALIBRATION_BINS, 0), CALIBRATION_BINS - 1);
        excess[bin] += (double)said->probability - (said->label == dataset_label(data, split, i));
    }
    for (int bin = 0; bin < CALIBRATION_BINS; bin++)
        sum += fabs(excess[bin]);
    return sum / (double)MAX(result->total.count, 1);
}

bool confusion_new(const evaluation *result, const dataset *data, dataset_split split,
                   region *memory, confusion *matrix, cnn_error *error)
{
    uint32_t samples = data->tag_marks ? 0 : (uint32_t)result->total.count;
    int outputs = dataset_output_count(data);
    *matrix =
        (confusion){.cells = region_new(memory, samples, sizeof(cnn_confusion_cell), error),
                    .mistakes = region_new(memory, samples, sizeof(cnn_confusion_cell), error),
                    .classes = region_new(memory, (size_t)outputs, sizeof(cnn_class_score), error)};
    cnn_confusion_cell *cells = matrix->cells;
    if (!cells || !matrix->mistakes || !matrix->classes)
        return false;
    for (uint32_t i = 0; i < samples; i++) {
        cells[i] =
            (cnn_confusion_cell){dataset_label(data, split, i), result->verdicts[i].label, 1};
        matrix->classes[cells[i].truth].count++;
        matrix->classes[cells[i].truth].correct += cells[i].truth == cells[i].predicted;
        matrix->classes[cells[i].predicted].predicted++;
    }
    count_tags(result, data, split, matrix->classes);
    matrix->macro_f1 = rate_classes(matrix->classes, outputs);
    matrix->calibration_error = calibration_error(result, data, split);
    qsort(cells, samples, sizeof *cells, compare_places);
    for (uint32_t i = 0; i < samples; i++) {
        if (i > 0 && compare_places(&cells[matrix->cell_count - 1], &cells[i]) == 0)
            cells[matrix->cell_count - 1].count++;
        else
            cells[matrix->cell_count++] = cells[i];
    }
    for (size_t i = 0; i < matrix->cell_count; i++)
        if (cells[i].truth != cells[i].predicted)
            matrix->mistakes[matrix->mistake_count++] = cells[i];
    qsort(matrix->mistakes, matrix->mistake_count, sizeof *cells, compare_counts);
    return true;
}

uint32_t confusion_at(const confusion *matrix, int truth, int predicted)
{
    cnn_confusion_cell place = {truth, predicted};
    const cnn_confusion_cell *cell =
        bsearch(&place, matrix->cells, matrix->cell_count, sizeof place, compare_places);
    return cell ? cell->count : 0;
}
