/* The file is a header, then one record for each sample: a slot_header and the prepared pixels.
 *
 * Its name is a hash of the set's location, the steps and the number of samples in use, so a set
 * that was edited replaces its cache. It is written under a temporary name and never changed in
 * place, so any number of runs can build and read it at once. */
#include "datasets/cache.h"

#include "base/path.h"
#include "base/size.h"
#include "image/decode.h"
#include "image/prepare.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_VERSION = 1,       /* raise it whenever decoding, resizing or this layout changes */
    SAMPLES_PER_THREAD = 16, /* between writes and reports of progress */
    HOUR = 60 * 60,
    UNUSED_LIFETIME = 30 * 24 * HOUR,
};

typedef struct cache_header {
    char magic[8];
    uint64_t key; /* a hash of all that the contents depend on */
} cache_header;

typedef struct slot_header {
    uint64_t hash;
    uint64_t status; /* a cnn_status */
} slot_header;

typedef struct cache_plan {
    dataset *data;
    cache_header header;
    size_t count, record_size; /* the samples in use are the first `count` of the store's `order` */
    size_t first;              /* the slot of the first of `records` */
    uint8_t *records;
} cache_plan;

uint64_t steps_hash(const preprocessing *steps)
{
    int32_t fields[] = {steps->height, steps->width, steps->channels, steps->resize, steps->digit};
    return hash_bytes(0, fields, sizeof fields);
}

static size_t record_size(const dataset *data)
{
    return sizeof(slot_header) + round_up(prepared_size(&data->store->steps), sizeof(slot_header));
}

static const slot_header *slot_at(const dataset *data, size_t slot)
{
    const uint8_t *records = data->store->cache.contents.data + sizeof(cache_header);
    return (const slot_header *)(records + slot * record_size(data));
}

cache_entry cache_get(const dataset *data, size_t slot)
{
    const slot_header *header = slot_at(data, slot);
    return (cache_entry){header->status == CNN_OK ? (const uint8_t *)(header + 1) : NULL,
                         header->hash};
}

static const sample *sample_in(const cache_plan *plan, size_t slot)
{
    const dataset_store *store = plan->data->store;
    return &store->samples[store->order[slot].index];
}

static cache_plan make_plan(dataset *data)
{
    const dataset_store *store = data->store;
    const char *decoders = image_decoders();
    cache_plan plan = {data, {"cnncache"}, .record_size = record_size(data)};
    uint64_t key =
        hash_bytes(steps_hash(&store->steps) + CACHE_VERSION, decoders, strlen(decoders));
    for (uint32_t i = 0; i < store->sample_count; i++) {
        const sample *item = &store->samples[i];
        if (item->part == PART_NONE)
            continue;
        uint64_t facts[] = {i, item->file.size, item->file.modified};
        key = hash_bytes(key, facts, sizeof facts);
        store->order[plan.count++].index = i;
    }
    plan.header.key = hash_bytes(key, &data->identity, sizeof data->identity);
    return plan;
}

bool sample_prepare(const dataset *data, const sample *item, uint8_t *pixels, cnn_error *error)
{
    const preprocessing *steps = &data->store->steps;
    if (!item->file.name) {
        image picture = stored_picture(data, item);
        return prepare_image(&picture, steps, pixels, NULL, error);
    }
    char path[PATH_MAX];
    if (!sample_path(data, item, path, sizeof path))
        return FAIL(error, CNN_ERROR_IO, "the path is too long");
    mapped_file file;
    if (!file_map(path, &file, error))
        return false;
    bool ok = prepare_bytes(file.contents, steps, pixels, NULL, error);
    file_unmap(&file);
    return ok;
}

static void fill_record(void *job, size_t task, int thread)
{
    (void)thread;
    const cache_plan *plan = job;
    slot_header *header = (slot_header *)(plan->records + task * plan->record_size);
    uint8_t *pixels = (uint8_t *)(header + 1);
    cnn_error error;
    memset(header, 0, plan->record_size);
    if (sample_prepare(plan->data, sample_in(plan, plan->first + task), pixels, &error))
        header->hash = hash_bytes(0, pixels, prepared_size(&plan->data->store->steps));
    else
        header->status = error.status;
}

/* Large photos on many threads may exhaust the memory that suffices for one at a time. */
static bool retry_alone(cache_plan *plan, size_t count, cnn_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const slot_header *header = (const slot_header *)(plan->records + i * plan->record_size);
        if (header->status == CNN_ERROR_MEMORY)
            fill_record(plan, i, 0);
        if (header->status == CNN_ERROR_MEMORY)
            return FAIL_MEMORY(error);
    }
    return true;
}

