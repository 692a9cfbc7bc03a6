/* Carries a graph's uint8 values in int32. */
#include "base/text.h"
#include "check/mobile_table.h"
#include "check/repair.h"
#include "check/splice.h"
#include "check/summary.h"

enum {
    UINT8_VALUES = 256
};

/* With int32 in place of uint8, these give the same numbers... */
static const char exact[] =
    "Const Placeholder PlaceholderV2 PlaceholderWithDefault Identity IdentityN StopGradient Cast "
    "Reshape ExpandDims Squeeze Shape ShapeN Size Rank Transpose EnsureShape Switch Merge Enter "
    "Exit NextIteration Concat ConcatV2 Pack Unpack Slice StridedSlice Split SplitV Pad PadV2 "
    "MirrorPad Tile Fill ZerosLike OnesLike Reverse ReverseV2 Select SelectV2 Where OneHot Gather "
    "GatherV2 GatherNd DynamicStitch DynamicPartition DepthToSpace SpaceToDepth SpaceToBatchND "
    "BatchToSpaceND TensorArrayV3 TensorArrayWriteV3 TensorArrayReadV3 TensorArrayScatterV3 "
    "TensorArrayGatherV3 TensorArrayConcatV3 TensorArraySplitV3 ResizeBilinear "
    "ResizeNearestNeighbor CropAndResize MaxPool Relu Relu6 Max Min Maximum Minimum ArgMax ArgMin "
    "TopKV2 Less LessEqual Greater GreaterEqual Equal NotEqual FloorMod";
/* ...and these do modulo 256. */
static const char wrapping[] = "Add AddV2 AddN BiasAdd Sub Mul Sum Prod";

bool repair_carries_uint8(const char *op)
{
    return word_among(op, exact) || word_among(op, wrapping);
}

/* Other ops keep their uint8, with a Cast wherever a value passes between the two sorts. */
static bool cast_inputs(listing *list, int index, cnn_error *error)
{
    splice work = {list, list->nodes[index].name, error};
    bool carried = repair_carries_uint8(list->nodes[index].op);
    for (int i = 0; i < list->nodes[index].input_count; i++) {
        listing_input *edge = &list->nodes[index].inputs[i];
        if (edge->tensor == NO_TENSOR || list->tensors[edge->tensor].type != TYPE_UINT8 ||
            repair_carries_uint8(list->nodes[list->tensors[edge->tensor].producer].op) == carried)
            continue;
        edge->name = carried ? splice_cast(&work, edge->name, TYPE_UINT8, TYPE_INT32)
                             : splice_cast(&work, edge->name, TYPE_INT32, TYPE_UINT8);
        list->nodes[index].raw = (bytes){0};
    }
    return !work.failed;
}

static bool widen_constant(listing *list, listing_attribute *attribute, cnn_error *error)
{
    listing_value wide = *attribute->tensor;
    int32_t *numbers = region_new(&list->memory, wide.data.size, sizeof *numbers, error);
    if (!numbers)
        return false;
    for (size_t i = 0; i < wide.data.size; i++)
        numbers[i] = wide.data.data[i];
    wide.type = TYPE_INT32;
    wide.data = (bytes){(const uint8_t *)numbers, wide.data.size * sizeof *numbers};
    attribute->tensor = region_copy(&list->memory, &wide, sizeof wide, error);
    return attribute->tensor;
}

static bool widen_types(listing *list, listing_attribute *attribute, cnn_error *error)
{
    int64_t *types = region_new(&list->memory, (size_t)attribute->count, sizeof *types, error);
    for (int i = 0; types && i < attribute->count; i++)
        types[i] = attribute->integers[i] == TYPE_UINT8 ? TYPE_INT32 : attribute->integers[i];
    attribute->integers = types;
    return types;
}

static bool holds_uint8(const listing_attribute *attribute)
{
    if (attribute->kind == ATTRIBUTE_TENSOR)
        return attribute->tensor && attribute->tensor->type == TYPE_UINT8;
    for (int i = 0; attribute->kind == ATTRIBUTE_TYPE && i < attribute->count; i++)
        if (attribute->integers[i] == TYPE_UINT8)
            return true;
    return false;
}

static bool widen_attributes(listing *list, listing_node *item, cnn_error *error)
{
    for (int i = 0; i < item->attribute_count; i++) {
        listing_attribute *attribute = &item->attributes[i];
        if (!holds_uint8(attribute))
            continue;
        item->raw = attribute->raw = (bytes){0};
        if (!(attribute->kind == ATTRIBUTE_TENSOR ? widen_constant : widen_types)(list, attribute,
                                                                                  error))
            return false;
    }
    return true;
}

static bool can_overflow(const listing_node *item)
{
    if (strcmp(item->op, "Cast") != 0)
        return word_among(item->op, wrapping) && listing_attribute_type(item, "T") == TYPE_UINT8;
    listing_type source = listing_attribute_type(item, "SrcT");
    return listing_attribute_type(item, "DstT") == TYPE_UINT8 && source != TYPE_UINT8 &&
           source != TYPE_BOOL;
}

/* The node moves to a new name, and its result modulo 256 takes the old one. */
static bool wrap_result(listing *list, int index, cnn_error *error)
{
    splice work = {list, list->nodes[index].name, error};
    const char *inner = listing_fresh_name(list, work.scope, "unwrapped", error);
    int moved = inner ? listing_append(list, inner, "", NULL, NULL, error) : NO_NODE;
    if (moved == NO_NODE)
        return false;
    list->nodes[moved] = list->nodes[index];
    list->nodes[moved].name = inner;
    splice_op(&work, "FloorMod", TYPE_INT32, inner, splice_constant(&work, UINT8_VALUES, inner));
    return splice_finish(&work, index);
}

bool repair_uint8(listing *list, cnn_error *error)
{
    int count = list->node_count;
    bool wanted = false;
    for (int i = 0; i < count && !wanted; i++)
        wanted = mobile_missing_type(&list->nodes[i]) == TYPE_UINT8 &&
                 repair_carries_uint8(list->nodes[i].op);
    if (!wanted)
        return true;
    for (int i = 0; i < count; i++)
        if (!cast_inputs(list, i, error))
            return false;
    for (int i = 0; i < count; i++) {
        if (!repair_carries_uint8(list->nodes[i].op))
            continue;
        bool wraps = can_overflow(&list->nodes[i]);
        if (!widen_attributes(list, &list->nodes[i], error) ||
            (wraps && !wrap_result(list, i, error)))
            return false;
    }
    return listing_relink(list, error);
}
