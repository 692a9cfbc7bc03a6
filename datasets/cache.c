/* Each picture is known by a key of its own: a hash of its path and stamp, or of its pixels if it
 * is not a file. Labels are never stored. A run takes each picture from whichever file has its key,
 * and writes those that none has to one new file.
 *
 * A file is the pixels of its pictures, then a cache_slot for each, then a cache_footer. Its name
 * begins with hashes of the steps and of the set that wrote it. It is written under a temporary
 * name and never changed, so any number of runs can build and read the cache at once. */
#include "datasets/cache.h"

#include "base/machine.h"
#include "base/path.h"
#include "base/size.h"
#include "datasets/cache_folder.h"
#include "image/decode.h"
#include "image/prepare.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHE_VERSION = 2,            /* raise it whenever decoding, resizing or this layout changes */
    MOST_SAMPLES_PER_THREAD = 32, /* between writes and reports of progress */
    SMALL_FILE = 16 << 20,        /* is copied into the next, so that files do not pile up */
    LARGEST_COPY = 1 << 30,       /* more pixels than this stay in their mapped files */
    HASH_DIGITS = 16,
    SLOTS_A_READ = 256,
};

static const double SECONDS_A_REPORT = 0.1;

typedef struct cache_slot {
    uint64_t key, hash;
} cache_slot;

typedef struct cache_footer {
    uint64_t steps, count;
} cache_footer;

/* A file that holds some of the set's pictures, or did. */
typedef struct cache_source {
    cache_file *file;
    bytes contents;
    size_t count, live; /* its pictures, and those of them that the set takes from it */
} cache_source;

typedef struct cache_job {
    dataset *data;
    cache_entry *entries;
    uint64_t steps;
    size_t record_size;
    char name[2 * HASH_DIGITS + 3]; /* how the names of this set's files begin */
    region memory;
    cache_listing listing;
    cache_source *sources; /* one for each file that is listed */

    /* The samples to write, of which a few at a time are prepared. */
    ranking *wanted;
    size_t wanted_count, first;
    uint8_t *records;
    cnn_status *statuses;
} cache_job;

uint64_t steps_hash(const preprocessing *steps)
{
    int32_t fields[] = {steps->height, steps->width, steps->channels, steps->resize, steps->digit};
    return hash_bytes((uint64_t)steps->black << 32 | (uint64_t)steps->white, fields, sizeof fields);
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

/* Leaves the samples' keys, sorted, in the store's `order`. */
static bool make_keys(const dataset *data, cnn_error *error)
{
    const dataset_store *store = data->store;
    char folder[PATH_MAX];
    if (!store->folder || !realpath(store->folder, folder))
        folder[0] = 0;
    for (uint32_t i = 0; i < store->sample_count; i++) {
        if (!store_pace(data, "looking up", i, error))
            return false;
        const sample *item = &store->samples[i];
        const char *name = item->file.name;
        image picture = stored_picture(data, item);
        char path[2 * PATH_MAX];
        if (name)
            snprintf(path, sizeof path, "%s/%s", name[0] == '/' ? "" : folder,
                     name + (name[0] == '/'));
        uint64_t shape = (uint64_t)picture.height << 32 | (uint64_t)picture.width;
        store->order[i] = (ranking){name ? hash_bytes(item->file.stamp, path, strlen(path))
                                         : hash_bytes(shape, picture.pixels, image_bytes(&picture)),
                                    i};
    }
    rankings_sort(store->order, store->sample_count);
    return true;
}

static bool map_source(const cache_job *job, int descriptor, size_t size, cache_source *source,
                       cnn_error *error)
{
    dataset_store *store = job->data->store;
    if (!memory_reserve(&store->mappings, &store->mapping_capacity, store->mapping_count + 1,
                        sizeof(bytes), error))
        return false;
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED)
        return FAIL(error, CNN_ERROR_MEMORY, "cannot map the decoded images: %s", strerror(errno));
    source->contents = store->mappings[store->mapping_count++] = (bytes){start, size};
    return true;
}

