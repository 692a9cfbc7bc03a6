/* cnn audit: looks for copies and wrong labels in a data set. */
#include "base/size.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/model_flags.h"
#include "cli/terminal.h"

#include <cnn/audit.h>
#include <string.h>

#define DEFAULT_OUT "audit.html"

enum {
    MOST_PRINTED = 5, /* findings of a kind, and files of a finding */
};

typedef struct options {
    const char *dataset, *data_dir, *from, *out;
    cnn_tables tables;
} options;

static const flag FLAGS[] = {
    DATASET_FLAGS(offsetof(options, dataset), offsetof(options, data_dir)),
    {"--from", "NAME|MODEL", FLAG_TEXT, offsetof(options, from),
     "the model that judges the labels, as for train; none only looks for copies (default "
     "resnet18)"},
    {"--out", "FILE", FLAG_TEXT, offsetof(options, out), "the page to write (default audit.html)"},
    TABLE_FLAGS(offsetof(options, tables)),
};

static void print_json(const cnn_finding *item)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "kind", item->kind);
    for (int labels = 0; labels <= 1; labels++) {
        json_begin_array(&line, labels ? "labels" : "files");
        for (size_t i = 0; i < item->picture_count; i++)
            json_text(&line, NULL, labels ? item->pictures[i].label : item->pictures[i].file);
        json_end_array(&line);
    }
    if (item->suggested)
        json_text(&line, "suggested", item->suggested);
    json_real(&line, "score", item->score);
    json_end_object(&line);
    json_print(&line);
}

static void print_kind(const cnn_audit_report *report, const char *kind, const char *title)
{
    size_t count = 0;
    for (size_t i = 0; i < report->finding_count; i++)
        count += strcmp(report->findings[i].kind, kind) == 0;
    print_result("%s: %zu\n", title, count);
    for (size_t i = 0, printed = 0; i < report->finding_count && printed < MOST_PRINTED; i++) {
        const cnn_finding *item = &report->findings[i];
        if (strcmp(item->kind, kind) != 0)
            continue;
        for (size_t k = 0; k < MIN(item->picture_count, MOST_PRINTED); k++)
            print_result("%s%s (%s)", k ? ", " : "  ", item->pictures[k].file,
                         item->pictures[k].label);
        if (item->suggested)
            print_result(" looks like %s", item->suggested);
        print_result("%s\n", item->picture_count > MOST_PRINTED ? ", ..." : "");
        printed++;
    }
}

static exit_status run(invocation *call, cnn_error *error)
{
    const options *chosen = call->options;
    cnn_load_options load;
    if (!chosen->dataset)
        return USAGE(error, "say what to audit, as in --dataset ~/pets");
    if (!model_flags_options(call, &(model_flags){0}, &load, error))
        return STATUS_USAGE;
    cnn_audit_options job = {sizeof job,   chosen->data_dir,  chosen->tables,
                             chosen->from, chosen->out,       DEFAULT_OUT,
                             &load,        terminal_progress, terminal_notice};
    cnn_audit_report *report;
    catch_interrupts();
    if (cnn_audit(chosen->dataset, &job, &report, error) != CNN_OK)
        return STATUS_FAILED;
    for (size_t i = 0; call->json && i < report->finding_count; i++)
        print_json(&report->findings[i]);
    if (!call->json) {
        print_kind(report, "conflict", "pictures under several labels");
        print_kind(report, "leak", "pictures in both the training and the test split");
        print_kind(report, "duplicate", "other pictures with copies");
        if (report->checked_labels)
            print_kind(report, "label", "doubtful labels");
    }
    print_note("wrote %s, which shows them", chosen->out ? chosen->out : DEFAULT_OUT);
    cnn_audit_report_free(report);
    return STATUS_OK;
}

const command audit_command = {
    .name = "audit",
    .summary = "find duplicates, leaks and wrong labels in a data set",
    .synopsis = "--dataset NAME|PATH [--from MODEL] [--out audit.html]",
    .description =
        "Finds pictures that are there twice, even at another size or quality: under two labels, "
        "in both the training and the test split, or anywhere else. It also finds labels that are "
        "likely wrong, with a model that is fitted to the other pictures.\n"
        "The page shows the pictures side by side. No file of the data set is changed, and the "
        "exit status is 0 whatever is found.",
    .examples = "cnn audit --dataset ~/pets\n"
                "cnn audit --dataset ~/pets --from none --json",
    .flags = FLAGS,
    .flag_count = COUNT_OF(FLAGS),
    .options_size = sizeof(options),
    .computes = true,
    .run = run,
};
