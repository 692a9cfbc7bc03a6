/* The public functions that export: they choose the target, load and describe the source, write it,
 * read it back and report what an app needs to know. */
#include "api/destination.h"
#include "api/export_measure.h"
#include "api/handles.h"
#include "base/parse.h"
#include "base/path.h"
#include "base/size.h"
#include "check/checked_export.h"
#include "check/rewrite.h"
#include "check/rules.h"
#include "formats/pixel_range.h"
#include "formats/sidecar.h"
#include "formats/targets/lower.h"
#include "formats/targets/serving.h"
#include "ops/operands.h"
#include "runtime/infer.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

ASSERT_ENDS_WITH(cnn_export_options, batch);
ASSERT_ENDS_WITH(cnn_export_job, user);

/* How far results may move: by rounding alone, and with narrower numbers before it is a worry. */
#define EXACT_TOLERANCE 1e-3
#define LOSSY_TOLERANCE 0.25

/* A report, and all that it points into. */
typedef struct export_job {
    cnn_export_report report;
    cnn_export_job given;
    const char *path; /* of the source, or NULL */
    const char *name; /* of the source, for messages */
    export_options options;
    dtype boundary;
    int runtime;
    load_options cut;
    classifier_options picture;
    graph *source;
    graph
        *written; /* as read back, or as encoded if it is only written; NULL if we cannot run it */
    runtime_needs needs;
    c_footprint footprint;
    cnn_preprocessing pixels;
    region memory;
} export_job;

/* The index of `text` among `words`, or `absent` if it is NULL. */
static bool read_word(const char *name, const char *text, const char *words, int absent, int *index,
                      cnn_error *error)
{
    *index = absent;
    return !text || parse_choice(name, text, words, index, error);
}

/* NULL if the options agree with each other. */
static const char *find_conflict(const export_job *job)
{
    const cnn_export_job *given = &job->given;
    model_format format = job->options.format;
    if (given->calibrate && given->weights && job->options.weights != DTYPE_I8)
        return "--calibrate goes with --weights int8";
    if (given->calibrate && format_of(format)->is_tensorflow)
        return "a fully quantised model must be a .cnn, .tflite, .onnx or .c; leave out "
               "--calibrate to quantise only the weights";
    if (!given->calibrate && job->boundary != DTYPE_F32)
        return "--io-type needs --weights int8 --calibrate DATASET";
    if (given->runtime && format != FORMAT_TFLITE)
        return "--runtime goes with a .tflite";
    if (given->batch < UNKNOWN)
        return "--batch must be at least 1, or -1";
    if (format == FORMAT_C && given->batch != 0 && given->batch != 1)
        return "generated C takes one picture at a time; leave out --batch";
    if (given->model && (given->source || given->inputs.count || given->outputs.count))
        return "a model that is loaded goes without a source, and is cut as it is loaded";
    return NULL;
}

static bool read_words(export_job *job, cnn_error *error)
{
    static const dtype weight_types[] = {DTYPE_F32, DTYPE_F16, DTYPE_I8};
    static const dtype boundary_types[] = {DTYPE_F32, DTYPE_I8, DTYPE_U8};
    const cnn_export_job *given = &job->given;
    int format, target, weights, boundary;
    if (!read_word("--format", given->format, CNN_EXPORT_FORMATS, 0, &format, error) ||
        !read_word("--target", given->target, CNN_TARGETS, -1, &target, error) ||
        !read_word("--weights", given->weights, CNN_WEIGHT_TYPES, 0, &weights, error) ||
        !read_word("--io-type", given->io_type, CNN_IO_TYPES, 0, &boundary, error))
        return false;
    export_options *options = &job->options;
    options->format = (model_format)format;
    options->target = (target_kind)(TARGET_TFLITE + target);
    options->weights = weight_types[weights];
    job->boundary = boundary_types[boundary];
    if (given->format || destination_format(given->out, &options->format))
        return true;
    options->format = target_of(options->target)->format;
    return given->target ||
           FAIL(error, CNN_ERROR_ARGUMENT,
                "cannot tell the format from '%s'; end it in .cnn, .pb, .tflite, .onnx or .c, or "
                "add --format, as in --format savedmodel",
                given->out);
}

