/* Type and shape rules of TensorFlow's arithmetic, network layers and image ops. */
#include "formats/listing/op_table.h"

#include "base/size.h"

static shape broadcast(shape a, shape b)
{
    if (a.rank == UNKNOWN || b.rank == UNKNOWN)
        return UNKNOWN_SHAPE;
    shape result = of_rank(MAX(a.rank, b.rank));
    for (int i = 1; i <= result.rank; i++) {
        double x = i <= a.rank ? extent(a, -i) : 1, y = i <= b.rank ? extent(b, -i) : 1;
        set_extent(&result, -i, x == 1 || y > 1 ? y : x > 1 || y == 1 || x == y ? x : NAN);
    }
    return result;
}

static shape broadcast_shape(const infer_site *site)
{
    shape result = input_shape(site, 0);
    for (int i = 1; i < site->node->input_count; i++)
        result = broadcast(result, input_shape(site, i));
    return result;
}

static shape common_shape(const infer_site *site)
{
    shape result = UNKNOWN_SHAPE;
    for (int i = 0; i < site->node->input_count; i++)
        result = merged(result, input_shape(site, i));
    return result;
}

static shape select_shape(const infer_site *site)
{
    return merged(input_shape(site, 1), input_shape(site, 2));
}

static bool channels_first(const infer_site *site)
{
    return strncmp(listing_attribute_text(site->node, "data_format", "NHWC"), "NC", 2) == 0;
}

static shape with_channels(const infer_site *site, shape form, double channels)
{
    int axis = channels_first(site) && form.rank > 2 ? 1 : -1;
    if (!isnan(channels))
        set_extent(&form, axis, channels);
    return form;
}

static shape bias_shape(const infer_site *site)
{
    return with_channels(site, input_shape(site, 0), extent(input_shape(site, 1), 0));
}

static shape image_shape(const infer_site *site)
{
    return merged(input_shape(site, 0), of_rank(4));
}

static shape batch_norm_shape(const infer_site *site)
{
    enum {
        OPAQUE_RESERVE = 5
    };
    shape x = image_shape(site);
    double channels = extent(x, channels_first(site) ? 1 : -1);
    for (int i = 1; i < site->node->input_count && isnan(channels); i++)
        channels = extent(input_shape(site, i), 0);
    if (site->port == 0)
        return with_channels(site, x, channels);
    return site->port == OPAQUE_RESERVE ? UNKNOWN_SHAPE : with_axis(of_rank(0), 0, channels);
}

/* Slides a window, whose sides are `size`, over all axes but those of the batch and channels. */
static shape windowed(const infer_site *site, shape x, const double *size)
{
    const listing_node *item = site->node;
    const int64_t *strides = listing_attribute_integers(item, "strides", x.rank);
    const int64_t *dilations = listing_attribute_integers(item, "dilations", x.rank);
    const int64_t *pads = listing_attribute_integers(item, "explicit_paddings", 2 * x.rank);
    bool same = strcmp(listing_attribute_text(item, "padding", ""), "SAME") == 0;
    for (int i = 0; i < x.rank - 2; i++) {
        int axis = i + 1 + channels_first(site);
        double stride = strides && strides[axis] > 0 ? (double)strides[axis] : NAN;
        double reach = same ? 1 : (size[i] - 1) * (dilations ? (double)dilations[axis] : 1) + 1;
        double padding = pads ? (double)pads[2 * axis] + (double)pads[2 * axis + 1] : 0;
        set_extent(&x, axis, floor((extent(x, axis) + padding - reach + stride) / stride));
    }
    return x;
}

static int window_rank(const infer_site *site)
{
    return strstr(site->node->op, "3D") ? 5 : 4;
}

static shape convolution_shape(const infer_site *site)
{
    shape filter = input_shape(site, 1);
    double size[MAX_RANK], channels = extent(filter, -1);
    for (int i = 0; i < MAX_RANK; i++)
        size[i] = extent(filter, i);
    if (strstr(site->node->op, "Depthwise"))
        channels *= extent(filter, -2);
    shape result = windowed(site, merged(input_shape(site, 0), of_rank(window_rank(site))), size);
    set_extent(&result, channels_first(site) ? 1 : -1, channels);
    return result;
}