/* A failure to write is left in the writer. */
static bool write_records(cache_plan *plan, pool *workers, file_writer *writer, cnn_error *error)
{
    const observer *watcher = plan->data->store->options.watcher;
    size_t most = (size_t)pool_threads(workers) * SAMPLES_PER_THREAD;
    plan->records = memory_new(most, plan->record_size, error);
    bool ok = plan->records != NULL;
    file_append(writer, &plan->header, sizeof plan->header);
    for (plan->first = 0; ok && !writer->failure && plan->first < plan->count;
         plan->first += most) {
        size_t count = MIN(most, plan->count - plan->first);
        pool_run(workers, fill_record, plan, count);
        ok = retry_alone(plan, count, error) &&
             observer_progress(watcher, "decoding", plan->first + count, plan->count, "images",
                               error);
        file_append(writer, plan->records, count * plan->record_size);
    }
    free(plan->records);
    return ok;
}

/* Whether a file that could not be opened when the cache was built can be opened now. */
static bool has_recovered_file(const cache_plan *plan)
{
    for (size_t slot = 0; slot < plan->count; slot++) {
        char path[PATH_MAX];
        const sample *item = sample_in(plan, slot);
        if (slot_at(plan->data, slot)->status == CNN_ERROR_IO && item->file.name &&
            sample_path(plan->data, item, path, sizeof path) && access(path, R_OK) == 0)
            return true;
    }
    return false;
}

static bool map_if_current(const cache_plan *plan, const char *path)
{
    mapped_file *cache = &plan->data->store->cache;
    cnn_error ignored;
    if (!file_map(path, cache, &ignored))
        return false;
    if (cache->contents.size == sizeof plan->header + (uint64_t)plan->count * plan->record_size &&
        memcmp(cache->contents.data, &plan->header, sizeof plan->header) == 0 &&
        !has_recovered_file(plan)) {
        utimensat(AT_FDCWD, path, NULL, 0); /* marks it as in use */
        return true;
    }
    file_unmap(cache);
    return false;
}

/* Removes caches that have long been unused, and what killed runs left half written. */
static void remove_old_files(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        const char *extension = path_extension(entry->d_name);
        bool temporary = strcmp(extension, ".tmp") == 0;
        struct stat status;
        if ((temporary || strcmp(extension, ".pixels") == 0) &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            time(NULL) - status.st_mtime > (temporary ? HOUR : UNUSED_LIFETIME))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

static void warn_not_kept(const dataset *data, const cnn_error *cause)
{
    observer_notice(data->store->options.watcher, NOTICE_WARNING,
                    "the decoded images will not be kept (%s); set XDG_CACHE_HOME to a folder "
                    "with room for them",
                    cause->message);
}

/* The file is mapped before it gets its name, which another run may take at any moment. */
static bool build(cache_plan *plan, pool *workers, const char *path, bool keep, cnn_error *error)
{
    file_writer writer;
    if (!file_begin(&writer, path, error))
        return false;
    bool ok = write_records(plan, workers, &writer, error);
    if (ok && (writer.failure || fflush(writer.stream) != 0))
        ok = FAIL(error, CNN_ERROR_IO, "cannot write %s: %s", path,
                  strerror(writer.failure ? writer.failure : errno));
    ok = ok &&
         file_map(writer.temporary ? writer.temporary : path, &plan->data->store->cache, error);
    cnn_error failure; /* the mapping serves this run even if the file cannot be kept */
    if (ok && keep && !file_commit(&writer, &failure))
        warn_not_kept(plan->data, &failure);
    file_abandon(&writer);
    return ok;
}

static bool open_in_cache_folder(cache_plan *plan, pool *workers, cnn_error *error)
{
    const dataset *data = plan->data;
    region *memory = &data->store->memory;
    const char *folder = path_in_cache(memory, "images", error);
    if (!folder)
        return false;
    uint64_t in_use = plan->count == data->store->sample_count ? 0 : plan->count;
    uint64_t name = hash_bytes(steps_hash(&data->store->steps) + in_use, data->location,
                               strlen(data->location));
    const char *path =
        region_format(memory, error, "%s/%016llx.pixels", folder, (unsigned long long)name);
    if (!path)
        return false;
    if (map_if_current(plan, path))
        return true;
    remove_old_files(folder);
    return path_make_folder(folder, error) && build(plan, workers, path, true, error);
}

static bool open_for_this_run(cache_plan *plan, pool *workers, cnn_error *error)
{
    const char *parent = getenv("TMPDIR");
    region *memory = &plan->data->store->memory;
    char *folder = path_join(memory, parent && *parent ? parent : "/tmp", "cnn-XXXXXX", error);
    if (!folder)
        return false;
    if (!mkdtemp(folder))
        return FAIL(error, CNN_ERROR_IO, "cannot write %s: %s", folder, strerror(errno));
    const char *path = path_join(memory, folder, "pixels", error);
    bool ok = path && build(plan, workers, path, false, error);
    rmdir(folder);
    return ok;
}

bool cache_open(dataset *data, pool *workers, cnn_error *error)
{
    cache_plan plan = make_plan(data);
    if (data->kind != DATASET_ARRAYS) {
        if (open_in_cache_folder(&plan, workers, error))
            return true;
        if (error->status != CNN_ERROR_IO)
            return false;
        warn_not_kept(data, error);
    }
    return open_for_this_run(&plan, workers, error);
}