/* Turns `job->given` into the job's other options. It opens no file. */
static bool read_options(export_job *job, const observer *watcher, cnn_error *error)
{
    const cnn_export_job *given = &job->given;
    export_options *options = &job->options;
    if (!given->out)
        return FAIL(error, CNN_ERROR_ARGUMENT, "say where to write, as in --out model.tflite");
    if (!model_read_options(given->load, NULL, &job->picture, error))
        return false;
    if (given->model && !given->load)
        job->picture.compute = given->model->compute;
    const shape *input_shape = job->picture.input_shape.rank ? &job->picture.input_shape : NULL;
    job->cut =
        (load_options){given->inputs.items,       given->outputs.items, (int)given->inputs.count,
                       (int)given->outputs.count, input_shape,          watcher,
                       job->picture.averaged};
    *options = (export_options){.batch = given->batch,
                                .input_shape = input_shape,
                                .input_names = given->input_names.items,
                                .input_name_count = (int)given->input_names.count,
                                .output_names = given->output_names.items,
                                .output_name_count = (int)given->output_names.count,
                                .watcher = watcher,
                                .footprint = &job->footprint};
    if (!read_words(job, error))
        return false;
    const char *conflict = find_conflict(job);
    if (conflict)
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s", conflict);
    if (given->calibrate)
        options->weights = DTYPE_F32; /* calibration quantises them itself */
    options->target = target_for_format(options->target, options->format);
    return target_check_options(target_of(options->target), options->format, options->weights,
                                job->boundary, given->batch, error) &&
           release_parse_for(options->target, given->runtime, &job->runtime, watcher, error);
}

/* Whether the tensor is the first input or the scores of the uncut model, as far as is known. */
static bool is_own_end(const export_job *job, const char *name)
{
    cnn_error unused;
    graph *whole = model_load(job->path, NULL, NULL, &unused);
    if (!whole)
        return true;
    int index = graph_find(whole, name);
    bool own = index == scores_tensor(whole) || (whole->input_count && index == whole->inputs[0]);
    graph_free(whole);
    return own;
}

/* A guess does no harm unless it gets into the file. */
static void warn_of_guessed_range(const export_job *job, const classifier *described)
{
    bool calibrates = job->given.calibrate != NULL;
    if (dtype_is_real(described->model->tensors[described->input].type) &&
        (calibrates || job->source->preprocessing.known))
        observer_notice(job->options.watcher, NOTICE_WARNING,
                        "%s does not state its pixel range, so it is %s pixels %s; if it takes "
                        "others, give --mean and --std",
                        job->name, calibrates ? "calibrated for" : "recorded as taking",
                        pixel_range_format(&described->model->preprocessing).text);
}

/* Gives the source the labels and preprocessing that `predict` would use with these flags. */
static bool describe_source(export_job *job, cnn_error *error)
{
    classifier_options *options = &job->picture;
    if (job->cut.input_count && job->source->preprocessing.known &&
        !is_own_end(job, job->cut.inputs[0]))
        job->source->preprocessing = (preprocessing){0};
    const preprocessing stated = job->source->preprocessing;
    graph *copy = graph_copy(job->source, false, error);
    classifier *described = copy ? classifier_describe(copy, job->path, options, error) : NULL;
    bool ok = described ? classifier_annotate(described, options, job->source, error)
                        : classifier_is_optional(options, error);
    if (!described && job->cut.output_count && job->source->label_count &&
        !is_own_end(job, job->cut.outputs[0]))
        job->source->label_count = 0;
    /* A runtime that prepares the picture needs a range, even one that is only assumed. */
    if (ok && described &&
        (job->options.format == FORMAT_C ||
         (target_of(job->options.target)->demands & TARGET_TAKES_PIXELS)))
        job->source->preprocessing = described->model->preprocessing;
    if (described && described->range_is_assumed)
        warn_of_guessed_range(job, described);
    warn_of_new_range(&stated, &job->source->preprocessing, job->options.watcher);
    classifier_free(described);
    return ok;
}

