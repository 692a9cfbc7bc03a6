/* The steps of an export that run the model: full int8 quantisation from a data set, with the
 * accuracy that it costs, and the comparison of the result with its source. */
#include "api/export_measure.h"

#include "api/score.h"
#include "api/session.h"
#include "base/random.h"
#include "base/size.h"
#include "datasets/batch.h"
#include "formats/model_io.h"
#include "image/prepare.h"
#include "ops/operands.h"
#include "passes/quantise.h"

#include <math.h>
#include <stdlib.h>

enum {
    TEST_BATCH = 32,
    USUAL_IMAGES = 500
};

/* Times the accuracy of a guess. */
#define NEAR_CHANCE 1.3

typedef struct calibrator {
    const calibration_request *request;
    const observer *watcher;
    uint32_t image_count;
    classifier *subject; /* describes the float model; it has no plan */
    dataset *data;
    dataset_split split; /* where the samples come from */
    bool classes_match;
    pool *workers;
} calibrator;

static classifier *copy_as_classifier(const calibrator *job, const graph *model, bool planned,
                                      cnn_error *error)
{
    classifier_options options = {.batch = TEST_BATCH, .compute = job->request->compute};
    graph *copy = graph_copy(model, false, error);
    return copy ? (planned ? classifier_new : classifier_describe)(copy, NULL, &options, error)
                : NULL;
}

static bool open_data(calibrator *job, cnn_error *error)
{
    const cnn_export_job *request = job->request->given;
    const graph *model = job->subject->model;
    dataset_options options =
        classifier_dataset_options(job->subject, request->data_dir, &request->tables, job->watcher);
    job->data = dataset_open(request->calibrate, &options, error);
    if (!job->data)
        return false;
    cnn_error mismatch;
    job->classes_match = classifier_match_classes(job->subject, job->data, job->watcher, &mismatch);
    if (!job->classes_match)
        observer_notice(job->watcher, NOTICE_WARNING, "accuracy is not measured: %s",
                        mismatch.message);
    dataset_limit(job->data, SPLIT_TRAIN, job->image_count);
    if (!dataset_load(job->data, &model->preprocessing, job->workers, error))
        return false;
    job->split = job->data->counts[SPLIT_TRAIN] ? SPLIT_TRAIN : SPLIT_TEST;
    return job->data->counts[job->split] ||
           FAIL(error, CNN_ERROR_INVALID, "%s has no pictures to calibrate with",
                request->calibrate);
}

static bool count_correct(const calibrator *job, const classifier *subject, context *state,
                          region *memory, uint32_t *correct, cnn_error *error)
{
    size_t classes = (size_t)subject->class_count;
    float *inputs = region_new(memory, prepared_size(&subject->model->preprocessing),
                               TEST_BATCH * sizeof(float), error);
    float *probabilities = region_new(memory, classes, TEST_BATCH * sizeof(float), error);
    uint32_t total = job->data->counts[SPLIT_TEST];
    bool ok = inputs && probabilities;
    for (uint32_t first = 0; ok && first < total; first += TEST_BATCH) {
        batch_request batch = {SPLIT_TEST, first, MIN(total - first, TEST_BATCH)};
        int32_t labels[TEST_BATCH];
        dataset_fill(job->data, &batch, job->workers, inputs, labels);
        classifier_run(subject, state, inputs, batch.count, probabilities);
        for (size_t i = 0; i < batch.count; i++)
            *correct += classifier_is_right(subject, probabilities + i * classes, labels[i],
                                            job->data->tag_marks);
        ok = observer_progress(job->watcher, "Measuring accuracy", first + batch.count, total,
                               "images", error);
    }
    return ok;
}

static bool measure_accuracy(const calibrator *job, const graph *model, double *accuracy,
                             cnn_error *error)
{
    if (!job->classes_match || !job->data->counts[SPLIT_TEST])
        return true;
    classifier *subject = copy_as_classifier(job, model, true, error);
    context *state = subject ? context_new(subject->program, job->workers, error) : NULL;
    region memory = {0};
    uint32_t correct = 0;
    bool ok = state && count_correct(job, subject, state, &memory, &correct, error);
    *accuracy = (double)correct / job->data->counts[SPLIT_TEST];
    region_free(&memory);
    context_free(state);
    classifier_free(subject);
    return ok;
}

