/* The sample graphs. */
#include "tests/fuzz/graph_text.h"

#include <stddef.h>

#define OP(name, op, inputs) NODE(name, op, inputs, FLOATS)
#define STRIDES(padding) INTEGERS("strides", "1,2,1,1") ATTRIBUTE("padding", "s:'" padding "'")
#define POOL(padding) FLOATS INTEGERS("ksize", "1,2,2,1") STRIDES(padding)
#define FILTER REALS("w", DIM(3) DIM(3) DIM(2) DIM(2), "0.5,-1,0.25")
#define CHANNELS REALS("c", DIM(2), "0.5,2")
#define AXIS INDICES("axis", "", "2")

/* clang-format off */
const char *const sample_graphs[] = {
    PICTURE FILTER CHANNELS INDICES("p", DIM(4) DIM(2), "0,0,1,1,1,1,0") OP("a", "Pad", "'x','p'")
    NODE("b", "Conv2D", "'a','w'", FLOATS STRIDES("VALID")) OP("d", "BiasAdd", "'b','c'")
    NODE("e", "FusedBatchNormV3", "'d','c','c','c','c'",
         FLOATS ATTRIBUTE("is_training", "b:false") ATTRIBUTE("epsilon", "f:0.001"))
    OP("y", "Relu6", "'e'"),

    PICTURE FILTER NODE("a", "DepthwiseConv2dNative", "'x','w'", FLOATS INTEGERS("strides", "1,1,1,1")
                        ATTRIBUTE("padding", "s:'SAME'") INTEGERS("dilations", "1,2,2,1"))
    NODE("b", "MaxPool", "'a'", POOL("SAME")) NODE("y", "AvgPool", "'b'", POOL("VALID")),

    PICTURE FILTER INDICES("o", DIM(4), "0,3,1,2") OP("a", "Transpose", "'x','o'")
    NODE("y", "Conv2D", "'a','w'", FLOATS INTEGERS("strides", "1,1,1,1")
         ATTRIBUTE("padding", "s:'EXPLICIT'") INTEGERS("explicit_paddings", "0,0,0,0,1,2,2,1")
         ATTRIBUTE("data_format", "s:'NCHW'")),

    PICTURE INDICES("i", DIM(1), "0") INDICES("j", DIM(1), "1") INDICES("n", "", "-1")
    OP("s", "Shape", "'x'")
    NODE("b", "StridedSlice", "'s','i','j','j'", ATTRIBUTE("shrink_axis_mask", "i:1"))
    NODE("t", "Pack", "'b','n'", ATTRIBUTE("N", "i:2")) OP("f", "Reshape", "'x','t'")
    REALS("w", DIM(3) DIM(32), "1,-2,3")
    NODE("m", "MatMul", "'f','w'", FLOATS ATTRIBUTE("transpose_b", "b:true"))
    OP("p", "Softmax", "'m'") OP("y", "ArgMax", "'p','n'"),

    PICTURE OP("a", "Elu", "'x'") OP("b", "Sigmoid", "'a'") OP("c", "Rsqrt", "'b'")
    OP("d", "Log", "'c'") OP("e", "Tanh", "'d'") OP("f", "Abs", "'e'") OP("g", "Sqrt", "'f'")
    NODE("y", "LeakyRelu", "'g'", FLOATS ATTRIBUTE("alpha", "f:0.1")),

    PICTURE OP("a", "Selu", "'x'") OP("b", "Softplus", "'a'") OP("c", "Erf", "'b'")
    OP("d", "Reciprocal", "'c'") OP("y", "LogSoftmax", "'d'"),

    PICTURE CHANNELS REALS("k", "", "2") OP("a", "Sub", "'x','c'") OP("b", "Maximum", "'a','x'")
    OP("d", "SquaredDifference", "'c','b'") OP("e", "Pow", "'d','k'") OP("f", "AddN", "'e','a','x'")
    OP("g", "FloorDiv", "'f','k'") OP("y", "ClipByValue", "'g','c','k'"),

    PICTURE INDICES("hw", DIM(2), "1,2") AXIS
    NODE("a", "Mean", "'x','hw'", FLOATS ATTRIBUTE("keep_dims", "b:true")) OP("b", "Mul", "'x','a'")
    OP("c", "Max", "'b','axis'") OP("d", "ExpandDims", "'c','axis'")
    NODE("e", "Squeeze", "'d'", FLOATS INTEGERS("squeeze_dims", "2")) OP("y", "Sum", "'e','axis'"),

    PICTURE AXIS INDICES("n", DIM(2), "1,-1")
    NODE("a", "SplitV", "'x','n','axis'", FLOATS ATTRIBUTE("num_split", "i:2"))
    NODE("b", "Split", "'axis','x'", FLOATS ATTRIBUTE("num_split", "i:2"))
    OP("c", "ConcatV2", "'a:1','b','a','axis','^x'")
    NODE("d", "Unpack", "'c'", FLOATS ATTRIBUTE("num", "i:2") ATTRIBUTE("axis", "i:3"))
    NODE("y", "Pack", "'d:1','d'", FLOATS ATTRIBUTE("axis", "i:-1")),

    PICTURE AXIS INDICES("i", DIM(4), "0,1,0,0") INDICES("n", DIM(4), "-1,2,3,-1")
    INDICES("r", DIM(1), "3") INDICES("g", DIM(2), "2,0") OP("a", "Slice", "'x','i','n'")
    OP("b", "ReverseV2", "'a','r'") OP("y", "GatherV2", "'b','g','axis'"),

    PICTURE INDICES("i", DIM(3), "0,3,0") INDICES("j", DIM(3), "0,0,1") INDICES("k", DIM(3), "1,-2,1")
    NODE("y", "StridedSlice", "'x','i','j','k'", FLOATS ATTRIBUTE("ellipsis_mask", "i:1")
         ATTRIBUTE("end_mask", "i:2") ATTRIBUTE("new_axis_mask", "i:4")),

    PICTURE INDICES("i", "", "0") INDICES("j", "", "2") INDICES("n", DIM(2), "4,2") REALS("k", "", "3")
    OP("r", "Rank", "'x'") NODE("a", "Range", "'i','r','j'", "")
    NODE("b", "Cast", "'a'", ATTRIBUTE("SrcT", "type:DT_INT32") ATTRIBUTE("DstT", "type:DT_FLOAT"))
    OP("f", "Fill", "'n','k'") OP("c", "AddV2", "'f','b'") OP("y", "RealDiv", "'x','c'"),

    PICTURE FILTER INDICES("k", DIM(2), "2") INDICES("p", DIM(2) DIM(2), "2") INDICES("q", DIM(2) DIM(2), "0")
    OP("a", "SpaceToBatchND", "'x','k','p'")
    NODE("b", "Conv2D", "'a','w'", FLOATS INTEGERS("strides", "1,1,1,1") ATTRIBUTE("padding", "s:'VALID'"))
    OP("y", "BatchToSpaceND", "'b','k','q'"),

    PICTURE NODE("a", "LRN", "'x'", FLOATS ATTRIBUTE("depth_radius", "i:1"))
    NODE("y", "FakeQuantWithMinMaxArgs", "'a'", ATTRIBUTE("min", "f:-1") ATTRIBUTE("num_bits", "i:8")),

    PICTURE CONSTANT("q", "DT_QUINT8", DIM(2) DIM(2), "tensor_content:'\\001\\x80z\\377'")
    REALS("l", "", "-1") REALS("h", "", "1")
    NODE("w", "Dequantize", "'q','l','h'", ATTRIBUTE("T", "type:DT_QUINT8") ATTRIBUTE("mode", "s:'MIN_FIRST'"))
    OP("y", "BatchMatMulV2", "'x','w'"),

    PICTURE PLACEHOLDER("keep", "DT_FLOAT", "") OP("s", "Shape", "'x'") OP("n", "RandomUniform", "'s'")
    OP("a", "Add", "'keep','n'") OP("m", "Floor", "'a'") OP("d", "RealDiv", "'x','keep'")
    OP("y", "Mul", "'d','m'"),

    PICTURE PLACEHOLDER("training", "DT_BOOL", "") OP("b", "Switch", "'x','training'")
    OP("u", "Neg", "'b:1'") NODE("c", "PartitionedCall", "'b'", ATTRIBUTE("f", "func{name:'twice'}"))
    OP("y", "Merge", "'u','c'")
    "library{function{signature{name:'twice' input_arg{name:'a' type:DT_FLOAT} "
    "output_arg{name:'b' type:DT_FLOAT}} node_def{name:'add' op:'AddV2' input:['a','a']} "
    "ret{key:'b' value:'add:z:0'}}} # a comment\nversions<producer:27>",

    NULL,
};
/* clang-format on */