/* A layer that computes in int8 keeps its weights as they are. */
static bool check_weights(const export_job *job, cnn_error *error)
{
    const graph *model = job->source;
    if (!job->given.weights || job->given.calibrate || job->options.weights == DTYPE_I8)
        return true;
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        bool weighted = op_has(item->op, TRAIT_HAS_WEIGHTS);
        if (weighted && is_quantised(&model->tensors[item->output]))
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "%s is fully quantised, so its weights stay int8; leave out --weights, or "
                        "export the float model that it was made from",
                        job->name);
    }
    return true;
}

static bool write_graph(export_job *job, cnn_error *error)
{
    const export_options *options = &job->options;
    calibration_request request = {&job->given, options, job->boundary, job->picture.compute};
    graph *model = export_prepare(job->source, options, error);
    bool ok =
        (model || FAIL_IN(error, "%s", job->name)) &&
        (!job->given.calibrate || export_calibrate(model, &request, &job->report, error)) &&
        observer_progress(options->watcher, "Writing", 1, 1, "files", error) &&
        checked_export_write(model, job->report.path, options, job->runtime, &job->needs, error);
    if (options->format == FORMAT_C)
        job->written = model;
    else
        graph_free(model);
    return ok;
}

static bool has_quantised_tensors(const graph *model)
{
    for (int i = 0; i < model->tensor_count; i++)
        if (is_quantised(&model->tensors[i]))
            return true;
    return false;
}

static bool check_written(export_job *job, cnn_error *error)
{
    cnn_export_report *report = &job->report;
    if (!path_is_file(report->path) && !path_is_folder(report->path))
        return true;
    if (!job->written)
        job->written = model_load(report->path, NULL, NULL, error);
    if (!job->written)
        return FAIL_IN(error, "the file that was written cannot be read back");
    cnn_error reason;
    bool as_classifiers = (target_of(job->options.target)->demands & TARGET_RGB_CLASSIFIER) ||
                          (job->options.format == FORMAT_ONNX && model_is_our_net(job->source) &&
                           job->source->preprocessing.known);
    if (!export_compare(job->source, job->written, as_classifiers, &job->picture.compute,
                        &report->difference, &reason))
        observer_notice(job->options.watcher, NOTICE_WARNING,
                        "its results were not compared with the source's: %s", reason.message);
    bool lossy = job->options.weights != DTYPE_F32 || has_quantised_tensors(job->written);
    if (lossy && report->difference > LOSSY_TOLERANCE && isnan(report->accuracy_after))
        observer_notice(job->options.watcher, NOTICE_WARNING,
                        "the results moved by %.2g on a random picture; measure the accuracy with "
                        "'cnn eval'",
                        report->difference);
    return lossy || !(report->difference > EXACT_TOLERANCE) ||
           FAIL(error, CNN_ERROR_INVALID,
                "%s gives results that differ from those of %s by %.2g; do not use it",
                report->path, job->name, report->difference);
}

/* Whether the job needs no more than the listing of a TensorFlow graph. */
static bool can_rewrite(const export_job *job, model_format source_format)
{
    const cnn_export_job *given = &job->given;
    return format_of(source_format)->is_tensorflow && job->options.format == FORMAT_GRAPH_DEF &&
           !target_of(job->options.target)->graph_ops && !job->cut.averaged &&
           job->options.weights == DTYPE_F32 && !given->batch && !given->input_names.count &&
           !given->output_names.count;
}

/* A graph that we cannot import is given the benefit of the doubt. */
static bool check_input_shape(const export_job *job, cnn_error *error)
{
    cnn_error unused;
    graph *model = job->cut.input_shape ? model_load(job->path, &job->cut, NULL, &unused) : NULL;
    if (!model)
        return true;
    export_options options = {.format = FORMAT_GRAPH_DEF, .input_shape = job->cut.input_shape};
    graph *prepared = export_prepare(model, &options, error);
    bool ok = prepared || FAIL_IN(error, "%s", job->path);
    graph_free(prepared);
    graph_free(model);
    return ok;
}

