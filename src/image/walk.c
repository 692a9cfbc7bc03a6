/* Walks a tree of folders in an order that does not depend on the file system. */
#include "image/walk.h"

#include "base/name_map.h"
#include "base/path.h"
#include "base/size.h"
#include "base/system.h"
#include "base/text.h"
#include "image/decode.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SIGNATURE_SIZE = 64,
    ENTRIES_A_REPORT = 1024,
};

/* Folders are read in the order of this array, level by level. Those behind links wait until the
 * others are done, so that a link to a sibling never takes the sibling's pictures. */
typedef struct folder_entry {
    const char *name; /* below the root; "" for the root itself */
    int depth;
} folder_entry;

typedef struct folder_queue {
    folder_entry *entries;
    size_t next, count, capacity;
} folder_queue;

typedef struct walk {
    picture_list *list;
    const char *root;
    const observer *watcher;
    folder_queue plain, linked;
    name_map seen;  /* "device:inode" of the folders read so far */
    size_t entries; /* looked at so far */
    region memory;
} walk;

bool is_clutter(const char *name)
{
    static const char *const names[] = {
        "__MACOSX",   "Thumbs.db",    "desktop.ini", "@eaDir",
        "lost+found", "$RECYCLE.BIN", "__pycache__", "System Volume Information"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return name[0] == '.';
}

picture_file picture_file_from(const char *name, const struct stat *status)
{
    /* A copy or a move can keep the size and the time of writing, but not the rest. */
    uint64_t facts[] = {(uint64_t)status->st_size, (uint64_t)status->st_ino,
                        system_modified(status), (uint64_t)status->st_ctime};
    return (picture_file){name, hash_bytes(0, facts, sizeof facts) | 1};
}

static bool is_picture(int folder, const char *name)
{
    if (image_has_extension(name))
        return true;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    uint8_t start[SIGNATURE_SIZE];
    ssize_t size = read(file, start, sizeof start);
    close(file);
    return size > 0 && image_has_signature((bytes){start, (size_t)size});
}

static bool may_hold_labels(const char *name)
{
    static const char *const extensions[] = {".csv",  ".tsv", ".txt", ".json", ".jsonl",
                                             ".xlsx", ".xls", ".ods", ".mat",  ".parquet"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (strcasecmp(path_extension(name), extensions[i]) == 0)
            return !strcasestr(name, "readme") && !strcasestr(name, "licen");
    return false;
}

static bool enqueue(folder_queue *queue, folder_entry entry, cnn_error *error)
{
    if (!entry.name ||
        !memory_reserve(&queue->entries, &queue->capacity, queue->count + 1, sizeof entry, error))
        return false;
    queue->entries[queue->count++] = entry;
    return true;
}

static const char *below(region *memory, folder_entry parent, const char *name, cnn_error *error)
{
    return region_format(memory, error, "%s%s%s", parent.name, parent.depth ? "/" : "", name);
}

static bool add_other(picture_list *list, const char *name, cnn_error *error)
{
    if (!name || !memory_reserve((void *)&list->others, &list->other_capacity,
                                 list->other_count + 1, sizeof name, error))
        return false;
    list->others[list->other_count++] = name;
    return true;
}

static bool add_entry(walk *state, folder_entry parent, int folder, const char *name,
                      cnn_error *error)
{
    if (++state->entries % ENTRIES_A_REPORT == 0 &&
        !observer_progress(state->watcher, "listing", state->entries, 0, "files", error))
        return false;
    struct stat status;
    if (is_clutter(name) || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    /* A broken link stays in the list, so that it is reported when it is read. */
    bool linked = S_ISLNK(status.st_mode),
         broken = linked && fstatat(folder, name, &status, 0) != 0;
    if (!broken && S_ISDIR(status.st_mode))
        return enqueue(linked ? &state->linked : &state->plain,
                       (folder_entry){below(&state->memory, parent, name, error), parent.depth + 1},
                       error);
    picture_list *list = state->list;
    if (may_hold_labels(name))
        return add_other(list, below(&list->names, parent, name, error), error);
    if (!(broken || S_ISREG(status.st_mode)) || !is_picture(folder, name))
        return true;
    const char *path = below(&list->names, parent, name, error);
    if (!path ||
        !memory_reserve(&list->files, &list->capacity, list->count + 1, sizeof *list->files, error))
        return false;
    list->files[list->count++] = picture_file_from(path, &status);
    return true;
}

/* Sets `*fresh` unless the folder was seen before. */
static bool mark_seen(walk *state, const char *path, bool *fresh, cnn_error *error)
{
    struct stat status;
    *fresh = true;
    if (stat(path, &status) != 0)
        return true;
    const char *key =
        region_format(&state->memory, error, "%llx:%llx", (unsigned long long)status.st_dev,
                      (unsigned long long)status.st_ino);
    if (!key)
        return false;
    *fresh = name_map_find(&state->seen, key, strlen(key)) < 0;
    return name_map_put(&state->seen, key, 0, error);
}

/* A link up the tree would bring in everything beside the root. */
static bool exclude_ancestors(walk *state, cnn_error *error)
{
    char path[PATH_MAX];
    if (!realpath(state->root, path) || !path[1])
        return true;
    bool fresh;
    for (char *slash = strrchr(path, '/'); slash; slash = strrchr(path, '/')) {
        *slash = 0;
        if (!mark_seen(state, *path ? path : "/", &fresh, error))
            return false;
    }
    return true;
}

static int compare_folders(const void *a, const void *b)
{
    return strcmp(((const folder_entry *)a)->name, ((const folder_entry *)b)->name);
}

static void sort_from(folder_queue *queue, size_t first)
{
    if (queue->count > first)
        qsort(queue->entries + first, queue->count - first, sizeof *queue->entries,
              compare_folders);
}

static bool read_folder(walk *state, folder_entry entry, cnn_error *error)
{
    const char *path =
        entry.depth ? path_join(&state->memory, state->root, entry.name, error) : state->root;
    bool fresh;
    if (!path || !mark_seen(state, path, &fresh, error))
        return false;
    picture_list *list = state->list;
    if (!fresh || (list->deepest && entry.depth > list->deepest))
        return true;
    if (entry.depth > MAX_FOLDER_DEPTH)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "%s: folders are nested more than %d deep", path,
                    MAX_FOLDER_DEPTH);
    DIR *folder = opendir(path);
    if (!folder && (!entry.depth || errno == ENOMEM))
        return FAIL(error, CNN_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    if (!folder) {
        observer_notice(state->watcher, NOTICE_WARNING, "skipped the folder %s: %s", path,
                        strerror(errno));
        return true;
    }
    size_t plain = state->plain.count, linked = state->linked.count;
    size_t known = plain + linked + list->count + list->other_count;
    bool ok = true;
    for (const struct dirent *item = readdir(folder); ok && item; item = readdir(folder))
        ok = add_entry(state, entry, dirfd(folder), item->d_name, error);
    closedir(folder);
    sort_from(&state->plain, plain);
    sort_from(&state->linked, linked);
    if (ok && entry.depth &&
        known == state->plain.count + state->linked.count + list->count + list->other_count)
        return add_other(list, below(&list->names, entry, "", error), error);
    return ok;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const picture_file *)a)->name, ((const picture_file *)b)->name);
}

bool picture_list_scan(picture_list *list, const char *folder, const observer *watcher,
                       cnn_error *error)
{
    walk state = {.list = list, .root = folder, .watcher = watcher};
    bool ok =
        exclude_ancestors(&state, error) && enqueue(&state.plain, (folder_entry){"", 0}, error);
    while (ok) {
        folder_queue *queue = state.plain.next < state.plain.count ? &state.plain : &state.linked;
        if (queue->next == queue->count)
            break;
        ok = read_folder(&state, queue->entries[queue->next++], error);
    }
    if (ok && state.entries >= ENTRIES_A_REPORT)
        ok = observer_progress(watcher, "listing", state.entries, state.entries, "files", error);
    if (ok && list->other_count)
        qsort((void *)list->others, list->other_count, sizeof *list->others, text_compare);
    if (ok && list->count)
        qsort(list->files, list->count, sizeof *list->files, compare_files);
    free(state.plain.entries);
    free(state.linked.entries);
    name_map_free(&state.seen);
    region_free(&state.memory);
    return ok;
}

void picture_list_free(picture_list *list)
{
    free(list->files);
    free((void *)list->others);
    region_free(&list->names);
    *list = (picture_list){0};
}
