/* Rewrites a float graph to compute in int8. */
#include "passes/quantise.h"

#include "ops/operands.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/quantise_constants.h"
#include "runtime/infer.h"
#include "runtime/plan.h"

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

/* For a graph with one float input: the range that each float tensor should be quantised over, in
 * `memory`. Also stores the type of every computed tensor in the graph. */
static range *calibrate(graph *model, const calibration *samples, region *memory, cnn_error *error)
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

/* The TFLite specification fixes the quantisation of probabilities and of tanh. */
#define UNIT_SCALE (1.0F / 256)
#define TANH_SCALE (1.0F / 128)

/* The two versions of a tensor that was float. Either is NO_TENSOR until something needs it. */
typedef struct versions {
    int real, integer;
} versions;

typedef struct rewriter {
    graph *model;
    const range *ranges;
    versions *forms; /* both arrays are indexed by the tensors of the float graph */
} rewriter;

static bool was_float(const rewriter *work, int index)
{
    return work->forms[index].real != NO_TENSOR || work->forms[index].integer != NO_TENSOR;
}

/* Appends a node that converts `from` to `type`, with `mapping` unless that is float. */
static int convert(graph *model, int from, dtype type, quantisation mapping, cnn_error *error)
{
    const char *name =
        from == NO_TENSOR ? NULL : derived_name(model, from, dtype_name(type), error);
    op_kind kind = type == DTYPE_F32 ? OP_DEQUANTISE : OP_QUANTISE;
    int index = name ? graph_add_node(model, kind, name, &from, 1, NULL, error) : NO_TENSOR;
    if (index != NO_TENSOR) {
        model->tensors[index].type = type;
        model->tensors[index].quantisation = mapping;
    }
    return index;
}

static int real_version(rewriter *work, int index, cnn_error *error)
{
    versions *form = &work->forms[index];
    if (form->real == NO_TENSOR)
        form->real = convert(work->model, form->integer, DTYPE_F32, (quantisation){0}, error);
    return form->real;
}

static int integer_version(rewriter *work, int index, cnn_error *error)
{
    versions *form = &work->forms[index];
    quantisation mapping;
    if (form->integer != NO_TENSOR)
        return form->integer;
    if (work->model->tensors[index].data)
        form->integer = quantise_constant(work->model, index, NULL, error);
    else if (quantisation_for(work->model, work->ranges[index], &mapping, error))
        form->integer = convert(work->model, form->real, DTYPE_I8, mapping, error);
    return form->integer;
}

/* The integer version with exactly this scale and zero point. */
static int matching_version(rewriter *work, int index, quantisation mapping, cnn_error *error)
{
    if (work->model->tensors[index].data)
        return quantise_constant(work->model, index, &mapping, error);
    int found = integer_version(work, index, error);
    if (found == NO_TENSOR)
        return NO_TENSOR;
    const quantisation *own = &work->model->tensors[found].quantisation;
    bool same = *own->scales == *mapping.scales && *own->zero_points == *mapping.zero_points;
    return same ? found : convert(work->model, found, DTYPE_I8, mapping, error);
}

/* How a node works in int8. */
typedef enum treatment {
    STAYS_FLOAT,
    READS_INTEGERS, /* and its result is an index or a shape */
    KEEPS_SCALE,
    RESCALES,
    JOINS, /* its inputs need the scale of its output */
} treatment;

static treatment treatment_of(const rewriter *work, const node *item)
{
    switch (item->op) {
    case OP_ARG_MAX:
    case OP_SHAPE:
        return work->forms[item->inputs[0]].integer == NO_TENSOR ? STAYS_FLOAT : READS_INTEGERS;
    case OP_CONV:
    case OP_DEPTHWISE:
    case OP_DENSE:
        return node_is_float_layer(work->model, item) ? RESCALES : STAYS_FLOAT;
    case OP_PAD:
        return item->attributes.alpha == 0 ? KEEPS_SCALE : STAYS_FLOAT;
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
    case OP_IDENTITY:
    case OP_RESHAPE:
    case OP_SQUEEZE:
    case OP_EXPAND_DIMS:
    case OP_TRANSPOSE:
    case OP_STRIDED_SLICE:
        return KEEPS_SCALE;
    case OP_SOFTMAX:
    case OP_RELU:
    case OP_RELU6:
    case OP_LEAKY_RELU:
    case OP_SIGMOID:
    case OP_TANH:
    case OP_HARD_SWISH:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_MEAN:
        return RESCALES;
    case OP_CONCAT:
        return JOINS;
    default:
        return STAYS_FLOAT;
    }
}

