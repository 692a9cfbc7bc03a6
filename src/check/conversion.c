/* Finds the ops of a TensorFlow graph that no converter turns into built-in .tflite operators. */
#include "base/text.h"
#include "check/rules.h"
#include "check/summary.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tensorflow/variables.h"

#include <math.h>

/* What TensorFlow's converter lowers to built-in operators, or removes. */
static const char convertible[] =
    "Abs Add AddN AddV2 All Any ArgMax ArgMin Assert Atan2 AvgPool BatchMatMul BatchMatMulV2 "
    "BatchMatMulV3 BatchToSpaceND BiasAdd Bitcast BitwiseXor BroadcastArgs BroadcastTo Bucketize "
    "Cast Ceil CheckNumerics ClipByValue ComplexAbs ConcatV2 Const Conv2D Conv2DBackpropInput "
    "Conv3D Conv3DBackpropInputV2 Cos Cumsum DepthToSpace DepthwiseConv2dNative Div DivNoNan "
    "Einsum Elu EnsureShape Equal Exp ExpandDims Expm1 FakeQuantWithMinMaxArgs "
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel Fill Floor FloorDiv FloorMod "
    "FusedBatchNorm FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual Identity "
    "IdentityN If Imag Inv InvertPermutation IsFinite IsInf IsNan L2Loss LRN LeakyRelu Less "
    "LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul MatrixDiag MatrixDiagV2 "
    "MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 Max MaxPool Maximum Mean Min "
    "Minimum MirrorPad Mul MulNoNan Multinomial Neg NoOp NonMaxSuppressionV4 NonMaxSuppressionV5 "
    "NotEqual OneHot OnesLike Pack Pad PadV2 PartitionedCall Placeholder PlaceholderWithDefault "
    "Pow PreventGradient Prod QuantizeAndDequantizeV2 QuantizeAndDequantizeV4 RFFT RFFT2D "
    "RandomStandardNormal RandomUniform Range Rank Real RealDiv Reciprocal Relu Relu6 Reshape "
    "ResizeBilinear ResizeNearestNeighbor ReverseSequence ReverseV2 RightShift Round Rsqrt "
    "ScatterNd SegmentSum Select SelectV2 Selu Shape ShapeN Sigmoid Sign Sin Size Slice Snapshot "
    "Softmax Softplus SpaceToBatchND SpaceToDepth SparseToDense Split SplitV Sqrt Square "
    "SquaredDifference Squeeze StatefulPartitionedCall StatelessIf StatelessWhile StopGradient "
    "StridedSlice Sub Sum Tan Tanh TensorListFromTensor TensorListGetItem TensorListLength "
    "TensorListReserve TensorListSetItem TensorListStack Tile TopKV2 Transpose Unique Unpack "
    "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum Where While "
    "ZerosLike";

static bool belongs_to_loop(const char *op)
{
    return word_among(op, "Enter Exit NextIteration LoopCond") || strstr(op, "TensorArray") == op;
}

static void check_padding_value(const subject *model, const listing_node *item, problem_list *found)
{
    const double huge = 1e30;
    int index = item->input_count > 2 ? item->inputs[2].tensor : NO_TENSOR;
    const listing_value *value = index == NO_TENSOR ? NULL : model->list->tensors[index].value;
    if (!value || fabs(listing_value_real(value, 0)) < huge)
        return;
    problem_add(found, SEVERITY_WARNING, "huge_padding", item->name,
                "if TensorFlow's converter quantises this graph, the value that PadV2 pads with "
                "sets the scale, and the answers are wrong");
    advise_export(model, "", found);
}

bool check_conversion(const subject *model, problem_list *found, cnn_error *error)
{
    for (int i = 0; i < model->list->node_count; i++) {
        const listing_node *item = &model->list->nodes[i];
        if (!model->needed[i] || is_variable(item))
            continue;
        if (op_decodes_images(item->op)) {
            report_decoder(model, item, "--out model.tflite", found);
        } else if (strcmp(item->op, "PadV2") == 0) {
            check_padding_value(model, item, found);
        } else if (!word_among(item->op, convertible) && !tensorflow_knows_op(item->op)) {
            problem_add(found, SEVERITY_ERROR, "will_not_convert", item->name,
                        "%s has no built-in operator in .tflite", item->op);
            problem_fix(found, belongs_to_loop(item->op)
                                   ? "replace this TensorFlow 1 loop by ops on the whole batch, or "
                                     "cut it off with cnn export --input or --output"
                                   : "build the graph without this op, cut it off with cnn export "
                                     "--input or --output, or convert with SELECT_TF_OPS and ship "
                                     "the Flex delegate");
        }
    }
    return problems_complete(found, error);
}
