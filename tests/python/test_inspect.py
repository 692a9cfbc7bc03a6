"""`cnn inspect` and `cnn train --logdir` against TensorFlow, LiteRT, TensorBoard and Graphviz."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graph_helpers import image_loop, import_graph, read_graph_def, saved_graph, v1
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def described(tensor):
    dims = tensor.shape
    shape = None if dims.rank is None else [-1 if size is None else size for size in dims]
    return tensor.name.removesuffix(":0"), tensor.dtype.base_dtype.name, shape


def assert_agrees_with_tensorflow(cnn, path):
    (listed,) = cnn.json("inspect", path)
    graph = import_graph(path)
    assert [(n["name"], n["op"], n["inputs"]) for n in listed["nodes"]] == [
        (n.name, n.op, list(n.input)) for n in read_graph_def(path).node
    ]
    mismatches = []
    for node in listed["nodes"]:
        expected = [described(t) for t in graph.get_operation_by_name(node["name"]).outputs]
        actual = [(t["name"], t["dtype"], t["shape"]) for t in node.get("outputs", [node])]
        if node["op"] == "TensorArrayGatherV3":  # we also read its element_shape
            expected = [(*expected[0][:2], actual[0][2])]
        if actual != (expected or [(node["name"], None, None)]):
            mismatches.append((node["op"], actual, expected))
    assert not mismatches
    return listed


def test_shared_graphs_agree_with_tensorflow(cnn, shared):
    paths = sorted(shared.glob("models/*/*.pb"))
    assert paths
    for path in paths:
        assert_agrees_with_tensorflow(cnn, path)


def test_shared_tflite_files_agree_with_litert(cnn, shared):
    paths = sorted(shared.glob("models/*/*.tflite"))
    assert paths
    for path in paths:
        (listed,) = cnn.json("inspect", path)
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        litert = Interpreter(str(path), experimental_op_resolver_type=plain)
        tensors = {t["index"]: t for t in litert.get_tensor_details()}

        def keys(t):
            return t["name"], np.dtype(t["dtype"]).name, t["shape_signature"].tolist()

        def ours(entries):
            return [(t["name"], t["dtype"], t["shape"]) for t in entries]

        operators = litert._get_ops_details()
        assert [n["op"] for n in listed["nodes"]] == [op["op_name"] for op in operators]
        assert ours(listed["nodes"]) == [keys(tensors[op["outputs"][0]]) for op in operators]
        assert ours(listed["inputs"]) == [keys(t) for t in litert.get_input_details()]
        assert ours(listed["outputs"]) == [keys(t) for t in litert.get_output_details()]
        scale, _ = litert.get_input_details()[0]["quantization"]
        steps = listed["inputs"][0].get("quantisation", {"scales": [0]})
        assert steps["scales"] == pytest.approx([scale])


def build_layers(x):
    weights = tf.ones([3, 2, 4, 6])
    for padding in ("SAME", "VALID", [[0, 0], [1, 2], [0, 3], [0, 0]]):
        tf.nn.conv2d(x, weights, [1, 2, 3, 1], padding)
        tf.nn.conv2d(x, weights, 1, padding, dilations=2)
        tf.nn.max_pool2d(x, [1, 3, 2, 1], 2, padding)
    tf.nn.depthwise_conv2d(x, weights, [1, 2, 2, 1], "VALID")
    tf.nn.avg_pool2d(x, 2, 2, "SAME", data_format="NCHW")
    tf.nn.conv2d_transpose(x, tf.ones([3, 3, 5, 4]), [2, 24, 20, 5], 2)
    ones = tf.ones([4])
    v1.nn.fused_batch_norm(x, ones, ones, ones, ones, is_training=False)
    tf.nn.lrn(tf.nn.bias_add(x, ones))
    tf.raw_ops.ResizeBilinear(images=x, size=[7, 9])
    tf.raw_ops.ResizeNearestNeighbor(images=x, size=tf.shape(x)[1:3] * 2)
    tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2), 2)
    blocks = tf.raw_ops.SpaceToBatchND(input=x, block_shape=[2, 2], paddings=[[1, 1], [0, 0]])
    tf.raw_ops.BatchToSpaceND(input=blocks, block_shape=[2, 2], crops=[[0, 1], [0, 0]])
    flat = tf.reshape(x, [-1, 480])
    tf.nn.top_k(tf.matmul(flat, tf.ones([7, 480]), transpose_b=True), 3)
    tf.one_hot(tf.argmax(flat, 1), 5)
    tf.raw_ops.BatchMatMulV2(x=x, y=tf.ones([4, 3]))
    for axes in ([1, 2], -1, []):
        tf.reduce_mean(x, axes)
        tf.reduce_any(x > ones, axes, keepdims=True)


def build_arrays(x):
    size = tf.shape(x)
    tf.reshape(x, [size[0], -1])
    tf.reshape(x, [-1, tf.reduce_prod(size[1:])])
    tf.reshape(x, [size[0], size[1] * size[2], 4])
    tf.reshape(x, tf.concat([size[:2], [-1]], 0))
    tf.fill(size[3:0:-1], 1.0)
    tf.random.uniform(tf.cast(size, tf.int64))
    tf.range(1, tf.size(x), 7)
    tf.squeeze(tf.expand_dims(x, -2))
    tf.squeeze(x[:, :1], [1])
    for key in (np.s_[..., 1], np.s_[None, :, -5::2], np.s_[0, ::-3, ..., None], np.s_[:, 9:2]):
        tf.identity(x[key])
    tf.slice(x, [0, 2, 1, 0], [-1, 3, -1, 2])
    tf.transpose(x, [0, 3, 1, 2])
    tf.pad(x, [[0, 0], [1, 2], [3, 4], [0, 0]])
    tf.tile(x, [1, 2, 3, 1])
    tf.concat([x, x], -1)
    tf.unstack(tf.stack([x, x], 2), 2, axis=2)
    tf.split(x, 2, 3)
    tf.split(x, [1, -1, 2], 1)
    tf.gather(x, [[0, 1, 2]], axis=2)
    tf.where(x > 0)
    tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: x[:, 1:])
    v1.placeholder_with_default(x, None)


@pytest.mark.parametrize("shape", [[2, 12, 10, 4], [None, 12, 10, 4], [None, None, None, 4], None])
def test_shapes_are_those_that_tensorflow_infers(cnn, tmp_path, shape):
    with saved_graph(tmp_path / "ops.pb"):
        x = v1.placeholder(tf.float32, shape)
        build_layers(x)
        build_arrays(x)
    assert_agrees_with_tensorflow(cnn, tmp_path / "ops.pb")


def test_a_loop_is_listed(cnn, tmp_path):
    listed = assert_agrees_with_tensorflow(cnn, image_loop(tmp_path / "loop.pb"))
    assert listed["outputs"][0]["name"] == "output"


@pytest.fixture
def small(tmp_path):
    with saved_graph(tmp_path / "small.pb"):
        v1.placeholder(tf.float32, [], name="keep_prob")
        x = v1.placeholder(tf.float32, [None, 8, 8, 3], name="input")
        tf.reduce_sum(x, name="brightness")
        weights = tf.constant(np.arange(108, dtype="f4").reshape(3, 3, 3, 4), name="weights")
        features = tf.nn.conv2d(x, tf.identity(weights, "weights/read"), 1, "SAME", name="conv")
        dense = tf.constant(0.5, shape=[256, 2], name="dense")
        logits = tf.matmul(tf.reshape(features, [-1, 256]), dense)
        tf.reduce_mean(tf.square(tf.abs(logits)), name="loss")
        tf.nn.softmax(logits, name="scores")
    return tmp_path / "small.pb"


def test_totals_and_likely_ends(cnn, small):
    (listed,) = cnn.json("inspect", small)
    assert [t["name"] for t in listed["inputs"]] == ["input", "keep_prob"]
    assert [t["name"] for t in listed["outputs"]] == ["scores", "brightness", "loss"]
    assert listed["parameters"] == 108 + 512
    assert listed["flops"] == 2 * (64 * 108 + 512)
    assert listed["ops"]["Placeholder"] == 2


def test_nodes_can_be_picked(cnn, small):
    def names(*flags):
        return [node["name"] for node in cnn.json("inspect", small, *flags)[0]["nodes"]]

    assert names("-n", 2) == ["keep_prob", "input"]
    assert names("--filter", "conv2d") == ["conv"]
    assert names("--filter", "WEIGHTS", "-n", 1) == ["weights"]
    text = cnn("inspect", small, "--filter", "softmax").stdout
    assert "[?, 2]" in text and "(1 of " in text


def test_weights_are_printed_and_saved(cnn, small, tmp_path):
    out = tmp_path / "w.npy"
    cnn("inspect", small, "--tensor", "weights/read:0", "--out", out)
    np.testing.assert_array_equal(np.load(out), np.arange(108, dtype="f4").reshape(3, 3, 3, 4))
    cnn("inspect", small, "--tensor", "dense", "--out", out)
    np.testing.assert_array_equal(np.load(out), np.full([256, 2], 0.5))
    assert cnn.json("inspect", small, "--tensor", "weights", "-n", 3)[0]["values"] == [0, 1, 2]
    assert "max 107" in cnn("inspect", small, "--tensor", "weights").stdout
    assert "not a constant" in cnn("inspect", small, "--tensor", "conv", status=1).stderr
    assert "'weights'" in cnn("inspect", small, "--tensor", "wieghts", status=1).stderr


def test_a_chain_of_100000_nodes_in_reverse_order(cnn, tmp_path):
    graph = v1.GraphDef()
    for i in range(99_999, 0, -1):
        graph.node.add(name=f"n{i}", op="Relu", input=[f"n{i - 1}"])
    first = graph.node.add(name="n0", op="Placeholder")
    first.attr["dtype"].type = tf.float32.as_datatype_enum
    first.attr["shape"].shape.dim.add(size=7)
    (tmp_path / "deep.pb").write_bytes(graph.SerializeToString())
    (listed,) = cnn.json("inspect", tmp_path / "deep.pb", "-n", 0)
    assert listed["outputs"] == [{"name": "n99999", "dtype": "float32", "shape": [7]}]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_awkward_names_as_they_are(cnn, tmp_path):
    names = ['say "hi"', "<b>a</b> -> {b}", "back\\slash\\", "\\N &amp; é"]
    graph = v1.GraphDef()
    for i, name in enumerate([*names, "x" * 20_000, "two\nlines"]):
        graph.node.add(name=name, op="Relu", input=names[i - 1 : i])
    (tmp_path / "odd.pb").write_bytes(graph.SerializeToString())
    dot = cnn("inspect", tmp_path / "odd.pb", "--dot").stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, text=True, capture_output=True, check=True)
    drawn = ElementTree.fromstring(svg.stdout)
    assert set(names) <= {text.text for text in drawn.iterfind(".//{*}text")}
    assert len(drawn.findall(".//{*}g[@class='edge']")) == len(names)


def logged_graph(folder):
    log = EventAccumulator(str(folder)).Reload()
    nodes = log.Graph().node
    names = {node.name for node in nodes}
    assert len(names) == len(nodes)
    assert all(name.lstrip("^").split(":")[0] in names for n in nodes for name in n.input)
    return log, nodes


def test_tensorboard_loads_the_graph_of_any_format(cnn, small, tmp_path):
    cnn("inspect", small, "--logdir", tmp_path / "pb")
    _, nodes = logged_graph(tmp_path / "pb")
    assert [(n.name, n.op) for n in nodes] == [(n.name, n.op) for n in read_graph_def(small).node]

    cnn("export", small, "--output", "scores", "--out", tmp_path / "small.tflite")
    cnn("inspect", tmp_path / "small.tflite", "--logdir", tmp_path / "a" / "b")
    _, nodes = logged_graph(tmp_path / "a" / "b")
    assert {"Placeholder", "Const", "CONV_2D", "SOFTMAX"} <= {node.op for node in nodes}


def test_tensorboard_loads_a_training_log(cnn, tmp_path):
    from PIL import Image

    random = np.random.default_rng(0)
    for label in ("dark", "light"):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for i in range(10):
            pixels = random.integers(0, 128, [16, 16, 3], np.uint8) * (1 + (label == "light"))
            Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{i}.png")
    lines = cnn.json(
        *("train", "--dataset", tmp_path / "photos", "--size", "16x16", "--epochs", 2),
        *("--threads", 1, "--out", tmp_path / "m.cnn", "--logdir", tmp_path / "log"),
    )
    log, nodes = logged_graph(tmp_path / "log")
    assert {"input", "softmax"} <= {node.name for node in nodes}
    last_values = [log.Scalars(tag)[-1].value for tag in log.Tags()["scalars"]]
    last_epoch = [line for line in lines if line["event"] == "epoch"][-1]
    assert pytest.approx(last_epoch["test_loss"], rel=1e-4) in last_values
