/* The public function that audits a data set. */
#include "api/handles.h"

#include "base/overwrite.h"
#include "base/path.h"
#include "train/audit/audit.h"
#include "train/transfer/pretrained.h"

#include <cnn/audit.h>
#include <stdlib.h>
#include <strings.h>

ASSERT_ENDS_WITH(cnn_audit_options, user);

#define DEFAULT_FROM "resnet18"

enum {
    PLAIN_SIDE = 112 /* of the pictures, if no model asks for another */
};

typedef struct owned_audit {
    cnn_audit_report shown;
    region memory;
} owned_audit;

typedef struct audit_job {
    api_call call;
    cnn_audit_options given;
    const char *out;
    classifier_options kernels;
    dataset *data;
    train_env env;
    graph *body, *judge;
    findings found;
} audit_job;

static bool check_out(audit_job *job, const char *name, cnn_error *error)
{
    const char *path = job->out = job->given.out ? job->given.out : job->given.default_out;
    if (!path)
        return true;
    const input_file inputs[] = {{name, "the data set"},
                                 {job->given.tables.images, "the folder of pictures"},
                                 {job->given.from, "the model"}};
    output_file page = {path, file_has_mark(path, AUDIT_MARK), job->given.out != NULL,
                        strcasecmp(path_extension(path), ".html") == 0};
    return overwrite_check(&page, inputs, COUNT_OF(inputs), error) &&
           file_check_writable(path, error);
}

static bool load_body(audit_job *job, cnn_error *error)
{
    const char *from = job->given.from ? job->given.from : DEFAULT_FROM;
    if (strcmp(from, "none") == 0)
        return true;
    job->body = pretrained_load(from, NULL, job->env.watcher, error);
    if (job->body)
        return audit_prepare_body(job->body, job->data, error) || FAIL_IN(error, "%s", from);
    if (job->given.from || error->status != CNN_ERROR_IO)
        return false;
    observer_notice(job->env.watcher, NOTICE_WARNING, "the labels are not checked: %s",
                    error->message);
    return true;
}

static bool load_pictures(audit_job *job, cnn_error *error)
{
    const dataset *data = job->data;
    int side = MIN(MAX(data->height, data->width), PLAIN_SIDE);
    preprocessing steps = {
        true, side, side, data->channels, .black = data->black, .white = data->white};
    if (job->body)
        steps = job->body->preprocessing;
    for (size_t i = 0; i < COUNT_OF(steps.mean); i++) {
        steps.mean[i] = 0;
        steps.deviation[i] = UINT8_MAX;
    }
    return dataset_load(job->data, &steps, job->env.workers, error) &&
           dataset_describe(data, error);
}

static int compare_findings(const void *left, const void *right)
{
    const finding *a = left, *b = right;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (*a->pictures > *b->pictures) - (*a->pictures < *b->pictures);
}

static bool examine(audit_job *job, const char *name, cnn_error *error)
{
    const cnn_audit_options *given = &job->given;
    const cnn_tables *tables = &given->tables;
    train_env *env = &job->env;
    call_listen(&job->call, given->progress, given->notice, given->user);
    *env = (train_env){.machine = &job->kernels.compute, .watcher = &job->call.watcher};
    dataset_options wanted = {
        given->data_dir, .watcher = env->watcher,
        .tables = {tables->file_column, tables->label_column, tables->images, tables->encoding}};
    if (!model_read_options(given->load, NULL, &job->kernels, error) ||
        !compute_select_precision(&job->kernels.compute,
                                  given->load ? given->load->precision : NULL, true, error) ||
        !check_out(job, name, error))
        return false;
    env->workers = pool_new(env->machine->threads, error);
    env->data = job->data = env->workers ? dataset_open(name, &wanted, error) : NULL;
    if (!job->data || !load_body(job, error) || !load_pictures(job, error) ||
        !audit_copies(env, &job->found, error))
        return false;
    job->judge = job->body ? audit_judge(job->body, env, error) : NULL;
    if (job->body && (!job->judge || !audit_labels(job->judge, env, &job->found, error)))
        return false;
    if (job->found.count)
        qsort(job->found.items, job->found.count, sizeof(finding), compare_findings);
    return !job->out || audit_write_page(job->out, job->data, &job->found, error);
}

static bool publish_finding(const dataset *data, const finding *item, region *memory,
                            cnn_finding *shown, cnn_error *error)
{
    static const char *const kinds[FINDING_KIND_COUNT] = {"conflict", "leak", "duplicate", "label"};
    cnn_audited *pictures = region_new(memory, item->count, sizeof *pictures, error);
    *shown = (cnn_finding){kinds[item->kind], pictures, item->count, .score = item->score};
    for (uint32_t i = 0; pictures && i < item->count; i++) {
        audited which = audited_at(data, item->pictures[i]);
        const char *file = dataset_file(data, which.split, which.index);
        uint32_t row = dataset_row(data, which.split, which.index);
        pictures[i] = (cnn_audited){
            file ? region_format(memory, error, "%s", file)
                 : region_format(memory, error, "%s #%u", which.is_test ? "test" : "train", row),
            region_format(memory, error, "%s", data->labels[which.label]), which.is_test};
        if (!pictures[i].file || !pictures[i].label)
            return false;
    }
    if (item->kind == FINDING_LABEL)
        shown->suggested = region_format(memory, error, "%s", data->labels[item->suggested]);
    return pictures && (item->kind != FINDING_LABEL || shown->suggested);
}

static cnn_audit_report *publish(const audit_job *job, cnn_error *error)
{
    const findings *found = &job->found;
    owned_audit *report = memory_new(1, sizeof *report, error);
    if (!report)
        return NULL;
    cnn_finding *shown = region_new(&report->memory, found->count, sizeof *shown, error);
    bool ok = shown != NULL;
    for (size_t i = 0; ok && i < found->count; i++)
        ok = publish_finding(job->data, &found->items[i], &report->memory, &shown[i], error);
    report->shown =
        (cnn_audit_report){shown, found->count, audited_count(job->data), found->checked_labels};
    if (!ok)
        cnn_audit_report_free(&report->shown);
    return ok ? &report->shown : NULL;
}

cnn_status cnn_audit(const char *data, const cnn_audit_options *options, cnn_audit_report **report,
                     cnn_error *error)
{
    audit_job job = {0};
    cnn_error *failure = &job.call.error;
    bool ok = REQUIRE(data, failure) && REQUIRE(report, failure) &&
              call_begin(&job.call, &job.given, sizeof job.given, options) &&
              examine(&job, data, failure);
    cnn_audit_report *result = ok ? publish(&job, failure) : NULL;
    if (report)
        *report = result;
    free(job.found.items);
    region_free(&job.found.memory);
    graph_free(job.judge);
    graph_free(job.body);
    dataset_free(job.data);
    pool_free(job.env.workers);
    return call_end(&job.call, result != NULL, error);
}

void cnn_audit_report_free(cnn_audit_report *report)
{
    if (report)
        region_free(&((owned_audit *)report)->memory);
    free(report);
}
