/* Walks a graph in running order, inferring shapes and computing what is constant. */
#include "runtime/infer.h"

#include "base/size.h"
#include "ops/op.h"
#include "ops/quantised.h"
#include "runtime/analysis.h"

#include <math.h>

static tensor *dequantise_values(const tensor *compact, region *memory, cnn_error *error)
{
    size_t count = shape_elements(&compact->shape);
    tensor *wide = region_new(memory, 1, sizeof *wide, error);
    float *values = wide ? region_new(memory, MAX(count, 1), sizeof *values, error) : NULL;
    if (!values)
        return NULL;
    *wide = (tensor){compact->name, DTYPE_F32, compact->shape, .data = values};
    tensor_to_floats(compact, compact->data, values, NULL);
    return wide;
}

/* A node works in floats if either of its first two inputs is float32. */
static bool needs_dequantising(const tensor *tensors, const node *item, const tensor *input)
{
    if (!input->data || item->op == OP_DEQUANTISE || item->op == OP_CAST)
        return false;
    if (input->type == DTYPE_F16)
        return true;
    return input->quantisation.count > 0 &&
           (tensors[item->inputs[0]].type == DTYPE_F32 ||
            (item->input_count > 1 && tensors[item->inputs[1]].type == DTYPE_F32));
}

tensor *analysis_input(const analysis *facts, const node *item, int which, cnn_error *error)
{
    int index = item->inputs[which];
    tensor *input = &facts->tensors[index];
    if (!needs_dequantising(facts->tensors, item, input))
        return input;
    if (!facts->dequantised)
        return dequantise_values(input, facts->memory, error);
    if (!facts->dequantised[index])
        facts->dequantised[index] = dequantise_values(input, facts->memory, error);
    return facts->dequantised[index];
}

bool analysis_site(const analysis *facts, const node *item, op_site *site, cnn_error *error)
{
    *site = (op_site){.node = item,
                      .input_count = item->input_count,
                      .output = &facts->tensors[item->output],
                      .low = -INFINITY,
                      .high = INFINITY};
    site->inputs = (const tensor **)region_new(facts->memory, (size_t)item->input_count + 1,
                                               sizeof(const tensor *), error);
    if (!site->inputs)
        return false;
    for (int i = 0; i < item->input_count; i++) {
        site->inputs[i] = analysis_input(facts, item, i, error);
        if (!site->inputs[i])
            return false;
    }
    return true;
}

bool site_is_view(const op_site *site)
{
    return op_for_site(site)->is_view || (site->node->op == OP_DROPOUT && !site->training);
}

bool site_failed(const op_site *site, cnn_error *error)
{
    return FAIL_IN(error, "node '%s' (%s)", site->output->name, op_of(site->node->op)->name);
}

static bool infer_site(const op_site *site, tensor *output, cnn_error *error)
{
    const op *kind = op_of(site->node->op);
    if (site->input_count < kind->min_inputs || site->input_count > kind->max_inputs)
        return FAIL(error, CNN_ERROR_INVALID, "it has too %s inputs: %d",
                    site->input_count < kind->min_inputs ? "few" : "many", site->input_count);
    output->data = NULL;
    return op_for_site(site)->infer(site, output, error) && shape_check(&output->shape, error);
}

/* Runs the site once; `workspace` takes all that only this run needs. */
static bool run_once(op_site *site, void *result, region *workspace, cnn_error *error)
{
    const op *kind = op_for_site(site);
    op_plan decided = {0};
    if (!compute_select(&site->compute, "reference", "im2col", 1, error) ||
        (kind->prepare && !kind->prepare(site, &decided, workspace, error)))
        return false;
    const void **inputs =
        (const void **)region_new(workspace, (size_t)site->input_count, sizeof(void *), error);
    void *scratch = inputs ? block_new(MAX(decided.scratch_bytes, 1), error) : NULL;
    if (!scratch)
        return false;
    for (int i = 0; i < site->input_count; i++)
        inputs[i] = site->inputs[i]->data;
    kind->forward(&(op_call){site, decided.state, inputs, result, scratch});
    block_free(scratch);
    return true;
}

static bool compute_site(op_site *site, tensor *output, region *memory, cnn_error *error)
{
    if (site_is_view(site)) {
        output->data = site->inputs[0]->data;
        return true;
    }
    size_t size = tensor_bytes(output);
    char *padded =
        size < SIZE_MAX - CACHE_LINE ? region_new(memory, size + CACHE_LINE, 1, error) : NULL;
    if (!padded)
        return FAIL_MEMORY(error);
    char *result = padded + (-(uintptr_t)padded % CACHE_LINE);
    region workspace = {0};
    bool ok = size == 0 || run_once(site, result, &workspace, error);
    region_free(&workspace);
    if (ok)
        output->data = result;
    return ok;
}

