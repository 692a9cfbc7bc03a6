/* The public functions that build and train: they turn options and settings into a job. */
#include "api/handles.h"

#include "base/parse.h"
#include "base/path.h"
#include "base/size.h"
#include "base/suggest.h"
#include "formats/sniff.h"
#include "graph/net.h"
#include "train/train.h"

#include <cnn/train.h>
#include <stdio.h>

ASSERT_ENDS_WITH(cnn_train_options, cluster);

/* One call: the job, and what is needed to complete it and to report on it. */
typedef struct request {
    train_job job;
    const char *mean, *deviation, *backend, *convolution, *precision, *default_out;
    int threads;
    bool no_report;

    cnn_train_options given;
    dataset_arrays arrays;
    pixel_range range;
    api_call api;
} request;

typedef enum option_kind {
    OPTION_TEXT,
    OPTION_SWITCH,
    OPTION_COUNT, /* an int from 0 up */
    OPTION_NUMBER,
    OPTION_REAL,
    OPTION_SIZE, /* the field is a train_settings for these two */
    OPTION_SEED,
} option_kind;

typedef struct option {
    cnn_setting_info info;
    option_kind kind;
    size_t offset; /* in a request */
    double low, high;
} option;

/* clang-format off */
#define HEADING_ROW(help) {{NULL, NULL, help}},
#define OPTION_ROW(kind, field, flag, value, help) \
    {{flag, value, help}, OPTION_##kind, offsetof(request, field)},
#define SETTING_ROW(type, field, flag, value, low, high, fixed, help) \
    {{flag, value, help}, sizeof(type) == sizeof(double) ? OPTION_REAL : OPTION_NUMBER, \
     offsetof(request, job.settings.field), low, high},

static const option OPTIONS[] = {
    TRAIN_OPTIONS(SETTING_ROW, OPTION_ROW, HEADING_ROW)
    OPTION_ROW(COUNT, threads, "--threads", "N", NULL)
    OPTION_ROW(TEXT, backend, "--backend", "NAME", NULL)
    OPTION_ROW(TEXT, convolution, "--conv", "NAME", NULL)
    OPTION_ROW(TEXT, precision, "--precision", "NAME", NULL)
    /* Stands in for "out", but replaces only a model of ours, since the user did not name it. */
    OPTION_ROW(TEXT, default_out, "--default-out", "FILE", NULL)
};
/* clang-format on */

const cnn_setting_info *cnn_train_setting(size_t index)
{
    FOR_EACH (const option, row, OPTIONS, COUNT_OF(OPTIONS))
        if (row->info.help && index-- == 0)
            return &row->info;
    return NULL;
}

static const option *find_option(const char *typed, cnn_error *error)
{
    char name[64];
    snprintf(name, sizeof name, "--%s", typed + strspn(typed, "-"));
    for (char *underscore; (underscore = strchr(name, '_'));)
        *underscore = '-';
    suggestions nearest = {.typed = name};
    FOR_EACH (const option, row, OPTIONS, COUNT_OF(OPTIONS)) {
        if (!row->info.name)
            continue;
        if (strcmp(row->info.name, name) == 0)
            return row;
        suggestions_offer(&nearest, row->info.name);
    }
    error_set(error, CNN_ERROR_ARGUMENT, "training has no setting '%s'", typed);
    if (suggestions_likely(&nearest))
        error_append(error, "; did you mean %s?", suggestions_likely(&nearest));
    return NULL;
}

static bool set_size(train_settings *settings, const char *text, cnn_error *error)
{
    int64_t sides[2];
    int count = parse_sizes(text, MAX_NET_SIDE, sides, COUNT_OF(sides));
    if (count == 0 || sides[0] < 1 || sides[count - 1] < 1)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--size takes a height and a width from 1 to %d, as in 150x200", MAX_NET_SIDE);
    settings->height = (int)sides[0];
    settings->width = (int)sides[count - 1];
    return true;
}

static bool set_option(request *call, const char *typed, const char *text, cnn_error *error)
{
    const option *row = find_option(typed, error);
    if (!row)
        return false;
    const char *name = row->info.name;
    void *field = (char *)call + row->offset;
    double number = 0;
    int choice = 0;
    bool ok = true;
    if (!text || !*text)
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s needs a value", name);
    switch (row->kind) {
    case OPTION_TEXT:
        *(const char **)field = text;
        return true;
    case OPTION_SWITCH:
        ok = parse_choice(name, text, NO_YES_WORDS, &choice, error);
        *(bool *)field = choice == 1;
        return ok;
    case OPTION_REAL:
        return parse_number(name, text, false, row->low, row->high, field, error);
    case OPTION_SIZE:
        return set_size(field, text, error);
    case OPTION_SEED:
        call->job.settings.has_seed = true;
        return parse_seed(name, text, &call->job.settings.seed, error);
    default:
        if (strchr(row->info.value, '|'))
            return parse_choice(name, text, row->info.value, field, error);
        ok = parse_number(name, text, true, row->low,
                          row->kind == OPTION_COUNT ? INT32_MAX : row->high, &number, error);
        *(int *)field = ok ? (int)number : 0;
        return ok;
    }
}

static bool on_epoch(void *user, const epoch_result *result)
{
    api_call *call = user;
    call->progress = (cnn_progress){
        .epochs_done = result->epoch,
        .train_loss = result->train.loss,
        .train_accuracy = result->train.accuracy,
        .test_loss = result->test.loss,
        .test_accuracy = result->test.accuracy,
        .validation_loss = result->validation.loss,
        .validation_accuracy = result->validation.accuracy,
        .learning_rate = result->rate,
        .images_per_second = result->images_per_second,
    };
    return observer_progress(&call->watcher, "Epochs", (uint64_t)result->epoch,
                             (uint64_t)result->epochs, "epochs", &call->error);
}

static bool read_arrays(const cnn_train_options *given, dataset_arrays *arrays, cnn_error *error)
{
    *arrays = (dataset_arrays){given->height, given->width, given->channels, given->class_count,
                               given->class_names};
    const cnn_samples *splits[] = {[SPLIT_TRAIN] = &given->train, [SPLIT_TEST] = &given->test};
    if (!given->train.count)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "say what to train on, as in --dataset mnist or --dataset ~/pets%s",
                    given->settings ? "" : ", or give training samples");
    for (int i = SPLIT_TRAIN; i <= SPLIT_TEST; i++) {
        if (splits[i]->count > INT32_MAX ||
            (splits[i]->count && (!splits[i]->pixels || !splits[i]->labels)))
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "samples need pixels, labels and a count below 2^31");
        arrays->splits[i].count = (uint32_t)splits[i]->count;
        arrays->splits[i].pixels = splits[i]->pixels;
        arrays->splits[i].labels = splits[i]->labels;
    }
    return true;
}

