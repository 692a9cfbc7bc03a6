/* Replaces int32 ops that have no kernel, and ops and attributes that old releases do not know. */
#include "check/repair.h"

#include "base/size.h"
#include "base/text.h"
#include "check/mobile_table.h"
#include "check/splice.h"
#include "check/summary.h"

static const char comparisons[] = "Less LessEqual Greater GreaterEqual Equal NotEqual";

static bool can_decompose(const listing_node *item)
{
    if (item->input_count == 1)
        return word_among(item->op, "Neg Abs Square");
    return item->input_count == 2 &&
           (word_among(item->op, comparisons) || word_among(item->op, "Add AddV2 Maximum Minimum"));
}

bool repair_fixes_type(const listing_node *item, listing_type type)
{
    return type == TYPE_UINT8 ? repair_carries_uint8(item->op)
                              : type == TYPE_INT32 && can_decompose(item);
}

static const char *subtract(splice *work, const char *a, const char *b)
{
    return splice_op(work, "Sub", TYPE_INT32, a, b);
}

/* Zero is made as x - x, which unlike a constant is always in the right loop frame. */
static const char *negate(splice *work, const char *x)
{
    return subtract(work, subtract(work, x, x), x);
}

/* Rounding to float never changes a sign, so this is exact for all of int32. */
static const char *compare_with_zero(splice *work, const char *op, const char *x)
{
    const char *real = splice_cast(work, x, TYPE_INT32, TYPE_FLOAT32);
    return splice_op(work, op, TYPE_FLOAT32, real,
                     splice_op(work, "Sub", TYPE_FLOAT32, real, real));
}

/* a - (a - b) * [a - b < 0] is the greater, and with ">" the lesser. */
static void choose(splice *work, const char *comparison, const char *a, const char *b)
{
    const char *gap = subtract(work, a, b);
    const char *swaps =
        splice_cast(work, compare_with_zero(work, comparison, gap), TYPE_BOOL, TYPE_INT32);
    subtract(work, a, splice_op(work, "Mul", TYPE_INT32, gap, swaps));
}

/* Sub and Mul are all that the build has for int32. Comparisons are right as long as the
 * difference of their operands fits an int32. */
static bool decompose(listing *list, int index, cnn_error *error)
{
    listing_node item = list->nodes[index];
    splice work = {list, item.name, error};
    const char *a = item.inputs[0].name, *b = item.inputs[item.input_count - 1].name;
    if (word_among(item.op, comparisons))
        compare_with_zero(&work, item.op, subtract(&work, a, b));
    else if (word_among(item.op, "Add AddV2"))
        subtract(&work, a, negate(&work, b));
    else if (strcmp(item.op, "Neg") == 0)
        negate(&work, a);
    else if (strcmp(item.op, "Square") == 0)
        splice_op(&work, "Mul", TYPE_INT32, a, a);
    else if (strcmp(item.op, "Abs") == 0)
        choose(&work, "Less", a, negate(&work, a));
    else
        choose(&work, strcmp(item.op, "Maximum") == 0 ? "Less" : "Greater", a, b);
    return splice_finish(&work, index);
}

bool repair_int32(listing *list, cnn_error *error)
{
    for (int i = 0, count = list->node_count; i < count; i++)
        if (mobile_missing_type(&list->nodes[i]) == TYPE_INT32 && can_decompose(&list->nodes[i]) &&
            !decompose(list, i, error))
            return false;
    return listing_relink(list, error);
}

/* The older op that does the same for this node, or NULL. */
static const char *older_op(const listing_node *item)
{
    if (strcmp(item->op, "AddV2") == 0)
        return "Add";
    if (strcmp(item->op, "EnsureShape") == 0)
        return "Identity";
    bool infers = !listing_attribute_integer(item, "is_training", 1);
    if (strcmp(item->op, "FusedBatchNormV3") == 0 && infers &&
        listing_attribute_type(item, "T") == TYPE_FLOAT32)
        return "FusedBatchNorm";
    return NULL;
}

bool repair_fixes_op(const listing_node *item)
{
    return older_op(item) != NULL;
}

bool repair_age(listing *list, cnn_error *error)
{
    FOR_EACH (listing_node, item, list->nodes, list->node_count) {
        const char *older = older_op(item);
        for (int i = item->attribute_count - 1; i >= 0; i--) {
            const listing_attribute *given = &item->attributes[i];
            const mobile_attribute *entry = mobile_attribute_for(item->op, given->name);
            if ((entry && mobile_attribute_is_default(entry, given)) ||
                (older && word_among(given->name, "U shape _output_shapes")))
                listing_drop_attribute(item, i);
        }
        if (older) {
            item->op = older;
            item->raw = (bytes){0};
        }
    }
    return listing_relink(list, error);
}
