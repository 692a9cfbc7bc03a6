/* libcnn: looks for faults in a data set, as `cnn audit` does. The conventions are those of cnn.h.
 * The inference-only library lacks this part. */
#ifndef CNN_AUDIT_H
#define CNN_AUDIT_H

#include <cnn/cnn.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A picture of the data set. */
typedef struct cnn_audited {
    const char *file; /* its path below the set's folder, or else as in "train #12", from 0 */
    const char *label;
    int is_test; /* it is in the set's own test split */
} cnn_audited;

typedef struct cnn_finding {
    /* "conflict": one picture under several labels; "leak": one picture in both parts;
     * "duplicate": any other copies; "label": a label that is likely wrong. */
    const char *kind;
    const cnn_audited *pictures;
    size_t picture_count;
    const char *suggested; /* for "label"; otherwise NULL */
    /* From 0 to 1: how alike the copies are, or the probability that the label is another. */
    double score;
} cnn_finding;

typedef struct cnn_audit_report {
    const cnn_finding *findings; /* kind by kind, in the order above, and the likeliest first */
    size_t finding_count, picture_count;
    int checked_labels;
} cnn_audit_report;

typedef struct cnn_audit_options {
    size_t size;
    const char *data_dir;
    cnn_tables tables;
    /* The model whose features judge the labels, as for training; "none" judges no labels. By
     * default it is "resnet18", with a warning if that cannot be had. */
    const char *from;
    const char *out; /* the page to write, or NULL */
    /* Stands in for `out`, but replaces only an earlier audit, since the user did not name it. */
    const char *default_out;
    const cnn_load_options *load; /* only `threads` and the choice of kernels count */
    cnn_progress_callback progress;
    cnn_notice_callback notice;
    void *user;
} cnn_audit_options;

/* `data` is named as for training, and none of its files changes. On failure `*report` is NULL. */
CNN_API cnn_status cnn_audit(const char *data, const cnn_audit_options *options,
                             cnn_audit_report **report, cnn_error *error);

/* Harmless on NULL. */
CNN_API void cnn_audit_report_free(cnn_audit_report *report);

#ifdef __cplusplus
}
#endif

#endif
