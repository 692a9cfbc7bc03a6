/* What LiteRT's kernels demand of types and quantisation when they are prepared, for the operators
 * of image classifiers. Our own ops are more lenient, so a trial run would not find these. The
 * source is LiteRT's behaviour: the tests damage models and compare its verdict with ours. */
#include "base/text.h"
#include "check/tflite.h"

#include "base/size.h"

#include <math.h>
#include <stdio.h>

#define FIX "convert the model again from its source"

enum {
    SAME_TYPE = 1 << 0,    /* the output has the type of the first input */
    UNIFORM = 1 << 1,      /* and so have all inputs */
    SAME_SCALES = 1 << 2,  /* an int8 output has their quantisation too */
    NEEDS_SCALES = 1 << 3, /* 8-bit tensors have to be quantised */
    UNIT_OUTPUT = 1 << 4,  /* an 8-bit output spans 0 to 1 */
    IS_LAYER = 1 << 5,     /* the inputs are values, weights and a bias */
    INT32_SECOND = 1 << 6, /* input 1 is int32 */
    FLOAT_ONLY = 1 << 7,
    ARITHMETIC = SAME_TYPE | UNIFORM | NEEDS_SCALES
};

static const struct kernel_rule {
    int32_t builtin;
    unsigned demands;
} kernel_rules[] = {
    {BUILTIN_CONV_2D, SAME_TYPE | NEEDS_SCALES | IS_LAYER},
    {BUILTIN_DEPTHWISE_CONV_2D, SAME_TYPE | NEEDS_SCALES | IS_LAYER},
    {BUILTIN_FULLY_CONNECTED, NEEDS_SCALES | IS_LAYER},
    {BUILTIN_MAX_POOL_2D, SAME_TYPE},
    {BUILTIN_AVERAGE_POOL_2D, SAME_TYPE},
    {BUILTIN_SOFTMAX, NEEDS_SCALES | UNIT_OUTPUT},
    {BUILTIN_LOGISTIC, ARITHMETIC | UNIT_OUTPUT},
    {BUILTIN_LOCAL_RESPONSE_NORMALIZATION, SAME_TYPE | FLOAT_ONLY},
    {BUILTIN_FLOOR, SAME_TYPE},
    {BUILTIN_TANH, ARITHMETIC},
    {BUILTIN_RELU, ARITHMETIC},
    {BUILTIN_RELU6, ARITHMETIC},
    {BUILTIN_LEAKY_RELU, ARITHMETIC},
    {BUILTIN_HARD_SWISH, ARITHMETIC},
    {BUILTIN_ELU, ARITHMETIC},
    {BUILTIN_ADD, ARITHMETIC},
    {BUILTIN_SUB, ARITHMETIC},
    {BUILTIN_MUL, ARITHMETIC},
    {BUILTIN_DIV, ARITHMETIC},
    {BUILTIN_SQUARED_DIFFERENCE, ARITHMETIC},
    {BUILTIN_MAXIMUM, SAME_TYPE | UNIFORM},
    {BUILTIN_MINIMUM, SAME_TYPE | UNIFORM},
    {BUILTIN_CONCATENATION, SAME_TYPE | UNIFORM | SAME_SCALES},
    {BUILTIN_PACK, SAME_TYPE | UNIFORM | SAME_SCALES},
    {BUILTIN_MEAN, SAME_TYPE | INT32_SECOND},
    {BUILTIN_SUM, SAME_TYPE | INT32_SECOND},
    {BUILTIN_REDUCE_MAX, SAME_TYPE | INT32_SECOND},
    {BUILTIN_TRANSPOSE, SAME_TYPE | INT32_SECOND},
    {BUILTIN_STRIDED_SLICE, SAME_TYPE | INT32_SECOND},
    {BUILTIN_RESHAPE, SAME_TYPE},
    {BUILTIN_SQUEEZE, SAME_TYPE},
    {BUILTIN_PAD, SAME_TYPE},
    {BUILTIN_PADV2, SAME_TYPE},
    {BUILTIN_QUANTIZE, NEEDS_SCALES},
    {BUILTIN_DEQUANTIZE, NEEDS_SCALES},
};

/* An operator with its first input and its output. */
typedef struct site {
    const tflite_subgraph *subgraph;
    const tflite_operator *item;
    const tflite_tensor *x, *y;
} site;

static const tflite_tensor *input_of(const site *at, int which)
{
    return tflite_tensor_at(at->subgraph, at->item->inputs, which);
}

static bool is_8_bit(const tflite_tensor *item)
{
    return item->type == TFLITE_INT8 || item->type == TFLITE_UINT8;
}