static bool is_computable(const op_site *site)
{
    for (int i = 0; i < site->input_count; i++)
        if (!site->inputs[i]->data)
            return site->node->op == OP_SHAPE;
    return true;
}

static bool infer_node(const analysis *facts, const node *item, op_site *site, cnn_error *error)
{
    return analysis_site(facts, item, site, error) &&
           (infer_site(site, &facts->tensors[item->output], error) || site_failed(site, error));
}

static bool analyse_node(const analysis *facts, const node *item, size_t fold_limit,
                         cnn_error *error)
{
    op_site site;
    tensor *output = &facts->tensors[item->output];
    if (!infer_node(facts, item, &site, error))
        return false;
    bool fold = is_computable(&site) &&
                (site_is_view(&site) || shape_elements(&output->shape) <= fold_limit);
    return !fold || compute_site(&site, output, facts->memory, error) || site_failed(&site, error);
}

bool infer_step(const node *item, tensor *tensors, region *memory, cnn_error *error)
{
    return analyse_node(&(analysis){.memory = memory, .tensors = tensors}, item, SMALL_TENSOR,
                        error);
}

bool allowance_spend(double *allowance, double cost, cnn_error *error)
{
    if (cost > *allowance)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the model's constants would be far larger than what its file stores");
    *allowance -= cost;
    return true;
}

bool infer_value(const node *item, tensor *tensors, double *allowance, region *memory,
                 cnn_error *error)
{
    const analysis facts = {.memory = memory, .tensors = tensors};
    op_site site;
    tensor *output = &tensors[item->output];
    if (!infer_node(&facts, item, &site, error))
        return false;
    if (!is_computable(&site))
        return FAIL(error, CNN_ERROR_ARGUMENT, "node '%s' has an input that is not constant",
                    output->name);
    double size = (double)shape_elements(&output->shape) * (double)dtype_size(output->type);
    if (allowance && !site_is_view(&site) &&
        !allowance_spend(allowance, size + infer_flops(item, tensors), error))
        return false;
    return compute_site(&site, output, memory, error) || site_failed(&site, error);
}

bool *analysis_needed(const analysis *facts, const plan_request *request, cnn_error *error)
{
    const graph *model = facts->model;
    bool *needed = region_new(facts->memory, (size_t)model->tensor_count + 1, sizeof(bool), error);
    if (!needed)
        return NULL;
    for (int i = 0; i < request->fetch_count; i++)
        needed[request->fetches[i]] = true;
    for (int position = model->node_count; position-- > 0;) {
        const node *item = &model->nodes[position];
        needed[item->output] |= request->fetch_count == 0;
        if (needed[item->output] && !facts->fed[item->output] && !facts->tensors[item->output].data)
            for (int i = 0; i < item->input_count; i++)
                needed[item->inputs[i]] = true;
    }
    return needed;
}

static bool check_index(const graph *model, int index, cnn_error *error)
{
    return (index >= 0 && index < model->tensor_count) ||
           FAIL(error, CNN_ERROR_ARGUMENT, "the model has no tensor number %d", index);
}

static bool apply_feed(analysis *facts, const feed *given, cnn_error *error)
{
    if (!check_index(facts->model, given->tensor, error))
        return false;
    tensor *item = &facts->tensors[given->tensor];
    if (facts->fed[given->tensor])
        return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is fed twice", item->name);
    if (!shape_check(&given->shape, error))
        return FAIL_IN(error, "input '%s'", item->name);
    facts->fed[given->tensor] = true;
    item->shape = given->shape;
    item->data = NULL;
    return true;
}

static bool check_input(const analysis *facts, int index, bool needed, cnn_error *error)
{
    const tensor *declared = &facts->model->tensors[index], *actual = &facts->tensors[index];
    if (!shape_fits(&declared->shape, &actual->shape))
        return FAIL(error, CNN_ERROR_ARGUMENT, "input '%s' has the shape %s, but was given %s",
                    declared->name, shape_format(&declared->shape).text,
                    shape_format(&actual->shape).text);
    return !needed || shape_check(&actual->shape, error) ||
           FAIL_IN(error, "input '%s' needs a value", declared->name);
}

static bool start(analysis *facts, const plan_request *request, cnn_error *error)
{
    const graph *model = facts->model;
    size_t count = (size_t)model->tensor_count;
    facts->tensors = region_copy(facts->memory, model->tensors, count * sizeof(tensor), error);
    facts->dequantised = (tensor **)region_new(facts->memory, count, sizeof(tensor *), error);
    facts->fed = region_new(facts->memory, count, sizeof(bool), error);
    bool ok = facts->tensors && facts->dequantised && facts->fed;
    for (int i = 0; ok && i < request->feed_count; i++)
        ok = apply_feed(facts, &request->feeds[i], error);
    for (int i = 0; ok && i < request->fetch_count; i++)
        ok = check_index(model, request->fetches[i], error);
    return ok;
}

