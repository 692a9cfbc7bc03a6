/* Tries a name as it is written, and then looks for the picture below the set's folder whose path
 * ends most like it. Letter case does not count there, as it does not on Windows. */
#include "datasets/readers/locate.h"

#include "base/path.h"
#include "base/size.h"
#include "image/decode.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

enum {
    DEEPEST_SCAN = 4, /* a table may lie in a home folder, with much else below it */
    MOST_UNNAMED = 2, /* folders above a picture that its row leaves out, as in train/train/ */
    UNFIT = INT_MAX,
};

/* A row's picture, and the best two files for it so far. */
typedef struct quest {
    const char *name;
    name_role role;
    const picture_file *best, *rival;
    int rank;
} quest;

static size_t stem_length(const char *path)
{
    return image_has_extension(path) ? (size_t)(path_extension(path) - path) : strlen(path);
}

/* Where the name that ends at `end` begins. */
static size_t name_start(const char *path, size_t end)
{
    while (end && path[end - 1] != '/')
        end--;
    return end;
}

static uint64_t hash_name(const char *name, size_t length)
{
    char lower[NAME_SIZE];
    length = MIN(length, sizeof lower);
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    return hash_bytes(0, lower, length) >> 32;
}

/* The high half is of the file's name without its extension, and the low half of its folder's. */
static uint64_t key_of(const char *path)
{
    size_t end = stem_length(path), name = name_start(path, end);
    size_t folder = name ? name_start(path, name - 1) : 0;
    return hash_name(path + name, end - name) << 32 |
           hash_name(path + folder, name ? name - 1 - folder : 0);
}

/* The role of the first `length` bytes of a file's path, below the table's folder if it is there.
 */
static name_role role_of_folders(const locator *finder, const char *path, size_t length,
                                 bool *exact)
{
    const char *place = finder->source->place;
    size_t skipped = strncmp(path, place, strlen(place)) == 0 ? MIN(strlen(place), length) : 0;
    char folders[PATH_MAX];
    snprintf(folders, sizeof folders, "%.*s", (int)(length - skipped), path + skipped);
    name_role role = role_of_name(folders);
    folders[strcspn(folders, "/")] = 0;
    *exact = role_exactness(folders) > 0;
    return role;
}

static bool build_index(locator *finder, cnn_error *error)
{
    const picture_list *list = &finder->data->store->found;
    if (!store_scan(finder->data, DEEPEST_SCAN, error))
        return false;
    finder->index = memory_new(list->count, sizeof *finder->index, error);
    for (uint32_t i = 0; finder->index && i < list->count; i++) {
        const char *path = list->files[i].name;
        bool exact;
        finder->index[i] = (ranking){key_of(path), i};
        if (!i || (uint32_t)finder->index[i].key != (uint32_t)finder->index[i - 1].key)
            finder->has_role[role_of_folders(finder, path, (size_t)(path_name(path) - path),
                                             &exact)] = true;
    }
    if (finder->index)
        rankings_sort(finder->index, list->count);
    return finder->index != NULL;
}

/* train/1.jpg and test/1.jpg may both exist, so a row prefers the folders of its own role. It takes
 * one of another role only if it may have been held out from there. The lower, the likelier. */
static int rank_folders(const locator *finder, const char *path, size_t length, name_role row_role)
{
    const char *place = finder->source->place;
    bool beside = strlen(place) <= length && strncmp(path, place, strlen(place)) == 0, exact;
    int depth = 0;
    for (size_t at = beside ? strlen(place) : 0; at < length; at++)
        depth += path[at] == '/';
    name_role table_role = MAX(finder->source->role, ROLE_TRAIN);
    name_role wanted = row_role == ROLE_NONE ? table_role : row_role;
    name_role role = role_of_folders(finder, path, length, &exact);
    bool held_out = (role == table_role && !finder->has_role[wanted]) ||
                    (role == ROLE_TRAIN && wanted == ROLE_VALIDATION);
    if (depth > MOST_UNNAMED || (role != wanted && role != ROLE_NONE && !held_out))
        return UNFIT;
    int tier = !depth ? 0 : role == wanted ? 2 - exact : role == ROLE_NONE ? 3 : 4;
    return (!beside * 5 + tier) * (MOST_UNNAMED + 1) + depth;
}

/* Of two files in one folder, the one that is spelled as in the table, or else the JPEG. */
static int preference(const picture_file *file, const char *wanted)
{
    const char *name = path_name(file->name), *own = path_name(wanted);
    return 2 * (strncmp(name, own, strlen(own)) == 0) +
           (strcasecmp(path_extension(name), ".jpg") == 0);
}