static bool rewrite(export_job *job, cnn_error *error)
{
    cnn_export_report *report = &job->report;
    if (!check_input_shape(job, error) ||
        !rewrite_graph(job->path, &job->cut, job->options.target == TARGET_TF_MOBILE, report->path,
                       error))
        return false;
    cnn_error reason = {.message = "it is not a file"};
    if (path_is_file(report->path))
        job->written = model_load(report->path, NULL, NULL, &reason);
    if (!job->written) {
        observer_notice(job->options.watcher, NOTICE_INFO,
                        "The graph was copied node by node, and not run: %s", reason.message);
        return true;
    }
    job->source = model_load(job->path, &job->cut, NULL, &reason);
    if (!job->source)
        return true;
    if (!describe_source(job, error) ||
        !sidecar_write(job->source, report->path, job->options.watcher, error))
        return false;
    graph_free(job->written);
    job->written = NULL;
    return check_written(job, error);
}

static bool convert(export_job *job, cnn_error *error)
{
    const char *out = job->report.path;
    const cnn_model *loaded = job->given.model;
    const input_file others[] = {{job->picture.labels_path, "the --labels file itself"},
                                 {job->given.calibrate, "the data set itself"}};
    if (!destination_check_all(loaded ? loaded->origin : job->path, others, COUNT_OF(others), out,
                               job->options.watcher, error))
        return false;
    if (job->options.format != FORMAT_SAVED_MODEL && path_is_folder(out))
        return FAIL(error, CNN_ERROR_IO, "cannot write %s: it is a folder", out);
    model_format format = FORMAT_CNN;
    if (job->options.format != FORMAT_SAVED_MODEL && job->given.calibrate &&
        !file_check_writable(out, error))
        return false;
    if (!loaded && job->options.format == FORMAT_GRAPH_DEF &&
        !sniff_path(job->path, &format, error))
        return false;
    if (job->options.target == TARGET_TF_MOBILE && can_rewrite(job, format))
        return rewrite(job, error);
    job->source = loaded ? graph_copy(loaded->source, false, error)
                         : model_load(job->path, &job->cut, NULL, error);
    if (!job->source && error->status == CNN_ERROR_ARGUMENT &&
        (job->cut.input_count || job->cut.output_count))
        error_append(error, "; --input and --output cut the graph, and --input-name and "
                            "--output-name rename its ends");
    if (!job->source)
        return error->status == CNN_ERROR_UNSUPPORTED && can_rewrite(job, format) &&
               rewrite(job, error);
    return check_weights(job, error) && describe_source(job, error) && write_graph(job, error) &&
           check_written(job, error);
}

static const cnn_tensor *public_io(export_job *job, const int *ends, int count, cnn_error *error)
{
    cnn_tensor *tensors = region_new(&job->memory, (size_t)count, sizeof *tensors, error);
    for (int i = 0; tensors && i < count; i++)
        tensors[i] = tensor_to_public(&job->written->tensors[ends[i]]);
    return tensors;
}

static bool report_model(export_job *job, cnn_error *error)
{
    cnn_export_report *report = &job->report;
    graph *model = job->written;
    /* Shapes that cannot be inferred are shown as unknown. */
    cnn_error unused;
    infer_graph(model, &unused);
    report->labels = (cnn_names){model->labels, (size_t)model->label_count};
    report->labels_path = graph_property(model, LABELS_PROPERTY);
    const preprocessing *steps = &model->preprocessing;
    job->pixels =
        (cnn_preprocessing){steps->height, steps->width, steps->channels,
                            steps->digit,  steps->bgr,   .resize = resize_mode_name(steps->resize)};
    memcpy(job->pixels.mean, steps->mean, sizeof steps->mean);
    memcpy(job->pixels.std, steps->deviation, sizeof steps->deviation);
    report->preprocessing = steps->known ? &job->pixels : NULL;
    report->input_count = (size_t)model->input_count;
    report->output_count = (size_t)model->output_count;
    report->inputs = public_io(job, model->inputs, model->input_count, error);
    report->outputs = public_io(job, model->outputs, model->output_count, error);
    return report->inputs && report->outputs;
}

