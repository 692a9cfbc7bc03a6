/* The public function that scores a model on a data set. */
#include "api/handles.h"

#include "api/score.h"
#include "base/parse.h"
#include "train/train.h"

#include <cnn/evaluate.h>
#include <stdlib.h>

ASSERT_ENDS_WITH(cnn_evaluate_options, user);

enum {
    /* A model's size is not known until it is planned, so this has to suit large ones too. */
    BATCH = 8
};

#define SELECTION_WORDS "test|train|all"
enum {
    SELECT_TEST,
    SELECT_TRAIN,
    SELECT_ALL
};

typedef struct owned_evaluation {
    cnn_evaluation shown;
    region memory;
} owned_evaluation;

typedef struct evaluation_job {
    api_call call;
    cnn_evaluate_options given;
    int selection;
    classifier subject; /* the model's, with a plan of its own */
    pool *workers;
    dataset *data;
    dataset_split split;
    evaluation scores;
    pixel_advice advice;
} evaluation_job;

static bool number_property(const graph *model, const char *key, uint64_t *value)
{
    const char *text = graph_property(model, key);
    if (text)
        *value = strtoull(text, NULL, 10);
    return text != NULL;
}

/* A set without a test split is split as in training only if it is the one that was trained on. */
static void choose_samples(evaluation_job *job)
{
    const cnn_evaluate_options *given = &job->given;
    const observer *watcher = &job->call.watcher;
    const graph *model = job->subject.model;
    dataset *data = job->data;
    uint64_t identity = 0, seed = 0;
    bool remembers = number_property(model, PROPERTY_SPLIT_IDENTITY, &identity) &&
                     number_property(model, PROPERTY_SPLIT_SEED, &seed);
    bool same_set = remembers && identity == data->identity;
    const char *doubt = !remembers  ? "the model does not say how its data was split"
                        : !same_set ? "this is not the very set that the model was trained on"
                        : given->seed && *given->seed != seed ? "--seed is not that of training"
                                                              : NULL;
    bool split = given->seed || given->part || same_set;
    if (data->was_split && (!split || job->selection == SELECT_ALL)) {
        dataset_test_on_all(data);
        if (!split)
            observer_notice(
                watcher, NOTICE_WARNING,
                "scoring all the images, since %s; any that it was trained on flatter it", doubt);
    } else if (data->was_split && doubt) {
        observer_notice(watcher, NOTICE_WARNING,
                        "scoring one part of a split that may differ from training's, since %s; "
                        "--part all scores every image",
                        doubt);
    } else if (data->was_split && job->selection == SELECT_TEST) {
        observer_notice(watcher, NOTICE_INFO,
                        "scoring the images that training held out; --part all scores every one");
    }
    job->split = job->selection == SELECT_TRAIN ? SPLIT_TRAIN : SPLIT_TEST;
    dataset_limit(data, job->split == SPLIT_TEST ? SPLIT_TRAIN : SPLIT_TEST, 0);
    if (given->limit)
        dataset_limit(data, job->split, (uint32_t)MIN(given->limit, INT32_MAX));
}

static bool load_data(evaluation_job *job, const char *name, cnn_error *error)
{
    const cnn_evaluate_options *given = &job->given;
    const graph *model = job->subject.model;
    dataset_options wanted = classifier_dataset_options(&job->subject, given->data_dir,
                                                        &given->tables, &job->call.watcher);
    if (given->seed)
        wanted.seed = *given->seed;
    job->data = dataset_open(name, &wanted, error);
    if (!job->data || !classifier_match_classes(&job->subject, job->data, wanted.watcher, error))
        return false;
    if (job->selection == SELECT_ALL && !job->data->was_split && job->data->counts[SPLIT_TRAIN])
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s has a test split of its own, so choose --part test or --part train", name);
    choose_samples(job);
    if (!dataset_load(job->data, &model->preprocessing, job->workers, error))
        return false;
    return job->data->counts[job->split] > 0 ||
           FAIL(error, CNN_ERROR_INVALID, "%s has no images to score", name);
}

