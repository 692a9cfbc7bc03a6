/* Walks a graph to replace its nodes, and decomposes composite ops. */
#include "formats/targets/lowering.h"

#include "base/size.h"
#include "ops/operands.h"
#include "passes/passes.h"

#include <math.h>
#include <stdlib.h>

bool lowering_walk(graph *model, bool (*step)(lowering *work, node *item), void *user,
                   cnn_error *error)
{
    usage *uses = usage_of(model, error);
    if (!uses)
        return false;
    int count;
    node *nodes = take_nodes(model, &count);
    lowering work = {{model, error}, nodes, uses, user};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        node item = nodes[i];
        const char *name = work.build.scope = model->tensors[item.output].name;
        ok = step(&work, &item) || FAIL_IN(error, "node '%s'", name);
    }
    free(nodes);
    free(uses);
    return ok && pass_prune(model, error);
}

const node *lowering_producer(const lowering *work, int index)
{
    return usage_producer(work->uses, work->nodes, index);
}

bool lowering_append(lowering *work, const node *item)
{
    return !work->build.failed && graph_append_node(work->build.model, item, work->build.error);
}

bool lowering_append_binary(lowering *work, op_kind kind, int a, int b, int output)
{
    return lowering_append(work, &(node){kind, 2, (int[]){a, b}, output});
}

static bool decompose_batch_norm(lowering *work, const node *item)
{
    graph_builder *build = &work->build;
    const int *in = item->inputs;
    int variance = build_with_real(build, OP_ADD, in[4], item->attributes.alpha);
    int factor = build_binary(build, OP_MULTIPLY, in[1], build_unary(build, OP_RSQRT, variance));
    int shift =
        build_binary(build, OP_SUBTRACT, in[2], build_binary(build, OP_MULTIPLY, in[3], factor));
    return lowering_append_binary(work, OP_ADD, build_binary(build, OP_MULTIPLY, in[0], factor),
                                  shift, item->output);
}

static bool decompose_standardise(lowering *work, const node *item, shape form)
{
    static const int32_t sample_axes[MAX_RANK] = {1, 2, 3, 4, 5, 6, 7};
    graph_builder *build = &work->build;
    form.dims[0] = 1;
    if (form.rank < 1 || !shape_is_known(&form))
        return FAIL(build->error, CNN_ERROR_UNSUPPORTED,
                    "standardising needs a known image size; give --input-shape");
    const attributes keep = {.keep_dims = true};
    int x = item->inputs[0], axes = build_integers(build, sample_axes, form.rank - 1);
    int mean = build_node(build, OP_MEAN, (int[]){x, axes}, 2, &keep);
    int centred = build_binary(build, OP_SUBTRACT, x, mean);
    int squares = build_unary(build, OP_SQUARE, centred);
    int variance = build_node(build, OP_MEAN, (int[]){squares, axes}, 2, &keep);
    int least = build_scalar(build, DTYPE_F32,
                             item->attributes.alpha / sqrt((double)shape_elements(&form)));
    int deviation = build_binary(build, OP_MAXIMUM, build_unary(build, OP_SQRT, variance), least);
    return lowering_append_binary(work, OP_DIVIDE, centred, deviation, item->output);
}

bool lowering_decompose(lowering *work, const node *item, shape form)
{
    return item->op == OP_BATCH_NORM ? decompose_batch_norm(work, item)
                                     : decompose_standardise(work, item, form);
}

static bool decompose_in_float(lowering *work, node *item)
{
    graph *model = work->build.model;
    if (!op_is_composite(item->op) || !node_is_complete(item))
        return lowering_append(work, item);
    shape form = model->tensors[item->inputs[0]].shape;
    for (int i = 0; i < item->input_count; i++)
        if (is_quantised(&model->tensors[item->inputs[i]]))
            item->inputs[i] = build_unary(&work->build, OP_DEQUANTISE, item->inputs[i]);
    int output = item->output;
    if (!is_quantised(&model->tensors[output]))
        return lowering_decompose(work, item, form);
    const char *name = derived_name(model, output, "float", work->build.error);
    item->output =
        name ? graph_add_tensor(model, name, DTYPE_F32, form, work->build.error) : NO_TENSOR;
    return item->output != NO_TENSOR && lowering_decompose(work, item, form) &&
           lowering_append(work, &(node){OP_QUANTISE, 1, &item->output, output});
}

bool lowering_decompose_all(graph *model, cnn_error *error)
{
    return lowering_walk(model, decompose_in_float, NULL, error);
}