/* Gives the file's pictures to the samples that have none yet. A damaged file has none to give. */
static bool take_pictures(const cache_job *job, int descriptor, cache_source *source,
                          cnn_error *error)
{
    const dataset_store *store = job->data->store;
    const ranking *end = store->order + store->sample_count;
    cache_footer footer;
    cache_slot slots[SLOTS_A_READ];
    off_t size = lseek(descriptor, 0, SEEK_END), body = size - (off_t)sizeof footer;
    if (body < 0 || pread(descriptor, &footer, sizeof footer, body) != sizeof footer ||
        footer.steps != job->steps || footer.count > MAX_SAMPLES || (uint64_t)size > SIZE_MAX ||
        (uint64_t)body != footer.count * (job->record_size + sizeof *slots))
        return true;
    source->count = (size_t)footer.count;
    for (size_t i = 0; i < source->count; i++) {
        size_t left = (source->count - i) * sizeof *slots, piece = MIN(left, sizeof slots);
        if (i % SLOTS_A_READ == 0 &&
            pread(descriptor, slots, piece, body - (off_t)left) != (ssize_t)piece)
            return true;
        cache_slot slot = slots[i % SLOTS_A_READ];
        const ranking *match = rankings_find(store->order, store->sample_count, slot.key);
        if (match == end || match->key != slot.key || job->entries[match->index].pixels)
            continue;
        if (!source->live++ && !map_source(job, descriptor, (size_t)size, source, error))
            return false;
        for (; match < end && match->key == slot.key; match++)
            job->entries[match->index] =
                (cache_entry){source->contents.data + i * job->record_size, slot.hash};
    }
    return true;
}

static bool read_source(const cache_job *job, const char *path, cache_source *source,
                        cnn_error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return true;
    bool ok = take_pictures(job, descriptor, source, error);
    if (source->live)
        futimens(descriptor, NULL); /* marks it as in use */
    close(descriptor);
    return ok;
}

static bool read_sources(cache_job *job, const char *folder, cnn_error *error)
{
    if (!cache_list(folder, &job->memory, &job->listing, error))
        return false;
    job->sources = region_new(&job->memory, job->listing.count, sizeof *job->sources, error);
    for (size_t i = 0; job->sources && i < job->listing.count; i++) {
        cache_source *source = &job->sources[i];
        source->file = &job->listing.files[i];
        if (strncmp(path_name(source->file->path), job->name, HASH_DIGITS) == 0 &&
            !read_source(job, source->file->path, source, error))
            return false;
        source->file->in_use = source->live > 0;
    }
    return job->sources != NULL;
}

/* Whether the file is this set's, and small or mostly out of date: the next file then replaces it.
 */
static bool is_superseded(const cache_job *job, const cache_source *source)
{
    return strncmp(path_name(source->file->path), job->name, strlen(job->name)) == 0 &&
           (source->file->size < SMALL_FILE || 2 * source->live <= source->count);
}

static bool is_to_be_copied(const cache_job *job, const uint8_t *pixels)
{
    for (size_t i = 0; i < job->listing.count; i++) {
        const cache_source *source = &job->sources[i];
        if ((uintptr_t)pixels - (uintptr_t)source->contents.data < source->contents.size)
            return is_superseded(job, source);
    }
    return false;
}

static int compare_indices(const void *a, const void *b)
{
    const ranking *first = a, *second = b;
    return (first->index > second->index) - (first->index < second->index);
}

/* Lists the samples that need decoding, and with `copies` those whose file is to be replaced. */
static void list_wanted(cache_job *job, bool copies)
{
    const dataset_store *store = job->data->store;
    job->wanted_count = 0;
    for (size_t i = 0; i < store->sample_count; i++) {
        uint32_t index = store->order[i].index;
        const uint8_t *pixels = job->entries[index].pixels;
        if (pixels ? copies && is_to_be_copied(job, pixels)
                   : store->samples[index].split != SPLIT_NONE)
            job->wanted[job->wanted_count++] = store->order[i];
    }
    qsort(job->wanted, job->wanted_count, sizeof *job->wanted, compare_indices);
}

static void fill_record(void *context, size_t task, int thread)
{
    (void)thread;
    const cache_job *job = context;
    const dataset_store *store = job->data->store;
    uint32_t index = job->wanted[job->first + task].index;
    cache_entry *entry = &job->entries[index];
    uint8_t *pixels = job->records + task * job->record_size;
    cnn_error error;
    job->statuses[task] = CNN_OK;
    if (entry->pixels)
        memcpy(pixels, entry->pixels, job->record_size);
    else if (sample_prepare(job->data, &store->samples[index], pixels, &error))
        entry->hash = hash_bytes(0, pixels, prepared_size(&store->steps));
    else
        job->statuses[task] = error.status;
}