static shape pool_shape(const infer_site *site)
{
    shape x = merged(of_rank(window_rank(site)), input_shape(site, 0));
    const int64_t *sides = listing_attribute_integers(site->node, "ksize", x.rank);
    double size[MAX_RANK] = {0};
    for (int i = 0; i < x.rank - 2; i++)
        size[i] = sides ? (double)sides[i + 1 + channels_first(site)] : NAN;
    return windowed(site, x, size);
}

static shape transposed_convolution_shape(const infer_site *site)
{
    shape result = merged(of_rank(4), input_as_shape(site, 0));
    set_extent(&result, 0, extent(input_shape(site, 2), 0));
    return result;
}

static shape product_shape(const infer_site *site, shape batch, const char *flip_a,
                           const char *flip_b)
{
    int row_axis = listing_attribute_integer(site->node, flip_a, 0) ? -1 : -2;
    int column_axis = listing_attribute_integer(site->node, flip_b, 0) ? -2 : -1;
    shape rows = with_axis(batch, batch.rank, extent(input_shape(site, 0), row_axis));
    return with_axis(rows, rows.rank, extent(input_shape(site, 1), column_axis));
}

static shape matmul_shape(const infer_site *site)
{
    return product_shape(site, of_rank(0), "transpose_a", "transpose_b");
}

static shape batch_matmul_shape(const infer_site *site)
{
    shape a = input_shape(site, 0), b = input_shape(site, 1);
    if (a.rank < 2 || b.rank < 2)
        return UNKNOWN_SHAPE;
    a.rank -= 2;
    b.rank -= 2;
    return product_shape(site, broadcast(a, b), "adj_x", "adj_y");
}

static shape reduction_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    tracked axes = input_constant(site, 1);
    bool keep = listing_attribute_integer(site->node, "keep_dims", 0);
    if (axes.count == UNKNOWN || x.rank == UNKNOWN)
        return keep ? of_rank(x.rank) : UNKNOWN_SHAPE;
    shape result = of_rank(0);
    for (int axis = 0; axis < x.rank; axis++) {
        bool reduced = false;
        for (int i = 0; i < axes.count; i++)
            reduced |= axis_within(axes.items[i], x.rank) == axis;
        if (!reduced || keep)
            result = with_axis(result, result.rank, reduced ? 1 : extent(x, axis));
    }
    return result;
}

static shape arg_max_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    int axis = axis_within(input_scalar(site, 1), x.rank);
    return axis == UNKNOWN ? of_rank(x.rank - (x.rank > 0)) : without_axis(x, axis);
}

static shape top_k_shape(const infer_site *site)
{
    shape x = input_shape(site, 0);
    double k = (double)listing_attribute_integer(site->node, "k", UNKNOWN);
    set_extent(&x, -1, site->node->input_count > 1 ? input_scalar(site, 1) : k);
    return x;
}

static shape in_top_k_shape(const infer_site *site)
{
    return merged(with_axis(of_rank(0), 0, extent(input_shape(site, 0), 0)), input_shape(site, 1));
}

static shape cross_entropy_shape(const infer_site *site)
{
    shape logits = merged(merged(of_rank(2), input_shape(site, 0)), input_shape(site, 1));
    return site->port == 0 ? without_axis(logits, 1) : logits;
}

static shape resize_shape(const infer_site *site)
{
    shape result = image_shape(site);
    tracked size = input_constant(site, 1);
    for (int i = 0; i < 2; i++)
        set_extent(&result, 1 + i, size.count == 2 ? size.items[i] : NAN);
    return result;
}

static shape decoded_shape(const infer_site *site)
{
    int64_t channels = listing_attribute_integer(site->node, "channels", 0);
    return with_axis(of_rank(2), 2, channels > 0 ? (double)channels : NAN);
}

static shape animation_shape(const infer_site *site)
{
    (void)site;
    return with_axis(of_rank(3), 3, 3);
}

static shape raw_shape(const infer_site *site)
{
    return joined(input_shape(site, 0), of_rank(1));
}

/* Quantised ops follow their result with its least and greatest value. */
#define WITH_RANGE(name, rule)                                                                     \
    static shape name(const infer_site *site)                                                      \
    {                                                                                              \
        return site->port == 0 ? rule(site) : of_rank(0);                                          \
    }
