/* Runs the frozen layers over a data set, and draws batches from what they gave. */
#include "train/transfer/features.h"

#include "runtime/plan.h"

#include <string.h>

enum {
    /* The last layers see few pixels, and need several pictures to keep their weights busy. */
    BATCH_PIXELS = 1 << 19,
    LARGEST_BATCH = 64,
};

static const dataset_split STORED_ORDER[SPLIT_COUNT] = {SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST};

typedef struct extractor {
    const train_env *env;
    plan *program;
    context *state;
    uint32_t batch;
    int tensors[MOST_FEATURE_SETS], tensor_count;
    uint64_t done, due; /* pictures */
} extractor;

static size_t sample_count(const dataset *data)
{
    return (size_t)data->counts[SPLIT_TRAIN] + data->counts[SPLIT_VALIDATION] +
           data->counts[SPLIT_TEST];
}

uint64_t features_bytes(const boundary *place, const dataset *data)
{
    return (uint64_t)sample_count(data) * shape_elements(&place->form) * sizeof(float);
}

bool features_allocate(feature_set *set, const boundary *place, const dataset *data,
                       cnn_error *error)
{
    *set = (feature_set){*place, shape_elements(&place->form)};
    for (size_t i = 0; i < SPLIT_COUNT; i++) {
        set->first[STORED_ORDER[i]] = set->count;
        set->count += data->counts[STORED_ORDER[i]];
    }
    uint64_t size = features_bytes(place, data);
    if (size > SIZE_MAX / 2)
        return FAIL_MEMORY(error);
    set->values = block_new((size_t)size, error);
    return set->values != NULL;
}

void features_free(feature_set *set)
{
    block_free(set->values);
    *set = (feature_set){0};
}

uint32_t features_batch(const graph *model, uint64_t count)
{
    const preprocessing *steps = &model->preprocessing;
    uint64_t batch = (uint64_t)MIN(BATCH_PIXELS / steps->height / steps->width, LARGEST_BATCH);
    return (uint32_t)MAX(MIN(batch, count), 1);
}

static bool extractor_start(extractor *job, const graph *model, cnn_error *error)
{
    const preprocessing *steps = &model->preprocessing;
    job->batch = features_batch(model, job->due);
    feed input = {model->inputs[0],
                  SHAPE(job->batch, steps->height, steps->width, steps->channels)};
    plan_request request = {&input, job->tensors, 1, job->tensor_count, *job->env->machine};
    job->program = plan_new(model, &request, error);
    job->state = job->program ? context_new(job->program, job->env->workers, error) : NULL;
    return job->state != NULL;
}

static void extractor_end(extractor *job)
{
    context_free(job->state);
    plan_free(job->program);
}

/* Writes each tensor's rows for the samples, from `rows` on. */
static bool extract(extractor *job, const batch_request *samples, float *const *rows,
                    cnn_error *error)
{
    const train_env *env = job->env;
    for (uint32_t done = 0; done < samples->count; done += job->batch) {
        batch_request request = *samples;
        request.first += done;
        request.count = MIN(job->batch, samples->count - done);
        dataset_fill(env->data, &request, env->workers, context_feed(job->state, 0), NULL);
        context_run(job->state);
        for (int i = 0; i < job->tensor_count; i++) {
            size_t width =
                shape_elements(&plan_tensor(job->program, job->tensors[i])->shape) / job->batch;
            memcpy(rows[i] + done * width, context_fetch(job->state, i),
                   request.count * width * sizeof(float));
        }
        job->done += request.count;
        if (!observer_progress(env->watcher, "computing features", job->done, job->due, "images",
                               error))
            return false;
    }
    return true;
}

bool features_compute(const graph *model, feature_set *const *sets, int set_count,
                      const train_env *env, cnn_error *error)
{
    extractor job = {env, .tensor_count = set_count};
    span shares[SPLIT_COUNT];
    for (int part = 0; part < SPLIT_COUNT; part++) {
        shares[part] = cluster_shard(env->peers, env->data->counts[part]);
        job.due += shares[part].end - shares[part].begin;
    }
    for (int i = 0; i < set_count; i++)
        job.tensors[i] = sets[i]->place.tensor;
    bool ok = extractor_start(&job, model, error);
    for (int part = 0; ok && part < SPLIT_COUNT; part++) {
        float *rows[MOST_FEATURE_SETS];
        for (int i = 0; i < set_count; i++)
            rows[i] =
                sets[i]->values + (sets[i]->first[part] + shares[part].begin) * sets[i]->width;
        batch_request samples = {(dataset_split)part, (uint32_t)shares[part].begin,
                                 (uint32_t)(shares[part].end - shares[part].begin)};
        ok = extract(&job, &samples, rows, error);
    }
    extractor_end(&job);
    if (!cluster_agree(env->peers, ok, error))
        return false;
    /* The others' shares are still zeros. */
    for (int i = 0; i < set_count; i++) {
        cluster_sum(env->peers, sets[i]->values, sets[i]->count * sets[i]->width);
        sets[i]->computed = true;
    }
    return true;
}

bool features_sample(const graph *model, const boundary *place, const batch_request *samples,
                     const train_env *env, float *values, cnn_error *error)
{
    extractor job = {env, .tensors = {place->tensor}, .tensor_count = 1, .due = samples->count};
    bool ok = extractor_start(&job, model, error) && extract(&job, samples, &values, error);
    extractor_end(&job);
    return ok;
}

void features_fill(const feature_set *set, const dataset *data, const batch_request *request,
                   float *inputs, int32_t *labels)
{
    for (uint32_t i = 0; i < request->count; i++) {
        uint32_t index = batch_sample(data, request, i);
        memcpy(inputs + i * set->width,
               set->values + (set->first[request->part] + index) * set->width,
               set->width * sizeof(float));
        if (labels)
            labels[i] = dataset_label(data, request->part, index);
    }
}