/* Writes those of the next `count` that can be read, and moves them to the front of `wanted`. */
static bool write_some(cache_job *job, size_t count, size_t *written, file_writer *writer,
                       cnn_error *error)
{
    for (size_t i = 0; i < count; i++) {
        /* Large photos on many threads may exhaust the memory that suffices for one at a time. */
        if (job->statuses[i] == CNN_ERROR_MEMORY)
            fill_record(job, i, 0);
        if (job->statuses[i] == CNN_ERROR_MEMORY)
            return FAIL_MEMORY(error);
        if (job->statuses[i] != CNN_OK)
            continue;
        file_append(writer, job->records + i * job->record_size, job->record_size);
        job->wanted[(*written)++] = job->wanted[job->first + i];
    }
    job->first += count;
    return true;
}

/* A failure to write is left in the writer. `*decoded` tells whether any picture is new. */
static bool write_records(cache_job *job, pool *workers, file_writer *writer, bool *decoded,
                          cnn_error *error)
{
    const observer *watcher = job->data->store->options.watcher;
    size_t threads = (size_t)pool_threads(workers), most = threads * MOST_SAMPLES_PER_THREAD;
    size_t written = 0, step = threads;
    job->records = memory_new(most, job->record_size, error);
    job->statuses = region_new(&job->memory, most, sizeof *job->statuses, error);
    bool ok = job->records && job->statuses;
    for (job->first = 0; ok && !writer->failure && job->first < job->wanted_count;) {
        size_t count = MIN(step, job->wanted_count - job->first);
        double start = machine_seconds();
        pool_run(workers, fill_record, job, count);
        /* A thumbnail takes microseconds and a phone's HEIC a second, and an interrupt waits. */
        step = machine_seconds() - start < SECONDS_A_REPORT ? MIN(2 * step, most) : threads;
        ok = write_some(job, count, &written, writer, error) &&
             observer_progress(watcher, "decoding", job->first, job->wanted_count, "images", error);
    }
    free(job->records);
    for (size_t i = 0; ok && i < written; i++) {
        const cache_entry *entry = &job->entries[job->wanted[i].index];
        *decoded |= !entry->pixels;
        file_append(writer, &(cache_slot){job->wanted[i].key, entry->hash}, sizeof(cache_slot));
    }
    file_append(writer, &(cache_footer){job->steps, written}, sizeof(cache_footer));
    return ok;
}

static void warn_not_kept(const dataset *data, const cnn_error *cause)
{
    observer_notice(data->store->options.watcher, NOTICE_WARNING,
                    "the decoded images will not be kept (%s); set XDG_CACHE_HOME to a folder "
                    "with room for them",
                    cause->message);
}

static void keep_file(const cache_job *job, file_writer *writer)
{
    cnn_error failure; /* the mapping serves this run even if the file cannot be kept */
    if (!file_commit(writer, &failure)) {
        warn_not_kept(job->data, &failure);
        return;
    }
    for (size_t i = 0; i < job->listing.count; i++)
        if (is_superseded(job, &job->sources[i]))
            unlink(job->sources[i].file->path);
}

/* The file is mapped before it gets its name, after which another run may remove it. */
static bool build(cache_job *job, pool *workers, const char *path, bool keep, cnn_error *error)
{
    file_writer writer;
    if (!file_begin(&writer, path, error))
        return false;
    bool decoded = false, ok = write_records(job, workers, &writer, &decoded, error);
    if (ok && (writer.failure || fflush(writer.stream) != 0))
        ok = FAIL(error, CNN_ERROR_IO, "cannot write %s: %s", path,
                  strerror(writer.failure ? writer.failure : errno));
    cache_source source = {0};
    ok = ok && (!decoded ||
                (read_source(job, writer.temporary ? writer.temporary : path, &source, error) &&
                 (source.live || FAIL(error, CNN_ERROR_IO, "cannot read %s", path))));
    if (ok && keep && decoded)
        keep_file(job, &writer);
    file_abandon(&writer);
    return ok;
}