static bool lacks_scales(const tflite_tensor *item)
{
    return item && is_8_bit(item) && item->quantisation.count == 0;
}

static bool same_scales(const quantisation *a, const quantisation *b)
{
    if (a->count == 0 || b->count == 0)
        return a->count == b->count;
    return a->scales[0] == b->scales[0] && a->zero_points[0] == b->zero_points[0];
}

/* The functions below return what is wrong, or NULL. */

static const char *layer_type_fault(const site *at)
{
    const tflite_tensor *weights = input_of(at, 1), *bias = input_of(at, 2);
    int32_t type = at->x->type;
    if (!weights)
        return "has no weights";
    if (at->item->code.builtin == BUILTIN_CONV_2D && at->item->inputs.count != 3)
        return "needs three inputs: values, a filter and a bias";
    if (type != TFLITE_FLOAT32 && type != TFLITE_FLOAT16 && type != TFLITE_INT16 &&
        !is_8_bit(at->x))
        return "has no kernel for the type of its input";
    bool is_narrow = tflite_type_of(weights->type)->bits <= 8 && weights->type != TFLITE_BOOL;
    if (weights->type != type && (!is_narrow || (is_8_bit(at->x) && is_8_bit(weights))))
        return "has no kernel for weights of this type with its input";
    if (type == TFLITE_FLOAT32 && at->y->type != type)
        return "has a float32 input, and so needs a float32 output";
    if (is_8_bit(at->x) && !is_8_bit(at->y) && at->y->type != TFLITE_INT16)
        return "has a quantised input, and so needs a quantised output";
    if (bias && type != TFLITE_INT16 && bias->type != (is_8_bit(at->x) ? TFLITE_INT32 : type))
        return "needs a bias of int32 if it is quantised, and else of its input's type";
    return NULL;
}

static const char *type_fault(const site *at, unsigned demands)
{
    int32_t builtin = at->item->code.builtin;
    if ((demands & SAME_TYPE) && at->y->type != at->x->type)
        return "needs the same type for its input and its output";
    for (int i = 1; (demands & UNIFORM) && i < at->item->inputs.count; i++)
        if (!input_of(at, i) || input_of(at, i)->type != at->x->type)
            return "needs the same type for all its inputs";
    if ((demands & INT32_SECOND) && (!input_of(at, 1) || input_of(at, 1)->type != TFLITE_INT32))
        return "needs int32 for its second input";
    if ((demands & FLOAT_ONLY) && at->x->type != TFLITE_FLOAT32)
        return "has a kernel only for float32";
    if (builtin == BUILTIN_SOFTMAX && at->y->type != at->x->type && at->y->type != TFLITE_INT16)
        return "needs the same type for its input and its output";
    if (builtin == BUILTIN_QUANTIZE && at->y->quantisation.count == 0)
        return "needs a quantised output";
    if (builtin == BUILTIN_DEQUANTIZE && at->x->type != TFLITE_FLOAT16 &&
        at->x->type != TFLITE_INT16 && tflite_type_of(at->x->type)->bits > 8)
        return "needs a quantised or float16 input";
    return demands & IS_LAYER ? layer_type_fault(at) : NULL;
}

static const char *layer_scales_fault(const site *at)
{
    const double bias_tolerance = 0.02; /* of the output's scale */
    const quantisation *weights = &input_of(at, 1)->quantisation;
    const tflite_tensor *bias = input_of(at, 2);
    if (!is_8_bit(at->x) || weights->count == 0 || at->y->quantisation.count == 0)
        return NULL;
    if (at->x->type == TFLITE_UINT8 && weights->count > 1)
        return "takes a scale for each channel only with int8";
    for (int i = 0; at->x->type == TFLITE_INT8 && i < weights->count; i++)
        if (weights->zero_points[i] != 0)
            return "needs int8 weights with a zero point of 0";
    for (int i = 0; bias && i < bias->quantisation.count; i++)
        if (bias->quantisation.zero_points[i] != 0)
            return "needs a bias with a zero point of 0";
    if (!bias || weights->count > 1 ||
        (at->x->type == TFLITE_INT8 && at->item->code.builtin != BUILTIN_FULLY_CONNECTED))
        return NULL;
    double product = (double)at->x->quantisation.scales[0] * weights->scales[0];
    double stated = bias->quantisation.count > 0 ? bias->quantisation.scales[0] : 0;
    if (fabs(product - stated) > bias_tolerance * at->y->quantisation.scales[0])
        return "needs a bias whose scale is the input's times the weights'";
    return NULL;
}

