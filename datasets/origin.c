/* Tells the user how a set was read: its labels, its folders, its split, and what is not used. */
#include "base/size.h"
#include "datasets/store.h"

#include "base/buffer.h"
#include "base/path.h"
#include "base/text.h"

/* Names of files or folders, of which the first few are spelled out. */
typedef struct name_list {
    buffer text;
    size_t count;
    const char *last;
    size_t last_length;
} name_list;

/* Adds the first `length` bytes of a path below the set's folder, unless they were just added. */
static void add_name(name_list *list, const dataset *data, const char *name, size_t length)
{
    if (list->last && length == list->last_length && strncmp(name, list->last, length) == 0)
        return;
    list->last = name;
    list->last_length = length;
    const char *folder = name[0] == '/' ? "" : data->store->folder;
    if (list->count++ < MOST_NAMED)
        buffer_printf(&list->text, "%s%s%s%.*s", list->count > 1 ? ", " : "", folder,
                      !*folder || text_ends_with(folder, "/") ? "" : "/", (int)length, name);
}

static void add_folder_of(name_list *list, const dataset *data, const char *name)
{
    add_name(list, data, name, (size_t)(path_name(name) - name));
}

static bool tell(const dataset *data, name_list *list, cnn_error *error)
{
    if (list->count > MOST_NAMED)
        buffer_printf(&list->text, " and %zu more", list->count - MOST_NAMED);
    if (list->count)
        observer_notice(data->store->options.watcher, NOTICE_INFO, "%s", buffer_text(&list->text));
    bool ok = buffer_check(&list->text, error);
    buffer_free(&list->text);
    return ok;
}

/* A set that the seed divided counts as a single split. */
static bool tell_split(const dataset *data, dataset_split split, cnn_error *error)
{
    const dataset_store *store = data->store;
    name_list folders = {0};
    buffer_printf(&folders.text, "%slabels from %s", split == SPLIT_TEST ? "test split: " : "",
                  store->sources[split]);
    if (data->kind == DATASET_PIXEL_CSV) {
        folders.count = 1;
    } else if (data->kind != DATASET_FILES) {
        buffer_printf(&folders.text, " in ");
        add_name(&folders, data, data->location, strlen(data->location));
    } else {
        buffer_printf(&folders.text, "; pictures in ");
        FOR_EACH (const sample, item, store->samples, store->sample_count)
            if (item->file.stamp && (data->was_split || item->split == split))
                add_folder_of(&folders, data, item->file.name);
    }
    return tell(data, &folders, error);
}

/* The folders with pictures that a table leaves out. Both lists are sorted by name. */
static bool tell_unlisted(const dataset *data, cnn_error *error)
{
    const dataset_store *store = data->store;
    const sample *item = store->samples, *end = item + store->sample_count;
    name_list folders = {0};
    buffer_printf(&folders.text, "not used: pictures that no table labels, in ");
    for (size_t i = 0; i < store->found.count; i++) {
        const char *name = store->found.files[i].name;
        while (item < end && item->file.name && strcmp(item->file.name, name) < 0)
            item++;
        if (item == end || !item->file.name || strcmp(item->file.name, name) != 0)
            add_folder_of(&folders, data, name);
    }
    return tell(data, &folders, error);
}

static bool tell_others(const dataset *data, cnn_error *error)
{
    const dataset_store *store = data->store;
    name_list others = {0};
    buffer_printf(&others.text, "not used: ");
    for (size_t i = 0; i < store->found.other_count; i++) {
        const char *name = store->found.others[i];
        bool used = false;
        for (dataset_split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++) {
            const char *table = store->tables[split];
            size_t length = strlen(store->folder);
            used |= table && strncmp(table, store->folder, length) == 0 &&
                    strcmp(table + length + (table[length] == '/'), name) == 0;
            used |= table && strcmp(table, name) == 0;
        }
        if (!used)
            add_name(&others, data, name, strlen(name));
    }
    return tell(data, &others, error);
}

bool origin_tell(const dataset *data, cnn_error *error)
{
    const dataset_store *store = data->store;
    if (!store->sources[SPLIT_TRAIN])
        return true;
    if (!tell_split(data, SPLIT_TRAIN, error) ||
        (!data->was_split && store->sources[SPLIT_TEST] && !tell_split(data, SPLIT_TEST, error)))
        return false;
    if (data->was_split && !store->options.for_evaluation)
        observer_notice(store->options.watcher, NOTICE_INFO,
                        "test split: a fifth of each class, chosen by --seed %llu",
                        (unsigned long long)store->options.seed);
    else if (!data->was_split && !store->sources[SPLIT_TEST])
        observer_notice(store->options.watcher, NOTICE_INFO, "test split: the set's own");
    return (!store->tables[SPLIT_TRAIN] || tell_unlisted(data, error)) && tell_others(data, error);
}
