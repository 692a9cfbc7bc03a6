/* The update is the backward pass of a second dense layer, which has the whole batch and nothing
 * fused, and is asked for no gradients. */
#include "runtime/factors.h"

#include <string.h>

enum {
    /* Every process multiplies the whole batch. This keeps that below a few nanoseconds a weight,
     * which is what a fast network takes to sum a whole gradient. */
    LARGEST_BATCH = 64
};

struct factors {
    size_t batch, in, out;
    tensor input;
    const tensor *inputs[2];
    step twin;
};

static size_t second_factor_at(size_t batch, size_t in)
{
    return round_up(batch * in, LINE_FLOATS);
}

size_t factors_size(const step *current, size_t own_batch, size_t whole_batch)
{
    const op_site *site = &current->site;
    if (site->node->op != OP_DENSE || whole_batch <= own_batch || whole_batch > LARGEST_BATCH)
        return 0;
    uint64_t in = (uint64_t)site->inputs[1]->shape.dims[0];
    uint64_t out = (uint64_t)site->inputs[1]->shape.dims[1];
    bool row_a_sample =
        !site->inputs[0]->data && shape_elements(&site->inputs[0]->shape) == own_batch * in;
    if (!row_a_sample || (in + out) * whole_batch >= in * out)
        return 0;
    return second_factor_at(whole_batch, (size_t)in) + whole_batch * (size_t)out;
}

factors *factors_plan(schedule *order, const step *current, size_t whole_batch, cnn_error *error)
{
    factors *pair = region_new(&order->memory, 1, sizeof *pair, error);
    if (!pair)
        return NULL;
    const tensor *weights = current->site.inputs[1];
    *pair = (factors){
        .batch = whole_batch,
        .in = (size_t)weights->shape.dims[0],
        .out = (size_t)weights->shape.dims[1],
        .input = {.type = DTYPE_F32, .shape = SHAPE((int64_t)whole_batch, weights->shape.dims[0])},
        .inputs = {&pair->input, weights},
        .twin = {.kind = current->kind,
                 .site = {.node = current->site.node,
                          .inputs = pair->inputs,
                          .input_count = COUNT_OF(pair->inputs),
                          .compute = current->site.compute,
                          .training = true}}};
    step *twin = &pair->twin;
    if (!twin->kind->prepare(&twin->site, &twin->decided, &order->memory, error))
        return NULL;
    arena_use(&order->layout, &twin->scratch, twin->decided.scratch_bytes, LAST_MOMENT);
    return pair;
}

static void store_rows(float *matrix, size_t batch, size_t width, span own, const float *rows)
{
    memset(matrix, 0, own.begin * width * sizeof *matrix);
    memcpy(matrix + own.begin * width, rows, (own.end - own.begin) * width * sizeof *matrix);
    memset(matrix + own.end * width, 0, (batch - own.end) * width * sizeof *matrix);
}

void factors_store(const factors *pair, const op_call *call, float *values)
{
    size_t rows = shape_elements(&call->site->inputs[0]->shape) / pair->in;
    span own = {call->first_sample, call->first_sample + rows};
    store_rows(values, pair->batch, pair->in, own, call->inputs[0]);
    /* The backward call has taken this through any fused clamp, in place. */
    store_rows(values + second_factor_at(pair->batch, pair->in), pair->batch, pair->out, own,
               call->output_gradient);
}

void factors_apply(const factors *pair, const execution *run, pool *workers, float *values,
                   const weight_update *update)
{
    const step *twin = &pair->twin;
    const void *inputs[] = {values, update->weights};
    float *no_gradients[3] = {NULL};
    op_call call = {.site = &twin->site,
                    .state = twin->decided.state,
                    .inputs = inputs,
                    .scratch = arena_address(run->arena, &twin->scratch),
                    .workers = workers,
                    .input_gradients = no_gradients,
                    .update = update};
    call.output_gradient = values + second_factor_at(pair->batch, pair->in);
    twin->kind->backward(&call);
}
