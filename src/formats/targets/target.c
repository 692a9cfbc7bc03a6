/* The table of targets, and questions about it. */
#include "formats/targets/target.h"

#include "base/size.h"

#include <ctype.h>
#include <math.h>

#define REAL_OR_BYTES (TARGET_BIT(DTYPE_F32) | TARGET_BIT(DTYPE_U8))

/* Spelled as the methods of MicroMutableOpResolver are, after "Add". */
static const char micro_operators[] =
    "Abs Add AddN ArgMax ArgMin AssignVariable AveragePool2D BatchMatMul BatchToSpaceNd "
    "BroadcastArgs BroadcastTo CallOnce Cast Ceil Concatenation Conv2D Cos CumSum DepthToSpace "
    "DepthwiseConv2D Dequantize Div DynamicUpdateSlice Elu EmbeddingLookup Equal Exp ExpandDims "
    "Fill Floor FloorDiv FloorMod FullyConnected Gather GatherNd Greater GreaterEqual HardSwish "
    "If L2Normalization L2Pool2D LeakyRelu Less LessEqual Log LogSoftmax LogicalAnd LogicalNot "
    "LogicalOr Logistic MaxPool2D Maximum Mean Minimum MirrorPad Mul Neg NotEqual Pack Pad PadV2 "
    "Prelu Quantize ReadVariable ReduceAll ReduceMax ReduceMin Relu Relu6 Reshape ResizeBilinear "
    "ResizeNearestNeighbor ReverseV2 Round Rsqrt SelectV2 Shape Sin Slice Softmax SpaceToBatchNd "
    "SpaceToDepth Split SplitV Sqrt Square SquaredDifference Squeeze StridedSlice Sub Sum Svdf "
    "Tanh Transpose TransposeConv UnidirectionalSequenceLSTM Unpack VarHandle While ZerosLike";

static const char opencv_graph_ops[] =
    "Abs Add AddN AddV2 ArgMax AvgPool BatchToSpaceND BiasAdd ClipByValue Concat ConcatV2 Const "
    "Conv2D Conv2DBackpropInput DepthwiseConv2dNative Dequantize Elu Exp ExpandDims Floor "
    "FusedBatchNorm FusedBatchNormV3 Identity LRN LeakyRelu Log MatMul Max MaxPool Maximum Mean "
    "Minimum MirrorPad Mul NoOp Pad Placeholder RealDiv Relu Relu6 Reshape ResizeBilinear "
    "ResizeNearestNeighbor Sigmoid Slice Softmax SpaceToBatchND Split Sqrt Square Squeeze "
    "StridedSlice Sub Sum Tanh Transpose";

static const target_profile targets[] = {
    [TARGET_CNN] = {"cnn", "cnn", .format = FORMAT_CNN},
    [TARGET_TFLITE] = {"tflite", "TensorFlow Lite", NULL, FORMAT_TFLITE, TARGET_BIT(FORMAT_TFLITE)},
    [TARGET_TF_MOBILE] = {"tf-mobile", "TensorFlow Mobile", NULL, FORMAT_GRAPH_DEF,
                          TARGET_BIT(FORMAT_GRAPH_DEF), TARGET_FLOAT_WEIGHTS},
    [TARGET_MEDIAPIPE] = {"mediapipe", "MediaPipe", "1.5", FORMAT_TFLITE, TARGET_BIT(FORMAT_TFLITE),
                          TARGET_NO_CLASS_INDEX | TARGET_ONE_OUTPUT | TARGET_FIXED_SHAPES |
                              TARGET_TAKES_PIXELS | TARGET_RGB_CLASSIFIER,
                          .input_types = REAL_OR_BYTES, .output_types = REAL_OR_BYTES},
    [TARGET_TFLITE_MICRO] = {"tflite-micro", "TFLite Micro", "of October 2026", FORMAT_TFLITE,
                             TARGET_BIT(FORMAT_TFLITE),
                             TARGET_NO_CLASS_INDEX | TARGET_FIXED_SHAPES | TARGET_NO_METADATA |
                                 TARGET_FLOAT_WEIGHTS | TARGET_STATIC_ARENA,
                             .inner_types = TARGET_BIT(DTYPE_F32) | TARGET_BIT(DTYPE_I8) |
                                            TARGET_BIT(DTYPE_I16) | TARGET_BIT(DTYPE_I32) |
                                            TARGET_BIT(DTYPE_BOOL),
                             .operators = micro_operators,
                             .float_operators = "Ceil Cos Exp Floor FloorDiv FloorMod L2Pool2D Log "
                                                "Neg Round Sin Sqrt Square"},
    [TARGET_OPENCV] = {"opencv", "OpenCV", "4.14", FORMAT_GRAPH_DEF,
                       TARGET_BIT(FORMAT_GRAPH_DEF) | TARGET_BIT(FORMAT_ONNX),
                       TARGET_NO_CLASS_INDEX | TARGET_ONE_OUTPUT | TARGET_FLOAT_WEIGHTS |
                           TARGET_NO_LONE_SHIFT,
                       .graph_ops = opencv_graph_ops},
    [TARGET_TF_SERVING] = {"tf-serving", "TensorFlow Serving", NULL, FORMAT_SAVED_MODEL,
                           TARGET_BIT(FORMAT_SAVED_MODEL), TARGET_NUMBERED_FOLDER},
    [TARGET_TENSORFLOW] = {"tensorflow", "TensorFlow", "1.14", FORMAT_GRAPH_DEF,
                           TARGET_BIT(FORMAT_GRAPH_DEF) | TARGET_BIT(FORMAT_SAVED_MODEL)},
    [TARGET_ONNX_RUNTIME] = {"onnxruntime", "ONNX Runtime", "1.10", FORMAT_ONNX,
                             TARGET_BIT(FORMAT_ONNX), TARGET_ONNX_CONVENTIONS},
    [TARGET_OPENCV_5] = {"opencv", "OpenCV", "5.1", FORMAT_ONNX, TARGET_BIT(FORMAT_ONNX),
                         TARGET_ONNX_CONVENTIONS | TARGET_NO_CLASS_INDEX | TARGET_ONE_OUTPUT},
    [TARGET_C] = {"c", "generated C", NULL, FORMAT_C, TARGET_BIT(FORMAT_C),
                  TARGET_NO_CLASS_INDEX | TARGET_ONE_OUTPUT | TARGET_FIXED_SHAPES |
                      TARGET_TAKES_PIXELS},
};