static bool measure(evaluation_job *job, const cnn_model *model, const char *name, cnn_error *error)
{
    const cnn_evaluate_options *given = &job->given;
    call_listen(&job->call, given->progress, given->notice, given->user);
    if (given->part && !parse_choice("part", given->part, SELECTION_WORDS, &job->selection, error))
        return false;
    job->subject = *model->subject;
    if (!classifier_plan(&job->subject, BATCH, &model->compute, error))
        return false;
    job->workers = pool_new(model->compute.threads, error);
    if (!job->workers || !load_data(job, name, error))
        return false;
    train_env env = {job->data, &model->compute, job->workers, .watcher = &job->call.watcher};
    return classifier_score(&job->subject, &env, job->split, &job->scores, &job->advice, error);
}

static const char *keep_text(region *memory, const char *text, cnn_error *error)
{
    return region_text(memory, text, strlen(text), error);
}

static bool summarise(const evaluation_job *job, owned_evaluation *result, cnn_error *error)
{
    const dataset *data = job->data;
    const pixel_advice *advice = &job->advice;
    region *memory = &result->memory;
    confusion matrix;
    int count = dataset_output_count(data);
    const char **labels = region_new(memory, (size_t)count, sizeof *labels, error);
    const char *flags = labels ? keep_text(memory, advice->flags, error) : NULL;
    bool ok = flags && confusion_new(&job->scores, data, job->split, memory, &matrix, error);
    for (int i = 0; ok && i < count; i++)
        ok = (labels[i] = keep_text(memory, dataset_outputs(data)[i], error)) != NULL;
    if (!ok)
        return false;
    score mean = score_of(&job->scores.total);
    result->shown = (cnn_evaluation){.accuracy = mean.accuracy,
                                     .loss = mean.loss,
                                     .count = (uint32_t)job->scores.total.count,
                                     .correct = (uint32_t)job->scores.total.correct,
                                     .class_count = count,
                                     .labels = labels,
                                     .classes = matrix.classes,
                                     .cells = matrix.cells,
                                     .cell_count = matrix.cell_count,
                                     .mistakes = matrix.mistakes,
                                     .mistake_count = matrix.mistake_count,
                                     .better_flags = *flags ? flags : NULL,
                                     .sample_count = advice->count,
                                     .sample_correct = advice->correct_before,
                                     .sample_correct_with_flags = advice->correct,
                                     .macro_f1 = matrix.macro_f1,
                                     .calibration_error = matrix.calibration_error,
                                     .multi_label = data->tag_marks != NULL};
    return true;
}

cnn_status cnn_evaluate(const cnn_model *model, const char *data,
                        const cnn_evaluate_options *options, cnn_evaluation **result,
                        cnn_error *error)
{
    evaluation_job job = {0};
    cnn_error *failure = &job.call.error;
    bool ok = REQUIRE(model, failure) && REQUIRE(data, failure) && REQUIRE(result, failure) &&
              model_classifier(model, failure) &&
              call_begin(&job.call, &job.given, sizeof job.given, options) &&
              measure(&job, model, data, failure);
    owned_evaluation *summary = ok ? memory_new(1, sizeof *summary, failure) : NULL;
    ok = summary && summarise(&job, summary, failure);
    if (summary && !ok)
        cnn_evaluation_free(&summary->shown);
    if (result)
        *result = ok ? &summary->shown : NULL;
    evaluation_free(&job.scores);
    dataset_free(job.data);
    pool_free(job.workers);
    plan_free(job.subject.program);
    return call_end(&job.call, ok, error);
}

void cnn_evaluation_free(cnn_evaluation *result)
{
    if (result)
        region_free(&((owned_evaluation *)result)->memory);
    free(result);
}
