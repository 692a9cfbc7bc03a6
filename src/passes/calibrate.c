/* Runs typical inputs through a graph, and notes the least and greatest value of each tensor. */
#include "passes/calibrate.h"

#include "passes/edit.h"
#include "runtime/infer.h"

#include <stdlib.h>

/* Finds the tensor whose range each one takes. What only a ReLU or a concat reads takes the range
 * of the result: it then needs no rescaling, and spends no levels on what the ReLU cuts off. */
static int *find_range_owners(const graph *model, region *memory, cnn_error *error)
{
    int *owners = region_new(memory, (size_t)model->tensor_count, sizeof *owners, error);
    usage *uses = owners ? usage_of(model, error) : NULL;
    if (!uses)
        return NULL;
    for (int i = 0; i < model->tensor_count; i++)
        owners[i] = i;
    for (int i = model->node_count; i-- > 0;) {
        const node *item = &model->nodes[i];
        if (item->op != OP_RELU && item->op != OP_RELU6 && item->op != OP_CONCAT)
            continue;
        for (int k = 0; k < item->input_count; k++)
            if (uses[item->inputs[k]].readers == 1)
                owners[item->inputs[k]] = owners[item->output];
    }
    free(uses);
    return owners;
}

static bool observe(const plan *program, const plan_request *request, const calibration *samples,
                    range *ranges, cnn_error *error)
{
    context *state = context_new(program, samples->workers, error);
    bool ok = state != NULL;
    for (size_t batch = 0; ok && batch < samples->batch_count; batch++) {
        ok = samples->fill(samples->user, batch, context_feed(state, 0), error);
        if (ok)
            context_run(state);
        for (int i = 0; ok && i < request->fetch_count; i++) {
            const tensor *item = plan_tensor(program, request->fetches[i]);
            ok = range_include(&ranges[request->fetches[i]], context_fetch(state, i),
                               shape_elements(&item->shape)) ||
                 FAIL(error, CNN_ERROR_INVALID,
                      "'%s' became NaN or infinite on the calibration data", item->name);
        }
        ok = ok && observer_progress(samples->watcher, "calibrating", batch + 1,
                                     samples->batch_count, "batches", error);
    }
    context_free(state);
    return ok;
}

range *calibrate(graph *model, const calibration *samples, region *memory, cnn_error *error)
{
    size_t count = (size_t)model->tensor_count;
    const feed input = {model->inputs[0], samples->shape};
    plan_request request = {.feeds = &input, .feed_count = 1, .compute = samples->compute};
    const tensor *inferred = infer_tensors(model, &request, memory, error);
    const int *owners = inferred ? find_range_owners(model, memory, error) : NULL;
    int *fetches = owners ? region_new(memory, count, sizeof *fetches, error) : NULL;
    range *ranges = fetches ? region_new(memory, count, sizeof *ranges, error) : NULL;
    if (!ranges)
        return NULL;
    request.fetches = fetches;
    for (int i = 0; i < model->tensor_count; i++) {
        model->tensors[i].type = inferred[i].type;
        if (inferred[i].type == DTYPE_F32 && !model->tensors[i].data && owners[i] == i)
            fetches[request.fetch_count++] = i;
    }
    plan *program = plan_new(model, &request, error);
    bool ok = program && observe(program, &request, samples, ranges, error);
    plan_free(program);
    for (size_t i = 0; i < count; i++)
        ranges[i] = ranges[owners[i]];
    return ok ? ranges : NULL;
}
