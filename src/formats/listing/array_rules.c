/* Type and shape rules of TensorFlow's ops that move data: sources, reshaping, control flow. */
#include "formats/listing/op_table.h"

static shape declared_shape(const infer_site *site)
{
    const shape *form = listing_attribute_shape(site->node, "shape");
    bool ambiguous = form && form->rank == 0 && strcmp(site->node->op, "Variable") == 0;
    return form && !ambiguous ? *form : UNKNOWN_SHAPE;
}

static shape variable_read_shape(const infer_site *site)
{
    if (site->node->input_count == 0 || site->node->inputs[0].tensor == NO_TENSOR)
        return UNKNOWN_SHAPE;
    int source = site->list->tensors[site->node->inputs[0].tensor].producer;
    infer_site handle = {.list = site->list, .node = &site->list->nodes[source]};
    return strcmp(handle.node->op, "VarHandleOp") == 0 ? declared_shape(&handle) : UNKNOWN_SHAPE;
}

static shape second_shape(const infer_site *site)
{
    return input_shape(site, 1);
}

static shape each_shape(const infer_site *site)
{
    return input_shape(site, site->port);
}

static shape stated_shape(const infer_site *site)
{
    return input_as_shape(site, 0);
}

static shape broadcast_to_shape(const infer_site *site)
{
    return input_as_shape(site, 1);
}

static shape shape_of_shape(const infer_site *site)
{
    return with_axis(of_rank(0), 0, input_shape(site, site->port).rank);
}

/* The product of the known dimensions; `gaps` counts the others, and `gap` is the last of them. */
static double known_product(shape form, int *gaps, int *gap)
{
    double product = 1;
    *gaps = 0;
    for (int i = 0; i < form.rank; i++) {
        if (form.dims[i] >= 0) {
            product *= (double)form.dims[i];
        } else {
            ++*gaps;
            *gap = i;
        }
    }
    return product;
}

static shape reshape_shape(const infer_site *site)
{
    shape result = input_as_shape(site, 1);
    int gaps, gap = 0;
    double known = known_product(result, &gaps, &gap);
    if (gaps == 1 && known > 0)
        set_extent(&result, gap, extent_product(input_shape(site, 0)) / known);
    return result;
}

static shape expand_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    return with_axis(x, axis_within(input_scalar(site, 1), x.rank + 1), 1);
}

static shape squeeze_shape(const infer_site *site)
{
    shape x = input_shape(site, 0), result = x;
    const listing_attribute *axes = listing_attribute_find(site->node, "squeeze_dims");
    int count = axes && axes->kind == ATTRIBUTE_INTEGER ? axes->count : 0;
    if (count == 0 && isnan(extent_product(x)))
        return UNKNOWN_SHAPE;
    for (int axis = x.rank - 1; axis >= 0; axis--) {
        bool dropped = count == 0 && x.dims[axis] == 1;
        for (int i = 0; i < count; i++)
            dropped |= axis_within((double)axes->integers[i], x.rank) == axis;
        if (dropped)
            result = without_axis(result, axis);
    }
    return result;
}

/* The first input, with the rank that the length of the second gives if it has none. */
static shape ranked_by_second(const infer_site *site)
{
    return merged(input_shape(site, 0), of_rank(extent(input_shape(site, 1), 0)));
}

static shape transpose_shape(const infer_site *site)
{
    shape x = ranked_by_second(site), result = of_rank(x.rank);
    tracked order = input_constant(site, 1);
    for (int i = 0; i < order.count; i++) {
        int axis = axis_within(order.items[i], x.rank);
        set_extent(&result, i, axis == UNKNOWN ? NAN : extent(x, axis));
    }
    return result;
}

static shape pad_shape(const infer_site *site)
{
    shape x = ranked_by_second(site), result = of_rank(x.rank);
    tracked pads = input_constant(site, 1);
    for (int i = 0; 2 * i + 1 < pads.count; i++)
        set_extent(&result, i, extent(x, i) + pads.items[2 * i] + pads.items[2 * i + 1]);
    return result;
}

static shape tile_shape(const infer_site *site)
{
    shape x = ranked_by_second(site), times = input_as_shape(site, 1), result = of_rank(x.rank);
    for (int i = 0; i < x.rank; i++)
        set_extent(&result, i, extent(x, i) * extent(times, i));
    return result;
}

static shape concat_shape(const infer_site *site)
{
    int first = strcmp(site->node->op, "Concat") == 0, end = first + site->node->input_count - 1;
    shape result = UNKNOWN_SHAPE;
    for (int i = first; i < end; i++)
        result = merged(result, input_shape(site, i));
    int axis = axis_within(input_scalar(site, first ? 0 : -1), result.rank);
    if (axis == UNKNOWN)
        return of_rank(result.rank);
    double total = 0;
    for (int i = first; i < end; i++)
        total += extent(input_shape(site, i), axis);
    set_extent(&result, axis, total);
    return result;
}

