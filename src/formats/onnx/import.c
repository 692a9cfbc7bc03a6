/* Imports an ONNX listing: its quantised forms, its outputs and its metadata.
 *
 * ONNX keeps a tensor's scale with the ops around it, and we keep it with the tensor. A QLinear op,
 * and an op between DequantizeLinear and QuantizeLinear, become the ordinary op on such tensors. */
#include "formats/onnx/importer.h"

#include "base/parse.h"
#include "base/size.h"
#include "formats/json.h"
#include "formats/onnx/onnx.h"
#include "formats/pixel_range.h"
#include "ops/operands.h"

enum {
    OLDEST_OPSET = 7,
    MOST_OPERANDS = 64 /* of an op on integers */
};

/* Reads a scale and a zero point, which are input `first` of a node and the next. The count is 0 if
 * they are computed or in blocks, which a tensor of ours cannot hold. */
static tensor read_quantisation(translator *from, const listing_node *item, int first, int axis)
{
    tensor result = {.type = DTYPE_U8}, given[2] = {0};
    if (listing_attribute_integer(item, "output_dtype", 0) == ONNX_INT8)
        result.type = DTYPE_I8;
    for (int i = 0; i < 2 && first + i < item->input_count; i++) {
        int listed = item->inputs[first + i].tensor;
        if (listed != NO_TENSOR && !from->list->tensors[listed].value)
            return result;
        if (listed != NO_TENSOR)
            given[i] = translate_facts(from, translate_tensor(from, listed));
    }
    size_t count = given[0].data && given[0].shape.rank <= 1 ? shape_elements(&given[0].shape) : 0;
    if (!count || given[0].type != DTYPE_F32 ||
        (given[1].data && shape_elements(&given[1].shape) != count))
        return result;
    int32_t *zeros =
        region_new(&from->build->model->memory, count, sizeof *zeros, from->build->error);
    from->build->failed |= !zeros;
    for (size_t i = 0; zeros && given[1].data && i < count; i++)
        zeros[i] = (int32_t)element_integer(given[1].type, given[1].data, i);
    result.type = given[1].data ? given[1].type : result.type;
    result.quantisation =
        (quantisation){zeros ? (int)count : 0, count > 1 ? axis : 0, given[0].data, zeros};
    return result;
}

static bool has_quantisation(const tensor *item, const quantisation *wanted)
{
    const quantisation *own = &item->quantisation;
    return own->count == 1 && wanted->count == 1 && *own->scales == *wanted->scales &&
           *own->zero_points == *wanted->zero_points;
}

static bool is_bytes(const tensor *item)
{
    return is_quantised(item) && (item->type == DTYPE_I8 || item->type == DTYPE_U8);
}

/* The integers `x` as a tensor that has this quantisation. */
static int as_quantised(translator *from, int x, quantisation mapping)
{
    graph_builder *build = from->build;
    tensor facts = translate_facts(from, x);
    if (has_quantisation(&facts, &mapping) || x == NO_TENSOR)
        return x;
    if (mapping.count > 1)
        mapping.axis = translate_axis(from, mapping.axis, facts.shape.rank);
    if (mapping.count && build->model->tensors[x].data &&
        (mapping.count == 1 || facts.shape.dims[mapping.axis] == mapping.count))
        return onnx_constant_as(from, x, mapping);
    if (mapping.count != 1)
        return TRANSLATE_REFUSE(from, "'%s' needs one constant scale", facts.name);
    x = build_line(build, build_cast(build, x, DTYPE_F32), 1, (float)-*mapping.zero_points);
    x = build_line(build, x, *mapping.scales, 0);
    return onnx_add_quantised(from, OP_QUANTISE, &x, 1, NULL,
                              &(tensor){.type = facts.type, .quantisation = mapping});
}

/* Input `which` in float32, shaped to go along `axis` of a tensor of this rank; 0 if it is absent.
 */
