"""The real TensorFlow runs the frozen graphs and SavedModels that we write."""

import numpy as np
import pytest
import tensorflow as tf
from graph_defs import assert_close, load_graph, random_array, run_graph, run_program
from PIL import Image

SIZE = 16
OWN_NET = """input 16x16x3
conv 3x3 6 dilation 2 bn
avgpool 3x3 stride 2 padding 1
pool 3x3 stride 2 padding 1
dropout 0.5
dense 8 bn
dense classes
"""
NETS = ["linear", "lenet", "mnist", "vgg-mini", "resnet8", "own"]
LARGE_NETS = [
    pytest.param(net, marks=pytest.mark.slow) for net in ("vgg-small", "vgg16", "resnet18")
]

# What TensorFlow 1.4 knows of the ops that the built-in nets need.
OLD_ATTRIBUTES = {
    "Placeholder": {"dtype", "shape"},
    "Const": {"dtype", "value"},
    "Conv2D": {"T", "strides", "padding"},
    "MaxPool": {"ksize", "strides", "padding"},
    "AvgPool": {"T", "ksize", "strides", "padding"},
    "Mean": {"T", "keep_dims"},
    **{
        op: {"T"}
        for op in (
            *("BiasAdd", "Relu", "Reshape", "MatMul", "Softmax", "ArgMax", "Identity"),
            *("Add", "Sub", "Mul", "Pad", "PadV2"),
        )
    },
}


@pytest.fixture(scope="module")
def train(cnn, tmp_path_factory):
    """Trains a net for a few steps, so that its biases and statistics are not the initial ones."""
    folder = tmp_path_factory.mktemp("nets")
    random = np.random.default_rng(0)
    for number in range(15):
        path = folder / "photos" / f"class{number % 3}" / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (SIZE, SIZE, 3), np.uint8)).save(path)
    (folder / "own.net").write_text(OWN_NET)

    def run(net, *options):
        model = folder / f"{net}{''.join(options)}.cnn"
        if not model.exists():
            cnn(
                *("train", "--dataset", folder / "photos", "--size", f"{SIZE}x{SIZE}"),
                *("--net", folder / "own.net" if net == "own" else net, "--out", model),
                *("--epochs", 1, "--threads", 1, *options),
            )
        return model

    return run


def pictures(count):
    return random_array(count, SIZE, SIZE, 3) / 2 + 0.5


@pytest.mark.parametrize("net", NETS + LARGE_NETS)
def test_frozen_graph_and_saved_model(cnn, train, tmp_path, net):
    model = train(net)
    cnn("export", model, "--out", tmp_path / "model.pb")
    cnn("export", model, "--out", tmp_path / "saved", "--format", "savedmodel")
    graph_def = load_graph(tmp_path / "model.pb")
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    for batch in (1, 7):
        x = pictures(batch)
        expected = run_program(cnn, tmp_path, model, x)
        softmax, classes = run_graph(graph_def, ["softmax:0", "output:0"], {"input:0": x})
        assert_close(softmax, expected)
        assert_close(classes, softmax.argmax(1))
        served = loaded.signatures["serving_default"](input=tf.constant(x))
        assert_close(served["softmax"].numpy(), expected)
        assert_close(served["output"].numpy(), classes)
    assert_close(run_program(cnn, tmp_path, tmp_path / "model.pb", x), expected)
    assert_close(run_program(cnn, tmp_path, tmp_path / "saved", x), expected)
    if net != "own":
        # Importing has filled in the defaults of graph_def.
        for node in load_graph(tmp_path / "model.pb").node:
            assert set(node.attr) <= OLD_ATTRIBUTES[node.op]


def test_converter_takes_our_saved_model(cnn, train, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    model, x = train("resnet8"), pictures(2)
    cnn("export", model, "--out", tmp_path / "saved", "--format", "savedmodel")
    converted = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    runner = Interpreter(model_content=converted).get_signature_runner()
    assert_close(runner(input=x)["softmax"], run_program(cnn, tmp_path, model, x))


def test_standardisation_is_inside_the_graph(cnn, train, tmp_path):
    model, x = train("lenet", "--standardise", "image"), pictures(3)
    x[0] = 0.5
    cnn("export", model, "--out", tmp_path / "model.pb")
    actual = run_graph(load_graph(tmp_path / "model.pb"), "softmax:0", {"input:0": x})
    assert_close(actual, run_program(cnn, tmp_path, model, x))


@pytest.mark.parametrize(("weights", "share"), [("f16", 0.55), ("int8", 0.3)])
def test_compact_weights_stay_compact(cnn, train, tmp_path, weights, share):
    model, x = train("lenet"), pictures(3)
    cnn("export", model, "--out", tmp_path / "model.pb", "--weights", weights)
    assert (tmp_path / "model.pb").stat().st_size < share * model.stat().st_size
    actual = run_graph(load_graph(tmp_path / "model.pb"), "softmax:0", {"input:0": x})
    assert_close(actual, run_program(cnn, tmp_path, tmp_path / "model.pb", x))
    assert_close(actual, run_program(cnn, tmp_path, model, x), 2e-2)


def test_batch_and_names(cnn, train, tmp_path):
    model, x = train("linear"), pictures(4)
    cnn(
        *("export", model, "--out", tmp_path / "model.pb", "--batch", 4),
        *("--input-name", "pixels", "--output-name", "head/scores"),
    )
    graph_def = load_graph(tmp_path / "model.pb")
    assert [dim.size for dim in graph_def.node[0].attr["shape"].shape.dim] == list(x.shape)
    actual = run_graph(graph_def, "head/scores:0", {"pixels:0": x})
    assert_close(actual, run_program(cnn, tmp_path, model, x))
