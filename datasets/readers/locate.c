/* Tries a name beside the table, then in the folders next to it. */
#include "datasets/readers/locate.h"

#include "base/path.h"
#include "base/size.h"
#include "datasets/readers/names.h"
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

/* train/1.jpg and test/1.jpg may both exist, so a table looks first in the folder of its own role,
 * and never in that of another. */
static bool add_places(locator *finder, struct dirent **entries, int count, name_role role,
                       cnn_error *error)
{
    for (int i = 0; i < count && finder->place_count < MOST_PLACES; i++) {
        const char *name = entries[i]->d_name;
        char path[PATH_MAX];
        if (is_clutter(name) || entries[i]->d_type == DT_REG || role_of_name(name) != role ||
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

bool locator_begin(locator *finder, region *memory, const char *folder, const char *table_path,
                   cnn_error *error)
{
    *finder = (locator){memory, folder, {""}, 1};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, compare_entries);
    name_role role = role_of_name(path_name(table_path));
    bool ok = add_places(finder, entries, count, role == ROLE_NONE ? ROLE_TRAIN : role, error) &&
              add_places(finder, entries, count, ROLE_NONE, error) &&
              (role != ROLE_VALIDATION || add_places(finder, entries, count, ROLE_TRAIN, error));
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return ok;
}

/* Leaves the name below the folder in `found`. */
static bool search(const locator *finder, const char *name, char found[PATH_MAX],
                   struct stat *status)
{
    static const char *const extensions[] = {"",      ".jpg", ".png", ".jpeg", ".JPG",
                                             ".JPEG", ".PNG", ".bmp", ".webp"};
    bool absolute = name[0] == '/';
    for (size_t place = 0; place < (absolute ? 1 : finder->place_count); place++) {
        for (size_t i = 0; i < (image_has_extension(name) ? 1 : COUNT_OF(extensions)); i++) {
            char path[PATH_MAX];
            if (snprintf(found, PATH_MAX, "%s%s%s", finder->places[place], name, extensions[i]) <
                    PATH_MAX &&
                snprintf(path, sizeof path, "%s/%s", finder->folder, found) < PATH_MAX &&
                stat(absolute ? found : path, status) == 0 && S_ISREG(status->st_mode))
                return true;
        }
    }
    return false;
}

bool locator_find(const locator *finder, const char *cell, picture_file *file, cnn_error *error)
{
    char name[PATH_MAX], found[PATH_MAX];
    snprintf(name, sizeof name, "%s", cell);
    for (char *slash = strchr(name, '\\'); slash; slash = strchr(slash, '\\'))
        *slash = '/';
    /* A path from another folder or machine may still end in one that is right here. */
    struct stat status;
    const char *tail = strncmp(name, "./", 2) == 0 ? name + 2 : name;
    while (tail && !search(finder, tail, found, &status)) {
        tail = strchr(tail, '/');
        tail = tail ? tail + 1 : NULL;
    }
    const char *chosen = tail ? found : cell;
    const char *copy = region_text(finder->memory, chosen, strlen(chosen), error);
    *file = tail ? picture_file_from(copy, &status) : (picture_file){copy};
    return copy != NULL;
}