static bool open_in_cache_folder(cache_job *job, pool *workers, cnn_error *error)
{
    const char *folder = path_in_cache(&job->memory, "images", error);
    if (!folder || !read_sources(job, folder, error))
        return false;
    list_wanted(job, false);
    if (job->wanted_count)
        list_wanted(job, true);
    cache_make_room(&job->listing, (uint64_t)job->wanted_count * job->record_size);
    if (!job->wanted_count)
        return true;
    /* No file that this one replaces may have its name. */
    uint64_t unique = (uint64_t)getpid() ^ (uint64_t)(machine_seconds() * 1e9);
    const char *path = region_format(&job->memory, error, "%s/%s%016" PRIx64 CACHE_EXTENSION,
                                     folder, job->name, unique);
    return path && path_make_folder(folder, error) && build(job, workers, path, true, error);
}

static bool open_for_this_run(cache_job *job, pool *workers, cnn_error *error)
{
    const char *parent = getenv("TMPDIR");
    char *folder =
        path_join(&job->memory, parent && *parent ? parent : "/tmp", "cnn-XXXXXX", error);
    if (!folder)
        return false;
    if (!mkdtemp(folder))
        return FAIL(error, CNN_ERROR_IO, "cannot write %s: %s", folder, strerror(errno));
    const char *path = path_join(&job->memory, folder, "pixels", error);
    list_wanted(job, false);
    bool ok = path && build(job, workers, path, false, error);
    rmdir(folder);
    return ok;
}

static bool open_somewhere(cache_job *job, pool *workers, cnn_error *error)
{
    if (job->data->kind != DATASET_ARRAYS) {
        if (open_in_cache_folder(job, workers, error))
            return true;
        if (error->status != CNN_ERROR_IO)
            return false;
        warn_not_kept(job->data, error);
    }
    return open_for_this_run(job, workers, error);
}

/* As file_map does for a whole file, and so that nothing that later happens to the cache matters.
 * The mapped pages are let go on the way, so that the pictures are never held twice. */
static bool copy_if_small(const cache_job *job, cnn_error *error)
{
    const dataset *data = job->data;
    dataset_store *store = data->store;
    size_t count = 0, done = 0, step = divide_up(SMALL_FILE / 4, job->record_size);
    for (dataset_split split = 0; split < SPLIT_COUNT; split++)
        count += data->counts[split];
    if ((uint64_t)count * job->record_size > MIN(LARGEST_COPY, machine_available_memory() / 4))
        return true;
    uint8_t *copy = store->copied = block_new(count * job->record_size, error);
    for (size_t i = 0; copy && i < store->sample_count; i++) {
        cache_entry *entry = &job->entries[i];
        if (store->samples[i].split == SPLIT_NONE)
            continue;
        if (entry->pixels)
            entry->pixels = memcpy(copy + done * job->record_size, entry->pixels, job->record_size);
        if (++done % step && done < count)
            continue;
        for (size_t k = 0; k < store->mapping_count; k++)
            madvise((void *)store->mappings[k].data, store->mappings[k].size, MADV_DONTNEED);
        if (!observer_progress(store->options.watcher, "loading", done, count, "images", error))
            return false;
    }
    return copy != NULL;
}

bool cache_open(dataset *data, pool *workers, cache_entry *entries, cnn_error *error)
{
    const dataset_store *store = data->store;
    const char *decoders = image_decoders();
    cache_job job = {
        data, entries,
        hash_bytes(steps_hash(&store->steps) + CACHE_VERSION, decoders, strlen(decoders)),
        round_up(prepared_size(&store->steps), sizeof(cache_slot))};
    snprintf(job.name, sizeof job.name, "%016" PRIx64 "-%016" PRIx64 "-", job.steps,
             hash_bytes(0, data->location, strlen(data->location)));
    job.wanted = memory_new(store->sample_count, sizeof *job.wanted, error);
    bool ok = job.wanted && make_keys(data, error) && open_somewhere(&job, workers, error) &&
              copy_if_small(&job, error);
    free(job.wanted);
    free(job.listing.files);
    region_free(&job.memory);
    return ok;
}

void cache_close(dataset_store *store)
{
    for (size_t i = 0; i < store->mapping_count; i++)
        munmap((void *)store->mappings[i].data, store->mappings[i].size);
    free(store->mappings);
    block_free(store->copied);
}