static double axis_attribute(const infer_site *site, int fallback)
{
    return (double)listing_attribute_integer(site->node, "axis", fallback);
}

static shape pack_shape(const infer_site *site)
{
    shape item = UNKNOWN_SHAPE;
    for (int i = 0; i < site->node->input_count; i++)
        item = merged(item, input_shape(site, i));
    int axis = axis_within(axis_attribute(site, 0), item.rank + 1);
    return with_axis(item, axis, site->node->input_count);
}

static shape unpack_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    return without_axis(x, axis_within(axis_attribute(site, 0), x.rank));
}

static shape split_shape(const infer_site *site)
{
    shape x = input_shape(site, 1);
    int axis = axis_within(input_scalar(site, 0), x.rank);
    int64_t parts = listing_attribute_integer(site->node, "num_split", 0);
    if (axis == UNKNOWN || parts <= 0)
        return of_rank(x.rank);
    set_extent(&x, axis, extent(x, axis) / (double)parts);
    return x;
}

static shape uneven_split_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    int axis = axis_within(input_scalar(site, 2), x.rank);
    if (axis == UNKNOWN)
        return of_rank(x.rank);
    tracked sizes = input_constant(site, 1);
    double size = site->port < sizes.count ? sizes.items[site->port] : NAN;
    if (size < 0) {
        size = extent(x, axis);
        for (int i = 0; i < sizes.count; i++)
            size -= i == site->port ? 0 : sizes.items[i];
    }
    set_extent(&x, axis, size);
    return x;
}

static shape gather_shape(const infer_site *site)
{
    shape x = input_shape(site, 0), indices = input_shape(site, 1);
    int64_t batch = listing_attribute_integer(site->node, "batch_dims", 0);
    int axis = axis_within(site->node->input_count > 2 ? input_scalar(site, 2) : 0, x.rank);
    if (axis == UNKNOWN || batch < 0 || batch > indices.rank)
        return UNKNOWN_SHAPE;
    shape result = without_axis(x, axis);
    for (int i = (int)batch; i < indices.rank; i++)
        result = with_axis(result, axis++, extent(indices, i));
    return result;
}

static shape one_hot_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    return with_axis(x, axis_within(axis_attribute(site, -1), x.rank + 1), input_scalar(site, 1));
}

static shape range_shape(const infer_site *site)
{
    double distance = input_scalar(site, 1) - input_scalar(site, 0);
    return with_axis(of_rank(0), 0, ceil(fabs(distance / input_scalar(site, 2))));
}

static shape where_shape(const infer_site *site)
{
    return with_axis(of_rank(1), 1, input_shape(site, 0).rank);
}

/* SpaceToBatchND and BatchToSpaceND. */
static shape batch_blocks_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    tracked blocks = input_constant(site, 1), margins = input_constant(site, 2);
    bool to_batch = site->node->op[0] == 'S';
    if (blocks.count == UNKNOWN)
        return of_rank(x.rank);
    double batch = extent(x, 0);
    for (int i = 0; i < blocks.count; i++) {
        double block = blocks.items[i], size = extent(x, i + 1);
        double margin = margins.count == 2 * blocks.count
                            ? margins.items[2 * i] + margins.items[2 * i + 1]
                            : NAN;
        set_extent(&x, i + 1, to_batch ? (size + margin) / block : size * block - margin);
        batch = to_batch ? batch * block : batch / block;
    }
    set_extent(&x, 0, batch);
    return x;
}

/* SpaceToDepth and DepthToSpace. */
static shape depth_blocks_shape(const infer_site *site)
{
    shape x = merged(of_rank(4), input_shape(site, 0));
    double block = (double)listing_attribute_integer(site->node, "block_size", 0);
    bool to_depth = site->node->op[0] == 'S';
    int depth = strcmp(listing_attribute_text(site->node, "data_format", ""), "NCHW") == 0 ? 1 : 3;
    for (int axis = 1; axis < x.rank; axis++) {
        double size = extent(x, axis), factor = axis == depth ? block * block : block;
        set_extent(&x, axis, (axis == depth) == to_depth ? size * factor : size / factor);
    }
    return x;
}

/* What all branches agree on. A loop's back edge has no shape yet, so nothing is left of it. */
static shape merge_shape(const infer_site *site)
{
    if (site->port > 0)
        return of_rank(0);
    shape result = input_shape(site, 0);
    for (int i = 1; i < site->node->input_count; i++) {
        shape other = input_shape(site, i);
        if (other.rank != result.rank)
            return UNKNOWN_SHAPE;
        for (int axis = 0; axis < result.rank; axis++)
            if (other.dims[axis] != result.dims[axis])
                result.dims[axis] = UNKNOWN;
    }
    return result;
}