static bool check_choices(const cnn_train_options *given, cnn_error *error)
{
    if (!!given->net + !!given->net_text + !!given->from > 1)
        return FAIL(error, CNN_ERROR_ARGUMENT, "give only one of net, net_text and from");
    if (given->epochs < 0 || given->batch < 0 || !(given->learning_rate >= 0))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "epochs, batch and learning_rate must be above 0, or 0 for the default");
    return !given->freeze || given->from ||
           FAIL(error, CNN_ERROR_ARGUMENT, "freeze needs a model in from");
}

/* Takes the fields that the settings may then override. */
static bool read_fields(request *call, cnn_error *error)
{
    const cnn_train_options *given = &call->given;
    train_job *job = &call->job;
    *job = (train_job){
        .dataset = given->dataset,
        .data_dir = given->data_dir,
        .net = given->net,
        .net_text = given->net_text,
        .from = given->from,
        .settings = SETTINGS_UNSET,
        .peers = given->cluster && given->cluster->size > 1 ? given->cluster : NULL,
        .checkpoint_every = 1,
        .watcher = &call->api.watcher,
        .epoch_done = on_epoch,
        .user = &call->api,
    };
    job->settings.epochs = given->epochs ? given->epochs : UNSET;
    job->settings.batch = given->batch ? given->batch : UNSET;
    job->settings.rate = given->learning_rate != 0 ? given->learning_rate : UNSET;
    job->settings.augment = given->no_augment ? AUGMENT_NONE : UNSET;
    job->settings.seed = given->seed;
    job->settings.has_seed = given->seed != 0;
    call->backend = given->backend;
    call->threads = given->threads;
    return check_choices(given, error) &&
           (!given->freeze || set_option(call, "freeze", given->freeze, error));
}

