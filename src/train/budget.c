/* How much memory a run needs, and whether it fits. */
#include "train/budget.h"

#include "base/size.h"
#include "base/units.h"
#include "train/evaluate.h"
#include "train/job.h"
#include "train/recipe.h"
#include "train/trainer.h"

enum {
    /* Code that has not run yet, stacks and small allocations. */
    PROGRAM_BYTES = 1 << 20,
    /* Evaluation keeps Winograd's transforms of the filters, which are a few times as large. */
    FILTER_GROWTH = 4,
    FEWEST_WINOGRAD_PIXELS = 16,
    /* The input and output of a layer, and a residual block's shortcut. */
    LIVE_ACTIVATIONS = 3,
};

uint64_t budget_weight_bytes(const graph *model)
{
    uint64_t total = 0;
    for (int i = 0; i < model->tensor_count; i++)
        total += model->tensors[i].data ? tensor_bytes(&model->tensors[i]) : 0;
    return total;
}

uint64_t budget_inference_bytes(const graph *model, uint32_t batch)
{
    uint64_t packed = budget_weight_bytes(model), largest_activation = 0;
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        shape one_image = model->tensors[item->output].shape;
        one_image.dims[0] = 1;
        if (!shape_is_known(&one_image))
            continue;
        largest_activation = MAX(largest_activation, shape_elements(&one_image));
        const tensor *filter = item->op == OP_CONV ? &model->tensors[item->inputs[1]] : NULL;
        if (filter && filter->shape.dims[0] > 1 && item->attributes.window.stride[0] == 1 &&
            one_image.dims[1] * one_image.dims[2] >= FEWEST_WINOGRAD_PIXELS)
            packed += (uint64_t)tensor_bytes(filter) * (FILTER_GROWTH - 1);
    }
    return PROGRAM_BYTES + packed + largest_activation * sizeof(float) * batch * LIVE_ACTIVATIONS;
}

/* What the run holds besides the learner: other copies of the weights, and evaluation's plan. */
static uint64_t bytes_beside_learner(const graph *model, const train_settings *settings,
                                     const train_env *env)
{
    const dataset *data = env->data;
    uint32_t batch = evaluation_batch(model->preprocessing.height, model->preprocessing.width,
                                      env->machine->threads);
    if (data)
        batch = MIN(batch, MAX(data->counts[SPLIT_TEST], data->counts[SPLIT_VALIDATION]));
    unsigned copies =
        (settings->average > 0) + (settings->patience > 0 || settings->freeze == FREEZE_AUTO);
    return copies * budget_weight_bytes(model) + budget_inference_bytes(model, batch);
}

/* Fine-tuning keeps the statistics that its model came with, so any batch will do for it. */
static uint32_t least_batch(const graph *model, const train_env *env)
{
    int each = graph_property(model, PROPERTY_FROM) ? 1 : recipe_least_batch(model);
    return (uint32_t)(each * cluster_size(env->peers));
}

/* The largest power of two times the least batch that is below `batch` and needs no more than
 * `room`, or 0. */
static uint32_t batch_that_fits(const graph *model, const train_settings *settings, uint32_t batch,
                                const train_env *env, uint64_t room)
{
    uint32_t best = 0;
    uint64_t size = 0;
    cnn_error ignored;
    for (uint32_t trial = least_batch(model, env); trial < batch; trial *= 2) {
        if (!trainer_memory(model, settings, trial, env, &size, &ignored) || size > room)
            break;
        best = trial;
    }
    return best;
}

bool budget_check(const graph *model, const train_settings *settings, uint32_t batch,
                  const train_env *env, uint64_t available, uint64_t *needed, cnn_error *error)
{
    uint64_t beside = bytes_beside_learner(model, settings, env), learning = 0;
    bool planned = trainer_memory(model, settings, batch, env, &learning, error);
    *needed = learning + beside;
    if (planned && *needed <= available)
        return true;

    uint32_t smaller =
        batch_that_fits(model, settings, batch, env, available - MIN(beside, available));
    /* A batch can also be too large to plan at all. */
    if (!planned && !smaller)
        return false;
    error_set(error, CNN_ERROR_MEMORY,
              "training at batch %u needs %s %s of memory, and %s is available; ", batch,
              planned ? "about" : "more than", format_bytes(planned ? *needed : available).text,
              format_bytes(available).text);
    if (smaller)
        error_append(error, "--batch %u would fit", smaller);
    else
        error_append(error, "not even --batch %u would fit, so use a smaller --size or --net",
                     MIN(batch, least_batch(model, env)));
    return false;
}