static bool fill_batch(void *user, size_t index, float *batch, cnn_error *error)
{
    (void)error;
    const calibrator *job = user;
    uint32_t size = (uint32_t)job->subject->batch;
    batch_request request = {job->split, (uint32_t)index * size, size, .shuffle = true};
    dataset_fill(job->data, &request, job->workers, batch, NULL);
    return true;
}

static bool quantise(calibrator *job, graph *model, cnn_error *error)
{
    const calibration_request *request = job->request;
    size_t count = MIN(job->data->counts[job->split], job->image_count);
    calibration samples = {
        .shape = job->subject->input_shape,
        .batch_count = divide_up(count, (size_t)job->subject->batch),
        .fill = fill_batch,
        .user = job,
        .compute = request->compute,
        .workers = job->workers,
        .watcher = job->watcher,
    };
    return quantise_fully(model, &samples, request->boundary, error) &&
           export_lower_quantised(model, request->options, error);
}

bool export_calibrate(graph *model, const calibration_request *request, cnn_export_report *report,
                      cnn_error *error)
{
    size_t images = MIN(request->given->calibration_images, UINT32_MAX);
    calibrator job = {request, request->options->watcher, images ? (uint32_t)images : USUAL_IMAGES};
    job.subject = copy_as_classifier(&job, model, false, error);
    job.workers = job.subject ? pool_new(request->compute.threads, error) : NULL;
    bool ok =
        job.workers &&
        (!job.subject->layout.channels_first ||
         FAIL(error, CNN_ERROR_UNSUPPORTED, "--calibrate needs an input with channels last")) &&
        open_data(&job, error) && measure_accuracy(&job, model, &report->accuracy_before, error) &&
        quantise(&job, model, error) &&
        measure_accuracy(&job, model, &report->accuracy_after, error);
    if (ok)
        report->test_count = job.data->counts[SPLIT_TEST];
    if (ok && report->accuracy_before < NEAR_CHANCE / job.subject->class_count)
        observer_notice(
            job.watcher, NOTICE_WARNING,
            "the float model does little better than chance on these pictures; if it expects "
            "another pixel range (--mean, --std), the calibration is wrong too");
    dataset_free(job.data);
    pool_free(job.workers);
    classifier_free(job.subject);
    return ok;
}

/* Random pixels in the model's range; whole numbers for an integer input. */
static bool make_array(const graph *model, int which, tensor *array, region *memory,
                       cnn_error *error)
{
    const tensor *input = &model->tensors[model->inputs[which]];
    *array = (tensor){input->name, DTYPE_F32};
    bool guessed;
    if (!likely_input_shape(model, which, &array->shape, &guessed, error))
        return false;
    size_t count = shape_elements(&array->shape);
    float *values = region_new(memory, count, sizeof *values, error);
    if (!values)
        return false;
    const preprocessing *steps = &model->preprocessing;
    float mean = steps->known ? steps->mean[0] : 0;
    float deviation = steps->known ? steps->deviation[0] : UINT8_MAX;
    rng stream = rng_keyed(0, RANDOM_TRIAL, (uint64_t)which, 0);
    for (size_t i = 0; i < count; i++)
        values[i] = dtype_is_real(input->type) || is_quantised(input)
                        ? (rng_uniform(&stream, 0, UINT8_MAX) - mean) / deviation
                        : (float)rng_below(&stream, input->type == DTYPE_BOOL ? 1 : INT8_MAX);
    array->data = values;
    return true;
}

/* The same numbers in the form that the source takes. */
static bool match_array(const graph *source, int which, const tensor *written, tensor *array,
                        cnn_error *error)
{
    const tensor *input = &source->tensors[source->inputs[which]];
    *array = *written;
    array->name = input->name;
    bool guessed;
    if (shape_fits(&input->shape, &array->shape))
        return true;
    if (!likely_input_shape(source, which, &array->shape, &guessed, error))
        return false;
    if (array->shape.rank > 1 && written->shape.rank > 1)
        array->shape.dims[0] = written->shape.dims[0];
    return (shape_check(&array->shape, error) &&
            shape_elements(&array->shape) == shape_elements(&written->shape)) ||
           FAIL(error, CNN_ERROR_UNSUPPORTED, "the inputs differ in size");
}

static double tensor_difference(const tensor *expected, const tensor *actual)
{
    size_t count = shape_elements(&expected->shape);
    if (count != shape_elements(&actual->shape))
        return INFINITY;
    double largest = 0, magnitude = 1;
    for (size_t i = 0; i < count; i++) {
        double wanted = tensor_get_real(expected, expected->data, i);
        double found = tensor_get_real(actual, actual->data, i);
        if (wanted == found)
            continue;
        if (isnan(wanted))
            return NAN;
        if (!isfinite(wanted - found))
            return INFINITY;
        largest = MAX(largest, fabs(wanted - found));
        magnitude = MAX(magnitude, fabs(wanted));
    }
    return largest / magnitude;
}