static bool complete_report(export_job *job, cnn_error *error)
{
    cnn_export_report *report = &job->report;
    model_format format = job->options.format;
    report->format = format_of(format)->name;
    report->target = target_of(job->options.target)->name;
    report->target_title = target_of(job->options.target)->title;
    report->was_read_back = format != FORMAT_C;
    report->needs = job->needs.shown;
    report->flash_bytes = job->footprint.flash_bytes;
    report->constant_bytes = job->footprint.constant_bytes;
    report->ram_bytes = job->footprint.ram_bytes;
    const char *file = format == FORMAT_SAVED_MODEL
                           ? path_join(&job->memory, report->path, "saved_model.pb", error)
                           : report->path;
    struct stat status;
    report->bytes = file && stat(file, &status) == 0 ? (uint64_t)status.st_size : 0;
    if (format == FORMAT_SAVED_MODEL && !serving_is_version(report->path))
        observer_notice(
            job->options.watcher, NOTICE_INFO,
            "TensorFlow Serving needs a numbered folder inside; --target tf-serving makes it");
    return file && (!job->written || report_model(job, error));
}

static bool run_job(export_job *job, cnn_error *error)
{
    const cnn_export_job *given = &job->given;
    if (!given->source && !given->model)
        return FAIL(error, CNN_ERROR_ARGUMENT, "there is no source and no model to export");
    job->path = given->source;
    job->name = given->source ? given->source : "the model";
    job->report =
        (cnn_export_report){.path = target_of(job->options.target)->demands & TARGET_NUMBERED_FOLDER
                                        ? serving_next(given->out, &job->memory, error)
                                        : region_format(&job->memory, error, "%s", given->out),
                            .difference = NAN,
                            .accuracy_before = NAN,
                            .accuracy_after = NAN};
    return job->report.path && convert(job, error) && complete_report(job, error);
}

cnn_status cnn_export_validate(const cnn_export_job *job, cnn_error *error)
{
    api_call call = {0};
    export_job checked = {0};
    bool ok = call_begin(&call, &checked.given, sizeof checked.given, job) &&
              read_options(&checked, NULL, &call.error);
    return call_end(&call, ok, error);
}

cnn_status cnn_export_run(const cnn_export_job *job, cnn_export_report **report, cnn_error *error)
{
    api_call call = {0};
    export_job *made = memory_new(1, sizeof *made, &call.error);
    bool ok = made && call_begin(&call, &made->given, sizeof made->given, job);
    if (ok)
        call_listen(&call, made->given.progress, made->given.notice, made->given.user);
    ok = ok && read_options(made, &call.watcher, &call.error) && run_job(made, &call.error);
    if (report)
        *report = ok ? &made->report : NULL;
    if (!ok || !report)
        cnn_export_report_free((cnn_export_report *)made);
    return call_end(&call, ok, error);
}

void cnn_export_report_free(cnn_export_report *report)
{
    export_job *job = (export_job *)report;
    if (!job)
        return;
    graph_free(job->written);
    graph_free(job->source);
    region_free(&job->needs.memory);
    region_free(&job->memory);
    free(job);
}

cnn_status cnn_export(const cnn_model *model, const char *path, const cnn_export_options *options,
                      cnn_error *error)
{
    static const char *const weights[] = {NULL, [CNN_FLOAT16] = "f16", [CNN_INT8] = "int8"};
    cnn_error failure;
    cnn_export_options given;
    if (!REQUIRE(model, &failure) || !REQUIRE(path, &failure) ||
        !options_copy(&given, sizeof given, options, &failure) ||
        !((unsigned)given.weights < COUNT_OF(weights) ||
          FAIL(&failure, CNN_ERROR_ARGUMENT, "weights must be float32, float16 or int8")))
        return status_return(false, &failure, error);
    cnn_export_job job = {.size = sizeof job,
                          .model = model,
                          .out = path,
                          .format = given.format,
                          .weights = weights[given.weights],
                          .input_names = {&given.input_name, given.input_name != NULL},
                          .output_names = {&given.output_name, given.output_name != NULL},
                          .batch = given.batch};
    return cnn_export_run(&job, NULL, error);
}
