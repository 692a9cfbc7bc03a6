/* Each picture becomes a small gray thumbnail. Several hashes, each of which similar thumbnails
 * mostly share, put the pictures in several orders, and only neighbours in an order are compared.
 */
#include "train/audit/audit.h"

#include "base/random.h"
#include "image/resize.h"

#include <math.h>
#include <stdlib.h>

enum {
    SIDE = 32,
    CELLS = SIDE * SIDE,
    ORDERS = 16,
    KEY_BITS = 32,
    CELLS_A_BIT = 16,
    NEIGHBOURS = 12,
    PICTURES_A_REPORT = 1024,
    /* Between copies, in levels of 255: of the mean colour, and on average of a cell. */
    MOST_COLOUR_CHANGE = 6,
    MOST_CELL_CHANGE = 5,
};

/* The correlation of two thumbnails' edges from which they are copies. Pictures that are no larger
 * than a thumbnail hide no detail, and different ones, such as two digits 1, come much closer. */
#define LEAST_LIKENESS 0.96
#define LEAST_SMALL_LIKENESS 0.995

typedef struct thumbnail {
    uint8_t cells[CELLS], colour[3];
} thumbnail;

typedef struct place {
    uint32_t key, picture;
} place;

typedef struct search {
    const train_env *env;
    uint32_t count, first; /* of the pictures, and of those that are being shrunk */
    thumbnail *thumbnails;
    bool out_of_memory[MAX_THREADS];
    float typical[CELLS];
    place *order;
    uint32_t *leaders; /* of each picture's group, perhaps by way of others */
    float *likeness;   /* of each picture to its closest copy */
} search;

static void shrink_task(void *shared, size_t task, int thread)
{
    search *job = shared;
    thumbnail *result = &job->thumbnails[job->first + task];
    audited which = audited_at(job->env->data, job->first + (uint32_t)task);
    image picture = dataset_picture(job->env->data, which.split, which.index);
    uint8_t pixels[CELLS * 3];
    image small = {SIDE, SIDE, picture.channels, pixels};
    cnn_error unused;
    if (!image_resize(&picture, RESIZE_STRETCH, &small, &unused)) {
        job->out_of_memory[thread] = true;
        return;
    }
    image_copy_pixels(&small, &(image){SIDE, SIDE, 1, result->cells});
    for (int c = 0; c < small.channels; c++) {
        unsigned sum = 0;
        for (int i = 0; i < CELLS; i++)
            sum += pixels[i * small.channels + c];
        result->colour[c] = (uint8_t)(sum / CELLS);
    }
}

static bool shrink_all(search *job, cnn_error *error)
{
    while (job->first < job->count) {
        uint32_t count = MIN(job->count - job->first, PICTURES_A_REPORT);
        pool_run(job->env->workers, shrink_task, job, count);
        job->first += count;
        if (!observer_progress(job->env->watcher, "making thumbnails", job->first, job->count,
                               "images", error))
            return false;
    }
    for (int thread = 0; thread < MAX_THREADS; thread++)
        if (job->out_of_memory[thread])
            return FAIL_MEMORY(error);
    for (uint32_t i = 0; i < job->count; i++)
        for (int cell = 0; cell < CELLS; cell++)
            job->typical[cell] += (float)job->thumbnails[i].cells[cell] / (float)job->count;
    return true;
}

/* 0 for pictures whose light or colour differs. */
static float compare(const thumbnail *a, const thumbnail *b)
{
    int change = 0;
    for (int c = 0; c < 3; c++)
        if (abs(a->colour[c] - b->colour[c]) > MOST_COLOUR_CHANGE)
            return 0;
    for (int i = 0; i < CELLS; i++)
        change += abs(a->cells[i] - b->cells[i]);
    if (change == 0 || change > MOST_CELL_CHANGE * CELLS)
        return change == 0;
    double both = 0, first = 0, second = 0;
    for (int i = SIDE; i < CELLS; i++) {
        const int before[] = {i - SIDE, i % SIDE ? i - 1 : i};
        for (size_t way = 0; way < COUNT_OF(before); way++) {
            int x = a->cells[i] - a->cells[before[way]], y = b->cells[i] - b->cells[before[way]];
            both += x * y;
            first += x * x;
            second += y * y;
        }
    }
    return both > 0 ? (float)(both / sqrt(first * second)) : 0;
}

static uint32_t leader_of(const search *job, uint32_t picture)
{
    while (job->leaders[picture] != picture)
        picture = job->leaders[picture] = job->leaders[job->leaders[picture]];
    return picture;
}

static int compare_places(const void *left, const void *right)
{
    const place *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->picture > b->picture) - (a->picture < b->picture);
}

