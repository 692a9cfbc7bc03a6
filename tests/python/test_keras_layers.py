"""Keras layers that become ops which cnn cannot run alone: some are folded, others are cut off."""

import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from PIL import Image
from tflite_support import convert, pack, run_cnn, run_litert, sample, unpack, versions

SHAPE = (None, 11, 10, 3)
X = sample((2, *SHAPE[1:]), 20)


def network(*stack):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input(SHAPE[1:]), *stack])
    for index, weight in enumerate(model.trainable_weights):
        weight.assign(sample(weight.shape, index) / 3)
    return model


def saved(tmp_path, data):
    path = tmp_path / "model.tflite"
    path.write_bytes(data)
    return path


def refusal(cnn, path, *flags):
    np.save(path.with_name("x.npy"), X)
    files = ("--input", path.with_name("x.npy"), "--out", path.with_name("y.npy"))
    return cnn("run", path, *files, *flags, status=1).stderr


def run_from_hint(cnn, path, message, x):
    name = re.search(r"give --input '([^']+)'", message)[1]
    np.save(path.with_name("x.npy"), x)
    feed = f"{name}={path.with_name('x.npy')}"
    cnn("run", path, "--input", feed, "--out", path.with_name("y.npy"), "--threads", 1)
    return np.load(path.with_name("y.npy"))


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("kind", ["float", "float16", "int8"])
def test_dilated_layers_match_litert(cnn, tmp_path, kind):
    model = network(
        layers.Conv2D(4, 3, dilation_rate=2, activation="relu"),
        layers.DepthwiseConv2D(3, dilation_rate=2, padding="same", depth_multiplier=2),
        layers.Conv2D(4, (2, 3), dilation_rate=(3, 2), padding="same", use_bias=False),
    )
    data = convert(model, SHAPE, kind)
    assert "SPACE_TO_BATCH_ND" in versions(data)
    path = saved(tmp_path, data)
    tolerance = 0.02 if kind == "int8" else 1e-5
    expected = run_litert(data, X, plain=True)
    assert_close(run_cnn(cnn, path, X), expected, tolerance)
    cnn("export", path, "--out", tmp_path / "again.tflite", "--threads", 1)
    assert_close(run_litert((tmp_path / "again.tflite").read_bytes(), X), expected, tolerance)


def test_a_strided_layer_between_the_same_ops_is_no_dilation(cnn, tmp_path):
    def strided(x):
        x = tf.space_to_batch(x, [2, 2], [[0, 1], [0, 0]])
        x = tf.nn.conv2d(x, sample((3, 3, 3, 2)), 2, "VALID")
        return tf.batch_to_space(x, [2, 2], [[0, 0], [0, 0]])

    assert "BATCH_TO_SPACE_ND" in refusal(cnn, saved(tmp_path, convert(strided, SHAPE)))


@pytest.mark.parametrize("shape", [SHAPE, X.shape])
@pytest.mark.parametrize("kind", ["float", "float16", "int8"])
def test_selu_matches_litert(cnn, tmp_path, kind, shape):
    model = network(layers.Conv2D(4, 3, activation="selu"), layers.Dense(3, activation="selu"))
    data = convert(model, shape, kind)
    assert "GREATER" in versions(data)
    path = saved(tmp_path, data)
    ours, theirs = run_cnn(cnn, path, X), run_litert(data, X, plain=True)
    if kind == "int8":  # LiteRT rounds after each step of the SELU, and cnn once
        exact = model(X).numpy()
        assert np.abs(ours - exact).mean() <= np.abs(theirs - exact).mean()
    assert_close(ours, theirs, 0.1 if kind == "int8" else 1e-5)
    if kind == "float":  # where the branch that is not taken overflows
        assert_close(run_cnn(cnn, path, X * 1000), run_litert(data, X * 1000))


@pytest.mark.parametrize(("limit", "offset"), [(0.5, 1.0), (0.0, 2.0)])
def test_other_choices_are_not_taken_for_selu(cnn, tmp_path, limit, offset):
    data = convert(lambda x: tf.where(x > limit, x * 2, (tf.exp(x) - offset) * 3), SHAPE)
    assert "GREATER, SELECT" in refusal(cnn, saved(tmp_path, data))


