/* Reads a folder of pictures: finds its splits, and what labels the pictures in each. */
#include "datasets/readers/readers.h"

#include "base/size.h"
#include "datasets/readers/choose.h"
#include "datasets/readers/layout.h"

#include <stdlib.h>

/* The folders in one place, by what their names say; of several with one role, the first of those
 * that are named most exactly. */
typedef struct roles {
    subtree place, trees[ROLE_COUNT];
    size_t counts[ROLE_COUNT], exactness[ROLE_COUNT], total;
} roles;

static roles find_roles(subtree tree)
{
    roles found = {.place = tree};
    subtree folder;
    char name[NAME_SIZE];
    for (size_t position = 0; subtree_next(tree, &position, &folder, name); found.total++) {
        name_role role = role_of_name(name);
        size_t exactness = role_exactness(name);
        if (!found.counts[role]++ || exactness > found.exactness[role]) {
            found.trees[role] = folder;
            found.exactness[role] = exactness;
        }
    }
    return found;
}

/* Looks through the lone folders that archives wrap their contents in. */
static roles find_roles_within(subtree tree)
{
    for (;;) {
        roles found = find_roles(tree);
        subtree lone;
        char name[NAME_SIZE];
        size_t position = 0;
        if (found.total != 1 || found.counts[ROLE_TRAIN] ||
            !subtree_next(tree, &position, &lone, name) || 2 * lone.count <= tree.count)
            return found;
        tree = lone;
    }
}

static void warn_of_unused_folders(const dataset *data, const roles *splits)
{
    subtree folder;
    char name[NAME_SIZE];
    for (size_t position = 0; subtree_next(splits->place, &position, &folder, name);) {
        name_role role = role_of_name(name);
        subtree used = splits->trees[role == ROLE_NONE ? ROLE_TRAIN : role];
        if (used.files && folder.files != used.files)
            observer_notice(data->store->options.watcher, NOTICE_WARNING,
                            "%.*s is not used: %.*s is taken as the %s folder", (int)folder.prefix,
                            folder.files->name, (int)used.prefix, used.files->name,
                            role == ROLE_TEST         ? "test"
                            : role == ROLE_VALIDATION ? "validation"
                                                      : "training");
    }
}

static const char *source_of(const layout *found)
{
    return found->kind == LABELLED_BY_FOLDER ? "the folders' names" : "the files' names";
}

/* Warns of the pictures that are left out, unless that is all of them. */
static bool add_split(dataset *data, const layout *found, dataset_split split, cnn_error *error)
{
    const picture_file *example = NULL;
    size_t left_out = 0;
    char name[NAME_SIZE], previous[NAME_SIZE] = "";
    int label = -1;
    FOR_EACH (const picture_file, file, found->tree.files, found->tree.count) {
        bool named = layout_class(found, file, name);
        if (named && strcmp(name, previous) != 0) {
            memcpy(previous, name, strlen(name) + 1);
            label = split == SPLIT_TEST                 ? store_known_label(data, name)
                    : found->kind == LABELLED_BY_FOLDER ? store_label(data, name, error)
                                                        : store_label_as_typed(data, name, error);
            if (label < 0 && split != SPLIT_TEST)
                return false;
        }
        if (!named || label < 0)
            example = left_out++ ? example : file;
        else if (!store_add(data, (sample){*file, NULL, label, split}, error))
            return false;
    }
    if (left_out < found->tree.count)
        data->store->sources[split] = source_of(found);
    if (example && left_out < found->tree.count)
        observer_notice(data->store->options.watcher, NOTICE_WARNING,
                        "left out %zu image%s %s, such as %s", left_out, left_out == 1 ? "" : "s",
                        split == SPLIT_TEST ? "of no class that training has" : "without a class",
                        example->name);
    return true;
}

static bool has_class_folders(const layout *found)
{
    return found->kind == LABELLED_BY_FOLDER && found->classes >= 2;
}

/* Whether a folder without a role has two or more folders in it. */
static bool siblings_have_folders(const roles *splits)
{
    subtree folder;
    char name[NAME_SIZE];
    for (size_t position = 0; subtree_next(splits->place, &position, &folder, name);)
        if (role_of_name(name) == ROLE_NONE && find_roles(folder).total >= 2)
            return true;
    return false;
}

/* Whether the folder that is named for training, and laid out as `inside`, is a split and not a
 * class. */
