/* Turns the needed nodes into steps, fusing into each what its op can take on. */
#include "runtime/schedule.h"

#include <math.h>

#define RELU6_LIMIT 6.0F

/* What fusion has to know of a tensor. */
typedef struct fusion_use {
    const node *reader; /* the last */
    bool ready;         /* a feed, a constant, or the result of an earlier step */
} fusion_use;

static bool has_to_run(const analysis *facts, const bool *needed, const node *item)
{
    return needed[item->output] && !facts->fed[item->output] && !facts->tensors[item->output].data;
}

static void count_readers(schedule *order, const plan_request *request, const bool *needed,
                          fusion_use *uses)
{
    const analysis *facts = &order->facts;
    const graph *model = facts->model;
    for (int i = 0; i < model->tensor_count; i++)
        uses[i].ready = facts->fed[i] || facts->tensors[i].data;
    for (int i = 0; i < request->fetch_count; i++)
        order->readers[request->fetches[i]]++;
    for (int position = 0; position < model->node_count; position++) {
        const node *item = &model->nodes[position];
        for (int i = 0; has_to_run(facts, needed, item) && i < item->input_count; i++) {
            fusion_use *use = &uses[item->inputs[i]];
            order->readers[item->inputs[i]]++;
            use->reader = item;
        }
    }
}

/* The node that alone reads the step's result, if it is one of this op. */
static const node *sole_reader(const schedule *order, const fusion_use *uses, const step *current,
                               op_kind wanted)
{
    const fusion_use *use = &uses[current->output];
    return order->readers[current->output] == 1 && use->reader && use->reader->op == wanted
               ? use->reader
               : NULL;
}

static void absorb(const schedule *order, fusion_use *uses, step *current, const node *item,
                   unsigned fusion)
{
    uses[current->output].ready = true;
    current->output = item->output;
    current->site.output = &order->facts.tensors[item->output];
    current->site.fused |= fusion;
}

static void fuse_add(const schedule *order, fusion_use *uses, step *current)
{
    const node *sum = sole_reader(order, uses, current, OP_ADD);
    if (!sum)
        return;
    int other = sum->inputs[sum->inputs[0] == current->output];
    const tensor *residual = &order->facts.tensors[other], *own = current->site.output;
    if (!uses[other].ready || residual->type != own->type ||
        !shape_equal(&residual->shape, &own->shape))
        return;
    current->inputs[current->site.input_count] = order->storage[other];
    current->site.inputs[current->site.input_count++] = residual;
    absorb(order, uses, current, sum, FUSE_ADD);
}

static void fuse_clamp(const schedule *order, fusion_use *uses, step *current)
{
    const node *relu = sole_reader(order, uses, current, OP_RELU);
    const node *clamp = relu ? relu : sole_reader(order, uses, current, OP_RELU6);
    if (!clamp || order->facts.tensors[clamp->output].type != current->site.output->type)
        return;
    current->site.low = 0;
    current->site.high = relu ? INFINITY : RELU6_LIMIT;
    absorb(order, uses, current, clamp, FUSE_CLAMP);
}

static void fuse_pool(const schedule *order, fusion_use *uses, step *current, bool any)
{
    const node *item = sole_reader(order, uses, current, OP_MAX_POOL);
    if (!item)
        return;
    const window *cells = &item->attributes.window;
    bool halves = cells->size[0] == 2 && cells->size[1] == 2 && cells->stride[0] == 2 &&
                  cells->stride[1] == 2 && cells->padding != PADDING_EXPLICIT;
    if (halves || (any && cells->size[0] * cells->size[1] <= POOL_MOST_CELLS)) {
        current->site.pool = cells;
        absorb(order, uses, current, item, FUSE_POOL);
    }
}

