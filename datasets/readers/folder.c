/* Reads a folder of pictures: finds its parts, and what labels the pictures in each. */
#include "datasets/readers/readers.h"

#include "base/path.h"
#include "datasets/readers/layout.h"

#include <dirent.h>
#include <strings.h>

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

static void warn_of_unused_folders(const dataset *data, const roles *parts)
{
    subtree folder;
    char name[NAME_SIZE];
    for (size_t position = 0; subtree_next(parts->place, &position, &folder, name);) {
        name_role role = role_of_name(name);
        subtree used = parts->trees[role == ROLE_NONE ? ROLE_TRAIN : role];
        if (used.files && folder.files != used.files)
            observer_notice(data->store->options.watcher, NOTICE_WARNING,
                            "%.*s is not used: %.*s is taken as the %s folder", (int)folder.prefix,
                            folder.files->name, (int)used.prefix, used.files->name,
                            role == ROLE_TEST         ? "test"
                            : role == ROLE_VALIDATION ? "validation"
                                                      : "training");
    }
}

/* A test picture's class must be known from training; -1 if it is not. */
static int known_label(const dataset *data, const char *name)
{
    int label = name_map_find(&data->store->label_indices, name, strlen(name));
    for (int i = 0; label < 0 && name[1] && i < data->label_count; i++)
        if (strcasecmp(data->labels[i], name) == 0)
            label = i;
    return label;
}

/* Warns of the pictures that are left out, unless that is all of them. */
static bool add_part(dataset *data, const layout *found, dataset_part part, cnn_error *error)
{
    const picture_file *example = NULL;
    size_t left_out = 0;
    char name[NAME_SIZE], previous[NAME_SIZE] = "";
    int label = -1;
    for (const picture_file *file = found->tree.files; file < found->tree.files + found->tree.count;
         file++) {
        bool named = layout_class(found, file, name);
        if (named && strcmp(name, previous) != 0) {
            memcpy(previous, name, strlen(name) + 1);
            label = part == PART_TEST                   ? known_label(data, name)
                    : found->kind == LABELLED_BY_FOLDER ? store_label(data, name, error)
                                                        : store_label_any_case(data, name, error);
            if (label < 0 && part != PART_TEST)
                return false;
        }
        if (!named || label < 0)
            example = left_out++ ? example : file;
        else if (!store_add(data, (sample){*file, NULL, label, part}, error))
            return false;
    }
    if (example && left_out < found->tree.count)
        observer_notice(data->store->options.watcher, NOTICE_WARNING,
                        "left out %zu image%s %s, such as %s", left_out, left_out == 1 ? "" : "s",
                        part == PART_TEST ? "of no class that training has" : "without a class",
                        example->name);
    return true;
}

/* Takes the first of the validation and test folders that has labels. */
static bool add_test_part(dataset *data, const roles *parts, cnn_error *error)
{
    size_t trained = data->store->sample_count;
    for (name_role role = ROLE_VALIDATION; role <= ROLE_TEST; role++) {
        subtree tree = parts->trees[role];
        if (!tree.count)
            continue;
        bool taken = data->store->sample_count > trained;
        layout found;
        if (!taken &&
            !(layout_find(tree, &found, error) && add_part(data, &found, PART_TEST, error)))
            return false;
        if (taken || data->store->sample_count == trained)
            observer_notice(data->store->options.watcher, NOTICE_INFO, "%.*s is not used: %s",
                            (int)tree.prefix, tree.files->name,
                            taken ? "the validation folder is the test part"
                                  : "its images are not labelled with the classes of training");
    }
    return true;
}

/* The tables directly in the folder, by role; of several with one role, the first by name. A table
 * with no role counts if its name speaks of labels, or if it is the only one and the pictures are
 * not `labelled` without it. */
static bool find_tables(dataset *data, const char *folder, bool labelled,
                        const char *tables[ROLE_COUNT], cnn_error *error)
{
    DIR *listing = opendir(folder);
    size_t total = 0;
    const char *last = NULL;
    bool ok = true;
    for (const struct dirent *entry = listing ? readdir(listing) : NULL; ok && entry;
         entry = readdir(listing)) {
        const char *name = entry->d_name, *extension = path_extension(name);
        if (is_clutter(name) ||
            (strcasecmp(extension, ".csv") != 0 && strcasecmp(extension, ".tsv") != 0))
            continue;
        name_role role = role_of_name(name);
        last = path_join(&data->store->memory, folder, name, error);
        ok = last != NULL;
        total++;
        if (ok && (role != ROLE_NONE || strcasestr(name, "label")) &&
            (!tables[role] || strcmp(last, tables[role]) < 0))
            tables[role] = last;
    }
    if (listing)
        closedir(listing);
    if (!tables[ROLE_TRAIN])
        tables[ROLE_TRAIN] = total == 1 && !labelled ? last : tables[ROLE_NONE];
    return ok;
}