static bool is_training_split(const roles *splits, const layout *inside)
{
    bool has_test = splits->counts[ROLE_VALIDATION] || splits->counts[ROLE_TEST];
    bool only_splits = !splits->counts[ROLE_NONE], exact = splits->exactness[ROLE_TRAIN] > 0;
    if (has_test)
        return inside->classes >= 2 || only_splits;
    /* "freight_train" and "passenger_train" are classes. */
    if (only_splits)
        return exact || splits->total == 1 || has_class_folders(inside);
    /* So is "train" beside "bus" and "car", unless it alone holds classes. */
    return exact && has_class_folders(inside) && !siblings_have_folders(splits);
}

/* Lays out the training split, and empties `splits` if the folder is not divided into splits. */
static bool find_training_layout(subtree whole, roles *splits, layout *found, cnn_error *error)
{
    if (splits->counts[ROLE_TRAIN]) {
        if (!layout_find(splits->trees[ROLE_TRAIN], found, error))
            return false;
        if (is_training_split(splits, found))
            return true;
    }
    *splits = (roles){0};
    return layout_find(whole, found, error);
}

static bool is_below(const sample *item, subtree tree)
{
    return item->file.name && tree.count &&
           strncmp(item->file.name, tree.files->name, tree.prefix) == 0;
}

static bool has_samples_in(const dataset_store *store, subtree tree)
{
    for (size_t i = 0; i < store->sample_count; i++)
        if (is_below(&store->samples[i], tree))
            return true;
    return false;
}

/* Beside a table, only folders count as labels: a name such as 3_17.jpg may mean anything. */
static bool add_test_folder(dataset *data, subtree tree, cnn_error *error)
{
    const dataset_store *store = data->store;
    layout found;
    if (!tree.count || store->sources[SPLIT_TEST] || data->kind != DATASET_FILES ||
        has_samples_in(store, tree))
        return true;
    return layout_find(tree, &found, error) &&
           ((store->tables[SPLIT_TRAIN] && found.kind != LABELLED_BY_FOLDER) ||
            add_split(data, &found, SPLIT_TEST, error));
}

/* Takes the first of the validation and test splits that has labels. It is labelled as the training
 * split is, if it can be. */
static bool add_test_split(dataset *data, const roles *splits, const table_list *tables,
                           cnn_error *error)
{
    const dataset_store *store = data->store;
    size_t trained = store->sample_count;
    bool by_table = store->tables[SPLIT_TRAIN] != NULL;
    for (name_role role = ROLE_VALIDATION; role <= ROLE_TEST; role++) {
        subtree tree = splits->trees[role];
        bool taken = store->sample_count > trained;
        csv_source *source = NULL;
        if (!taken && !by_table && !add_test_folder(data, tree, error))
            return false;
        if (store->sample_count == trained &&
            (!choose_test_table(data, tables, role, &source, error) ||
             (source && !csv_read(data, source, SPLIT_TEST, error)) ||
             (by_table && !add_test_folder(data, tree, error))))
            return false;
        if (tree.count && !by_table && (taken || store->sample_count == trained))
            observer_notice(store->options.watcher, NOTICE_INFO, "%.*s is not used: %s",
                            (int)tree.prefix, tree.files->name,
                            taken ? "the validation folder is the test split"
                                  : "its images are not labelled with the classes of training");
    }
    return true;
}

/* Whether the table that was read and the layout sort the pictures into the same classes, whatever
 * they call them. */
static bool compare_with_layout(const dataset *data, const layout *found, bool *agree,
                                cnn_error *error)
{
    const dataset_store *store = data->store;
    region memory = {0};
    name_map labels = {0};
    bool *seen = region_new(&memory, (size_t)data->label_count, sizeof *seen, error), ok = seen;
    *agree = true;
    for (size_t i = 0; ok && *agree && i < store->sample_count; i++) {
        const sample *item = &store->samples[i];
        char name[NAME_SIZE];
        if (!is_below(item, found->tree) || !layout_class(found, &item->file, name))
            continue;
        int label = name_map_find(&labels, name, strlen(name));
        *agree = label < 0 ? !seen[item->label] : label == item->label;
        seen[item->label] = true;
        if (label < 0) {
            const char *copy = region_text(&memory, name, strlen(name), error);
            ok = copy && name_map_put(&labels, copy, item->label, error);
        }
    }
    name_map_free(&labels);
    region_free(&memory);
    return ok;
}

static bool refuse_both(const dataset *data, const layout *found, const char *table,
                        cnn_error *error)
{
    char first[NAME_SIZE], second[NAME_SIZE];
    size_t position = 0;
    subtree folder;
    subtree_next(found->tree, &position, &folder, first);
    subtree_next(found->tree, &position, &folder, second);
    return FAIL(error, CNN_ERROR_ARGUMENT,
                "%s can be read in two ways: by the table %s, or with the folders %s/, %s/%s as "
                "classes\nfor the first, give the table to --dataset or name its --label-column; "
                "for the second, add --label-column none",
                data->store->folder, table, first, second, found->classes > 2 ? " and others" : "");
}