static void fuse_swish(const schedule *order, fusion_use *uses, step *current)
{
    const node *smooth = sole_reader(order, uses, current, OP_SWISH);
    const node *item = smooth ? smooth : sole_reader(order, uses, current, OP_HARD_SWISH);
    if (!item)
        return;
    current->site.swish = smooth ? SWISH_SMOOTH : SWISH_HARD;
    absorb(order, uses, current, item, FUSE_SWISH);
}

static void fuse_times_input(const schedule *order, fusion_use *uses, step *current)
{
    const node *product = sole_reader(order, uses, current, OP_MULTIPLY);
    if (!product ||
        product->inputs[product->inputs[0] == current->output] != current->site.node->inputs[0])
        return;
    current->site.own_output = current->site.output;
    absorb(order, uses, current, product, FUSE_TIMES_INPUT);
}

static void fuse(const schedule *order, fusion_use *uses, step *current)
{
    unsigned offered = current->kind->fusions ? current->kind->fusions(&current->site) : 0;
    if (offered & FUSE_TIMES_INPUT)
        fuse_times_input(order, uses, current);
    if (offered & FUSE_ADD)
        fuse_add(order, uses, current);
    if (offered & FUSE_CLAMP)
        fuse_clamp(order, uses, current);
    /* No kernel pools and adds a residual at once. */
    if ((offered & FUSE_POOL) && current->site.fused == FUSE_CLAMP)
        fuse_pool(order, uses, current, offered & FUSE_ANY_POOL);
    if ((offered & FUSE_SWISH) && !current->site.fused)
        fuse_swish(order, uses, current);
}

/* Sets the site's two training flags. Returns whether its output needs a gradient. */
static bool set_training(const schedule *order, step *current)
{
    op_site *site = &current->site;
    bool has_parameters = current->kind->last_parameter > 0, follows_trained = false;
    for (int i = 0; i < site->input_count; i++)
        follows_trained |= order->needs_gradient[current->inputs[i]];
    bool needs_gradient = (has_parameters || follows_trained) && site->output->type == DTYPE_F32;
    site->training = needs_gradient || site->node->op == OP_DROPOUT;
    site->needs_input_gradient =
        has_parameters ? order->needs_gradient[current->inputs[0]] : needs_gradient;
    return needs_gradient;
}

static bool add_node(schedule *order, fusion_use *uses, const node *item, compute target,
                     bool trained, cnn_error *error)
{
    step current = {.output = item->output};
    current.inputs = region_new(&order->memory, (size_t)item->input_count + 1, sizeof(int), error);
    if (!current.inputs || !analysis_site(&order->facts, item, &current.site, error))
        return false;
    for (int i = 0; i < item->input_count; i++)
        current.inputs[i] = order->storage[item->inputs[i]];
    current.site.compute = target;
    current.kind = op_for_site(&current.site);
    if (trained)
        set_training(order, &current);

    if (site_is_view(&current.site)) {
        order->storage[item->output] = current.inputs[0];
    } else {
        fuse(order, uses, &current);
        /* Once more, since a fused residual may be the only input that needs a gradient. */
        order->needs_gradient[current.output] = trained && set_training(order, &current);
        order->steps[order->step_count++] = current;
    }
    uses[current.output].ready = true;
    return true;
}

static bool check_feeds(const analysis *facts, const plan_request *request, const bool *needed,
                        const fusion_use *uses, cnn_error *error)
{
    const graph *model = facts->model;
    for (int i = 0; i < model->input_count; i++) {
        int index = model->inputs[i];
        if (needed[index] && !facts->fed[index])
            return FAIL(error, CNN_ERROR_ARGUMENT, "input '%s' needs a value",
                        model->tensors[index].name);
    }
    for (int i = 0; i < request->fetch_count; i++)
        if (!uses[request->fetches[i]].ready)
            return FAIL(error, CNN_ERROR_ARGUMENT, "nothing computes '%s'",
                        model->tensors[request->fetches[i]].name);
    return true;
}

