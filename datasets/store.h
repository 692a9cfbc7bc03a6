/* What lies behind a data set, and how the readers fill it in. */
#ifndef DATASETS_STORE_H
#define DATASETS_STORE_H

#include "base/file.h"
#include "base/name_map.h"
#include "datasets/dataset.h"
#include "image/walk.h"

enum {
    MAX_CLASSES = 1 << 16,
    MAX_TAGS = 4096,
    MAX_SAMPLES = 100 * 1000 * 1000,
    MOST_NAMED = 6, /* files or folders in one list of a message */
};

/* Stands between the tags that a reader joins into one label. */
#define TAG_JOINT "\x1f"

/* The split of a sample that is left out. */
#define SPLIT_NONE SPLIT_COUNT

typedef struct sample {
    picture_file file;     /* its name is NULL if the sample is not a file */
    const uint8_t *pixels; /* as stored, or NULL for a file; prepared once the set is loaded */
    int label;
    dataset_split split;
} sample;

/* A sample's place in an order. */
typedef struct ranking {
    uint64_t key;
    uint32_t index;
} ranking;

typedef struct dataset_store {
    region memory;
    dataset_options options;
    const char *folder; /* that file names are relative to */
    picture_list found; /* owns the names of files that were found by a scan */
    bool scanned;
    /* For the user: what labels the training split and the test split, such as "the files' names".
     */
    const char *sources[SPLIT_TEST + 1];
    const char *tables[SPLIT_TEST + 1]; /* the paths of those that label them, or NULL */
    const char *label_heading;          /* of the training table's column of labels, or NULL */

    sample *samples;
    size_t sample_count, sample_capacity;
    const char **labels;
    size_t label_capacity;
    name_map label_indices, spellings; /* only while the set is being read */
    bool told_of_spellings;
    bool tags_are_columns; /* and not lists that somebody typed */

    uint32_t *members[SPLIT_COUNT]; /* indices of samples, in rising order; one array */
    ranking *order;                 /* scratch, one for each sample */
    uint32_t *class_counts;         /* scratch, one for each class */

    preprocessing steps;
    bytes *mappings; /* of the cache's files */
    size_t mapping_count, mapping_capacity;
    uint8_t *copied; /* the prepared pixels, unless they are left in those files */
} dataset_store;

/* For readers: */

/* The number of the class, which is added if it is new; -1 on failure. */
int store_label(dataset *data, const char *name, cnn_error *error);
/* The same for a name that was typed: "Cat" is "cat" and "7.0" is "7", with a warning where a set
 * has both. Single letters keep their case, which may be what is learnt. */
int store_label_as_typed(dataset *data, const char *name, cnn_error *error);
/* The number of a class that there is already, perhaps in another case; or -1. */
int store_known_label(const dataset *data, const char *name);
/* Adds `count` classes; `names` may be NULL for "0", "1", ... */
bool store_labels(dataset *data, const char *const *names, int count, cnn_error *error);
/* Renumbers the classes in the order of their names, or of their values if all are numbers. */
bool store_sort_labels(dataset *data, cnn_error *error);
bool store_add(dataset *data, sample item, cnn_error *error);
/* Fills `found` with what is below `folder`, unless that has been done. */
bool store_scan(dataset *data, int deepest, cnn_error *error);
/* Forgets all classes and samples, so that another reader can try. */
void store_clear(dataset *data);

/* For the rest: */

/* For a loop over all samples: now and then it reports progress, which the user may cancel. */
bool store_pace(const dataset *data, const char *task, size_t index, cnn_error *error);
/* The file's path as it can be opened. False if it is too long. */
bool sample_path(const dataset *data, const sample *item, char *path, size_t size);

static inline const sample *store_member(const dataset *data, dataset_split split, uint32_t index)
{
    return &data->store->samples[data->store->members[split][index]];
}

static inline image stored_picture(const dataset *data, const sample *item)
{
    return (image){data->height, data->width, data->channels, (uint8_t *)item->pixels};
}

/* splits.c: brings `members` and the counts up to date with the samples. */
void splits_index(dataset *data);
/* Indexes a set that has just been read, and splits it if it has no test split. */
bool splits_begin(dataset *data, cnn_error *error);
/* Sorts by key, then by index. */
void rankings_sort(ranking *order, size_t count);
/* The first of the sorted rankings whose key is at least `key`, or their end. */
const ranking *rankings_find(const ranking *order, size_t count, uint64_t key);

/* origin.c: tells the observer where the labels and pictures are, and what was passed over. */
bool origin_tell(const dataset *data, cnn_error *error);

/* tags.c: lists the tags of a set that has them, and warns of one that only seems to. */
bool tags_read(dataset *data, const char *name, cnn_error *error);
bool tags_match(dataset *data, const char *const *names, int count, cnn_error *error);

/* survey.c: sets the size of a set of files, and the style and identity of any set. */
bool survey(dataset *data, cnn_error *error);

#endif
