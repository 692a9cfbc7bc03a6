/* What the rules of the ONNX reader share: operands, weights and lists. */
#include "formats/onnx/importer.h"

#include "ops/operands.h"

int onnx_operand_count(const translator *from)
{
    const onnx_importer *state = from->user;
    return state->operands ? state->operand_count : from->node->input_count;
}

bool onnx_has_operand(const translator *from, int which)
{
    const onnx_importer *state = from->user;
    return state->operands ? which < state->operand_count : translate_has_input(from, which);
}

int onnx_operand(translator *from, int which)
{
    const onnx_importer *state = from->user;
    if (state->operands)
        return which < state->operand_count ? state->operands[which]
                                            : TRANSLATE_INVALID(from, "input %d is missing", which);
    int x = translate_input(from, which);
    tensor facts = translate_facts(from, x);
    /* To any other op, quantised elements are plain integers. */
    return is_quantised(&facts) && !(state->rule->flags & ONNX_MOVES)
               ? build_cast(from->build, x, facts.type)
               : x;
}

static int with_quantisation(translator *from, int index, const tensor *like)
{
    if (index != NO_TENSOR && is_quantised(like)) {
        from->build->model->tensors[index].type = like->type;
        from->build->model->tensors[index].quantisation = like->quantisation;
    }
    return index;
}

int onnx_add_quantised(translator *from, op_kind kind, const int *inputs, int count,
                       const attributes *settings, const tensor *like)
{
    graph_builder plain = *from->build;
    plain.fold = is_quantised(like) ? NULL : plain.fold;
    int index = build_node(&plain, kind, inputs, count, settings);
    from->build->failed = plain.failed;
    from->build->allowance = plain.allowance;
    return with_quantisation(from, index, like);
}

int onnx_work(translator *from, op_kind kind, const int *inputs, int count,
              const attributes *settings)
{
    return onnx_add_quantised(from, kind, inputs, count, settings,
                              &((onnx_importer *)from->user)->result);
}

int onnx_constant_as(translator *from, int index, quantisation mapping)
{
    int copy = build_unary(from->build, OP_IDENTITY, index);
    if (copy != NO_TENSOR)
        from->build->model->tensors[copy].quantisation = mapping;
    return copy;
}

int onnx_weights(translator *from, int weights, const int32_t *order, shape form, int axis)
{
    tensor facts = translate_facts(from, weights);
    if (facts.quantisation.count > 1)
        weights = onnx_constant_as(from, weights, (quantisation){0});
    weights = translate_reshape(
        from, build_transpose(from->build, weights, order, facts.shape.rank), form);
    facts.quantisation.axis = axis;
    return facts.quantisation.count > 1 ? onnx_constant_as(from, weights, facts.quantisation)
                                        : weights;
}

int onnx_list_of(translator *from, const char *name, int which, int64_t values[2 * MAX_RANK])
{
    const listing_attribute *listed = listing_attribute_find(from->node, name);
    if (listed && listed->kind == ATTRIBUTE_INTEGER) {
        if (listed->count > 2 * MAX_RANK)
            return TRANSLATE_REFUSE(from, "'%s' has over %d entries", name, 2 * MAX_RANK);
        memcpy(values, listed->integers, (size_t)listed->count * sizeof *values);
        return listed->count;
    }
    double numbers[2 * MAX_RANK];
    int count = translate_has_input(from, which)
                    ? translate_numbers(from, translate_input(from, which), numbers, 2 * MAX_RANK)
                    : -1;
    for (int i = 0; i < count; i++)
        values[i] = (int64_t)fmin(fmax(numbers[i], -0x1p62), 0x1p62);
    return count;
}