static const char *scales_fault(const site *at, unsigned demands)
{
    const double unit_tolerance = 0.001;
    const quantisation *result = &at->y->quantisation;
    if ((demands & NEEDS_SCALES) &&
        (lacks_scales(at->x) || lacks_scales(at->y) || lacks_scales(input_of(at, 1))))
        return "needs a scale and a zero point for its 8-bit tensors";
    if ((demands & SAME_SCALES) && at->y->type == TFLITE_INT8)
        for (int i = 0; i < at->item->inputs.count; i++)
            if (!same_scales(&input_of(at, i)->quantisation, result))
                return "needs the same scale and zero point for its inputs and its output";
    if ((demands & UNIT_OUTPUT) && at->y->type == TFLITE_INT8 &&
        (result->zero_points[0] != INT8_MIN ||
         fabs(result->scales[0] * 0x1p8 - 1) > unit_tolerance))
        return "needs an output with a scale of 1/256 and a zero point of -128";
    return demands & IS_LAYER ? layer_scales_fault(at) : NULL;
}

static const char *options_fault(const site *at)
{
    const tflite_options *options = &at->item->options;
    int32_t builtin = at->item->code.builtin;
    if (builtin == BUILTIN_FULLY_CONNECTED && options->weights_format != 0 &&
        (options->weights_format != 1 || at->item->outputs.count != 2))
        return "has a wrong format of weights";
    if (builtin != BUILTIN_CONV_2D && builtin != BUILTIN_DEPTHWISE_CONV_2D)
        return NULL;
    for (int i = 0; i < 2; i++)
        if (options->stride[i] < 1 || options->dilation[i] < 1)
            return "needs strides and dilations of at least 1";
    tflite_ints given = at->x->shape, filter = input_of(at, 1)->shape;
    if (builtin == BUILTIN_DEPTHWISE_CONV_2D && given.count == 4 && filter.count == 4 &&
        options->depth_multiplier > 0 &&
        (int64_t)given.items[3] * options->depth_multiplier != filter.items[3])
        return "has a depth multiplier that does not fit its filter, which XNNPACK refuses";
    return NULL;
}

static void check_kernel(const site *at, unsigned demands, problem_list *found)
{
    const char *kind = "bad_type";
    const char *fault = at->x && at->y ? type_fault(at, demands) : "lacks an input or an output";
    if (!fault) {
        kind = "bad_quantisation";
        fault = scales_fault(at, demands);
    }
    if (!fault) {
        kind = "allocation";
        fault = options_fault(at);
    }
    if (fault) {
        problem_add(found, SEVERITY_ERROR, kind, tflite_operator_name(at->subgraph, at->item),
                    "%s %s", at->item->code.name, fault);
        problem_fix(found, FIX);
    }
}

/* For operators that we cannot run, and so cannot try: those with one input, two and three. */
static const char *const fixed_inputs[] = {
    "CEIL COS DEPTH_TO_SPACE L2_POOL_2D LOGICAL_NOT RANK ROUND SIGN SIN SPACE_TO_DEPTH UNIQUE "
    "WHERE ZEROS_LIKE",
    "BROADCAST_TO CUMSUM EMBEDDING_LOOKUP EQUAL FILL FLOOR_DIV FLOOR_MOD GATHER_ND GREATER "
    "GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MIRROR_PAD NOT_EQUAL REDUCE_ALL "
    "REDUCE_ANY RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 TILE TOPK_V2",
    "BATCH_TO_SPACE_ND HASHTABLE_LOOKUP RANGE SCATTER_ND SELECT SELECT_V2 SPACE_TO_BATCH_ND",
};

static void check_input_count(const site *at, problem_list *found)
{
    const char *name = tflite_builtin_name(at->item->code.builtin);
    for (int i = 0; i < (int)COUNT_OF(fixed_inputs); i++) {
        if (at->item->inputs.count == i + 1 || !name || !word_among(name, fixed_inputs[i]))
            continue;
        problem_add(found, SEVERITY_ERROR, "allocation",
                    tflite_operator_name(at->subgraph, at->item), "%s has %d inputs, and takes %d",
                    name, at->item->inputs.count, i + 1);
        problem_fix(found, FIX);
    }
}

void check_tflite_kernels(const tflite_subgraph *subgraph, problem_list *found)
{
    for (int i = 0; i < subgraph->operator_count; i++) {
        const tflite_operator *item = &subgraph->operators[i];
        site at = {subgraph, item, tflite_tensor_at(subgraph, item->inputs, 0),
                   tflite_tensor_at(subgraph, item->outputs, 0)};
        check_input_count(&at, found);
        for (size_t j = 0; j < COUNT_OF(kernel_rules); j++)
            if (kernel_rules[j].builtin == item->code.builtin)
                check_kernel(&at, kernel_rules[j].demands, found);
    }
}
