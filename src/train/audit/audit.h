/* Finds copies and wrong labels in a loaded data set, and shows them on a page. The pictures are
 * numbered through: those of the training split, and then those of the test split. */
#ifndef TRAIN_AUDIT_AUDIT_H
#define TRAIN_AUDIT_AUDIT_H

#include "graph/graph.h"
#include "train/env.h"

/* Every page has this near its start. */
#define AUDIT_MARK ": audit of the data set</title>"

typedef enum finding_kind {
    FINDING_CONFLICT,
    FINDING_LEAK,
    FINDING_DUPLICATE,
    FINDING_LABEL,
    FINDING_KIND_COUNT
} finding_kind;

typedef struct finding {
    finding_kind kind;
    const uint32_t *pictures;
    uint32_t count;
    int suggested; /* a class, for FINDING_LABEL */
    double score;
} finding;

/* Start from {0}; free `items` and `memory`. */
typedef struct findings {
    finding *items;
    size_t count, room;
    region memory;
    bool checked_labels;
} findings;

static inline bool findings_add(findings *list, finding item, cnn_error *error)
{
    if (!memory_reserve(&list->items, &list->room, list->count + 1, sizeof item, error))
        return false;
    list->items[list->count++] = item;
    return true;
}

typedef struct audited {
    dataset_split split;
    uint32_t index;
    int label;
    bool is_test; /* a split by the seed does not count */
} audited;

static inline uint32_t audited_count(const dataset *data)
{
    return data->counts[SPLIT_TRAIN] + data->counts[SPLIT_TEST];
}

static inline audited audited_at(const dataset *data, uint32_t number)
{
    bool later = number >= data->counts[SPLIT_TRAIN];
    dataset_split split = later ? SPLIT_TEST : SPLIT_TRAIN;
    uint32_t index = later ? number - data->counts[SPLIT_TRAIN] : number;
    return (audited){split, index, dataset_label(data, split, index), later && !data->was_split};
}

/* Finds the pictures that are the same but for their size or compression, in n log n time. */
bool audit_copies(const train_env *env, findings *found, cnn_error *error);

/* Cuts `body` down to its features, and sets its preprocessing to what the data is to be loaded by.
 */
bool audit_prepare_body(graph *body, const dataset *data, cnn_error *error);
/* The classifier of that body, whose preprocessing the data is loaded by. */
graph *audit_judge(const graph *body, const train_env *env, cnn_error *error);
/* Finds the pictures that a last layer, fitted to the others, takes for another class. */
bool audit_labels(const graph *judge, const train_env *env, findings *found, cnn_error *error);

/* The findings are sorted by kind. */
bool audit_write_page(const char *path, const dataset *data, const findings *found,
                      cnn_error *error);

#endif
