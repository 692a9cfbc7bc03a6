/* The forms of ops that OpenCV 4's importer of graphs refuses or gets wrong. It works with channels
 * first, and guesses each tensor's layout. The source is its behaviour, op by op:
 * tests/python/test_runtimes.py compares its answers with our verdicts. */
#include "base/text.h"
#include "check/rules.h"

#include "base/size.h"
#include "check/summary.h"

typedef struct site {
    const listing *list;
    const listing_node *item;
} site;

static const listing_tensor *input_of(const site *at, int which)
{
    static const listing_tensor absent = {"", .shape.rank = UNKNOWN, .producer = NO_NODE};
    int index =
        which >= 0 && which < at->item->input_count ? at->item->inputs[which].tensor : NO_TENSOR;
    return index == NO_TENSOR ? &absent : &at->list->tensors[index];
}

static const char *producer_op(const site *at, int which)
{
    int producer = input_of(at, which)->producer;
    return producer == NO_NODE ? "" : at->list->nodes[producer].op;
}

static bool has_one_value_a_channel(const listing_value *value)
{
    const shape *form = &value->shape;
    return form->rank < 1 || listing_elements(form) == form->dims[form->rank - 1];
}

static const char *arithmetic_fault(const site *at)
{
    if (input_of(at, 0)->value && word_among(at->item->op, "Sub RealDiv"))
        return "with a constant on the left";
    for (int i = 0; i < 2; i++)
        if (input_of(at, i)->value && !has_one_value_a_channel(input_of(at, i)->value))
            return "with a constant that varies over the image";
    return NULL;
}

static const char *reduction_fault(const site *at)
{
    const listing_value *axes = input_of(at, 1)->value;
    bool is_global = axes && listing_elements(&axes->shape) == 2 &&
                     listing_value_integer(axes, 0) == 1 && listing_value_integer(axes, 1) == 2;
    return is_global ? NULL : "over other axes than the height and the width";
}

static const char *slice_fault(const site *at)
{
    const listing_value *strides = input_of(at, 3)->value;
    bool is_plain = strides && !listing_attribute_integer(at->item, "new_axis_mask", 0) &&
                    !listing_attribute_integer(at->item, "ellipsis_mask", 0);
    for (int i = 0; is_plain && i < MIN(listing_elements(&strides->shape), MAX_RANK); i++)
        is_plain = listing_value_integer(strides, (size_t)i) == 1;
    return is_plain ? NULL : "with a stride, a new axis or an ellipsis";
}

/* Whether the node makes an image of several channels out of something else. */
static bool reshapes_to_image(const site *at)
{
    const shape *result = &at->list->tensors[at->item->outputs[0]].shape;
    return result->rank == 4 && result->dims[3] != 1 &&
           !shape_equal(result, &input_of(at, 0)->shape);
}

/* The form of the op that is known to fail or to give wrong answers, or NULL. */
static const char *fault_of(const site *at)
{
    const char *op = at->item->op;
    const int64_t *dilations = listing_attribute_integers(at->item, "dilations", 4);
    const listing_value *last = input_of(at, at->item->input_count - 1)->value;
    if (word_among(op, "Add AddV2 Sub Mul RealDiv"))
        return arithmetic_fault(at);
    if (word_among(op, "Mean Sum Max"))
        return reduction_fault(at);
    if (word_among(op, "StridedSlice"))
        return slice_fault(at);
    if (dilations && (dilations[1] > 1 || dilations[2] > 1))
        return "with a dilation";
    if (word_among(op, "Conv2D DepthwiseConv2dNative MatMul") &&
        !word_among(producer_op(at, 1), "Const Identity Dequantize"))
        return "with weights that are computed";
    if (word_among(op, "Reshape") && reshapes_to_image(at))
        return "to an image";
    if (word_among(op, "Maximum") && !word_among(producer_op(at, 0), "Mul Minimum"))
        return "outside a leaky ReLU or a clamp";
    if (word_among(op, "ConcatV2") && last && !last->repeats)
        return "with an axis that is stored as raw bytes";
    return NULL;
}

/* A constant for each channel that OpenCV cannot make the bias of a layer. */
static bool is_lone_shift(const site *at)
{
    int side = input_of(at, 0)->value != NULL;
    const listing_value *shift = input_of(at, !side)->value;
    return word_among(at->item->op, "Add AddV2 Sub BiasAdd") && shift &&
           listing_elements(&shift->shape) > 1 && input_of(at, side)->shape.dims[0] != 1 &&
           !word_among(producer_op(at, side), "Conv2D DepthwiseConv2dNative MatMul Mul");
}

/* The product of a convolution that has no bias, or of a product, and another computed tensor. */
static bool gates_bare_convolution(const site *at)
{
    return word_among(at->item->op, "Mul") && !input_of(at, 0)->value && !input_of(at, 1)->value &&
           (word_among(producer_op(at, 0), "Conv2D Mul") ||
            word_among(producer_op(at, 1), "Conv2D Mul"));
}

void check_opencv_node(const subject *model, const listing_node *item, problem_list *found)
{
    const site at = {model->list, item};
    const char *fault = item->output_count > 0 ? fault_of(&at) : NULL;
    if (fault)
        problem_add(found, SEVERITY_ERROR, "wrong_answers", item->name,
                    "OpenCV fails or gives wrong answers for %s %s", item->op, fault);
    else if (word_among(item->op, "Transpose ExpandDims Slice StridedSlice Split Minimum") ||
             gates_bare_convolution(&at))
        problem_add(found, SEVERITY_WARNING, "unproven_op", item->name,
                    "OpenCV gets only some forms of %s right", item->op);
    else if (is_lone_shift(&at))
        problem_add(found, SEVERITY_WARNING, "unproven_op", item->name,
                    "OpenCV gets this %s right only for one picture at a time", item->op);
    else
        return;
    advise_export(model, "", found);
}