/* A class index may flip on the smallest change, so the scores behind it are compared instead. */
static void keep_scores(graph *model)
{
    model->outputs[0] = scores_tensor(model);
    model->output_count = 1;
}

static bool run_once(session *run, graph *model, const tensor *arrays, const compute *machine,
                     cnn_error *error)
{
    int count = model->input_count;
    keep_scores(model);
    return session_open(run, model, arrays, count, machine, NULL, error) &&
           session_run(run, model, arrays, count, error);
}

static bool make_arrays(const graph *source, const graph *written, tensor *arrays, region *memory,
                        cnn_error *error)
{
    int count = written->input_count;
    if (count != source->input_count || !source->output_count || !written->output_count)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "their inputs or outputs do not correspond");
    for (int i = 0; i < count; i++)
        if (!make_array(written, i, &arrays[i], memory, error) ||
            !match_array(source, i, &arrays[i], &arrays[count + i], error))
            return false;
    return true;
}

/* Sets `probabilities` to what the model, as a classifier, makes of the picture. */
static bool classify(const compute *machine, const graph *model, const image *picture,
                     tensor *probabilities, region *memory, cnn_error *error)
{
    classifier_options options = {.compute = *machine};
    graph *copy = graph_copy(model, false, error);
    classifier *subject = copy ? classifier_new(copy, NULL, &options, error) : NULL;
    if (!subject)
        return false;
    const preprocessing *steps = &subject->model->preprocessing;
    float *input = region_new(memory, prepared_size(steps), sizeof *input, error);
    float *result = region_new(memory, (size_t)subject->class_count, sizeof *result, error);
    context *state = context_new(subject->program, NULL, error);
    bool ok =
        input && result && state && input_from_image(picture, steps, true, input, NULL, error);
    if (ok)
        classifier_run(subject, state, input, 1, result);
    *probabilities =
        (tensor){.type = DTYPE_F32, .shape = SHAPE(subject->class_count), .data = result};
    context_free(state);
    classifier_free(subject);
    return ok;
}

/* For an export that takes another form of picture than its source, or gives other scores. */
static bool compare_classifiers(const compute *machine, const graph *source, const graph *exported,
                                double *difference, cnn_error *error)
{
    const preprocessing *steps = &source->preprocessing;
    image picture = {0};
    if (!image_new(&picture, steps->height, steps->width, steps->channels, error))
        return false;
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; i < image_bytes(&picture); i++)
        picture.pixels[i] = (uint8_t)rng_below(&stream, UINT8_MAX + 1);
    region memory = {0};
    tensor before, after;
    bool ok = classify(machine, source, &picture, &before, &memory, error) &&
              classify(machine, exported, &picture, &after, &memory, error);
    if (ok)
        *difference = tensor_difference(&before, &after);
    region_free(&memory);
    image_free(&picture);
    return ok;
}

static bool compare_arrays(const compute *machine, const graph *original, const graph *exported,
                           double *difference, cnn_error *error)
{
    region memory = {0};
    session before = {0}, after = {0};
    size_t count = (size_t)exported->input_count;
    graph *source = graph_copy(original, false, error);
    graph *written = source ? graph_copy(exported, false, error) : NULL;
    tensor *arrays = region_new(&memory, 2 * count, sizeof *arrays, error);
    bool ok = written && arrays && make_arrays(source, written, arrays, &memory, error) &&
              run_once(&before, source, arrays + count, machine, error) &&
              run_once(&after, written, arrays, machine, error);
    if (ok)
        *difference = tensor_difference(before.outputs, after.outputs);
    session_close(&before);
    session_close(&after);
    graph_free(written);
    graph_free(source);
    region_free(&memory);
    return ok;
}

bool export_compare(const graph *source, const graph *written, bool as_classifiers,
                    const compute *machine, double *difference, cnn_error *error)
{
    bool ok = (as_classifiers ? compare_classifiers : compare_arrays)(machine, source, written,
                                                                      difference, error);
    return ok && (!isnan(*difference) || FAIL(error, CNN_ERROR_INVALID,
                                              "the source itself gives NaN on a random picture"));
}
