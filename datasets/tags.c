/* Several labels a picture. The readers take each different list of tags for a class, so that the
 * split and the cache need know nothing of tags; here those lists are taken apart. */
#include "datasets/store.h"

#include "base/size.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define PUNCTUATION ",;|"
/* Around a list that Python or JSON wrote, and around its items. */
#define WRAPPING "[]'\" "

/* Cuts the next tag off `*rest`, in place. NULL at the end. */
static char *next_tag(char **rest, const char *separators, bool unwraps)
{
    for (char *tag; (tag = strsep(rest, separators));) {
        tag += unwraps ? strspn(tag, WRAPPING) : 0;
        for (size_t end = strlen(tag); unwraps && end && strchr(WRAPPING, tag[end - 1]);)
            tag[--end] = 0;
        if (*tag)
            return tag;
    }
    return NULL;
}

static bool any_label_has(const dataset *data, const char *characters)
{
    for (int label = 0; label < data->label_count; label++)
        if (strpbrk(data->labels[label], characters))
            return true;
    return false;
}

static const char *choose_separators(const dataset *data)
{
    if (data->store->tags_are_columns)
        return TAG_JOINT;
    if (any_label_has(data, PUNCTUATION))
        return TAG_JOINT PUNCTUATION;
    if (any_label_has(data, TAG_JOINT "[") || !any_label_has(data, " "))
        return TAG_JOINT;
    observer_notice(data->store->options.watcher, NOTICE_INFO,
                    "taking spaces to separate the tags; to keep the spaces in a tag's name, "
                    "separate them with ; or |");
    return " ";
}

typedef struct tag_list {
    const char *separators;
    const char **names; /* room for MAX_TAGS */
    int count;
    name_map indices; /* by the name in lower case, unless the tags are columns */
    uint8_t *marks;   /* NULL until the names are known */
} tag_list;

static char *key_of(dataset_store *store, const char *name, cnn_error *error)
{
    char *key = region_text(&store->memory, name, strlen(name), error);
    for (char *at = key; key && !store->tags_are_columns && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

/* Adds the tags that are new, or else sets their marks. */
static bool visit_tags(dataset *data, tag_list *list, cnn_error *error)
{
    dataset_store *store = data->store;
    for (int label = 0; label < data->label_count; label++) {
        const char *whole = data->labels[label];
        char *rest = region_text(&store->memory, whole, strlen(whole), error);
        if (!rest)
            return false;
        for (char *name; (name = next_tag(&rest, list->separators, !store->tags_are_columns));) {
            const char *key = key_of(store, name, error);
            if (!key)
                return false;
            int index = name_map_find(&list->indices, key, strlen(key));
            if (list->marks)
                list->marks[(size_t)label * (size_t)list->count + (size_t)index] = 1;
            if (index >= 0)
                continue;
            if (list->count == MAX_TAGS)
                return FAIL(error, CNN_ERROR_UNSUPPORTED, "there are more than %d tags", MAX_TAGS);
            list->names[list->count] = name;
            if (!name_map_put(&list->indices, key, list->count++, error))
                return false;
        }
    }
    return true;
}

static bool list_tags(dataset *data, tag_list *list, cnn_error *error)
{
    region *memory = &data->store->memory;
    list->names = (const char **)region_new(memory, MAX_TAGS, sizeof *list->names, error);
    if (!list->names || !visit_tags(data, list, error))
        return false;
    qsort((void *)list->names, (size_t)list->count, sizeof *list->names, text_compare);
    for (int i = 0; i < list->count; i++) {
        const char *key = key_of(data->store, list->names[i], error);
        if (!key || !name_map_put(&list->indices, key, i, error))
            return false;
    }
    list->marks = region_new(memory, (size_t)data->label_count, (size_t)list->count + 1, error);
    return list->marks && visit_tags(data, list, error);
}

/* A class such as "rust miner", where "rust" and "miner" are classes too. */
static bool warn_of_lists(const dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    name_map known = {0};
    bool ok = true;
    for (int label = 0; ok && label < data->label_count; label++)
        ok = name_map_put(&known, data->labels[label], label, error);
    const char *example = NULL;
    for (int label = 0; ok && !example && label < data->label_count; label++) {
        const char *whole = data->labels[label];
        char *rest = region_text(&store->memory, whole, strlen(whole), error);
        int parts = 0, classes = 0;
        ok = rest != NULL;
        for (char *tag;
             (tag = next_tag(&rest, strpbrk(whole, PUNCTUATION) ? PUNCTUATION : " ", true));
             parts++)
            classes += *whole == '[' || name_map_find(&known, tag, strlen(tag)) >= 0;
        example = parts > 1 && classes == parts ? whole : NULL;
    }
    name_map_free(&known);
    if (example)
        observer_notice(store->options.watcher, NOTICE_WARNING,
                        "'%s' is taken as one class; if it is a list of tags, add --multi-label",
                        example);
    return ok;
}

bool tags_read(dataset *data, const char *name, cnn_error *error)
{
    const dataset_store *store = data->store;
    if (!store->options.tables.multi_label)
        return !store->tables[SPLIT_TRAIN] || warn_of_lists(data, error);
    if (!store->tables[SPLIT_TRAIN])
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "several labels a picture (--multi-label) need a table, with a column of 0 and "
                    "1 for each tag or a list of tags in one cell, and %s has none",
                    name);
    tag_list list = {choose_separators(data)};
    bool ok = list_tags(data, &list, error);
    name_map_free(&list.indices);
    data->tags = list.names;
    data->tag_count = list.count;
    data->tag_marks = list.marks;
    /* A lone column of 0 and 1 is one tag, and not a list of the tags "0" and "1". */
    if (ok && list.count == 2 && data->label_count == 2 && !store->tags_are_columns &&
        strcmp(list.names[0], "0") == 0 && strcmp(list.names[1], "1") == 0)
        list.count = 1;
    return ok && (list.count > 1 || store->options.for_evaluation ||
                  FAIL(error, CNN_ERROR_INVALID,
                       "%s has %d tag%s, and --multi-label needs two or more; name their columns "
                       "with --label-column",
                       name, list.count, list.count == 1 ? "" : "s"));
}

bool tags_match(dataset *data, const char *const *names, int count, cnn_error *error)
{
    region *memory = &data->store->memory;
    size_t labels = (size_t)data->label_count;
    uint8_t *marks = region_new(memory, labels, (size_t)count, error);
    const char **tags = (const char **)region_new(memory, (size_t)count, sizeof *tags, error);
    if (!marks || !tags)
        return false;
    for (int i = 0; i < count; i++)
        if (!(tags[i] = region_text(memory, names[i], strlen(names[i]), error)))
            return false;
    for (int tag = 0; tag < data->tag_count; tag++) {
        int theirs = -1;
        for (int i = 0; i < count; i++)
            if (!(theirs < 0 ? strcasecmp : strcmp)(names[i], data->tags[tag]))
                theirs = i;
        if (theirs < 0)
            return FAIL(error, CNN_ERROR_INVALID,
                        "the data set has a tag '%s' that the model does not know",
                        data->tags[tag]);
        for (size_t label = 0; label < labels; label++)
            marks[label * (size_t)count + (size_t)theirs] |= dataset_tags_of(data, (int)label)[tag];
    }
    data->tags = tags;
    data->tag_count = count;
    data->tag_marks = marks;
    return true;
}