/* Sets `*done` if a table labels the folder. One that cannot be read is an error, unless the
 * pictures are `labelled` without it. */
static bool try_tables(dataset *data, const char *folder, bool labelled, bool *done,
                       cnn_error *error)
{
    const char *tables[ROLE_COUNT] = {0};
    if (!find_tables(data, folder, labelled, tables, error))
        return false;
    if (!tables[ROLE_TRAIN])
        return true;
    const char *test = tables[ROLE_VALIDATION] ? tables[ROLE_VALIDATION] : tables[ROLE_TEST];
    *done = csv_read(data, tables[ROLE_TRAIN], test == tables[ROLE_TRAIN] ? NULL : test, error);
    if (*done || !labelled || error->status == CNN_ERROR_MEMORY)
        return *done;
    observer_notice(data->store->options.watcher, NOTICE_WARNING,
                    "taking the classes from the files' names, not from %s", error->message);
    store_clear(data);
    return true;
}

static bool has_class_folders(const layout *found)
{
    return found->kind == LABELLED_BY_FOLDER && found->classes >= 2;
}

/* Whether a folder without a role has two or more folders in it. */
static bool siblings_have_folders(const roles *parts)
{
    subtree folder;
    char name[NAME_SIZE];
    for (size_t position = 0; subtree_next(parts->place, &position, &folder, name);)
        if (role_of_name(name) == ROLE_NONE && find_roles(folder).total >= 2)
            return true;
    return false;
}

/* Whether the folder that is named for training, and laid out as `inside`, is a part and not a
 * class. */
static bool is_training_part(const roles *parts, const layout *inside)
{
    bool has_test = parts->counts[ROLE_VALIDATION] || parts->counts[ROLE_TEST];
    bool only_parts = !parts->counts[ROLE_NONE], exact = parts->exactness[ROLE_TRAIN] > 0;
    if (has_test)
        return inside->classes >= 2 || only_parts;
    /* "freight_train" and "passenger_train" are classes. */
    if (only_parts)
        return exact || parts->total == 1 || has_class_folders(inside);
    /* So is "train" beside "bus" and "car", unless it alone holds classes. */
    return exact && has_class_folders(inside) && !siblings_have_folders(parts);
}

/* Lays out the training part, and empties `parts` if the folder is not divided into parts. */
static bool find_training_layout(subtree whole, roles *parts, layout *found, cnn_error *error)
{
    if (parts->counts[ROLE_TRAIN]) {
        if (!layout_find(parts->trees[ROLE_TRAIN], found, error))
            return false;
        if (is_training_part(parts, found))
            return true;
    }
    *parts = (roles){0};
    return layout_find(whole, found, error);
}

bool folder_read(dataset *data, const char *folder, cnn_error *error)
{
    picture_list *list = &data->store->found;
    if (!picture_list_scan(list, folder, data->store->options.watcher, error))
        return false;
    subtree whole = {list->files, list->count, 0};
    roles parts = find_roles_within(whole);
    layout found;
    bool done = false;
    if (!find_training_layout(whole, &parts, &found, error))
        return false;
    if ((found.kind != LABELLED_BY_FOLDER || found.classes < 2) &&
        !try_tables(data, folder, found.classes >= 2, &done, error))
        return false;
    if (done)
        return true;
    if (!list->count)
        return FAIL(error, CNN_ERROR_INVALID, "there are no images in %s" ACCEPTED_LAYOUTS, folder);
    if (found.kind == LABELLED_NOT)
        return FAIL(error, CNN_ERROR_INVALID,
                    "%s has only one class, or none: no folder or name tells the classes of images "
                    "such as %s" ACCEPTED_LAYOUTS,
                    folder, found.tree.files->name);
    data->kind = DATASET_FILES;
    warn_of_unused_folders(data, &parts);
    return add_part(data, &found, PART_TRAIN, error) && add_test_part(data, &parts, error) &&
           store_sort_labels(data, error);
}