const target_profile *target_of(target_kind kind)
{
    return &targets[kind];
}

target_kind target_for_format(target_kind kind, model_format format)
{
    if (kind == TARGET_OPENCV && format == FORMAT_ONNX)
        return TARGET_OPENCV_5;
    if (kind != TARGET_CNN && kind != TARGET_OF_FILE)
        return kind;
    static const target_kind usual[] = {TARGET_TFLITE, TARGET_TENSORFLOW, TARGET_ONNX_RUNTIME,
                                        TARGET_C};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (targets[usual[i]].formats & TARGET_BIT(format))
            return usual[i];
    return TARGET_CNN;
}

bool target_check_options(const target_profile *runtime, model_format format, dtype weights,
                          dtype boundary, int64_t batch, cnn_error *error)
{
    const char *title = runtime->title;
    if (runtime->formats && !(runtime->formats & TARGET_BIT(format)))
        return runtime->format == FORMAT_SAVED_MODEL
                   ? FAIL(error, CNN_ERROR_ARGUMENT, "%s loads a SavedModel", title)
                   : FAIL(error, CNN_ERROR_ARGUMENT, "%s loads a .%s%s", title,
                          format_of(runtime->format)->name,
                          runtime->formats & TARGET_BIT(FORMAT_ONNX) ? " or a .onnx" : "");
    if ((runtime->demands & TARGET_FLOAT_WEIGHTS) && weights != DTYPE_F32)
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s has no kernels for float16 or int8 weights%s",
                    title,
                    format == FORMAT_TFLITE ? " in a float model; leave out --weights, or quantise "
                                              "fully with --weights int8 --calibrate DATASET"
                                            : "; leave out --weights");
    if (runtime->input_types && !(runtime->input_types & TARGET_BIT(boundary)))
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s takes no %s input; leave out --io-type", title,
                    dtype_name(boundary));
    if ((runtime->demands & TARGET_TAKES_PIXELS) && batch > 1)
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s takes one picture at a time; leave out --batch",
                    title);
    if ((runtime->demands & TARGET_FIXED_SHAPES) && batch == UNKNOWN)
        return FAIL(error, CNN_ERROR_ARGUMENT, "%s takes no open batch; leave out --batch", title);
    return true;
}

bool target_has_one_range(const float *mean, const float *deviation, int channels)
{
    for (int c = 1; c < channels; c++)
        if (mean[c] != mean[0] || deviation[c] != deviation[0])
            return false;
    return true;
}

bool target_takes_plain_bytes(float scale, int32_t zero_point, float mean, float deviation)
{
    /* Published models pair a scale of 1/128 with a deviation of 127.5. */
    const float scale_tolerance = 0.01F;
    return fabsf(scale * deviation - 1) <= scale_tolerance && fabsf(mean - (float)zero_point) <= 1;
}

bool target_spells_operator(const char *word, const char *name)
{
    for (; *name; name++)
        if (*name != '_' && toupper((unsigned char)*word++) != *name)
            return false;
    return *word == ' ' || !*word;
}

bool target_lists_operator(const char *list, const char *name)
{
    for (const char *word = list; *word; word += strspn(word, " ")) {
        if (target_spells_operator(word, name))
            return true;
        word += strcspn(word, " ");
    }
    return false;
}