def test_a_tflite_resizes_or_starts_after_what_cannot_run(cnn, tmp_path):
    model = network(layers.Resizing(6, 6), layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(3))
    data = convert(model, SHAPE)
    assert_close(run_cnn(cnn, saved(tmp_path, data), X), run_litert(data, X))
    path = saved(tmp_path, convert(lambda x: model(tf.sin(x)), SHAPE))
    resized = tf.image.resize(X, (6, 6)).numpy()
    assert_close(run_from_hint(cnn, path, refusal(cnn, path), resized), run_litert(data, X))


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_upsampling_runs(cnn, tmp_path, kind):
    model = network(layers.UpSampling2D((2, 3)), layers.UpSampling2D(interpolation="bilinear"))
    expected = model(X).numpy()
    path = saved(tmp_path, convert(model, SHAPE, kind))
    assert_close(run_cnn(cnn, path, X), expected, 0.02 if kind == "int8" else 1e-5)
    if kind == "float":
        model.export(tmp_path / "saved", verbose=False)
        assert_close(run_cnn(cnn, tmp_path / "saved", X), expected)


def test_a_tflite_ends_before_what_cannot_run(cnn, tmp_path):
    model = network(layers.Conv2D(4, 3), layers.Lambda(tf.sin))
    contents = unpack(convert(model, SHAPE))
    subgraph = contents.subgraphs[0]
    subgraph.tensors[subgraph.operators[0].outputs[0]].name = b"features:0"
    path = saved(tmp_path, pack(contents))
    assert "SIN (the first is node 'Identity'); --input and --output can cut them off" in refusal(
        cnn, path
    )
    assert "'features:0'" in refusal(cnn, path, "--output", "feature:0")
    assert_close(run_cnn(cnn, path, X, "--output", "features"), model.layers[0](X).numpy())


AUGMENTATIONS = {
    "flip": lambda: [layers.RandomFlip()],
    "named": lambda: [layers.RandomContrast(0.2, name="jitter")],
    "colours": lambda: [layers.RandomContrast(0.2), layers.RandomBrightness(0.2)],
    "geometry": lambda: [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1)],
    "nested": lambda: [keras.Sequential([layers.RandomZoom(0.1), layers.RandomFlip()])],
    "resized": lambda: [layers.RandomFlip(), layers.Resizing(*SHAPE[1:3])],
}


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_the_hint_leads_past_augmentation(cnn, tmp_path, name):
    model = network(*AUGMENTATIONS[name](), layers.Rescaling(0.5), layers.Conv2D(4, 3))
    path = tmp_path / "saved"
    model.export(path, verbose=False)
    message = refusal(cnn, path)
    assert "random augmentation was left in the export" in message
    assert_close(run_from_hint(cnn, path, message, X), model(X, training=False).numpy())


@pytest.mark.parametrize("before", [True, False])
def test_no_hint_cuts_off_a_layer(cnn, tmp_path, before):
    def noisy(x):
        x = x + tf.random.normal(tf.shape(x)) if before else x
        x = tf.nn.conv2d(x, sample((3, 3, 3, 2)), 1, "SAME")
        return x if before else x + tf.random.normal(tf.shape(x))

    module = tf.Module()
    module.serve = tf.function(noisy, input_signature=[tf.TensorSpec(SHAPE)], autograph=False)
    tf.saved_model.save(module, tmp_path / "saved", module.serve)
    message = refusal(cnn, tmp_path / "saved")
    assert "give --input" not in message
    assert ("augmentation" in message) == before


@pytest.mark.parametrize(
    ("first", "top"),
    [
        (lambda: layers.Rescaling(1 / 255), 255),
        (lambda: layers.Rescaling(1 / 127.5, offset=-1), 255),
        (lambda: layers.Normalization(mean=[124, 116, 104], variance=[3400, 3300, 3300]), 255),
        (lambda: layers.Rescaling(2, offset=-1), 1),
    ],
)
def test_a_model_that_scales_its_pixels_down_gets_them_whole(cnn, tmp_path, first, top):
    head = (layers.Flatten(), layers.Dense(3, activation="softmax"))
    model = network(first(), layers.Conv2D(2, 3), *head)
    pixels = np.random.default_rng(0).integers(0, 256, SHAPE[1:], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "x.png")
    path = saved(tmp_path, convert(model, SHAPE))
    done = cnn("predict", tmp_path / "x.png", "--model", path, "--json")
    assert f"pixels from 0 to {top};" in done.stderr
    expected = np.max(model(pixels[None] / 255 * top))
    assert json.loads(done.stdout)["probability"] == pytest.approx(expected, abs=1e-4)
