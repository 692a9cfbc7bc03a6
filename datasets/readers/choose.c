/* Ranks a folder's tables by their names and places, and tries them in that order. */
#include "datasets/readers/choose.h"

#include "base/path.h"
#include "base/size.h"

#include <stdlib.h>
#include <strings.h>

enum {
    MOST_TRIED = 16 /* some sets have a table for each picture */
};

static bool has_label_word(const char *name)
{
    return strcasestr(name, "label") || strcasestr(name, "class");
}

bool speaks_of_labels(const csv_source *source)
{
    const char *name = path_name(source->path);
    return role_of_name(name) != ROLE_NONE || has_label_word(name);
}

/* Tables that are nearer the top come first, and then train.csv, train_more.csv, labels.csv and
 * more_labels.csv. */
static int likelihood(const csv_source *source)
{
    const char *name = path_name(source->path);
    char stem[NAME_SIZE];
    snprintf(stem, sizeof stem, "%.*s", (int)(path_extension(name) - name), name);
    int depth = 0;
    for (const char *slash = source->place; (slash = strchr(slash, '/')); slash++)
        depth++;
    bool exact = role_exactness(stem) || strcasecmp(stem, "labels") == 0;
    return -8 * depth + 4 * (source->role != ROLE_NONE) + 2 * exact + has_label_word(name);
}

static int compare_sources(const void *a, const void *b)
{
    const csv_source *first = a, *second = b;
    int order = likelihood(second) - likelihood(first);
    return order ? order : strcmp(first->path, second->path);
}

bool choose_list_tables(dataset *data, subtree contents, table_list *tables, cnn_error *error)
{
    dataset_store *store = data->store;
    const picture_list *found = &store->found;
    *tables =
        (table_list){region_new(&store->memory, found->other_count, sizeof(csv_source), error)};
    if (!tables->sources)
        return false;
    for (size_t i = 0; i < found->other_count; i++) {
        const char *below = found->others[i], *name = path_name(below);
        const char *extension = path_extension(name);
        if ((strcasecmp(extension, ".csv") != 0 && strcasecmp(extension, ".tsv") != 0) ||
            strcasestr(name, "submission"))
            continue;
        csv_source *source = &tables->sources[tables->count++];
        source->path = path_join(&store->memory, store->folder, below, error);
        source->place = region_text(&store->memory, below, (size_t)(name - below), error);
        if (!source->path || !source->place)
            return false;
        /* The name of a wrapping folder says nothing of the splits inside it. */
        size_t wrapped = MIN(contents.prefix, strlen(source->place));
        if (wrapped && strncmp(below, contents.files->name, wrapped) != 0)
            wrapped = 0;
        source->role = role_of_name(name);
        if (source->role == ROLE_NONE)
            source->role = role_of_name(source->place + wrapped);
    }
    qsort(tables->sources, tables->count, sizeof(csv_source), compare_sources);
    return true;
}

bool choose_training_table(dataset *data, const table_list *tables, bool strict,
                           csv_source **chosen, cnn_error *error)
{
    /* A lone test.csv at the top is all that there is, and is split like any other. */
    bool lone = strict && tables->count == 1 && !*tables->sources->place;
    bool readable = false;
    size_t tried = 0;
    *chosen = NULL;
    for (size_t i = 0; i < tables->count && tried < MOST_TRIED; i++) {
        csv_source *source = &tables->sources[i];
        if (source->role > ROLE_TRAIN && !lone)
            continue;
        if (readable && (!strict || likelihood(source) < likelihood(*chosen)))
            break;
        cnn_error failure;
        bool fits = tables->count == 1 || csv_try(data, source, SPLIT_TRAIN, &failure);
        if (fits && readable)
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "both %s and %s could hold the labels; give one of them to --dataset",
                        (*chosen)->path, source->path);
        /* One that needs a flag is not passed over for a less likely one. */
        bool final =
            !fits && (is_fatal(&failure) || (!readable && failure.status == CNN_ERROR_ARGUMENT &&
                                             !asks_for_table(&data->store->options.tables)));
        if (!tried++ || fits || final) {
            *chosen = source;
            readable = fits;
            if (!fits)
                *error = failure;
        }
        if (final)
            return false;
    }
    return readable || !*chosen;
}

bool choose_test_table(dataset *data, const table_list *tables, name_role role, csv_source **chosen,
                       cnn_error *error)
{
    size_t tried = 0;
    *chosen = NULL;
    for (size_t i = 0; i < tables->count && tried < MOST_TRIED && !*chosen; i++) {
        csv_source *source = &tables->sources[i];
        if (source->role != role || source->path == data->store->tables[SPLIT_TRAIN])
            continue;
        if (csv_try(data, source, SPLIT_TEST, error))
            *chosen = source;
        else if (is_fatal(error))
            return false;
        else if (!tried++ && source->is_sure)
            observer_notice(data->store->options.watcher, NOTICE_WARNING,
                            "the test split is not taken from %s", error->message);
    }
    return true;
}