/* Reads the table unless the pictures are better labelled without it. A table that is clearly one
 * of labels beats the files' names, and must not contradict the class folders. */
static bool weigh_table(dataset *data, const layout *found, const table_list *tables,
                        cnn_error *error)
{
    bool by_folder = found->kind == LABELLED_BY_FOLDER, agree = false;
    csv_source *source;
    bool read = choose_training_table(data, tables, !by_folder, &source, error) &&
                (!source || csv_read(data, source, SPLIT_TRAIN, error));
    if (!source || (!read && is_fatal(error)))
        return read;
    bool clear = source->is_sure || speaks_of_labels(source);
    bool in_doubt = !read && error->status == CNN_ERROR_ARGUMENT;
    if (read && !compare_with_layout(data, found, &agree, error))
        return false;
    if (clear && !by_folder && (in_doubt || (read && (!agree || speaks_of_labels(source)))))
        return read;
    if (read ? clear && !agree : in_doubt && source->is_sure)
        return refuse_both(data, found, source->path, error);
    /* An inventory of the class folders, or a list of the classes, is only named as not used. */
    if (read || in_doubt ? !agree && (clear || !source->has_paths)
                         : source->is_sure || (clear && !by_folder))
        observer_notice(data->store->options.watcher, NOTICE_WARNING,
                        "taking the classes from %s, not from %s%s", source_of(found),
                        read ? source->path : error->message,
                        read ? ", which gives others; to use it, give it to --dataset" : "");
    store_clear(data);
    return true;
}

static bool read_by_layout(dataset *data, const roles *splits, const layout *found,
                           cnn_error *error)
{
    const dataset_store *store = data->store;
    if (found->kind == LABELLED_NOT) {
        if (store->found.count)
            error_set(error, CNN_ERROR_INVALID,
                      "%s has only one class, or none: no folder or name tells the classes of "
                      "images such as %s",
                      store->folder, found->tree.files->name);
        else
            error_set(error, CNN_ERROR_INVALID, "there are no images in %s", store->folder);
        for (size_t i = 0; i < MIN(store->found.other_count, MOST_NAMED); i++)
            error_append(error, "%s %s", i ? "," : "; passed over:", store->found.others[i]);
        error_append(error, ACCEPTED_LAYOUTS);
        return false;
    }
    data->kind = DATASET_FILES;
    data->height = data->width = 0;
    warn_of_unused_folders(data, splits);
    return add_split(data, found, SPLIT_TRAIN, error);
}

bool folder_read(dataset *data, cnn_error *error)
{
    dataset_store *store = data->store;
    if (!store_scan(data, 0, error))
        return false;
    subtree whole = {store->found.files, store->found.count, 0};
    const roles named = find_roles_within(whole);
    roles splits = named;
    layout found;
    table_list tables;
    if (!find_training_layout(whole, &splits, &found, error) ||
        !choose_list_tables(data, named.place, &tables, error))
        return false;
    const char **label_column = &store->options.tables.label_column;
    if (*label_column && strcmp(*label_column, "none") == 0) {
        *label_column = NULL;
        tables.count = 0;
    }
    /* Beside a table, train/ and test/ are no classes, whatever else lies next to them. */
    bool splits_as_classes = !splits.total && named.counts[ROLE_TRAIN] &&
                             (named.counts[ROLE_VALIDATION] || named.counts[ROLE_TEST]);
    if (found.classes >= 2 && !splits_as_classes && !asks_for_table(&store->options.tables)) {
        if (!weigh_table(data, &found, &tables, error))
            return false;
    } else {
        csv_source *source;
        if (store->options.tables.images)
            splits = (roles){0}; /* the list of pictures is about to be replaced */
        if ((tables.count && !csv_choose_folder(data, error)) ||
            !choose_training_table(data, &tables, true, &source, error) ||
            (source && !csv_read(data, source, SPLIT_TRAIN, error)))
            return false;
        if (!source && store->options.tables.images)
            return true; /* the caller says that there is no table */
    }
    if ((!store->tables[SPLIT_TRAIN] && !read_by_layout(data, &splits, &found, error)) ||
        !add_test_split(data, &splits, &tables, error))
        return false;
    return store->tables[SPLIT_TRAIN] || store->tables[SPLIT_TEST] ? csv_finish(data, error)
                                                                   : store_sort_labels(data, error);
}
