/* The kernels of the Android build, and the releases that brought ops and attributes. */
#include "check/mobile_table.h"

#include "base/size.h"
#include "base/text.h"
#include "check/summary.h"

#define FLOAT TYPE_BIT(TYPE_FLOAT32)
/* What the build leaves of TF_CALL_NUMBER_TYPES and of TF_CALL_ALL_TYPES. */
#define NUMBERS (FLOAT | TYPE_BIT(TYPE_INT32))
#define PLAIN (NUMBERS | TYPE_BIT(TYPE_BOOL))
#define V1(minor) RELEASE(1, minor, 0)

static const mobile_kernel kernels[] = {
    /* One kernel for all types. */
    {"Const Identity Placeholder PlaceholderV2 PlaceholderWithDefault Reshape ExpandDims Squeeze "
     "Shape ShapeN Size Rank Cast Bitcast Transpose InvertPermutation IdentityN RefIdentity "
     "StopGradient PreventGradient NoOp Merge RefMerge Enter RefEnter Exit RefExit NextIteration "
     "RefNextIteration LoopCond ControlTrigger TensorArrayV3 TensorArraySizeV3 TensorArrayCloseV3 "
     "TensorArrayGradV3 LogicalAnd LogicalOr LogicalNot All Any Assert Print StringJoin "
     "BroadcastArgs BroadcastGradientArgs ImmutableConst Variable VariableV2 IsVariableInitialized "
     "Save SaveV2 Restore RestoreV2 MergeV2Checkpoints FIFOQueueV2 PaddingFIFOQueueV2 "
     "QueueEnqueueV2 QueueDequeueV2 QueueDequeueManyV2 QueueDequeueUpToV2 HashTableV2 "
     "InitializeTableV2 LookupTableFindV2 ParseExample DecodeWav EncodeWav AudioSpectrogram Mfcc "
     "CTCGreedyDecoder CTCBeamSearchDecoder NonMaxSuppression NonMaxSuppressionV2"},
    {"NonMaxSuppressionV3", .since = V1(9)},
    {"NonMaxSuppressionV4 EnsureShape", .since = V1(11)},
    {"NonMaxSuppressionV5", .since = V1(15)},
    /* These register their quantised types one by one, past the build's limit on types. */
    {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel QuantizeV2 "
     "Dequantize Requantize RequantizationRange QuantizeDownAndShrinkRange QuantizedAdd "
     "QuantizedAvgPool QuantizedBatchNormWithGlobalNormalization QuantizedBiasAdd QuantizedConcat "
     "QuantizedConv2D QuantizedInstanceNorm QuantizedMatMul QuantizedMaxPool QuantizedMul "
     "QuantizedRelu QuantizedRelu6 QuantizedReshape QuantizedResizeBilinear"},

    /* Ops that move data. */
    {"Switch RefSwitch Concat ConcatV2 Pack Unpack Slice StridedSlice Split SplitV Pad PadV2 "
     "MirrorPad Tile Fill ZerosLike OnesLike Reverse ReverseV2 Select Where OneHot DynamicStitch "
     "DynamicPartition DepthToSpace SpaceToDepth SparseToDense Assign TensorArrayWriteV3 "
     "TensorArrayScatterV3 TensorArraySplitV3",
     "T", PLAIN},
    {"SelectV2", "T", PLAIN, V1(14)},
    {"Gather GatherV2 GatherNd", "Tparams", PLAIN},
    {"TensorArrayReadV3 TensorArrayGatherV3 TensorArrayConcatV3", "dtype", PLAIN},

    /* Layers and reductions. */
    {"BiasAdd BiasAddV1 Relu Relu6 MaxPool MaxPoolV2 MatMul BatchMatMul Sum Mean Max Min Prod "
     "ArgMax ArgMin TopK TopKV2 AddN ResizeBilinear ResizeNearestNeighbor CropAndResize "
     "SpaceToBatch SpaceToBatchND BatchToSpace BatchToSpaceND ReverseSequence Unique ListDiff "
     "ScatterNd SegmentSum UnsortedSegmentSum AssignAdd AssignSub",
     "T", NUMBERS},
    {"BatchMatMulV2", "T", NUMBERS, V1(14)},
    {"Range", "Tidx", NUMBERS},
    {"Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D DepthwiseConv2dNative AvgPool "
     "MaxPool3D AvgPool3D FusedResizeAndPadConv2D FusedPadConv2D FusedBatchNorm FusedBatchNormV2 "
     "BatchNormWithGlobalNormalization LRN Softmax LogSoftmax Elu Selu Softplus Softsign LinSpace "
     "CheckNumerics SoftmaxCrossEntropyWithLogits ApplyGradientDescent ApplyMomentum ApplyAdam",
     "T", FLOAT},
    {"InTopK InTopKV2"},
    {"LeakyRelu", "T", FLOAT, V1(13)},
    {"FusedBatchNormV3", "T", FLOAT, V1(14)},

    /* Element-wise ops keep only the first type of each registration. Sub and Mul add int32 by
     * hand; the divisions and FloorMod register integers and floats separately. */
    {"Add RealDiv Maximum Minimum SquaredDifference Pow Less LessEqual Greater GreaterEqual Equal "
     "NotEqual Neg Abs Sign Square Sqrt Rsqrt Reciprocal Inv Exp Log Floor Round Rint Sin Cos Tan "
     "Erf Sigmoid Tanh IsFinite IsNan",
     "T", FLOAT},
    {"AddV2", "T", FLOAT, V1(5)},
    {"DivNoNan", "T", FLOAT, V1(11)},
    {"Sub Mul FloorMod", "T", NUMBERS},
    {"Div FloorDiv", "T", FLOAT | TYPE_BIT(TYPE_UINT8)},
};