static int along_axis(translator *from, int which, int64_t axis, int rank)
{
    if (!translate_has_input(from, which))
        return build_scalar(from->build, DTYPE_F32, 0);
    int x = build_cast(from->build, translate_input(from, which), DTYPE_F32);
    shape given = translate_facts(from, x).shape, form = {rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    if (given.rank > 1 || onnx_integer(from, "block_size", 0))
        return TRANSLATE_REFUSE(from, "scales for blocks are not supported");
    if (translate_product(&given, 0, given.rank) == 1)
        return x;
    form.dims[translate_axis(from, axis, rank)] = UNKNOWN;
    return build_reshape(from->build, x, &form);
}

/* Halves go to the even neighbour: up, and then down again where that was a tie and is odd. */
static int round_to_even(graph_builder *build, int x)
{
    int up = build_unary(build, OP_FLOOR, build_line(build, x, 1, 0.5F));
    int tie = build_binary(build, OP_ADD, up,
                           build_unary(build, OP_FLOOR, build_line(build, x, -1, 0.5F)));
    int even =
        build_line(build, build_unary(build, OP_FLOOR, build_line(build, up, 0.5F, 0)), 2, 0);
    return build_binary(
        build, OP_SUBTRACT, up,
        build_binary(build, OP_MULTIPLY, tie, build_binary(build, OP_SUBTRACT, up, even)));
}

/* The cast saturates. */
static int quantise_in_float(graph_builder *build, int x, int scale, int zero, dtype type)
{
    x = round_to_even(build, build_binary(build, OP_DIVIDE, x, scale));
    return build_cast(build, build_binary(build, OP_ADD, x, zero), type);
}

static int quantise(translator *from, op_kind kind)
{
    int x = onnx_operand(from, 0), axis = (int)onnx_integer(from, "axis", 1);
    tensor wanted = read_quantisation(from, from->node, 1, axis), facts = translate_facts(from, x);
    int64_t named = onnx_integer(from, "output_dtype", 0);
    if (translate_has_input(from, 2))
        wanted.type = translate_facts(from, translate_input(from, 2)).type;
    if ((named && named != ONNX_INT8 && named != ONNX_UINT8) || dtype_is_real(wanted.type))
        return TRANSLATE_REFUSE(from, "its result's type is not supported");
    const graph *model = from->build->model;
    const node *last = model->node_count ? &model->nodes[model->node_count - 1] : NULL;
    if (last && last->output == x && last->op == OP_DEQUANTISE) {
        tensor earlier = translate_facts(from, last->inputs[0]);
        if (earlier.type == wanted.type && has_quantisation(&earlier, &wanted.quantisation))
            return last->inputs[0];
    }
    if (is_bytes(&wanted) && wanted.quantisation.count == 1 && !facts.data)
        return onnx_add_quantised(from, kind, &x, 1, NULL, &wanted);
    int scale = along_axis(from, 1, axis, facts.shape.rank);
    return quantise_in_float(from->build, x, scale, along_axis(from, 2, axis, facts.shape.rank),
                             wanted.type);
}

static int dequantise(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int x = translate_input(from, 0), axis = (int)onnx_integer(from, "axis", 1);
    tensor facts = translate_facts(from, x), given = read_quantisation(from, from->node, 1, axis);
    /* An input that nothing else reads takes the scale as its own. */
    const onnx_importer *state = from->user;
    for (int i = 0; x != NO_TENSOR && i < build->model->input_count; i++)
        if (build->model->inputs[i] == x && (facts.type == DTYPE_I8 || facts.type == DTYPE_U8) &&
            given.quantisation.count == 1 &&
            state->sole_readers[from->node->inputs[0].tensor] != NO_NODE)
            translate_quantise_input(from, x, given.quantisation);
    facts = translate_facts(from, x);
    if (has_quantisation(&facts, &given.quantisation))
        return build_unary(build, kind, x);
    x = build_binary(build, OP_SUBTRACT, build_cast(build, x, DTYPE_F32),
                     along_axis(from, 2, axis, facts.shape.rank));
    return build_binary(build, OP_MULTIPLY, x, along_axis(from, 1, axis, facts.shape.rank));
}

/* The range of the tensor, with 0 in it, is spread over a uint8. */
static int quantise_dynamically(translator *from, op_kind kind)
{
    static const int32_t axes[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    graph_builder *build = from->build;
    int x = onnx_operand(from, 0), rank = translate_facts(from, x).shape.rank, reach[2];
    for (int i = 0; i < 2; i++) {
        int side = i ? x : build_unary(build, OP_NEGATE, x);
        reach[i] =
            build_unary(build, OP_RELU, build_reduction(build, kind, side, axes, rank, false));
    }
    int scale = build_with_real(build, OP_DIVIDE, build_binary(build, OP_ADD, reach[0], reach[1]),
                                UINT8_MAX);
    /* Zeros alone get a scale of 1. */
    int has_range = build_with_real(build, OP_MINIMUM, build_line(build, scale, 1e38F, 0), 1);
    scale = build_binary(build, OP_ADD, scale, build_line(build, has_range, -1, 1));
    int zero = round_to_even(build, build_binary(build, OP_DIVIDE, reach[0], scale));
    return from->port == 0   ? quantise_in_float(build, x, scale, zero, DTYPE_U8)
           : from->port == 1 ? scale
                             : build_cast(build, zero, DTYPE_U8);
}

static int convert_with(translator *from, const translation_rule *rule, const int *operands,
                        int count, tensor result)
{
    onnx_importer *state = from->user;
    state->operands = operands;
    state->operand_count = count;
    state->result = result;
    int y = rule->convert(from, rule->kind);
    state->operands = NULL;
    state->result = (tensor){0};
    return y;
}

/* ConvInteger and MatMulInteger, which float32 computes exactly up to 2^24. */
static int multiply_integers(translator *from, op_kind kind)
{
    graph_builder *build = from->build;
    int operands[2];
    for (int i = 0; i < 2; i++) {
        int x = build_cast(build, translate_input(from, i), DTYPE_F32);
        int axis = kind == OP_CONV ? 0 : i - 2;
        operands[i] =
            build_binary(build, OP_SUBTRACT, x,
                         along_axis(from, i + 2, axis, translate_facts(from, x).shape.rank));
    }
    const translation_rule rule = {"", kind == OP_CONV ? onnx_convolve : onnx_multiply_matrices,
                                   kind};
    int y = convert_with(from, &rule, operands, 2, (tensor){0});
    return build_cast(build, build_unary(build, OP_FLOOR, build_line(build, y, 1, 0.5F)),
                      DTYPE_I32);
}

/* The axis of a layer's weights along which its outputs lie. */
static int output_axis(const translator *from, op_kind kind)
{
    return kind == OP_DENSE && !onnx_integer(from, "transB", 0);
}

/* The int32 bias of a layer, in units of its input's scale times its weights'. */
static int quantised_bias(translator *from, int bias, const int operands[2])
{
    quantisation input = translate_facts(from, operands[0]).quantisation;
    quantisation mapping = translate_facts(from, operands[1]).quantisation;
    region *memory = &from->build->model->memory;
    float *scales = region_new(memory, (size_t)mapping.count, sizeof *scales, from->build->error);
    int32_t *zeros = region_new(memory, (size_t)mapping.count, sizeof *zeros, from->build->error);
    from->build->failed |= !scales || !zeros;
    if (from->build->failed || !input.count)
        return NO_TENSOR;
    for (int i = 0; i < mapping.count; i++)
        scales[i] = *input.scales * mapping.scales[i];
    bias = onnx_constant_as(from, bias, (quantisation){0});
    return as_quantised(from, translate_reshape(from, bias, SHAPE(UNKNOWN)),
                        (quantisation){mapping.count, 0, scales, zeros});
}

static int apply_directly(translator *from, op_kind kind)
{
    const onnx_importer *state = from->user;
    return onnx_work(from, kind, state->operands, state->operand_count,
                     &(attributes){.alpha = onnx_real(from, "alpha", 0.01F)});
}

/* Each operand comes with its scale and zero point, and then come those of the result. */
static int convert_linear(translator *from, op_kind kind)
{
    bool is_layer = op_has(kind, TRAIT_HAS_WEIGHTS),
         is_gemm = onnx_op_is(from, "com.microsoft.QGemm");
    int first = kind == OP_CONCAT ? 2 : 0, operands[MOST_OPERANDS];
    int count = first                                    ? (from->node->input_count - first) / 3
                : is_layer || op_has(kind, TRAIT_BINARY) ? 2
                                                         : 1;
    if (count < 1 || count > MOST_OPERANDS)
        return TRANSLATE_REFUSE(from, "it must have from 1 to %d operands", MOST_OPERANDS);
    for (int i = 0; i < count; i++, first += 3) {
        int x = translate_input(from, first);
        operands[i] = as_quantised(
            from, x,
            read_quantisation(from, from->node, first + 1, output_axis(from, kind)).quantisation);
    }
    int result_at = kind == OP_CONCAT ? 0 : first + is_gemm, bias_at = is_gemm ? first : first + 2;
    tensor result = read_quantisation(from, from->node, result_at, 0);
    if (!translate_has_input(from, result_at + 1))
        result.type = translate_facts(from, operands[0]).type;
    if (is_layer && translate_has_input(from, bias_at))
        operands[count++] = quantised_bias(from, translate_input(from, bias_at), operands);
    const translation_rule rule = {"",
                                   kind == OP_CONV           ? onnx_convolve
                                   : kind == OP_DENSE        ? onnx_multiply_matrices
                                   : kind == OP_MEAN         ? onnx_pool_globally
                                   : kind == OP_AVERAGE_POOL ? onnx_pool
                                   : kind == OP_CONCAT       ? onnx_concatenate
                                                             : apply_directly,
                                   kind};
    if (is_gemm && !translate_has_input(from, result_at)) { /* its result is in float */
        for (int i = 0; i < count; i++)
            operands[i] = build_unary(from->build, OP_DEQUANTISE, operands[i]);
    } else if (!is_bytes(&result) || result.quantisation.count != 1) {
        return TRANSLATE_REFUSE(from, "its result needs one constant scale, and 8 bits");
    }
    return convert_with(from, &rule, operands, count, result);
}

static const listing_node *node_if(const translator *from, int index, const char *op_type)
{
    return index != NO_NODE && !strcmp(from->list->nodes[index].op, op_type)
               ? &from->list->nodes[index]
               : NULL;
}

/* The quantised tensor behind an input that DequantizeLinear makes, or NO_TENSOR. */
static int integers_behind(translator *from, int which, op_kind kind)
{
    int listed = from->node->inputs[which].tensor;
    const listing_node *source =
        listed == NO_TENSOR
            ? NULL
            : node_if(from, from->list->tensors[listed].producer, "DequantizeLinear");
    if (!source || source->input_count < 2 || source->inputs[0].tensor == NO_TENSOR)
        return NO_TENSOR;
    int x = translate_tensor(from, source->inputs[0].tensor);
    tensor facts = translate_facts(from, x);
    quantisation mapping =
        read_quantisation(from, source, 1, (int)listing_attribute_integer(source, "axis", 1))
            .quantisation;
    bool is_weight = op_has(kind, TRAIT_HAS_WEIGHTS) && which > 0;
    bool fits =
        is_weight
            ? facts.data &&
                  (mapping.count == 1 ||
                   (mapping.count > 1 && mapping.axis == (which == 1 && output_axis(from, kind))))
            : has_quantisation(&facts, &mapping) || (facts.data && mapping.count == 1);
    bool has_type = is_weight && which == 2 ? facts.type == DTYPE_I32
                                            : facts.type == DTYPE_I8 || facts.type == DTYPE_U8;
    return fits && has_type ? as_quantised(from, x, mapping) : NO_TENSOR;
}

static bool has_usual_bias(translator *from, const int operands[3])
{
    tensor own = translate_facts(from, operands[2]);
    quantisation usual =
        translate_facts(from, quantised_bias(from, operands[2], operands)).quantisation;
    bool same = own.quantisation.count == usual.count && own.shape.rank == 1;
    for (int i = 0; same && i < usual.count; i++)
        same = fabsf(own.quantisation.scales[i] - usual.scales[i]) <= 1e-4F * usual.scales[i] &&
               !own.quantisation.zero_points[i];
    return same;
}

/* Runs the node on integers if it stands between their ops, or returns NO_TENSOR. The result is
 * dequantised, which the QuantizeLinear after it undoes. */
static int try_integers(translator *from, const translation_rule *rule)
{
    const onnx_importer *state = from->user;
    const listing_node *next =
        node_if(from, state->sole_readers[from->node->outputs[0]], "QuantizeLinear");
    bool is_layer = op_has(rule->kind, TRAIT_HAS_WEIGHTS);
    int operands[MOST_OPERANDS];
    int count = is_layer || rule->kind == OP_CONCAT || op_has(rule->kind, TRAIT_BINARY)
                    ? from->node->input_count
                    : 1;
    if (!next || count > MIN(from->node->input_count, MOST_OPERANDS) || count < 1 + is_layer ||
        (is_layer && (onnx_real(from, "alpha", 1) != 1 || onnx_real(from, "beta", 1) != 1)))
        return NO_TENSOR;
    for (int i = 0; i < count; i++)
        if ((operands[i] = integers_behind(from, i, rule->kind)) == NO_TENSOR)
            return NO_TENSOR;
    tensor result = read_quantisation(from, next, 1, 0);
    if (!is_bytes(&result) || result.quantisation.count != 1 ||
        (is_layer && count > 2 && !has_usual_bias(from, operands)))
        return NO_TENSOR;
    int y =
        convert_with(from, rule, operands, count, rule->flags & ONNX_MOVES ? (tensor){0} : result);
    return build_unary(from->build, OP_DEQUANTISE, y);
}

static int convert(translator *from, const translation_rule *rule)
{
    ((onnx_importer *)from->user)->rule = rule;
    if (from->port > 0 && !(rule->flags & ONNX_MANY_OUTPUTS))
        return TRANSLATE_REFUSE(from, "only its first output is supported");
    int result = rule->flags & ONNX_HAS_INTEGER_FORM ? try_integers(from, rule) : NO_TENSOR;
    return result != NO_TENSOR || from->build->failed ? result : rule->convert(from, rule->kind);
}

static const translation_rule integer_rules[] = {
    {"QuantizeLinear com.microsoft.QuantizeLinear", quantise, OP_QUANTISE},
    {"DequantizeLinear com.microsoft.DequantizeLinear", dequantise, OP_DEQUANTISE},
    {"DynamicQuantizeLinear", quantise_dynamically, OP_REDUCE_MAX, ONNX_MANY_OUTPUTS},
    {"ConvInteger", multiply_integers, OP_CONV},
    {"MatMulInteger", multiply_integers, OP_DENSE},
    {"QLinearConv", convert_linear, OP_CONV},
    {"QLinearMatMul com.microsoft.QGemm", convert_linear, OP_DENSE},
    {"com.microsoft.QLinearAdd", convert_linear, OP_ADD},
    {"com.microsoft.QLinearMul", convert_linear, OP_MULTIPLY},
    {"com.microsoft.QLinearConcat", convert_linear, OP_CONCAT},
    {"com.microsoft.QLinearAveragePool", convert_linear, OP_AVERAGE_POOL},
    {"com.microsoft.QLinearGlobalAveragePool", convert_linear, OP_MEAN},
    {"com.microsoft.QLinearSigmoid", convert_linear, OP_SIGMOID},
    {"com.microsoft.QLinearLeakyRelu", convert_linear, OP_LEAKY_RELU},
    {"com.microsoft.QLinearSoftmax", convert_linear, OP_SOFTMAX},
    {0},
};

static void explain(const listing_node *item, cnn_error *error)
{
    error_append(error, "the op %s; name tensors with --input and --output that leave it out",
                 item->op);
}

static bool start(listing *list, onnx_importer *state, translation *format, cnn_error *error)
{
    static const translation_rule *const tables[] = {onnx_layer_rules, onnx_array_rules,
                                                     integer_rules, NULL};
    enum {
        UNREAD = -2
    };
    int *readers = region_new(&list->memory, (size_t)list->tensor_count, sizeof *readers, error);
    if (!readers)
        return false;
    for (int i = 0; i < list->tensor_count; i++)
        readers[i] = UNREAD;
    for (int i = 0; i < list->node_count; i++)
        FOR_EACH (const listing_input, input, list->nodes[i].inputs, list->nodes[i].input_count)
            if (input->tensor != NO_TENSOR)
                readers[input->tensor] = readers[input->tensor] == UNREAD ? i : NO_NODE;
    for (int i = 0; i < list->tensor_count; i++)
        readers[i] = MAX(readers[i], NO_NODE);
    for (int i = 0; i < list->output_count; i++)
        readers[list->outputs[i].tensor] = NO_NODE;
    *state = (onnx_importer){readers};
    *format = (translation){tables, convert, explain, state};
    return true;
}

bool onnx_infer(listing *list, cnn_error *error)
{
    onnx_importer state;
    translation format;
    return list->producer_version < OLDEST_OPSET ||
           (start(list, &state, &format, error) && translate_shapes(list, &format, error));
}

static const listing_node *producer_if(const listing *list, int listed, const char *op_type)
{
    int index = listed == NO_TENSOR ? NO_NODE : list->tensors[listed].producer;
    return index != NO_NODE && !strcmp(list->nodes[index].op, op_type) &&
                   list->nodes[index].input_count
               ? &list->nodes[index]
               : NULL;
}

/* A classifier's tail turns its scores into a dictionary and a label, which an app does not need.
 */
static int outputs_before_tails(const listing *list, int *outputs, const listing_attribute **labels)
{
    int count = 0;
    for (int i = 0; i < list->output_count; i++) {
        int listed = list->outputs[i].tensor;
        const listing_node *map = producer_if(list, listed, "ai.onnx.ml.ZipMap");
        if (map)
            *labels = listing_attribute_find(map, "classlabels_strings");
        if (map && map->inputs[0].tensor != NO_TENSOR)
            outputs[count++] = map->inputs[0].tensor;
        else if (list->tensors[listed].type != TYPE_STRING &&
                 !producer_if(list, listed, "ai.onnx.ml.ArrayFeatureExtractor"))
            outputs[count++] = listed;
    }
    return count;
}

/* A JSON list, or Python's way of writing a list or a dictionary of names. */
static bool read_labels(bytes text, graph *model, cnn_error *error)
{
    cnn_error unused;
    json_object *list = json_read(text, &unused);
    bool ok = true;
    for (size_t i = 0; ok && i < json_count(list); i++)
        ok = graph_add_label(model, json_string(json_item(list, i)), error);
    for (size_t at = 0; ok && !json_count(list) && at < text.size; at++) {
        const uint8_t *first = text.data + at + 1;
        const uint8_t *end = text.data[at] == '\'' || text.data[at] == '"'
                                 ? memchr(first, text.data[at], text.size - at - 1)
                                 : NULL;
        if (!end)
            continue;
        const char *label =
            region_text(&model->memory, (const char *)first, (size_t)(end - first), error);
        ok = label && graph_add_label(model, label, error);
        at = (size_t)(end - text.data);
    }
    json_object_put(list);
    return ok;
}

/* As write.c states it. Anything else is passed over. */
static void read_preprocessing(bytes text, graph *model)
{
    cnn_error unused;
    json_object *root = json_read(text, &unused);
    preprocessing steps = {true,
                           json_object_get_int(json_member(root, "height")),
                           json_object_get_int(json_member(root, "width")),
                           json_object_get_int(json_member(root, "channels")),
                           .digit = json_object_get_boolean(json_member(root, "digit")),
                           .bgr = json_object_get_boolean(json_member(root, "bgr"))};
    int resize = 0;
    bool ok =
        steps.height > 0 && steps.width > 0 && (steps.channels == 1 || steps.channels == 3) &&
        parse_choice("", json_string(json_member(root, "resize")), RESIZE_WORDS, &resize, &unused);
    for (int c = 0; ok && c < 3; c++) {
        steps.mean[c] = (float)json_object_get_double(
            json_item(json_member(root, "mean"), (size_t)(c % steps.channels)));
        steps.deviation[c] = (float)json_object_get_double(
            json_item(json_member(root, "std"), (size_t)(c % steps.channels)));
        ok = isfinite(steps.mean[c]) && isfinite(steps.deviation[c]) && steps.deviation[c] > 0;
    }
    steps.resize = (resize_mode)resize;
    if (ok)
        model->preprocessing = steps;
    json_object_put(root);
}

/* As Windows ML and Custom Vision state them, for an input with its channels first. */
static void read_pixel_format(bytes file, graph *model)
{
    static const struct {
        const char *name;
        int range;
    } ranges[] = {{"NominalRange_0_255", RANGE_BYTES},
                  {"Normalized_0_1", RANGE_UNIT},
                  {"Normalized_1_1", RANGE_SIGNED}};
    bytes order = onnx_entry(file, ONNX_MODEL_METADATA, "Image.BitmapPixelFormat");
    bytes range = onnx_entry(file, ONNX_MODEL_METADATA, "Image.NominalPixelRange");
    const shape *form = &model->tensors[model->inputs[0]].shape;
    for (size_t i = 0; order.size && form->rank == 4 && form->dims[1] == 3 &&
                       MIN(form->dims[2], form->dims[3]) > 0 && i < COUNT_OF(ranges);
         i++) {
        if (!bytes_match(range, 0, ranges[i].name))
            continue;
        model->preprocessing = (preprocessing){true, (int)form->dims[2], (int)form->dims[3], 3};
        pixel_range_apply(&usual_ranges[ranges[i].range], bytes_match(order, 0, "Bgr"),
                          &model->preprocessing);
    }
}

static bool read_metadata(const listing *list, const listing_attribute *labels, graph *model,
                          cnn_error *error)
{
    static const char *const label_keys[] = {"labels", "names", "classes", "class_names"};
    bool ok = true;
    for (int i = 0; ok && labels && labels->kind == ATTRIBUTE_TEXT && i < labels->count; i++)
        ok = graph_add_label(model, labels->texts[i], error);
    for (size_t i = 0; ok && !model->label_count && i < COUNT_OF(label_keys); i++)
        ok = read_labels(onnx_entry(list->extra, ONNX_MODEL_METADATA, label_keys[i]), model, error);
    if (model->input_count)
        read_pixel_format(list->extra, model);
    read_preprocessing(onnx_entry(list->extra, ONNX_MODEL_METADATA, "preprocessing"), model);
    return ok;
}

graph *onnx_import(listing *list, const load_options *options, cnn_error *error)
{
    if (list->producer_version < OLDEST_OPSET) {
        error_set(error, CNN_ERROR_UNSUPPORTED,
                  "it has the operator set %d, and the oldest that cnn reads is %d; upgrade it "
                  "with onnx.version_converter",
                  list->producer_version, OLDEST_OPSET);
        return NULL;
    }
    onnx_importer state;
    translation format;
    const listing_attribute *labels = NULL;
    int *outputs = region_new(&list->memory, (size_t)list->output_count, sizeof *outputs, error);
    graph *model = outputs && start(list, &state, &format, error)
                       ? translate(list, &format, outputs,
                                   outputs_before_tails(list, outputs, &labels), options, error)
                       : NULL;
    if (model && !read_metadata(list, labels, model, error)) {
        graph_free(model);
        return NULL;
    }
    return model;
}