bool schedule_build(schedule *order, const graph *model, const plan_request *request,
                    int first_trained_node, cnn_error *error)
{
    region *memory = &order->memory;
    if (!analysis_run(&order->facts, model, request, SIZE_MAX, memory, error))
        return false;
    size_t count = (size_t)model->tensor_count;
    const bool *needed = analysis_needed(&order->facts, request, error);
    fusion_use *uses = region_new(memory, count, sizeof *uses, error);
    order->steps = region_new(memory, (size_t)model->node_count, sizeof(step), error);
    order->storage = region_new(memory, count, sizeof(int), error);
    order->readers = region_new(memory, count, sizeof(int), error);
    order->needs_gradient = region_new(memory, count, sizeof(bool), error);
    order->values = region_new(memory, count, sizeof(arena_slot), error);
    if (!needed || !uses || !order->steps || !order->storage || !order->readers ||
        !order->needs_gradient || !order->values)
        return false;
    for (int i = 0; i < model->tensor_count; i++)
        order->storage[i] = i;

    count_readers(order, request, needed, uses);
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        /* A node whose output is ready already was fused into an earlier step. */
        if (needed[item->output] && !uses[item->output].ready &&
            !add_node(order, uses, item, request->compute, i >= first_trained_node, error))
            return false;
    }
    return check_feeds(&order->facts, request, needed, uses, error) &&
           fusion_make_chains(order, error);
}

void schedule_keep(schedule *order, int index, int moment)
{
    int owner = order->storage[index];
    const tensor *item = &order->facts.tensors[owner];
    if (!item->data)
        arena_use(&order->layout, &order->values[owner], tensor_bytes(item), moment);
}

static bool prepare_step(schedule *order, step *current, cnn_error *error)
{
    return !current->kind->prepare || shape_elements(&current->site.output->shape) == 0 ||
           current->kind->prepare(&current->site, &current->decided, &order->memory, error) ||
           site_failed(&current->site, error);
}

static bool is_trained_norm(const step *current)
{
    return current->site.node->op == OP_BATCH_NORM && current->site.training;
}

/* A batch norm waits to learn what its neighbours will do for it. */
static bool prepare_steps(schedule *order, cnn_error *error)
{
    for (int i = 0; i < order->step_count; i++)
        if (!is_trained_norm(&order->steps[i]) && !prepare_step(order, &order->steps[i], error))
            return false;
    for (int i = 0; i < order->step_count; i++) {
        if (!is_trained_norm(&order->steps[i]))
            continue;
        fusion_link_batch_norm(order, i);
        if (!prepare_step(order, &order->steps[i], error))
            return false;
    }
    return true;
}

bool schedule_prepare(schedule *order, const plan_request *request, cnn_error *error)
{
    if (!prepare_steps(order, error))
        return false;
    for (int moment = 0; moment < order->step_count; moment++) {
        step *current = &order->steps[moment];
        for (int i = schedule_follows_norm(order, moment); i < current->site.input_count; i++)
            schedule_keep(order, current->inputs[i], moment);
        if (schedule_follows_norm(order, moment)) {
            schedule_keep(order, current[-1].inputs[0], moment);
            arena_use(&order->layout, &current[-1].saved, 0, moment);
        }
        if (!current->site.parts_after)
            schedule_keep(order, current->output, moment);
        arena_use(&order->layout, &current->scratch, current->decided.scratch_bytes, moment);
        if (current->site.parts_before)
            arena_use(&order->layout, &current->scratch, 0, moment - 1);
        if (current->decided.saved_bytes > 0)
            arena_use(&order->layout, &current->saved, current->decided.saved_bytes, moment);
    }
    for (int i = 0; i < request->feed_count; i++) {
        schedule_keep(order, request->feeds[i].tensor, FIRST_MOMENT);
        schedule_keep(order, request->feeds[i].tensor, LAST_MOMENT);
    }
    for (int i = 0; i < request->fetch_count; i++)
        schedule_keep(order, request->fetches[i], LAST_MOMENT);
    return true;
}

void schedule_free(schedule *order)
{
    region_free(&order->memory);
}