static const mobile_attribute attributes[] = {
    {"Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D DepthwiseConv2dNative QuantizedConv2D",
     "dilations", V1(5), 1},
    {"QuantizeV2", "round_mode", V1(5), .usual_text = "HALF_AWAY_FROM_ZERO"},
    {"Where", "T", V1(5), TYPE_BOOL},
    {"TensorArrayV3", "identical_element_shapes", V1(5)},
    {"UnsortedSegmentSum", "Tnumsegments", V1(5), TYPE_INT32},
    {"Fill", "index_type", V1(6), TYPE_INT32},
    {"Cast", "Truncate", V1(11)},
    {"NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", "T", V1(12), TYPE_FLOAT32},
    {"Conv2D Conv2DBackpropFilter Conv2DBackpropInput", "explicit_paddings", V1(14)},
    {"ResizeBilinear ResizeNearestNeighbor QuantizedResizeBilinear", "half_pixel_centers", V1(14)},
    {"GatherV2", "batch_dims", V1(14)},
    {"Equal NotEqual", "incompatible_shape_error", V1(15), 1},
    {"NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", "T_threshold", V1(15),
     TYPE_FLOAT32},
    {"DepthwiseConv2dNative MaxPool", "explicit_paddings", AFTER_MOBILE},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", "exponential_avg_factor", AFTER_MOBILE, 1},
    {"MatMul", "grad_a", AFTER_MOBILE},
    {"MatMul", "grad_b", AFTER_MOBILE},
    {"BatchMatMul BatchMatMulV2", "grad_x", AFTER_MOBILE},
    {"BatchMatMul BatchMatMulV2", "grad_y", AFTER_MOBILE},
    {"TopKV2", "Tk", AFTER_MOBILE, TYPE_INT32},
    {"TopKV2", "index_type", AFTER_MOBILE, TYPE_INT32},
    {"GatherNd ScatterNd", "bad_indices_policy", AFTER_MOBILE, .usual_text = ""},
    {"Dequantize QuantizeV2", "narrow_range", AFTER_MOBILE},
    {"Dequantize QuantizeV2", "axis", AFTER_MOBILE, -1},
    {"Dequantize", "dtype", AFTER_MOBILE, TYPE_FLOAT32},
    {"QuantizeV2", "ensure_minimum_range", AFTER_MOBILE, 0.01},
};

const mobile_kernel *mobile_kernel_for(const char *op)
{
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (word_among(op, kernels[i].ops))
            return &kernels[i];
    return NULL;
}

listing_type mobile_missing_type(const listing_node *item)
{
    const mobile_kernel *kernel = mobile_kernel_for(item->op);
    if (!kernel || !kernel->attribute)
        return TYPE_UNKNOWN;
    listing_type type = listing_attribute_type(item, kernel->attribute);
    return kernel->types & TYPE_BIT(type) ? TYPE_UNKNOWN : type;
}

const mobile_attribute *mobile_attribute_for(const char *op, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (strcmp(name, attributes[i].name) == 0 && word_among(op, attributes[i].ops))
            return &attributes[i];
    return NULL;
}

static bool item_is_default(const mobile_attribute *entry, const listing_attribute *given, int i)
{
    switch (given->kind) {
    case ATTRIBUTE_INTEGER:
    case ATTRIBUTE_BOOL:
    case ATTRIBUTE_TYPE:
        return (double)given->integers[i] == entry->usual;
    case ATTRIBUTE_REAL:
        return given->reals[i] == (float)entry->usual;
    case ATTRIBUTE_TEXT:
        return entry->usual_text && strcmp(given->texts[i], entry->usual_text) == 0;
    default:
        return false;
    }
}

bool mobile_attribute_is_default(const mobile_attribute *entry, const listing_attribute *given)
{
    /* This one only lets a TensorArray check its elements' shapes sooner. */
    if (strcmp(entry->name, "identical_element_shapes") == 0)
        return true;
    for (int i = 0; i < given->count; i++)
        if (!item_is_default(entry, given, i))
            return false;
    return true;
}
