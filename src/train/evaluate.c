/* Scores a model on one part of a data set. */
#include "train/evaluate.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "passes/passes.h"
#include "runtime/plan.h"
#include "train/trainer.h"

#include <stdlib.h>

enum {
    BATCH_PIXELS = 1 << 16,
    LARGEST_BATCH = 50,
};

uint32_t evaluation_batch(int height, int width)
{
    return (uint32_t)MAX(MIN(BATCH_PIXELS / height / width, LARGEST_BATCH), 1);
}

bool evaluate(const scorer *model, const dataset *data, dataset_part part, pool *workers,
              const observer *watcher, evaluation *result, cnn_error *error)
{
    uint32_t total = data->counts[part];
    size_t classes = (size_t)data->label_count;
    evaluation_free(result);
    result->verdicts = memory_new(total, sizeof *result->verdicts, error);
    if (!result->verdicts)
        return false;
    for (uint32_t first = 0; first < total; first += model->batch) {
        batch_request request = {part, first, MIN(model->batch, total - first)};
        dataset_fill(data, &request, workers, model->inputs, NULL);
        const float *logits = model->run(model->user, request.count);
        for (uint32_t i = first; i < first + request.count; i++, logits += classes) {
            int32_t truth = dataset_label(data, part, i);
            result->verdicts[i] = judge_logits(logits, classes, truth);
            tally_add(&result->total, result->verdicts[i], truth);
        }
        if (!observer_progress(watcher, "evaluating", result->total.count, total, "images", error))
            return false;
    }
    return true;
}

/* After a short last batch, the rest of the input still holds the batch before. */
static const float *run_context(void *state, uint32_t count)
{
    (void)count;
    context_run(state);
    return context_fetch(state, 0);
}

static plan *plan_logits(const graph *model, uint32_t batch, const compute *machine,
                         cnn_error *error)
{
    int logits = find_logits(model, error);
    if (logits == NO_TENSOR)
        return NULL;
    const preprocessing *steps = &model->preprocessing;
    feed input = {model->inputs[0], SHAPE(batch, steps->height, steps->width, steps->channels)};
    return plan_new(model, &(plan_request){&input, &logits, 1, 1, *machine}, error);
}

bool evaluate_graph(const graph *model, const compute *machine, const dataset *data,
                    dataset_part part, pool *workers, const observer *watcher, evaluation *result,
                    cnn_error *error)
{
    if (data->counts[part] == 0) {
        evaluation_free(result);
        return true;
    }
    uint32_t batch = evaluation_batch(model->preprocessing.height, model->preprocessing.width);
    batch = MIN(batch, data->counts[part]);
    graph *folded = graph_copy(model, false, error);
    plan *program =
        folded && pass_optimise(folded, error) ? plan_logits(folded, batch, machine, error) : NULL;
    context *state = program ? context_new(program, workers, error) : NULL;
    bool ok = state && evaluate(&(scorer){batch, context_feed(state, 0), run_context, state}, data,
                                part, workers, watcher, result, error);
    context_free(state);
    plan_free(program);
    graph_free(folded);
    return ok;
}

void evaluation_free(evaluation *result)
{
    free(result->verdicts);
    *result = (evaluation){0};
}

static int compare_places(const void *left, const void *right)
{
    const confusion_cell *a = left, *b = right;
    return a->truth != b->truth ? a->truth - b->truth : a->predicted - b->predicted;
}

static int compare_counts(const void *left, const void *right)
{
    const confusion_cell *a = left, *b = right;
    if (a->count == b->count)
        return compare_places(left, right);
    return a->count > b->count ? -1 : 1;
}

bool confusion_new(const evaluation *result, const dataset *data, dataset_part part, region *memory,
                   confusion *matrix, cnn_error *error)
{
    uint32_t samples = (uint32_t)result->total.count;
    *matrix = (confusion){
        .cells = region_new(memory, samples, sizeof(confusion_cell), error),
        .mix_ups = region_new(memory, samples, sizeof(confusion_cell), error),
        .classes = region_new(memory, (size_t)data->label_count, sizeof(class_score), error)};
    confusion_cell *cells = matrix->cells;
    if (!cells || !matrix->mix_ups || !matrix->classes)
        return false;
    for (uint32_t i = 0; i < samples; i++) {
        cells[i] = (confusion_cell){dataset_label(data, part, i), result->verdicts[i].label, 1};
        matrix->classes[cells[i].truth].count++;
        matrix->classes[cells[i].truth].correct += cells[i].truth == cells[i].predicted;
        matrix->classes[cells[i].predicted].predicted++;
    }
    qsort(cells, samples, sizeof *cells, compare_places);
    for (uint32_t i = 0; i < samples; i++) {
        if (i > 0 && compare_places(&cells[matrix->cell_count - 1], &cells[i]) == 0)
            cells[matrix->cell_count - 1].count++;
        else
            cells[matrix->cell_count++] = cells[i];
    }
    for (size_t i = 0; i < matrix->cell_count; i++)
        if (cells[i].truth != cells[i].predicted)
            matrix->mix_ups[matrix->mix_up_count++] = cells[i];
    qsort(matrix->mix_ups, matrix->mix_up_count, sizeof *cells, compare_counts);
    return true;
}

uint32_t confusion_at(const confusion *matrix, int truth, int predicted)
{
    confusion_cell place = {truth, predicted};
    const confusion_cell *cell =
        bsearch(&place, matrix->cells, matrix->cell_count, sizeof place, compare_places);
    return cell ? cell->count : 0;
}
