"""Each op that the importer knows gives TensorFlow's result, and still does once written back."""

import numpy as np
import pytest
import tensorflow as tf
from graph_defs import (
    assert_close,
    build_graph,
    load_graph,
    random_array,
    run_graph,
    run_program,
    save_graph,
    tf1,
)

raw = tf.raw_ops
IMAGE = (2, 9, 8, 4)
FILTER = random_array(3, 2, 4, 6)
DEPTHWISE = random_array(3, 3, 4, 2)
SCALE, OFFSET, MEAN = (random_array(4, seed=seed) for seed in range(3))
VARIANCE = random_array(4, seed=3) + 1.5
ONES = [1, 1, 1, 1]


def flat(x):
    return tf.reshape(x, [tf.shape(x)[0], tf.reduce_prod(tf.shape(x)[1:])])


def dequantised(mode, dtype):
    def function(x):
        info = np.iinfo(np.uint8 if dtype == tf.quint8 else np.int8)
        stored = np.linspace(info.min, info.max, 4).astype(info.dtype)
        return x * tf.quantization.dequantize(tf.constant(stored, dtype), -0.7, 1.9, mode=mode)

    return function


def batch_norm(training):
    statistics = (None, None) if training else (MEAN, VARIANCE)
    return lambda x: tf1.nn.fused_batch_norm(x, SCALE, OFFSET, *statistics, is_training=training)[0]


def weighted(parts):
    return tf.concat([part * (number + 1.0) for number, part in enumerate(parts)], -1)


CASES = {
    "conv_same": lambda x: tf.nn.bias_add(tf.nn.conv2d(x, FILTER, 2, "SAME"), random_array(6)),
    "conv_explicit": lambda x: tf.nn.conv2d(x, FILTER, [1, 2], [[0, 0], [1, 2], [3, 0], [0, 0]]),
    "conv_dilated": lambda x: tf.nn.conv2d(x, FILTER, 1, "SAME", dilations=[2, 3]),
    "conv_atrous": lambda x: tf.nn.atrous_conv2d(x, FILTER, 2, "SAME"),
    "conv_grouped": lambda x: tf.nn.conv2d(x, FILTER[:, :, :2], 1, "VALID"),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 2, 2, 1], "SAME"),
    "depthwise_atrous": lambda x: tf.nn.depthwise_conv2d(x, DEPTHWISE, ONES, "SAME", None, [2, 3]),
    "dense": lambda x: tf.matmul(flat(x), random_array(5, 288), transpose_b=True),
    "dense_on_image": lambda x: raw.BatchMatMulV2(x=x, y=random_array(4, 3)),
    "tensordot": lambda x: tf.tensordot(x, random_array(4, 3), 1),
    "max_pool": lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"),
    "max_pool_explicit": lambda x: tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]]),
    "max_pool_v2": lambda x: raw.MaxPoolV2(
        input=x, ksize=[1, 2, 3, 1], strides=[1, 1, 2, 1], padding="VALID"
    ),
    "average_pool": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"),
    "batch_norm": batch_norm(False),
    "batch_norm_of_the_batch": batch_norm(True),
    "batch_norm_spelled_out": lambda x: tf.nn.batch_normalization(
        x, MEAN, VARIANCE, OFFSET, SCALE, 1e-3
    ),
    "lrn": lambda x: tf.nn.lrn(x, 1, 2.0, 0.3, 0.75),
    "standardise": tf.image.per_image_standardization,
    "activations": lambda x: weighted(
        function(x * 7)
        for function in (
            *(tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.selu, tf.nn.silu),
            *(tf.sigmoid, tf.tanh, tf.nn.softplus, tf.nn.softsign),
            *(tf.nn.softmax, tf.nn.log_softmax),
        )
    ),
    "hard_swish": lambda x: x * 5 * tf.nn.relu6(x * 5 + 3) / 6,
    "gelu": lambda x: weighted([tf.nn.gelu(x * 4, True), tf.nn.gelu(x * 4), tf.math.erf(x * 3)]),
    "unary": lambda x: weighted(
        function(tf.abs(x) + 0.5)
        for function in (
            *(tf.negative, tf.square, tf.sqrt, tf.math.rsqrt, tf.exp, tf.math.log, tf.floor),
            *(tf.math.reciprocal, tf.stop_gradient, lambda v: raw.ZerosLike(x=v)),
            *(lambda v: v**1.5, lambda v: v**-2.0, lambda v: raw.OnesLike(x=v)),
        )
    ),
    "binary": lambda x: weighted(
        function(x, VARIANCE - 0.4)
        for function in (
            *(tf.subtract, tf.divide, tf.maximum, tf.minimum, tf.math.squared_difference),
            tf.math.floordiv,
        )
    ),
    "add_n": lambda x: tf.add_n([x, tf.square(x), x]),
    "clip": lambda x: raw.ClipByValue(t=x, clip_value_min=-0.2, clip_value_max=0.4),
    "fake_quantisation": lambda x: tf.quantization.fake_quant_with_min_max_vars(x, -0.33, 0.8),
    "reductions": lambda x: weighted(
        function(x, [1, 2])
        for function in (tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min)
    ),
    "arg_max": lambda x: tf.argmax(x, -1) + 10 * tf.argmin(x, 3),
    "arg_max_int32": lambda x: tf.argmax(flat(x), 1, tf.int32),
    "cast": lambda x: tf.cast(tf.cast(x * 9, tf.int32), tf.float32),
    "squeeze": lambda x: tf.squeeze(tf.expand_dims(tf.reduce_mean(x, 1, keepdims=True), -1), [1]),
    "transpose": lambda x: tf.transpose(x, [0, 3, 1, 2]),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1], [1, 0]], constant_values=0.5),
    "slices": lambda x: tf.slice(x[..., ::-1, tf.newaxis][:, 1], [0, 2, 1, 0], [-1, 3, -1, 1]),
    "split": lambda x: weighted(tf.split(x, 2, 2)),
    "split_sizes": lambda x: weighted(tf.split(x, [1, -1, 1], -1)),
    "unstack": lambda x: tf.stack(tf.unstack(x, axis=-2)[::3], 1),
    "reverse": lambda x: tf.reverse(x, [-1]),
    "gather": lambda x: tf.gather(x, [2, 1, 0], axis=3),
    "sizes": lambda x: x * tf.cast(raw.Size(input=x) + raw.Rank(input=x), tf.float32),
    "fill_and_range": lambda x: x + raw.Fill(dims=[8, 1], value=0.25) + tf.range(4.0),
    "short_value_list": lambda x: x + tf.constant(0.5, shape=[8, 4]),
    "half_weights": lambda x: x * tf.cast(tf.constant(SCALE, tf.float16), tf.float32),
    "dequantise_min_first": dequantised("MIN_FIRST", tf.quint8),
    "dequantise_min_combined": dequantised("MIN_COMBINED", tf.qint8),
    "dequantise_scaled": dequantised("SCALED", tf.qint8),
}