/* Weighs a file whose path should end with `ending`, which may lack the extension. */
static void weigh(const locator *finder, const picture_file *file, const char *ending,
                  quest *search)
{
    const char *path = file->name;
    size_t length = strlen(ending);
    size_t end = image_has_extension(ending) ? strlen(path) : stem_length(path);
    if (end < length || strncasecmp(path + end - length, ending, length) != 0 ||
        (end > length && path[end - length - 1] != '/'))
        return;
    int rank = rank_folders(finder, path, end - length, search->role);
    size_t folder = (size_t)(path_name(path) - path);
    if (rank < search->rank)
        *search = (quest){search->name, search->role, file, NULL, rank};
    else if (rank > search->rank || !search->best)
        return;
    else if (path_name(search->best->name) != search->best->name + folder ||
             strncmp(path, search->best->name, folder) != 0)
        search->rival = file->stamp == search->best->stamp ? search->rival : file;
    else if (preference(file, ending) > preference(search->best, ending))
        search->best = file;
}

static bool look_for(const locator *finder, const char *ending, quest *search)
{
    const picture_list *list = &finder->data->store->found;
    uint64_t mask = strchr(ending, '/') ? UINT64_MAX : UINT64_MAX << 32;
    uint64_t key = key_of(ending) & mask;
    for (const ranking *match = rankings_find(finder->index, list->count, key);
         match < finder->index + list->count && (match->key & mask) == key; match++)
        weigh(finder, &list->files[match->index], ending, search);
    return search->best != NULL;
}

/* A missing cat/1.jpg must not be taken for another 1.jpg. So the last folder of a path is given up
 * only if it is the table's own, or if the path is from another machine or --images overrules it,
 * and it names neither the class nor a split. */
static bool may_drop_folder(const locator *finder, const char *name, const char *label)
{
    const dataset_store *store = finder->data->store;
    size_t end = (size_t)(path_name(name) - name) - 1, start = name_start(name, end);
    char folder[NAME_SIZE], path[PATH_MAX], own[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(end - start), name + start);
    snprintf(path, sizeof path, "%s/%s", store->folder, finder->source->place);
    if (realpath(path, own) && strcasecmp(path_name(own), folder) == 0)
        return true;
    return (name[0] == '/' || name[1] == ':' || store->options.tables.images) &&
           strcasecmp(folder, label) != 0 && role_of_name(folder) == ROLE_NONE;
}

static void look_everywhere(const locator *finder, const char *label, quest *search)
{
    const char *ending = search->name + strspn(search->name, "/");
    for (const char *slash; (slash = strchr(ending, '/')); ending = slash + 1)
        if (look_for(finder, ending, search))
            return;
    char in_class[PATH_MAX];
    if (ending != search->name && !may_drop_folder(finder, search->name, label))
        return;
    if (snprintf(in_class, sizeof in_class, "%s/%s", label, ending) >= PATH_MAX ||
        !look_for(finder, in_class, search))
        look_for(finder, ending, search);
}

/* Leaves in `name` the file's path below the store's folder. */
static bool is_as_written(const locator *finder, char name[PATH_MAX], struct stat *status)
{
    static const char *const extensions[] = {"",      ".jpg", ".png", ".jpeg", ".JPG",
                                             ".JPEG", ".PNG", ".bmp", ".webp", ".tif"};
    /* A bare name without an extension is quicker to find in the index. */
    size_t tries = image_has_extension(name) ? 1 : strchr(name, '/') ? COUNT_OF(extensions) : 0;
    const char *place = name[0] == '/' ? "" : finder->source->place;
    for (size_t i = 0; i < tries; i++) {
        char below[PATH_MAX], path[PATH_MAX];
        if (snprintf(below, sizeof below, "%s%s%s", place, name, extensions[i]) < PATH_MAX &&
            sample_path(finder->data, &(sample){{below}}, path, sizeof path) &&
            stat(path, status) == 0 && S_ISREG(status->st_mode)) {
            memcpy(name, below, strlen(below) + 1);
            return true;
        }
    }
    return false;
}

/* Whether the path is of this machine, so that the file is simply missing. */
static bool is_in_known_folder(const char *name)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(path_name(name) - name), name);
    return name[0] == '/' && folder[1] && path_is_folder(folder);
}

bool locator_find(locator *finder, const char *cell, const char *label, name_role role,
                  picture_file *file, cnn_error *error)
{
    dataset_store *store = finder->data->store;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s",
             cell[0] == '.' && (cell[1] == '/' || cell[1] == '\\') ? cell + 2 : cell);
    for (char *slash = strchr(name, '\\'); slash; slash = strchr(slash, '\\'))
        *slash = '/';
    struct stat status;
    bool overruled = name[0] == '/' && store->options.tables.images;
    if (!overruled && is_as_written(finder, name, &status)) {
        *file = picture_file_from(region_text(&store->memory, name, strlen(name), error), &status);
        return file->name != NULL;
    }
    quest search = {name, role, .rank = UNFIT};
    if (overruled || !is_in_known_folder(name)) {
        if (!finder->index && !build_index(finder, error))
            return false;
        look_everywhere(finder, label, &search);
    }
    if (search.rival)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "%s could be %s or %s; name the folder of the pictures with --images", cell,
                    search.best->name, search.rival->name);
    *file = search.best ? *search.best
                        : (picture_file){region_text(&store->memory, cell, strlen(cell), error)};
    return file->name != NULL;
}

void locator_end(locator *finder)
{
    free(finder->index);
}