/* A bit says whether some random cells outweigh some others, against the typical picture. */
static void sort_by_hash(const search *job, uint64_t number)
{
    uint16_t cells[KEY_BITS][CELLS_A_BIT];
    float typical[KEY_BITS] = {0};
    rng stream = rng_keyed(0, RANDOM_TRIAL, number, 0);
    for (int bit = 0; bit < KEY_BITS; bit++) {
        for (int i = 0; i < CELLS_A_BIT; i++) {
            cells[bit][i] = (uint16_t)rng_below(&stream, CELLS);
            typical[bit] += (i % 2 ? -1.0F : 1.0F) * job->typical[cells[bit][i]];
        }
    }
    for (uint32_t picture = 0; picture < job->count; picture++) {
        const uint8_t *levels = job->thumbnails[picture].cells;
        uint32_t key = 0;
        for (int bit = 0; bit < KEY_BITS; bit++) {
            int sum = 0;
            for (int i = 0; i < CELLS_A_BIT; i += 2)
                sum += levels[cells[bit][i]] - levels[cells[bit][i + 1]];
            key = key << 1 | ((float)sum > typical[bit]);
        }
        job->order[picture] = (place){key, picture};
    }
    qsort(job->order, job->count, sizeof *job->order, compare_places);
}

static void join_neighbours(const search *job)
{
    const dataset *data = job->env->data;
    double least = MAX(data->height, data->width) > SIDE ? LEAST_LIKENESS : LEAST_SMALL_LIKENESS;
    for (uint32_t i = 0; i < job->count; i++) {
        for (uint32_t j = i + 1; j < MIN(i + 1 + NEIGHBOURS, job->count); j++) {
            uint32_t a = job->order[i].picture, b = job->order[j].picture;
            uint32_t one = leader_of(job, a), other = leader_of(job, b);
            float likeness = one == other ? 0 : compare(&job->thumbnails[a], &job->thumbnails[b]);
            if (likeness < least)
                continue;
            job->leaders[MAX(one, other)] = MIN(one, other);
            job->likeness[a] = fmaxf(job->likeness[a], likeness);
            job->likeness[b] = fmaxf(job->likeness[b], likeness);
        }
    }
}

/* A group can be both a conflict and a leak. */
static bool add_group(const search *job, const place *members, uint32_t count, findings *found,
                      cnn_error *error)
{
    uint32_t *pictures = region_new(&found->memory, count, sizeof *pictures, error);
    if (!pictures)
        return false;
    finding item = {FINDING_DUPLICATE, pictures, count};
    audited first = audited_at(job->env->data, members->picture);
    bool is[FINDING_KIND_COUNT] = {0};
    for (uint32_t i = 0; i < count; i++) {
        pictures[i] = members[i].picture;
        audited each = audited_at(job->env->data, pictures[i]);
        is[FINDING_CONFLICT] |= each.label != first.label;
        is[FINDING_LEAK] |= each.is_test != first.is_test;
        item.score = fmax(item.score, job->likeness[pictures[i]]);
    }
    is[FINDING_DUPLICATE] = !is[FINDING_CONFLICT] && !is[FINDING_LEAK];
    for (item.kind = 0; item.kind < FINDING_KIND_COUNT; item.kind++)
        if (is[item.kind] && !findings_add(found, item, error))
            return false;
    return true;
}

static bool add_groups(const search *job, findings *found, cnn_error *error)
{
    for (uint32_t i = 0; i < job->count; i++)
        job->order[i] = (place){leader_of(job, i), i};
    qsort(job->order, job->count, sizeof *job->order, compare_places);
    for (uint32_t begin = 0, end = 0; begin < job->count; begin = end) {
        while (end < job->count && job->order[end].key == job->order[begin].key)
            end++;
        if (end - begin > 1 && !add_group(job, job->order + begin, end - begin, found, error))
            return false;
    }
    return true;
}

bool audit_copies(const train_env *env, findings *found, cnn_error *error)
{
    region memory = {0};
    search job = {env, audited_count(env->data)};
    job.thumbnails = region_new(&memory, job.count, sizeof *job.thumbnails, error);
    job.order = region_new(&memory, job.count, sizeof *job.order, error);
    job.leaders = region_new(&memory, job.count, sizeof *job.leaders, error);
    job.likeness = region_new(&memory, job.count, sizeof *job.likeness, error);
    bool ok = job.thumbnails && job.order && job.leaders && job.likeness && shrink_all(&job, error);
    for (uint32_t i = 0; ok && i < job.count; i++)
        job.leaders[i] = i;
    for (uint64_t number = 0; ok && number < ORDERS; number++) {
        sort_by_hash(&job, number);
        join_neighbours(&job);
        ok = observer_progress(env->watcher, "looking for copies", number + 1, ORDERS, "passes",
                               error);
    }
    ok = ok && add_groups(&job, found, error);
    region_free(&memory);
    return ok;
}