@pytest.mark.parametrize("name", CASES)
def test_op_matches_in_both_directions(cnn, tmp_path, name):
    graph_def = build_graph(CASES[name], [None, *IMAGE[1:]])
    model = save_graph(graph_def, tmp_path / "model.pb")
    x = random_array(*IMAGE)
    expected = run_graph(graph_def, "y:0", {"x:0": x})
    assert_close(run_program(cnn, tmp_path, model, x, "--output", "y"), expected)
    cnn("export", model, "--out", tmp_path / "again.pb")
    assert_close(run_graph(load_graph(tmp_path / "again.pb"), "y:0", {"x:0": x}), expected)


def test_channels_first(cnn, tmp_path):
    """TensorFlow's CPU kernels refuse this layout, so there it runs with channels last."""

    def net(x, layout):
        x = tf.nn.conv2d(x, FILTER[..., :4], [2, 1], "SAME", layout)
        x = tf.nn.bias_add(x, OFFSET, layout)
        x = tf1.nn.fused_batch_norm(x, SCALE, OFFSET, MEAN, VARIANCE, 1e-3, layout, False)[0]
        return tf.nn.max_pool2d(x, [2, 3], 2, "VALID", layout)

    x = random_array(*IMAGE)
    first = build_graph(lambda x: net(tf.transpose(x, [0, 3, 1, 2]), "NCHW"), IMAGE)
    last = build_graph(lambda x: tf.transpose(net(x, "NHWC"), [0, 3, 1, 2]), IMAGE)
    actual = run_program(cnn, tmp_path, save_graph(first, tmp_path / "model.pb"), x)
    assert_close(actual, run_graph(last, "y:0", {"x:0": x}))