WITH_RANGE(quantised_same_shape, same_shape)
WITH_RANGE(quantised_convolution_shape, convolution_shape)
WITH_RANGE(quantised_pool_shape, pool_shape)
WITH_RANGE(quantised_matmul_shape, matmul_shape)

const op_rule layer_rules[] = {
    {"Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Softmax LogSoftmax Neg Abs Sign "
     "Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Floor Ceil Round Rint Sin Cos Tan Asin "
     "Acos Atan Sinh Cosh Erf Erfc Invert Cumsum Cumprod ClipByValue CheckNumerics RandomShuffle "
     "ReluGrad Relu6Grad SigmoidGrad TanhGrad MaxPoolGrad AdjustContrastv2 AdjustHue "
     "AdjustSaturation RGBToHSV HSVToRGB QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 "
     "QuantizeAndDequantizeV4 BatchNormWithGlobalNormalization",
     "T", same_shape},
    {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", "float32",
     same_shape},
    {"IsNan IsInf IsFinite LogicalNot", "bool", same_shape},
    {"Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Maximum Minimum", "T", broadcast_shape,
     fold_arithmetic},
    {"Pow SquaredDifference DivNoNan MulNoNan Mod TruncateDiv TruncateMod Atan2 BitwiseAnd "
     "BitwiseOr BitwiseXor LeftShift RightShift SelectV2",
     "T", broadcast_shape},
    {"Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr", "bool",
     broadcast_shape},
    {"AddN", "T", common_shape},
    {"Select", "T", select_shape},
    {"BiasAdd BiasAddV1", "T", bias_shape},
    {"LRN", "T", image_shape},
    {"FusedBatchNorm", "T T T T T", batch_norm_shape},
    {"FusedBatchNormV2", "T U U U U", batch_norm_shape},
    {"FusedBatchNormV3", "T U U U U U", batch_norm_shape},
    {"Conv2D Conv3D DepthwiseConv2dNative _FusedConv2D", "T", convolution_shape},
    {"Conv2DBackpropInput", "T", transposed_convolution_shape},
    {"MaxPool AvgPool MaxPool3D AvgPool3D", "T", pool_shape},
    {"MatMul _FusedMatMul", "T", matmul_shape},
    {"BatchMatMul BatchMatMulV2", "T", batch_matmul_shape},
    {"Mean Sum Max Min", "T", reduction_shape},
    {"Prod", "T", reduction_shape, fold_product},
    {"All Any", "bool", reduction_shape},
    {"L2Loss", "T", scalar_shape},
    {"ArgMax ArgMin", "output_type=int64", arg_max_shape},
    {"TopK TopKV2", "T index_type=int32", top_k_shape},
    {"InTopK InTopKV2", "bool", in_top_k_shape},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "T T",
     cross_entropy_shape},
    {"ResizeBilinear ResizeBicubic ResizeArea", "float32", resize_shape},
    {"ResizeNearestNeighbor", "T", resize_shape},
    {"CropAndResize", "float32"},
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", "int32"},
    {"DecodeJpeg DecodeAndCropJpeg DecodeBmp", "uint8", decoded_shape},
    {"DecodePng", "dtype=uint8", decoded_shape},
    {"DecodeGif", "uint8", animation_shape},
    {"DecodeImage", "dtype=uint8"},
    {"DecodeRaw", "out_type", raw_shape},
    {"EncodeJpeg EncodePng ReadFile ScalarSummary HistogramSummary ImageSummary MergeSummary",
     "string", scalar_shape},
    {"DecodeBase64 AsString", "string", same_shape},
    {"Dequantize", "dtype=float32", same_shape},
    {"QuantizeV2", "T float32 float32", quantised_same_shape},
    {"QuantizedRelu QuantizedRelu6 QuantizedBiasAdd Requantize QuantizeDownAndShrinkRange",
     "out_type=quint8 float32 float32", quantised_same_shape},
    {"RequantizationRange", "float32 float32", scalar_shape},
    {"QuantizedConv2D", "out_type=qint32 float32 float32", quantised_convolution_shape},
    {"QuantizedMaxPool QuantizedAvgPool", "T float32 float32", quantised_pool_shape},
    {"QuantizedMatMul", "Toutput=qint32 float32 float32", quantised_matmul_shape},
    {NULL},
};
