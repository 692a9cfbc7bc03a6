/* Scores a classifier on a data set. Where its pixels were only assumed, the usual ranges and both
 * orders of the channels are then tried on a sample. */
#include "api/score.h"

#include "base/size.h"
#include "datasets/batch.h"
#include "formats/pixel_range.h"
#include "image/prepare.h"
#include "train/train.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_TRIALS = 2 * USUAL_RANGE_COUNT + 1,
    MOST_TRIED = 200, /* pictures */
    /* A trial that is not ahead after this many pictures is given up. */
    FIRST_ROUND = 32,
};

typedef struct scoring {
    const classifier *subject;
    const train_env *env;
    dataset_split split;
    const evaluation *result;
    context *state;
    float *inputs, *scores;
} scoring;

/* The logarithms of probabilities serve as logits, and for tags those of their odds. */
static const float *run_classifier(void *user, uint32_t count)
{
    scoring *job = user;
    classifier_run(job->subject, job->state, job->inputs, count, job->scores);
    for (size_t i = 0; i < (size_t)count * (size_t)job->subject->class_count; i++) {
        float odds = job->scores[i];
        odds /= job->subject->multi_label ? fmaxf(1 - odds, FLT_EPSILON) : 1;
        job->scores[i] = logf(odds < FLT_MIN ? FLT_MIN : odds);
    }
    return job->scores;
}

/* How other pixels fare, picture by picture, against those with which the model was scored. */
typedef struct comparison {
    uint32_t count, correct_before, gained, lost;
} comparison;

/* By a sign test at two standard deviations, or in a small set by a quarter of the pictures. */
static bool is_clearly_better(const comparison *trial)
{
    double lead = (double)trial->gained - trial->lost;
    return lead >= 2 &&
           (lead >= 2 * sqrt(trial->gained + trial->lost) || lead >= trial->count / 4.0);
}

static void compare_batch(const scoring *job, const preprocessing *steps,
                          const batch_request *batch, comparison *trial)
{
    const dataset *data = job->env->data;
    for (uint32_t i = 0; i < batch->count; i++)
        prepare_floats(dataset_picture(data, job->split, batch_sample(data, batch, i)).pixels,
                       steps, job->inputs + i * prepared_size(steps));
    classifier_run(job->subject, job->state, job->inputs, batch->count, job->scores);
    for (uint32_t i = 0; i < batch->count; i++) {
        const float *row = job->scores + (size_t)i * (size_t)job->subject->class_count;
        uint32_t sample = batch_sample(data, batch, i);
        int truth = dataset_label(data, job->split, sample);
        bool was_right = job->result->verdicts[sample].label == truth;
        bool is_right = classifier_is_right(job->subject, row, truth, data->tag_marks);
        trial->count++;
        trial->correct_before += was_right;
        trial->gained += is_right && !was_right;
        trial->lost += was_right && !is_right;
    }
}

static comparison compare(const scoring *job, const preprocessing *steps)
{
    uint32_t total = MIN(job->env->data->counts[job->split], MOST_TRIED);
    comparison trial = {0};
    while (trial.count < total && (trial.count < FIRST_ROUND || trial.gained > trial.lost)) {
        batch_request batch = {job->split, trial.count,
                               MIN((uint32_t)job->subject->batch, total - trial.count),
                               .shuffle = true};
        compare_batch(job, steps, &batch, &trial);
    }
    return trial;
}

static bool same_range(const preprocessing *a, const preprocessing *b)
{
    for (int i = 0; i < a->channels; i++)
        if (a->mean[i] != b->mean[i] || a->deviation[i] != b->deviation[i])
            return false;
    return true;
}

static void append_channels(cnn_error *text, const char *flag, const float values[3])
{
    error_append(text, "%s %g", flag, values[0]);
    if (values[1] != values[0] || values[2] != values[0])
        error_append(text, ",%g,%g", values[1], values[2]);
}

static void name_flags(const preprocessing *used, const preprocessing *better, pixel_advice *advice)
{
    cnn_error text = {0};
    bool needs_range = !same_range(used, better) || !better->bgr;
    if (needs_range) {
        append_channels(&text, "--mean", better->mean);
        append_channels(&text, " --std", better->deviation);
    }
    if (better->bgr)
        error_append(&text, "%s--bgr", needs_range ? " " : "");
    snprintf(advice->flags, sizeof advice->flags, "%.*s", (int)sizeof advice->flags - 1,
             text.message);
}

