/* Shape inference at two sizes. */
#include "passes/trials.h"

#include "runtime/infer.h"

/* Sides are multiples of 32, as most nets want them, and differ from axis to axis. */
enum {
    SMALL_BATCH = 2,
    LARGE_BATCH = 7,
    SMALL_SIDE = 64,
    LARGE_SIDE = 672,
    SIDE_STEP = 32
};

static const tensor *try_size(const graph *model, plan_request request, int64_t batch, int64_t side,
                              region *memory, cnn_error *error)
{
    feed *feeds = region_new(memory, (size_t)model->input_count, sizeof *feeds, error);
    if (!feeds)
        return NULL;
    request.feeds = feeds;
    for (int i = 0; i < model->input_count; i++) {
        shape form = model->tensors[model->inputs[i]].shape;
        for (int axis = 0; axis < form.rank; axis++)
            if (form.dims[axis] == UNKNOWN)
                form.dims[axis] = axis == 0 ? batch : side + (int64_t)axis * SIDE_STEP;
        if (form.rank != UNKNOWN)
            feeds[request.feed_count++] = (feed){model->inputs[i], form};
    }
    return infer_tensors(model, &request, memory, error);
}

bool trials_run(const graph *model, const int *fetches, int fetch_count, int64_t batch,
                trials *result, region *memory, cnn_error *error)
{
    const plan_request request = {.fetches = fetches, .fetch_count = fetch_count};
    bool open = batch == UNKNOWN;
    cnn_error failure;
    *result = (trials){0};
    const tensor *small =
        try_size(model, request, open ? SMALL_BATCH : batch, SMALL_SIDE, memory, &failure);
    const tensor *large =
        small ? try_size(model, request, open ? LARGE_BATCH : batch, LARGE_SIDE, memory, &failure)
              : NULL;
    if (large)
        *result = (trials){small, large};
    return large || failure.status != CNN_ERROR_MEMORY || FAIL_MEMORY(error);
}

shape trials_shape(const trials *tried, int index)
{
    shape form = tried->small[index].shape;
    const shape *other = &tried->large[index].shape;
    if (form.rank != other->rank)
        return (shape){.rank = UNKNOWN};
    for (int axis = 0; axis < form.rank; axis++)
        if (form.dims[axis] != other->dims[axis])
            form.dims[axis] = UNKNOWN;
    return form;
}

bool trials_agree(const trials *tried, int index)
{
    const tensor *a = &tried->small[index], *b = &tried->large[index];
    return a->data && b->data && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

int shape_open_count(const shape *form)
{
    int count = 0;
    for (int axis = 0; axis < form->rank; axis++)
        count += form->dims[axis] == UNKNOWN;
    return count;
}
