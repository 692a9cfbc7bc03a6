/* Tries a name beside the table, then in the folders next to it. */
#include "datasets/readers/locate.h"

#include "base/path.h"
#include "base/size.h"
#include "image/decode.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool add_named(locator *finder, struct dirent **entries, int count, name_role role,
                      bool exact, cnn_error *error)
{
    for (int i = 0; i < count && finder->place_count < MOST_PLACES; i++) {
        const char *name = entries[i]->d_name;
        char path[PATH_MAX];
        if (is_clutter(name) || entries[i]->d_type == DT_REG || role_of_name(name) != role ||
            (role_exactness(name) > 0) != exact ||
            snprintf(path, sizeof path, "%s/%s", finder->folder, name) >= PATH_MAX ||
            !path_is_folder(path))
            continue;
        const char *place = region_format(finder->memory, error, "%s/", name);
        if (!place)
            return false;
        finder->places[finder->place_count++] = place;
    }
    return true;
}

static bool add_places(locator *finder, struct dirent **entries, int count, name_role role,
                       cnn_error *error)
{
    return add_named(finder, entries, count, role, true, error) &&
           add_named(finder, entries, count, role, false, error);
}

/* train/1.jpg and test/1.jpg may both exist, so a row looks first in the folders of its own role.
 * It looks in the training folder too only if it may have been held out from there. */
bool locator_begin(locator *finder, region *memory, const char *folder, const char *table_path,
                   name_role row_role, cnn_error *error)
{
    *finder = (locator){memory, folder};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, compare_entries);
    name_role table_role = role_of_name(path_name(table_path));
    if (table_role == ROLE_NONE)
        table_role = ROLE_TRAIN;
    name_role role = row_role == ROLE_NONE ? table_role : row_role;
    bool ok = add_places(finder, entries, count, role, error);
    bool homeless = !finder->place_count && role != table_role;
    ok = ok && add_places(finder, entries, count, ROLE_NONE, error) &&
         (!homeless || add_places(finder, entries, count, table_role, error)) &&
         (role != ROLE_VALIDATION || add_places(finder, entries, count, ROLE_TRAIN, error));
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return ok;
}

typedef struct match {
    char name[PATH_MAX]; /* below the folder, or absolute */
    struct stat status;
} match;

static bool try_place(const locator *finder, const char *place, const char *name, match *found)
{
    static const char *const extensions[] = {"",      ".jpg", ".png", ".jpeg", ".JPG",
                                             ".JPEG", ".PNG", ".bmp", ".webp"};
    for (size_t i = 0; i < (image_has_extension(name) ? 1 : COUNT_OF(extensions)); i++) {
        char path[PATH_MAX];
        if (snprintf(found->name, PATH_MAX, "%s%s%s", place, name, extensions[i]) < PATH_MAX &&
            snprintf(path, sizeof path, "%s/%s", finder->folder, found->name) < PATH_MAX &&
            stat(found->name[0] == '/' ? found->name : path, &found->status) == 0 &&
            S_ISREG(found->status.st_mode))
            return true;
    }
    return false;
}

static bool search(const locator *finder, const char *name, const char *label, match *found)
{
    char class_folder[NAME_SIZE];
    snprintf(class_folder, sizeof class_folder, "%s/", label);
    if (try_place(finder, "", name, found) || try_place(finder, class_folder, name, found))
        return true;
    for (size_t i = 0; i < finder->place_count; i++)
        if (try_place(finder, finder->places[i], name, found))
            return true;
    /* A path from another folder or machine may end in one that is right here. Its last folder has
     * to match, or a missing cat/1.jpg could be taken for another 1.jpg. */
    for (const char *slash = strchr(name, '/'); slash && strchr(slash + 1, '/');
         slash = strchr(slash + 1, '/'))
        if (try_place(finder, "", slash + 1, found))
            return true;
    return false;
}

bool locator_find(const locator *finder, const char *cell, const char *label, picture_file *file,
                  cnn_error *error)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", cell);
    for (char *slash = strchr(name, '\\'); slash; slash = strchr(slash, '\\'))
        *slash = '/';
    match found;
    bool exists = search(finder, strncmp(name, "./", 2) == 0 ? name + 2 : name, label, &found);
    const char *chosen = exists ? found.name : cell;
    const char *copy = region_text(finder->memory, chosen, strlen(chosen), error);
    *file = exists ? picture_file_from(copy, &found.status) : (picture_file){copy};
    return copy != NULL;
}
