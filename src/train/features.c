/* Finds the boundary between frozen and trained layers, runs the frozen ones over a data set, and
 * draws batches from what they gave. */
#include "train/features.h"

#include "base/size.h"
#include "ops/op.h"
#include "runtime/infer.h"
#include "runtime/plan.h"

#include <string.h>

enum {
    /* The last layers see few pixels, and need several pictures to keep their weights busy. */
    BATCH_PIXELS = 1 << 19,
    LARGEST_BATCH = 64,
};

static const dataset_split STORED_ORDER[SPLIT_COUNT] = {SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST};

static int64_t pixels_of(const tensor *item)
{
    return item->shape.rank == 4 ? item->shape.dims[1] * item->shape.dims[2] : 1;
}

/* For each node, the one computed tensor that is alive before it, or NO_TENSOR if there are more.
 */
static int *find_crossings(const graph *model, region *memory, int *first_tap, cnn_error *error)
{
    int *last_reader = region_new(memory, (size_t)model->tensor_count, sizeof(int), error);
    int *crossings = region_new(memory, (size_t)model->node_count, sizeof(int), error);
    if (!last_reader || !crossings)
        return NULL;
    for (int i = 0; i < model->node_count; i++)
        for (int k = 0; k < model->nodes[i].input_count; k++)
            last_reader[model->nodes[i].inputs[k]] = i;
    int newest = model->inputs[0], others_last_until = -1;
    for (int i = 0; i < model->node_count; i++) {
        crossings[i] = others_last_until < i ? newest : NO_TENSOR;
        const node *item = &model->nodes[i];
        if (item->op == OP_MEAN && model->nodes[last_reader[item->output]].op == OP_CONCAT) {
            *first_tap = MIN(*first_tap, i);
            continue;
        }
        others_last_until = MAX(others_last_until, last_reader[newest]);
        newest = model->nodes[i].output;
    }
    return crossings;
}

/* The last stage starts with the layer that brings the picture down to the smallest size at which
 * anything is convolved. A pool that does this stays frozen, since it has nothing to learn. */
static int last_stage_start(const graph *model, const tensor *tensors, const int *crossings,
                            int head)
{
    int64_t smallest = 0;
    for (int i = 0; i < head; i++)
        if (op_convolves(model->nodes[i].op) && pixels_of(&tensors[model->nodes[i].output]) > 1)
            smallest = pixels_of(&tensors[model->nodes[i].output]);
    int start = 0;
    for (int i = 0; smallest && i < head; i++)
        if (crossings[i] != NO_TENSOR && pixels_of(&tensors[crossings[i]]) > smallest)
            start = i;
    while (start < head && !op_has(model->nodes[start].op, TRAIT_HAS_WEIGHTS) &&
           crossings[start + 1] != NO_TENSOR)
        start++;
    return start;
}

int boundary_last_dense(const graph *model)
{
    int head = model->node_count - 1;
    while (head > 0 && model->nodes[head].op != OP_DENSE)
        head--;
    return head;
}

bool boundary_find(const graph *model, freeze_kind freeze, boundary *found, cnn_error *error)
{
    const preprocessing *steps = &model->preprocessing;
    feed picture = {model->inputs[0], SHAPE(1, steps->height, steps->width, steps->channels)};
    region memory = {0};
    const tensor *tensors =
        infer_tensors(model, &(plan_request){&picture, NULL, 1}, &memory, error);
    int first_tap = model->node_count;
    const int *crossings = tensors ? find_crossings(model, &memory, &first_tap, error) : NULL;
    int head = boundary_last_dense(model);
    bool ok =
        crossings && ((head >= 0 && crossings[head] != NO_TENSOR) || freeze == FREEZE_NONE ||
                      FAIL(error, CNN_ERROR_INVALID, "the net does not end in a dense layer"));
    if (ok) {
        int start = freeze == FREEZE_NONE  ? 0
                    : freeze == FREEZE_ALL ? head
                                           : last_stage_start(model, tensors, crossings, head);
        /* The last stage suits ImageNet, and what else a head reads shows that it is not enough. */
        if (freeze == FREEZE_AUTO && first_tap < start && start < head)
            start = last_stage_start(model, tensors, crossings, start);
        int crossing = start ? crossings[start] : picture.tensor;
        *found = (boundary){start, crossing, tensors[crossing].shape,
                            .is_bypassed = first_tap < start && start < head};
        for (int i = 0; i < model->node_count; i++)
            *(i < start ? &found->frozen_flops : &found->trained_flops) +=
                infer_flops(&model->nodes[i], tensors);
    }
    region_free(&memory);
    return ok;
}

size_t boundary_tapped_features(const graph *model, const boundary *head)
{
    const node *source = &model->nodes[MAX(head->node, 1) - 1];
    if (source->op != OP_CONCAT || source->output != head->tensor)
        return 0;
    const shape *own = &model->tensors[source->inputs[source->input_count - 1]].shape;
    return own->rank == 2 ? shape_elements(&head->form) - (size_t)own->dims[1] : 0;
}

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
    span shards[SPLIT_COUNT];
    for (int split = 0; split < SPLIT_COUNT; split++) {
        shards[split] = cluster_shard(env->peers, env->data->counts[split]);
        job.due += shards[split].end - shards[split].begin;
    }
    for (int i = 0; i < set_count; i++)
        job.tensors[i] = sets[i]->place.tensor;
    bool ok = extractor_start(&job, model, error);
    for (int split = 0; ok && split < SPLIT_COUNT; split++) {
        float *rows[MOST_FEATURE_SETS];
        for (int i = 0; i < set_count; i++)
            rows[i] =
                sets[i]->values + (sets[i]->first[split] + shards[split].begin) * sets[i]->width;
        batch_request samples = {(dataset_split)split, (uint32_t)shards[split].begin,
                                 (uint32_t)(shards[split].end - shards[split].begin)};
        ok = extract(&job, &samples, rows, error);
    }
    extractor_end(&job);
    if (!cluster_agree(env->peers, ok, error))
        return false;
    /* The others' shards are still zeros. */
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
               set->values + (set->first[request->split] + index) * set->width,
               set->width * sizeof(float));
        if (labels)
            labels[i] = dataset_label(data, request->split, index);
    }
}
