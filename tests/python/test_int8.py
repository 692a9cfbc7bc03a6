"""Integer models that TensorFlow's converter makes give LiteRT's results, op by op."""

import gzip
import json

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

SHAPE = (2, 11, 9, 20)


def weights(*shape):
    return np.random.default_rng(1).normal(0, 0.2, shape).astype(np.float32)


OPS = {
    "conv": lambda x: tf.nn.relu6(tf.nn.conv2d(x, weights(3, 2, 20, 21), 2, "SAME") + weights(21)),
    "dilated": lambda x: tf.nn.conv2d(x, weights(3, 3, 20, 8), 1, "SAME", dilations=2),
    "grouped": lambda x: tf.nn.conv2d(x, weights(3, 3, 5, 12), 1, "VALID"),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 20, 1), [1, 2, 2, 1], "SAME"),
    "multiplier": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 20, 2), [1] * 4, "VALID"),
    "dense": lambda x: tf.nn.relu(tf.reshape(x, [2, -1]) @ weights(1980, 19) + weights(19)),
    "max_pool": lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"),
    "average_pool": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"),
    "mean": lambda x: tf.reduce_mean(x, [1, 2]),
    "add": lambda x: tf.nn.relu(x + weights(*SHAPE)),
    "subtract": lambda x: weights(20) - x,
    "multiply": lambda x: x * weights(2, 1, 1, 20),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]]),
    "concat": lambda x: tf.concat([x, weights(2, 11, 9, 3)], 3),
    "softmax": tf.nn.softmax,
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "leaky_relu": tf.nn.leaky_relu,
    "hard_swish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    "transpose": lambda x: tf.transpose(x, [0, 3, 1, 2]),
}


def convert(function, samples, boundary):
    traced = tf.function(function).get_concrete_function(tf.TensorSpec(SHAPE))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = boundary
    return converter.convert()


def run_litert(model, x):
    interpreter = Interpreter(model_path=str(model))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def run_cnn(cnn, model, x, folder, *flags):
    np.save(folder / "x.npy", x)
    cnn("run", model, "--input", folder / "x.npy", "--out", folder / "y.npy", *flags)
    return np.load(folder / "y.npy")


@pytest.mark.parametrize("name", OPS)
def test_one_op_is_within_a_step_of_litert(cnn, tmp_path, name):
    random = np.random.default_rng(2)
    boundary = np.uint8 if name in ("conv", "softmax") else np.int8
    samples = random.uniform(-2, 4, (4, *SHAPE)).astype(np.float32)
    model = tmp_path / "model.tflite"
    model.write_bytes(convert(OPS[name], samples, tf.as_dtype(boundary)))
    x = random.integers(0, 256, SHAPE).astype(boundary)

    expected, actual = run_litert(model, x), run_cnn(cnn, model, x, tmp_path)

    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_published_models_give_the_same_bits_on_every_back_end(cnn, shared, tmp_path):
    folders = sorted((shared / "models").glob("*int8*"))
    assert folders
    for folder in folders:
        model = folder / json.loads((folder / "case.json").read_text())["model"]
        x = np.load(folder / "input.npy")
        plain = run_cnn(cnn, model, x, tmp_path, "--backend", "reference", "--threads", 1)
        np.testing.assert_array_equal(run_cnn(cnn, model, x, tmp_path), plain, folder.name)


def mnist_test_set(folder):
    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8)[header:]

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28, 1)
    return images / np.float32(255), read("t10k-labels-idx1-ubyte.gz", 8)


def train_and_quantise(cnn, shared, folder, dataset, net, length):
    """A short run, since rounding matters no less to a net that is less sure of its answers."""
    data = ("--data-dir", shared / "data")
    flags = ("--net", net, *length, "--out", folder / "m.cnn")
    cnn("train", "--dataset", dataset, *data, *flags)
    flags = ("--weights", "int8", "--calibrate", dataset, "--out", folder / "m.tflite")
    return cnn.json("export", folder / "m.cnn", *data, *flags)[-1]


@pytest.mark.slow
def test_int8_mnist_is_small_and_as_accurate_here_and_in_litert(cnn, shared, tmp_path):
    report = train_and_quantise(
        cnn, shared, tmp_path, "mnist", "mnist", ("--epochs", 1, "--limit", 12000)
    )
    assert report["bytes"] < 2_500_000
    assert report["accuracy_before"] > 0.95
    assert report["accuracy_after"] >= report["accuracy_before"] - 0.001

    run = Interpreter(model_path=report["model"]).get_signature_runner()
    images, labels = mnist_test_set(shared / "data" / "mnist")
    answers = [run(input=image)["softmax"].argmax() for image in images]
    assert np.mean(answers == labels) == pytest.approx(report["accuracy_after"], abs=0.001)


@pytest.mark.slow
def test_int8_vgg_mini_loses_at_most_a_point(cnn, shared, tmp_path):
    report = train_and_quantise(cnn, shared, tmp_path, "cifar10", "vgg-mini", ("--epochs", 4))
    assert report["accuracy_before"] > 0.4
    assert report["accuracy_after"] >= report["accuracy_before"] - 0.01