static shape enter_shape(const infer_site *site)
{
    bool invariant = listing_attribute_integer(site->node, "is_constant", 0);
    return invariant ? input_shape(site, 0) : UNKNOWN_SHAPE;
}

static shape ensured_shape(const infer_site *site)
{
    return merged(input_shape(site, 0), declared_shape(site));
}

static shape tensor_array_shape(const infer_site *site)
{
    return site->port == 0 ? SHAPE(2) : of_rank(0);
}

static shape gathered_elements_shape(const infer_site *site)
{
    const shape *element = listing_attribute_shape(site->node, "element_shape");
    return with_axis(element ? *element : UNKNOWN_SHAPE, 0, extent(input_shape(site, 1), 0));
}

const op_rule array_rules[] = {
    /* Linking has given these their shapes. */
    {"Const Placeholder PlaceholderV2", "dtype"},
    {"PlaceholderWithDefault Variable VariableV2", "dtype", declared_shape},
    {"VarHandleOp", "resource", scalar_shape},
    {"ReadVariableOp", "dtype", variable_read_shape},
    {"VarIsInitializedOp IsVariableInitialized", "bool", scalar_shape},
    {"Assign", "T", second_shape},
    {"AssignAdd AssignSub ApplyAdam ApplyGradientDescent ApplyMomentum ApplyRMSProp", "T",
     same_shape},
    {"NoOp Assert AssignVariableOp AssignAddVariableOp AssignSubVariableOp SaveV2 "
     "MergeV2Checkpoints ResourceApplyAdam ResourceApplyGradientDescent",
     ""},
    {"RestoreV2", "dtypes"},
    {"Identity StopGradient Snapshot", "T", same_shape, fold_copy},
    {"PreventGradient ZerosLike OnesLike Reverse ReverseV2 Print", "T", same_shape},
    {"IdentityN", "T", each_shape},
    {"EnsureShape", "T", ensured_shape},
    {"Cast", "DstT", same_shape, fold_cast},
    {"Shape", "out_type=int32", shape_of_shape, fold_shape},
    {"ShapeN", "out_type=int32*N", shape_of_shape, fold_shape},
    {"Size", "out_type=int32", scalar_shape, fold_size},
    {"Rank", "int32", scalar_shape, fold_rank},
    {"Fill", "T", stated_shape, fold_fill},
    {"RandomUniform RandomStandardNormal TruncatedNormal", "dtype", stated_shape},
    {"StatelessRandomUniform StatelessRandomUniformV2", "dtype=float32", stated_shape},
    {"RandomUniformInt", "Tout", stated_shape},
    {"BroadcastTo", "T", broadcast_to_shape},
    {"Reshape", "T", reshape_shape, fold_copy},
    {"ExpandDims", "T", expand_shape, fold_copy},
    {"Squeeze", "T", squeeze_shape, fold_copy},
    {"Transpose", "T", transpose_shape},
    {"Pad PadV2 MirrorPad", "T", pad_shape},
    {"Tile", "T", tile_shape},
    {"Concat ConcatV2", "T", concat_shape, fold_concat},
    {"Pack", "T", pack_shape, fold_pack},
    {"Unpack", "T*num", unpack_shape},
    {"Split", "T*num_split", split_shape},
    {"SplitV", "T*num_split", uneven_split_shape},
    {"Slice", "T", slice_shape, fold_slice},
    {"StridedSlice", "T", strided_slice_shape, fold_strided_slice},
    {"Gather GatherV2", "Tparams", gather_shape, fold_gather},
    {"OneHot", "T", one_hot_shape},
    {"Range", "Tidx=int32", range_shape, fold_range},
    {"Where", "int64", where_shape},
    {"SpaceToBatchND BatchToSpaceND", "T", batch_blocks_shape},
    {"SpaceToDepth DepthToSpace", "T", depth_blocks_shape},
    {"Switch RefSwitch", "T T", same_shape},
    {"Merge RefMerge", "T int32", merge_shape},
    {"Enter RefEnter", "T", enter_shape},
    {"Exit RefExit NextIteration RefNextIteration", "T", same_shape},
    {"LoopCond", "bool", scalar_shape},
    {"TensorArrayV3", "resource float32", tensor_array_shape},
    {"TensorArrayWriteV3 TensorArrayScatterV3", "float32", scalar_shape},
    {"TensorArraySizeV3", "int32", scalar_shape},
    {"TensorArrayGatherV3", "dtype", gathered_elements_shape},
    {"TensorListReserve TensorListFromTensor TensorListSetItem", "variant", scalar_shape},
    {"TensorListStack TensorListGetItem", "element_dtype"},
    {"PartitionedCall StatefulPartitionedCall If StatelessIf", "Tout"},
    {"While StatelessWhile", "T"},
    {NULL},
};