bool analysis_run(analysis *facts, const graph *model, const plan_request *request,
                  size_t fold_limit, region *memory, cnn_error *error)
{
    *facts = (analysis){.model = model, .memory = memory};
    if (!graph_validate(model, error) || !start(facts, request, error))
        return false;
    const bool *needed = analysis_needed(facts, request, error);
    bool ok = needed != NULL;
    for (int i = 0; ok && i < model->input_count; i++)
        ok = check_input(facts, model->inputs[i], needed[model->inputs[i]], error);
    for (int i = 0; ok && i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        if (needed[item->output] && !facts->fed[item->output])
            ok = analyse_node(facts, item, fold_limit, error);
    }
    return ok;
}

tensor *infer_tensors(const graph *model, const plan_request *request, region *memory,
                      cnn_error *error)
{
    analysis facts;
    return analysis_run(&facts, model, request, SMALL_TENSOR, memory, error) ? facts.tensors : NULL;
}

static const tensor *try_sizes(const graph *model, int64_t batch, int64_t side, region *memory,
                               cnn_error *error)
{
    feed *feeds = region_new(memory, (size_t)model->input_count, sizeof *feeds, error);
    if (!feeds)
        return NULL;
    for (int i = 0; i < model->input_count; i++) {
        shape form = model->tensors[model->inputs[i]].shape;
        for (int axis = 0; axis < form.rank; axis++)
            if (form.dims[axis] == UNKNOWN)
                form.dims[axis] = axis == 0 ? batch : side;
        feeds[i] = (feed){model->inputs[i], form};
    }
    const plan_request request = {.feeds = feeds, .feed_count = model->input_count};
    return infer_tensors(model, &request, memory, error);
}

static bool try_two_sizes(const graph *model, int64_t first_batch, int64_t second_batch,
                          const tensor *trials[2], region *memory, cnn_error *error)
{
    trials[0] = try_sizes(model, first_batch, FIRST_SIDE, memory, error);
    trials[1] = trials[0] ? try_sizes(model, second_batch, SECOND_SIDE, memory, error) : NULL;
    return trials[1] != NULL;
}

/* Keeps what two trials agree on. */
static bool store(graph *model, int index, const tensor *first, const tensor *second,
                  cnn_error *error)
{
    tensor *item = &model->tensors[index];
    item->type = first->type;
    item->shape = first->shape.rank == second->shape.rank ? first->shape : (shape){.rank = UNKNOWN};
    for (int axis = 0; axis < item->shape.rank; axis++)
        if (first->shape.dims[axis] != second->shape.dims[axis])
            item->shape.dims[axis] = UNKNOWN;
    if (item->quantisation.count > 0 || first->quantisation.count == 0)
        return true;
    quantisation inherited = first->quantisation;
    size_t count = (size_t)inherited.count;
    inherited.scales = region_copy(&model->memory, inherited.scales, count * sizeof(float), error);
    inherited.zero_points =
        region_copy(&model->memory, inherited.zero_points, count * sizeof(int32_t), error);
    if (!inherited.scales || !inherited.zero_points)
        return false;
    item->quantisation = inherited;
    return true;
}

bool infer_graph(graph *model, cnn_error *error)
{
    if (!graph_validate(model, error))
        return false;
    for (int i = 0; i < model->input_count; i++) {
        const tensor *input = &model->tensors[model->inputs[i]];
        if (input->shape.rank == UNKNOWN)
            return FAIL(
                error, CNN_ERROR_ARGUMENT,
                "the model does not give the shape of input '%s'; set it with --input-shape",
                input->name);
    }
    region memory = {0};
    const tensor *trials[2];
    /* Some graphs leave the batch open, and yet spell out a batch of 1 in a reshape. */
    bool ok =
        try_two_sizes(model, 2, 3, trials, &memory, error) ||
        (error->status != CNN_ERROR_MEMORY && try_two_sizes(model, 1, 1, trials, &memory, error));
    for (int i = 0; ok && i < model->node_count; i++) {
        int index = model->nodes[i].output;
        ok = store(model, index, &trials[0][index], &trials[1][index], error);
    }
    region_free(&memory);
    return ok;
}

double infer_flops(const node *item, const tensor *tensors)
{
    const op *kind = op_of(item->op);
    if (kind->traits & TRAIT_MOVES_DATA)
        return 0;
    int counted = kind->traits & TRAIT_REDUCES ? item->inputs[0] : item->output;
    return shape_volume(&tensors[counted].shape, MAX_RANK) *
           (kind->flops ? kind->flops(item, tensors) : 1);
}