static bool choose_output(rewriter *work, const node *item, quantisation *mapping, cnn_error *error)
{
    if (item->op == OP_SOFTMAX || item->op == OP_SIGMOID)
        return quantisation_new(work->model, UNIT_SCALE, INT8_MIN, mapping, error);
    if (item->op == OP_TANH)
        return quantisation_new(work->model, TANH_SCALE, 0, mapping, error);
    return quantisation_for(work->model, work->ranges[item->output], mapping, error);
}

static bool rewrite_float_node(rewriter *work, node *item, cnn_error *error)
{
    for (int k = 0; k < item->input_count; k++)
        if (was_float(work, item->inputs[k]) &&
            !node_set_input(work->model, item, k, real_version(work, item->inputs[k], error),
                            error))
            return false;
    return true;
}

static bool rewrite_integer_node(rewriter *work, node *item, treatment kind, cnn_error *error)
{
    graph *model = work->model;
    bool layer = node_is_float_layer(model, item);
    quantisation mapping = {0};
    if ((kind == RESCALES || kind == JOINS) && !choose_output(work, item, &mapping, error))
        return false;
    for (int k = 0; k < (layer ? 1 : item->input_count); k++) {
        int old = item->inputs[k];
        if (was_float(work, old) &&
            !node_set_input(model, item, k,
                            kind == JOINS ? matching_version(work, old, mapping, error)
                                          : integer_version(work, old, error),
                            error))
            return false;
    }
    if (kind == READS_INTEGERS)
        return true;
    quantisation input = model->tensors[item->inputs[0]].quantisation;
    if (kind == KEEPS_SCALE)
        mapping = input;
    if (layer && !quantise_layer_weights(model, item, *input.scales, *mapping.scales, error))
        return false;
    model->tensors[item->output].type = DTYPE_I8;
    model->tensors[item->output].quantisation = mapping;
    work->forms[item->output] = (versions){NO_TENSOR, item->output};
    return true;
}

static bool rewrite_nodes(rewriter *work, node *nodes, int count, cnn_error *error)
{
    for (int i = 0; i < count; i++) {
        node *item = &nodes[i];
        treatment kind = was_float(work, item->inputs[0]) ? treatment_of(work, item) : STAYS_FLOAT;
        bool ok = kind == STAYS_FLOAT ? rewrite_float_node(work, item, error)
                                      : rewrite_integer_node(work, item, kind, error);
        if (!ok || !graph_append_node(work->model, item, error))
            return false;
    }
    return true;
}

/* The same real numbers in uint8. */
static bool unsigned_twin(graph *model, quantisation mapping, quantisation *result,
                          cnn_error *error)
{
    return quantisation_new(model, *mapping.scales, *mapping.zero_points - INT8_MIN, result, error);
}

/* An app feeds an integer input its pixels, whichever of them the calibration met. */
static range with_all_pixels(range seen, const preprocessing *steps)
{
    for (int c = 0; steps->known && c < steps->channels; c++) {
        float ends[] = {-steps->mean[c] / steps->deviation[c],
                        (UINT8_MAX - steps->mean[c]) / steps->deviation[c]};
        range_include(&seen, ends, 2);
    }
    return seen;
}

static bool rewrite_input(rewriter *work, dtype boundary, cnn_error *error)
{
    if (boundary == DTYPE_F32)
        return true;
    graph *model = work->model;
    int index = model->inputs[0];
    tensor *input = &model->tensors[index];
    quantisation mapping;
    if (!quantisation_for(model, with_all_pixels(work->ranges[index], &model->preprocessing),
                          &mapping, error))
        return false;
    input->type = boundary;
    input->quantisation = mapping;
    work->forms[index] = (versions){NO_TENSOR, index};
    if (boundary == DTYPE_I8)
        return true;
    if (!unsigned_twin(model, mapping, &input->quantisation, error))
        return false;
    work->forms[index].integer = convert(model, index, DTYPE_I8, mapping, error);
    return work->forms[index].integer != NO_TENSOR;
}