static bool make_job(request *call, cnn_error *error)
{
    const cnn_train_options *given = &call->given;
    train_job *job = &call->job;
    if (!read_fields(call, error))
        return false;
    for (const cnn_setting *each = given->settings; each && each->name; each++)
        if (!set_option(call, each->name, each->value, error))
            return false;
    job->report = !call->no_report;
    job->out_is_default = !job->out;
    job->out = job->out ? job->out : call->default_out;
    job->arrays = job->dataset ? NULL : &call->arrays;
    model_format format;
    if (job->out && format_from_extension(job->out, &format) && format != FORMAT_CNN)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "training writes a .cnn file, which 'cnn export' then turns into a %s file",
                    path_extension(job->out));
    if (job->resume && !job->out)
        return FAIL(error, CNN_ERROR_ARGUMENT, "--resume needs the --out of the run to carry on");
    if (job->dataset && (given->train.count || given->test.count))
        return FAIL(error, CNN_ERROR_ARGUMENT, "give either a data set or samples, not both");
    job->range = call->mean || call->deviation ? &call->range : NULL;
    return parse_pixel_range(call->mean, call->deviation, &call->range, job->watcher, error) &&
           (job->dataset || read_arrays(given, &call->arrays, error));
}

cnn_status cnn_train_check(const cnn_train_options *options, cnn_error *error)
{
    request call = {0};
    bool ok = call_begin(&call.api, &call.given, sizeof call.given, options) &&
              make_job(&call, &call.api.error);
    return call_end(&call.api, ok, error);
}

static bool run_job(request *call, cnn_model **model, cnn_error *error)
{
    train_job *job = &call->job;
    call_listen(&call->api, call->given.progress, call->given.notice, call->given.user);
    bool ok =
        make_job(call, error) &&
        (job->out || model || FAIL(error, CNN_ERROR_ARGUMENT, "cnn_train: model is NULL")) &&
        compute_select(&job->compute, call->backend, call->convolution, call->threads, error) &&
        compute_select_precision(&job->compute, call->precision, true, error);
    train_outcome outcome;
    graph *trained = cluster_agree(job->peers, ok, error) ? train(job, &outcome, error) : NULL;
    if (!trained)
        return false;
    if (call->given.result)
        *call->given.result = (cnn_train_result){
            outcome.test.loss,  outcome.test.accuracy, outcome.test_count,     outcome.epochs,
            outcome.best_epoch, outcome.has_report,    outcome.from_would_help};
    if (model)
        *model = model_wrap(trained, call->backend, error);
    else
        graph_free(trained);
    return !model || *model;
}

cnn_status cnn_train(const cnn_train_options *options, cnn_model **model, cnn_error *error)
{
    request call = {0};
    if (model)
        *model = NULL;
    bool ok = call_begin(&call.api, &call.given, sizeof call.given, options) &&
              run_job(&call, model, &call.api.error);
    return call_end(&call.api, ok, error);
}

static net *read_design(const cnn_train_options *given, cnn_error *error)
{
    if (!given->net == !given->net_text) {
        error_set(error, CNN_ERROR_ARGUMENT, "give either net or net_text");
        return NULL;
    }
    return given->net ? net_load(given->net, error) : net_parse("net_text", given->net_text, error);
}

static bool check_request(const cnn_train_options *given, cnn_error *error)
{
    if (given->height < 0 || given->width < 0 || given->channels < 0 || given->class_count < 0)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a size or the class count is negative");
    return !given->class_names || given->class_count ||
           FAIL(error, CNN_ERROR_ARGUMENT, "class_names needs class_count");
}

static bool add_labels(graph *model, const cnn_train_options *given, cnn_error *error)
{
    for (int i = 0; given->class_names && i < given->class_count; i++) {
        if (!given->class_names[i])
            return FAIL(error, CNN_ERROR_ARGUMENT, "class %d has no name", i);
        if (!graph_add_label(model, given->class_names[i], error))
            return false;
    }
    return true;
}

static graph *build_with(const cnn_train_options *given, cnn_error *error)
{
    net_request sizes = {given->height, given->width, given->channels, given->class_count};
    net *design = check_request(given, error) ? read_design(given, error) : NULL;
    graph *model = design ? net_build(design, &sizes, error) : NULL;
    net_free(design);
    if (!model || !add_labels(model, given, error)) {
        graph_free(model);
        return NULL;
    }
    net_initialise(model, 0, INITIALISE_HE, given->seed);
    return model;
}

cnn_status cnn_build(const cnn_train_options *options, cnn_model **model, cnn_error *error)
{
    cnn_error failure;
    cnn_train_options given;
    cnn_model *result = NULL;
    if (REQUIRE(model, &failure) && options_copy(&given, sizeof given, options, &failure))
        result = model_wrap(build_with(&given, &failure), given.backend, &failure);
    if (model)
        *model = result;
    return status_return(result != NULL, &failure, error);
}
