/* Finds or fetches MNIST, Fashion-MNIST and CIFAR-10. */
#include "datasets/named.h"

#include "base/path.h"
#include "base/size.h"
#include "base/suggest.h"
#include "datasets/download.h"
#include "datasets/readers/readers.h"
#include "datasets/tar.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
    MOST_MIRRORS = 3
};

struct named_set {
    const char *name;
    const char *other_folder; /* where other tools put it */
    bool is_idx;              /* otherwise it is CIFAR's, and comes as one archive */
    const char *mirrors[MOST_MIRRORS + 1];
    remote_file files[IDX_FILES];
};

static const named_set sets[] = {
    {"mnist",
     "MNIST",
     true,
     {"https://storage.googleapis.com/cvdf-datasets/mnist/",
      "https://ossci-datasets.s3.amazonaws.com/mnist/"},
     {{"train-images-idx3-ubyte.gz", 9912422, "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
      {"train-labels-idx1-ubyte.gz", 28881, "d53e105ee54ea40749a09fcbcd1e9432"},
      {"t10k-images-idx3-ubyte.gz", 1648877, "9fb629c4189551a2d022fa330f9573f3"},
      {"t10k-labels-idx1-ubyte.gz", 4542, "ec29112dd5afa0611ce80d1b7f02629c"}}},
    {"fashion-mnist",
     "FashionMNIST",
     true,
     {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
      "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
      "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
     {{"train-images-idx3-ubyte.gz", 26421880, "8d4fb7e6c68d591d4c3dfef9ec88bf0d"},
      {"train-labels-idx1-ubyte.gz", 29515, "25c81989df183df01b3e8a0aad5dffbe"},
      {"t10k-images-idx3-ubyte.gz", 4422102, "bef4ecab320f06d8554ea6380940ec79"},
      {"t10k-labels-idx1-ubyte.gz", 5148, "bb300cfdad3c16e7a12a480ee83cd310"}}},
    {"cifar10",
     "cifar-10-batches-bin",
     false,
     {"https://www.cs.toronto.edu/~kriz/"},
     {{"cifar-10-binary.tar.gz", 170052171, "c32a1d4ab5d03f1284b67883e8d87530"}}},
};

const named_set *named_set_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (strcasecmp(name, sets[i].name) == 0)
            return &sets[i];
    return NULL;
}

void named_set_suggest(const char *typed, cnn_error *error)
{
    if (strchr(typed, '/'))
        return;
    suggestions nearest = {.typed = typed};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        suggestions_offer(&nearest, sets[i].name);
    const char *likely = suggestions_likely(&nearest);
    if (likely)
        error_append(error, "; did you mean '%s'?", likely);
    else
        error_append(error, "; give a path, or mnist, fashion-mnist or cifar10");
}

/* A folder with only some of the files counts, so that the user hears which one is missing. Not so
 * in the cache, where an interrupted download is to be continued. */
static bool holds(const named_set *set, const char *folder, bool in_cache)
{
    if (!set->is_idx)
        return cifar_is_in(folder);
    if (idx_count_files(folder) < (in_cache ? IDX_FILES : 1))
        return false;
    const char *name = idx_recognise(folder);
    return !name || strcmp(name, set->name) == 0;
}

static bool search_place(const named_set *set, const char *place, bool in_cache,
                         char folder[PATH_MAX])
{
    const char *const below[][2] = {{set->name, ""},
                                    {set->name, "raw"},
                                    {set->name, set->other_folder},
                                    {set->other_folder, ""},
                                    {set->other_folder, "raw"},
                                    {"", ""},
                                    {"raw", ""}};
    for (size_t i = 0; place && *place && i < COUNT_OF(below); i++) {
        const char *first = below[i][0], *second = below[i][1];
        int length = snprintf(folder, PATH_MAX, "%s%s%s%s%s", place, *first ? "/" : "", first,
                              *second ? "/" : "", second);
        if (length < PATH_MAX && holds(set, folder, in_cache))
            return true;
    }
    return false;
}

static bool search(const named_set *set, const char *data_dir, const char *cache,
                   char folder[PATH_MAX])
{
    return search_place(set, data_dir, false, folder) || search_place(set, "data", false, folder) ||
           search_place(set, getenv("CNN_DATA_DIR"), false, folder) ||
           search_place(set, cache, true, folder) ||
           search_place(set, "/usr/local/share/datasets", false, folder) ||
           search_place(set, "/usr/share/datasets", false, folder);
}

static bool fetch_file(const named_set *set, const remote_file *file, const char *path,
                       const observer *watcher, cnn_error *error)
{
    const char *own[] = {getenv("CNN_DATA_MIRROR"), NULL};
    if (own[0] && strcmp(own[0], "none") == 0)
        return FAIL(error, CNN_ERROR_IO, "CNN_DATA_MIRROR=none forbids a download");
    return download(file, own[0] && *own[0] ? own : set->mirrors, path, watcher, error);
}

static bool fetch_set(const named_set *set, const char *folder, const observer *watcher,
                      region *memory, cnn_error *error)
{
    if (!path_make_folder(folder, error))
        return false;
    for (const remote_file *file = set->files; file < set->files + IDX_FILES && file->name;
         file++) {
        const char *path = path_join(memory, folder, file->name, error);
        if (!path || !(path_is_file(path) || fetch_file(set, file, path, watcher, error)))
            return false;
    }
    return true;
}

/* The archive stays until all is unpacked, so that an interrupted run is not taken for a set. */
static bool unpack_if_packed(const named_set *set, const char *folder, region *memory,
                             cnn_error *error)
{
    const char *archive = path_join(memory, folder, set->files[0].name, error);
    if (!archive || set->is_idx || !path_is_file(archive))
        return archive != NULL;
    if (!tar_unpack_flat(archive, folder, error))
        return false;
    unlink(archive);
    return true;
}

static void explain_absence(const named_set *set, const char *data_dir, cnn_error *error)
{
    if (error->status == CNN_ERROR_CANCELLED || error->status == CNN_ERROR_MEMORY)
        return;
    error_prefix(error, "%s was not found", set->name);
    error_append(error, "\nget these from %s", set->mirrors[0]);
    for (size_t i = 0; i < IDX_FILES && set->files[i].name; i++)
        error_append(error, "\n  %s", set->files[i].name);
    error_append(error, "\nand %s them in %s/%s, or name their folder with --data-dir",
                 set->is_idx ? "put" : "unpack", data_dir ? data_dir : "./data", set->name);
}

const char *named_set_locate(const named_set *set, const dataset_options *options, region *memory,
                             cnn_error *error)
{
    const char *data_dir = options->data_dir;
    if (data_dir && !path_is_folder(data_dir))
        observer_notice(options->watcher, NOTICE_WARNING,
                        "there is no folder %s; looking for %s elsewhere", data_dir, set->name);
    const char *home = path_in_cache(memory, set->name, error);
    const char *cache =
        home ? region_text(memory, home, (size_t)(path_name(home) - home) - 1, error) : NULL;
    if (!cache && error->status == CNN_ERROR_MEMORY)
        return NULL;
    char folder[PATH_MAX];
    if (search(set, data_dir, cache, folder)) {
        if (home && strcmp(folder, home) == 0 && !unpack_if_packed(set, home, memory, error))
            return NULL;
        return region_text(memory, folder, strlen(folder), error);
    }
    if (cache && fetch_set(set, home, options->watcher, memory, error) &&
        unpack_if_packed(set, home, memory, error))
        return home;
    explain_absence(set, data_dir, error);
    return NULL;
}
