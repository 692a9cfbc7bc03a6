/* Turns the needed nodes into steps, fusing into each what its op can take on. */
#include "runtime/schedule.h"

#include <math.h>

#define RELU6_LIMIT 6.0F

/* What fusion has to know of a tensor. */
typedef struct usage {
    int readers;        /* a fetch counts as one */
    const node *reader; /* the last node among them */
    bool ready;         /* a feed, a constant, or the result of an earlier step */
} usage;

static bool has_to_run(const analysis *facts, const bool *needed, const node *item)
{
    return needed[item->output] && !facts->fed[item->output] && !facts->tensors[item->output].data;
}

static void count_readers(const analysis *facts, const plan_request *request, const bool *needed,
                          usage *uses)
{
    const graph *model = facts->model;
    for (int i = 0; i < model->tensor_count; i++)
        uses[i].ready = facts->fed[i] || facts->tensors[i].data;
    for (int i = 0; i < request->fetch_count; i++)
        uses[request->fetches[i]].readers++;
    for (int position = 0; position < model->node_count; position++) {
        const node *item = &model->nodes[position];
        for (int i = 0; has_to_run(facts, needed, item) && i < item->input_count; i++) {
            uses[item->inputs[i]].readers++;
            uses[item->inputs[i]].reader = item;
        }
    }
}

/* The node that alone reads the step's result, if it is one of this op. */
static const node *sole_reader(const usage *uses, const step *current, op_kind wanted)
{
    const usage *use = &uses[current->output];
    return use->readers == 1 && use->reader && use->reader->op == wanted ? use->reader : NULL;
}

static void absorb(const schedule *order, usage *uses, step *current, const node *item,
                   unsigned fusion)
{
    uses[current->output].ready = true;
    current->output = item->output;
    current->site.output = &order->facts.tensors[item->output];
    current->site.fused |= fusion;
}

static void fuse_add(const schedule *order, usage *uses, step *current)
{
    const node *sum = sole_reader(uses, current, OP_ADD);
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

static void fuse_clamp(const schedule *order, usage *uses, step *current)
{
    const node *relu = sole_reader(uses, current, OP_RELU);
    const node *clamp = relu ? relu : sole_reader(uses, current, OP_RELU6);
    if (!clamp || order->facts.tensors[clamp->output].type != current->site.output->type)
        return;
    current->site.low = 0;
    current->site.high = relu ? INFINITY : RELU6_LIMIT;
    absorb(order, uses, current, clamp, FUSE_CLAMP);
}

static void fuse_pool(const schedule *order, usage *uses, step *current)
{
    const node *item = sole_reader(uses, current, OP_MAX_POOL);
    if (!item)
        return;
    const window *cells = &item->attributes.window;
    if (cells->size[0] == 2 && cells->size[1] == 2 && cells->stride[0] == 2 &&
        cells->stride[1] == 2 && cells->padding != PADDING_EXPLICIT)
        absorb(order, uses, current, item, FUSE_POOL);
}

static void fuse(const schedule *order, usage *uses, step *current)
{
    unsigned offered = current->kind->fusions ? current->kind->fusions(&current->site) : 0;
    if (offered & FUSE_ADD)
        fuse_add(order, uses, current);
    if (offered & FUSE_CLAMP)
        fuse_clamp(order, uses, current);
    /* No kernel pools and adds a residual at once. */
    if ((offered & FUSE_POOL) && current->site.fused == FUSE_CLAMP)
        fuse_pool(order, uses, current);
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

static bool add_node(schedule *order, usage *uses, const node *item, compute target, bool trained,
                     cnn_error *error)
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
                        const usage *uses, cnn_error *error)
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
    usage *uses = region_new(memory, count, sizeof *uses, error);
    order->steps = region_new(memory, (size_t)model->node_count, sizeof(step), error);
    order->storage = region_new(memory, count, sizeof(int), error);
    order->needs_gradient = region_new(memory, count, sizeof(bool), error);
    order->values = region_new(memory, count, sizeof(arena_slot), error);
    if (!needed || !uses || !order->steps || !order->storage || !order->needs_gradient ||
        !order->values)
        return false;
    for (int i = 0; i < model->tensor_count; i++)
        order->storage[i] = i;

    count_readers(&order->facts, request, needed, uses);
    for (int i = 0; i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        /* A node whose output is ready already was fused into an earlier step. */
        if (needed[item->output] && !uses[item->output].ready &&
            !add_node(order, uses, item, request->compute, i >= first_trained_node, error))
            return false;
    }
    return check_feeds(&order->facts, request, needed, uses, error);
}

void schedule_keep(schedule *order, int index, int moment)
{
    int owner = order->storage[index];
    const tensor *item = &order->facts.tensors[owner];
    if (!item->data)
        arena_use(&order->layout, &order->values[owner], tensor_bytes(item), moment);
}

bool schedule_prepare(schedule *order, const plan_request *request, cnn_error *error)
{
    for (int moment = 0; moment < order->step_count; moment++) {
        step *current = &order->steps[moment];
        if (current->kind->prepare && shape_elements(&current->site.output->shape) > 0 &&
            !current->kind->prepare(&current->site, &current->decided, &order->memory, error))
            return site_failed(&current->site, error);
        for (int i = 0; i < current->site.input_count; i++)
            schedule_keep(order, current->inputs[i], moment);
        schedule_keep(order, current->output, moment);
        arena_use(&order->layout, &current->scratch, current->decided.scratch_bytes, moment);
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