/* Of trials that do equally well the first wins, so those that change least come first. */
static int list_trials(const classifier *subject, preprocessing trials[MOST_TRIALS])
{
    const preprocessing *used = &subject->model->preprocessing;
    int count = 0;
    if (subject->order_is_assumed) {
        trials[count] = *used;
        trials[count++].bgr = !used->bgr;
    }
    for (int flip = 0; subject->range_is_assumed && flip <= subject->order_is_assumed; flip++) {
        FOR_EACH (const usual_range, range, usual_ranges, USUAL_RANGE_COUNT) {
            preprocessing steps = *used;
            pixel_range_apply(range, used->bgr != flip, &steps);
            if ((!range->channels || range->channels == used->channels) &&
                !same_range(&steps, used))
                trials[count++] = steps;
        }
    }
    return count;
}

static bool try_other_pixels(const scoring *job, pixel_advice *advice, cnn_error *error)
{
    preprocessing trials[MOST_TRIALS];
    const tally *total = &job->result->total;
    int count = total->count - total->correct < 2 ? 0 : list_trials(job->subject, trials);
    for (int i = 0; i < count; i++) {
        comparison trial = compare(job, &trials[i]);
        uint32_t correct = trial.correct_before + trial.gained - trial.lost;
        if (is_clearly_better(&trial) && correct > advice->correct) {
            *advice = (pixel_advice){"", trial.count, correct, trial.correct_before};
            name_flags(&job->subject->model->preprocessing, &trials[i], advice);
        }
        if (!observer_progress(job->env->watcher, "trying pixel ranges", (uint64_t)i + 1,
                               (uint64_t)count, "ranges", error))
            return false;
    }
    return true;
}

dataset_options classifier_dataset_options(const classifier *subject, const char *data_dir,
                                           const cnn_tables *tables, const observer *watcher)
{
    const char *seed = graph_property(subject->model, PROPERTY_SPLIT_SEED);
    return (dataset_options){
        data_dir, seed ? strtoull(seed, NULL, 10) : 0, .for_evaluation = true, .watcher = watcher,
        .tables = {tables->file_column, tables->label_column, tables->images, tables->encoding,
                   graph_property(subject->model, PROPERTY_FILE_COLUMN),
                   graph_property(subject->model, PROPERTY_LABEL_COLUMN), subject->multi_label}};
}

bool classifier_match_classes(const classifier *subject, dataset *data, const observer *watcher,
                              cnn_error *error)
{
    const graph *model = subject->model;
    if (dataset_match_labels(data, model->labels, model->label_count, error))
        return true;
    if (subject->labelled)
        return false;
    if (dataset_output_count(data) != model->label_count) {
        error_append(error, "; the model has no labels, so name its classes with --labels");
        return false;
    }
    observer_notice(watcher, NOTICE_WARNING,
                    "the model has no labels, so its classes are taken to be in the data set's "
                    "order; --labels names them");
    return true;
}

bool classifier_score(const classifier *subject, const train_env *env, dataset_split split,
                      evaluation *result, pixel_advice *advice, cnn_error *error)
{
    size_t batch = (size_t)subject->batch;
    region memory = {0};
    scoring job = {
        .subject = subject,
        .env = env,
        .split = split,
        .result = result,
        .state = context_new(subject->program, env->workers, error),
        .inputs = region_new(&memory, batch * prepared_size(&subject->model->preprocessing),
                             sizeof(float), error),
        .scores = region_new(&memory, batch * (size_t)subject->class_count, sizeof(float), error),
    };
    *advice = (pixel_advice){0};
    bool ok =
        job.state && job.inputs && job.scores &&
        evaluate(&(scorer){(uint32_t)batch, job.inputs, run_classifier, &job}, env, split, result,
                 error) &&
        (!isnan(result->total.loss) ||
         FAIL(error, CNN_ERROR_INVALID, "the model's scores are NaN, so it cannot be scored")) &&
        try_other_pixels(&job, advice, error);
    context_free(job.state);
    region_free(&memory);
    return ok;
}