static int boundary_version(rewriter *work, int index, dtype boundary, cnn_error *error)
{
    if (boundary == DTYPE_F32)
        return real_version(work, index, error);
    int found = integer_version(work, index, error);
    if (boundary == DTYPE_I8 || found == NO_TENSOR)
        return found;
    quantisation mapping;
    return unsigned_twin(work->model, work->model->tensors[found].quantisation, &mapping, error)
               ? convert(work->model, found, DTYPE_U8, mapping, error)
               : NO_TENSOR;
}

static bool rewrite_outputs(rewriter *work, dtype boundary, cnn_error *error)
{
    graph *model = work->model;
    for (int i = 0; i < model->output_count; i++) {
        int old = model->outputs[i];
        if (!was_float(work, old) || old == model->inputs[0])
            continue;
        int index = boundary_version(work, old, boundary, error);
        if (index == NO_TENSOR || !graph_rename(model, index, model->tensors[old].name, error))
            return false;
        model->outputs[i] = index;
    }
    return true;
}

static bool check_request(const graph *model, const calibration *samples, dtype boundary,
                          cnn_error *error)
{
    if (boundary != DTYPE_F32 && boundary != DTYPE_I8 && boundary != DTYPE_U8)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a quantised model cannot take and give %s",
                    dtype_name(boundary));
    if (samples->batch_count == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT, "there is no data to calibrate on");
    for (int i = 0; i < model->tensor_count; i++)
        if (is_quantised(&model->tensors[i]))
            return FAIL(error, CNN_ERROR_UNSUPPORTED,
                        "the model is quantised already; export it without --calibrate");
    if (model->input_count != 1 || model->tensors[model->inputs[0]].type != DTYPE_F32)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "only a model with one float32 input can be calibrated");
    return true;
}

static bool rewrite(graph *model, const range *ranges, dtype boundary, cnn_error *error)
{
    rewriter work = {model, ranges,
                     memory_new((size_t)model->tensor_count, sizeof(versions), error)};
    if (!work.forms)
        return false;
    for (int i = 0; i < model->tensor_count; i++)
        work.forms[i] = (versions){model->tensors[i].type == DTYPE_F32 ? i : NO_TENSOR, NO_TENSOR};
    int count;
    node *nodes = take_nodes(model, &count);
    bool ok = rewrite_input(&work, boundary, error) && rewrite_nodes(&work, nodes, count, error) &&
              rewrite_outputs(&work, boundary, error);
    free(nodes);
    free(work.forms);
    return ok;
}

/* Integer models cannot divide, so division by a constant becomes multiplication. */
static bool invert_divisors(graph *model, cnn_error *error)
{
    for (int i = 0; i < model->node_count; i++) {
        node *item = &model->nodes[i];
        if (item->op != OP_DIVIDE || !node_is_complete(item) ||
            !is_float_constant(&model->tensors[item->inputs[1]]))
            continue;
        tensor divisor = model->tensors[item->inputs[1]];
        int index = add_derived_constant(model, item->inputs[1], "inverse", DTYPE_F32,
                                         divisor.shape, divisor.data, error);
        if (!node_set_input(model, item, 1, index, error))
            return false;
        float *values = fresh_data(model, index);
        for (size_t k = shape_elements(&divisor.shape); k-- > 0;)
            values[k] = 1 / values[k];
        item->op = OP_MULTIPLY;
    }
    return true;
}

bool quantise_fully(graph *model, const calibration *samples, dtype boundary, cnn_error *error)
{
    if (!pass_simplify(model, error) || !check_request(model, samples, boundary, error) ||
        !invert_divisors(model, error))
        return false;
    region memory = {0};
    const range *ranges = calibrate(model, samples, &memory, error);
    bool ok = ranges && rewrite(model, ranges, boundary, error) && pass_prune(model, error);
    region_free(&memory);
    return ok;
}
