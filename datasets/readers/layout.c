/* Tells folders of classes from folders of named pictures. */
#include "datasets/readers/layout.h"

#include "base/name_map.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    DIGIT_CLASSES = 10
};

static bool folder_name(subtree tree, const picture_file *file, char name[NAME_SIZE])
{
    const char *begin = file->name + tree.prefix, *slash = strchr(begin, '/');
    if (slash)
        snprintf(name, NAME_SIZE, "%.*s", (int)(slash - begin), begin);
    return slash != NULL;
}

bool subtree_next(subtree tree, size_t *position, subtree *folder, char name[NAME_SIZE])
{
    while (*position < tree.count && !folder_name(tree, &tree.files[*position], name))
        ++*position;
    if (*position == tree.count)
        return false;
    *folder = (subtree){&tree.files[*position], 0, tree.prefix + strlen(name) + 1};
    for (; *position < tree.count &&
           strncmp(tree.files[*position].name, folder->files->name, folder->prefix) == 0;
         ++*position)
        folder->count++;
    return true;
}

bool layout_class(const layout *found, const picture_file *file, char class_name[NAME_SIZE])
{
    bool in_folder = folder_name(found->tree, file, class_name);
    if (found->kind == LABELLED_BY_NAME)
        return !in_folder &&
               class_in_name(file->name + found->tree.prefix, found->scheme, class_name);
    return found->kind == LABELLED_BY_FOLDER && in_folder;
}

/* Counts the classes that a naming scheme gives. It gives none if it fails for most files, or if
 * nearly every file would be a class of its own, or if one class would be named as the `folder`. */
static bool try_naming(layout *trial, const char *folder, cnn_error *error)
{
    region memory = {0};
    name_map seen = {0};
    size_t named = 0;
    bool ok = true, names_folder = false;
    for (size_t i = 0; ok && i < trial->tree.count; i++) {
        char name[NAME_SIZE];
        if (!layout_class(trial, &trial->tree.files[i], name))
            continue;
        named++;
        names_folder |= strcasecmp(name, folder) == 0;
        if (name_map_find(&seen, name, strlen(name)) < 0) {
            const char *copy = region_text(&memory, name, strlen(name), error);
            ok = copy && name_map_put(&seen, copy, 0, error);
        }
    }
    bool repeats = seen.count <= 2 || 3 * seen.count <= 2 * named;
    trial->classes = 2 * named > trial->tree.count && repeats && !names_folder ? seen.count : 0;
    name_map_free(&seen);
    region_free(&memory);
    return ok;
}

static bool find_naming(subtree tree, const char *folder, layout *found, cnn_error *error)
{
    layout first = {tree, LABELLED_BY_NAME, CLASS_FIRST},
           last = {tree, LABELLED_BY_NAME, NUMBER_FIRST};
    if (!try_naming(&first, folder, error) || !try_naming(&last, folder, error))
        return false;
    /* In 7_photo.jpg the number is the class, as long as there are no more than digits. */
    bool serial = !first.classes || (first.classes > DIGIT_CLASSES && first.classes > last.classes);
    *found = last.classes && serial ? last : first;
    if (!found->classes)
        found->kind = LABELLED_NOT;
    return true;
}

bool layout_find(subtree tree, layout *found, cnn_error *error)
{
    char name[NAME_SIZE] = "";
    *found = (layout){tree, LABELLED_NOT};
    /* A lone folder is one class, unless two or more turn up inside it. */
    for (bool outermost = true;; outermost = false) {
        layout named;
        if (!find_naming(tree, name, &named, error))
            return false;
        if (named.classes >= (outermost ? 1 : 2)) {
            *found = named;
            return true;
        }
        subtree folder = {0};
        size_t folders = 0;
        for (size_t position = 0; subtree_next(tree, &position, &folder, name);)
            folders++;
        if (folders >= (outermost ? 1 : 2))
            *found = (layout){tree, LABELLED_BY_FOLDER, .classes = folders};
        if (folders != 1 || 2 * folder.count <= tree.count)
            return true;
        tree = folder;
    }
}
