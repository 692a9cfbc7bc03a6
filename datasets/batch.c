/* Picks a batch's samples, augments them and turns them into floats. */
#include "datasets/batch.h"

#include "datasets/store.h"
#include "image/prepare.h"

enum {
    FEISTEL_ROUNDS = 6
};

typedef struct batch_job {
    const dataset *data;
    const batch_request *request;
    preprocessing steps;
    augmentation amounts;
    float *inputs;
    int32_t *labels;
} batch_job;

/* A Feistel network permutes the numbers below a power of four. Applying it until the result is
 * below `count` permutes those, in fewer than four tries on average. */
uint32_t shuffled_index(uint32_t position, uint32_t count, uint64_t key)
{
    int half = 1;
    while ((uint64_t)1 << 2 * half < count)
        half++;
    uint32_t mask = (1U << half) - 1;
    do {
        uint32_t high = position >> half, low = position & mask;
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint32_t mixed = high ^ ((uint32_t)random_mix(key + (round << 32) + low) & mask);
            high = low;
            low = mixed;
        }
        position = high << half | low;
    } while (position >= count);
    return position;
}

uint32_t batch_sample(const dataset *data, const batch_request *request, uint32_t which)
{
    uint32_t count = data->counts[request->split];
    uint32_t index = (uint32_t)(((uint64_t)request->first + which) % count);
    rng stream = rng_keyed(request->seed, RANDOM_SHUFFLE, request->epoch, 0);
    return request->shuffle ? shuffled_index(index, count, rng_next(&stream)) : index;
}

static void fill_sample(void *context, size_t task, int thread)
{
    (void)thread;
    const batch_job *job = context;
    const batch_request *request = job->request;
    uint64_t position = (uint64_t)request->first + task;
    uint32_t index = batch_sample(job->data, request, (uint32_t)task);
    if (job->labels)
        job->labels[task] = dataset_label(job->data, request->split, index);

    image picture = dataset_picture(job->data, request->split, index);
    const preprocessing *steps = &job->steps;
    image changed = {steps->height, steps->width, picture.channels};
    size_t size = image_bytes(&changed);
    float *input = job->inputs + task * size;
    if (request->augment || size != image_bytes(&picture)) {
        changed.pixels = (uint8_t *)(input + size) - size;
        rng stream = rng_keyed(request->seed, RANDOM_AUGMENT, request->epoch, position);
        augmentation amounts = job->amounts;
        if (amounts.flip && request->alternates_flips) {
            amounts.flip = false;
            amounts.always_flip = (random_mix(request->seed + index) + request->epoch) % 2;
        }
        augment(request->kernels, &picture, &amounts, &stream, &changed);
        picture = changed;
    }
    prepare_floats(picture.pixels, steps, input);
}

void dataset_fill(const dataset *data, const batch_request *request, pool *workers, float *inputs,
                  int32_t *labels)
{
    batch_job job = {data, request, data->store->steps};
    if (request->size) {
        job.steps.height = request->size->height;
        job.steps.width = request->size->width;
    }
    job.inputs = inputs;
    job.labels = labels;
    if (request->augment) {
        job.amounts = *request->augment;
        job.amounts.flip &= !data->digits;
    }
    pool_run(workers, fill_sample, &job, request->count);
}
