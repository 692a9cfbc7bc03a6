"""Cutting and repairing graphs for TensorFlow Mobile: TensorFlow must compute the same numbers."""

import shlex

import numpy as np
import tensorflow as tf
from graph_helpers import image_loop, jpeg_classifier, read_graph_def, run_graph, saved_graph, v1

RANDOM = np.random.default_rng(6)


def repaired(cnn, path, *flags, runtime="1.13"):
    """Returns the repaired file, which passes the check, and what export said."""
    out = path.with_name("fixed.pb")
    done = cnn("export", path, "--target", "tf-mobile", *flags, "--out", out)
    (report,) = cnn.json("check", out, "--target", "tf-mobile", "--runtime", runtime, status=None)
    assert report["problems"] == []
    return out, done.stdout + done.stderr


def assert_same_results(original, fixed, names, feeds):
    fetches = [f"{name}:0" for name in names]
    before, after = run_graph(original, fetches, feeds), run_graph(fixed, fetches, feeds)
    for name, expected, actual in zip(names, before, after, strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def test_the_map_fn_loop(cnn, tmp_path):
    original = image_loop(tmp_path / "loop.pb")
    fixed, said = repaired(cnn, original, runtime="1.4")
    assert "output 'output' changed from uint8 to int32" in said and "'input'" not in said
    assert "DT_UINT8" not in str(read_graph_def(fixed))
    for batch in (1, 4):
        feeds = {"input:0": RANDOM.random([batch, 6, 5, 3], "f4")}
        assert_same_results(original, fixed, ["output"], feeds)


def test_uint8_arithmetic_still_wraps_round(cnn, tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        x = v1.placeholder(tf.uint8, [4, 16], name="x")
        seven = tf.constant(7, tf.uint8, [16])
        results = {
            "plus": x + tf.constant(np.arange(200, 216, dtype="u1")),
            "difference": seven - x,
            "product": x * x,
            "total": tf.reduce_sum(x, 1),
            "larger": tf.maximum(x, x[::-1]),
            "lesser": tf.minimum(x, seven),
            "below": x < x[0],
            "quotient": (x // seven)[1:],
            "narrowed": tf.cast(tf.cast(x, tf.int32) * -3, tf.uint8),
            "chosen": tf.cond(x[0, 0] > 9, lambda: x * x, lambda: x - x[1]),
        }
        for name, result in results.items():
            tf.identity(result, name)
    fixed, said = repaired(cnn, tmp_path / "m.pb")
    assert "input 'x' changed from uint8 to int32" in said
    for first in (0, 255):
        values = RANDOM.integers(0, 256, [4, 16])
        values[0, 0] = first
        assert_same_results(tmp_path / "m.pb", fixed, list(results), {"x:0": values})


def test_int32_stays_exact_beyond_what_a_float_holds(cnn, tmp_path):
    binary = ["AddV2", "Maximum", "Minimum", "Equal", "NotEqual"]
    binary += ["Less", "LessEqual", "Greater", "GreaterEqual"]
    unary = ["Neg", "Abs", "Square"]
    with saved_graph(tmp_path / "m.pb"):
        a, b = (v1.placeholder(tf.int32, [None, None], name) for name in "ab")
        for op in binary:
            getattr(tf.raw_ops, op)(x=a, y=b, name=op)
        for op in unary:
            getattr(tf.raw_ops, op)(x=a, name=op)
    fixed, _ = repaired(cnn, tmp_path / "m.pb")
    values = np.array([0, 1, -1, 2**29, 2**29 + 1, -(2**29) - 1])
    feeds = {"a:0": values[:, None], "b:0": values[None]}
    assert_same_results(tmp_path / "m.pb", fixed, binary + unary, feeds)


def test_uint8_that_the_phone_can_handle_is_left(cnn, tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        x = tf.cast(v1.placeholder(tf.uint8, [1, 4, 4, 2], name="x"), tf.float32)
        x = tf.nn.conv2d(x, tf.ones([1, 1, 2, 2]), 1, "SAME") + 1
        two = tf.constant([2.0, 3.0])
        tf.identity(v1.nn.fused_batch_norm(x, two, two, two, two, is_training=False)[0], "y")
    fixed, said = repaired(cnn, tmp_path / "m.pb", runtime="1.4")
    assert "changed" not in said
    assert_same_results(tmp_path / "m.pb", fixed, ["y"], {"x:0": np.arange(32).reshape(1, 4, 4, 2)})


def test_the_suggested_command_cuts_off_the_decoder(cnn, tmp_path):
    original = jpeg_classifier(tmp_path / "my model.pb")
    (report,) = cnn.json("check", original, "--target", "tf-mobile", status=1)
    (fix,) = [p["fix"] for p in report["problems"] if p["kind"] == "image_decoding"]
    cnn(*shlex.split(fix)[1:], cwd=tmp_path)
    fixed = tmp_path / "fixed.pb"
    assert cnn.json("check", fixed, "--target", "tf-mobile")[0]["problems"] == []
    assert "DecodeJpeg" not in {node.op for node in read_graph_def(fixed).node}
    feeds = {"decoded:0": RANDOM.integers(0, 256, [5, 7, 3])}
    assert_same_results(original, fixed, ["output"], feeds)

    done = cnn("export", original, "--target", "tf-mobile", "--out", fixed)
    assert "not repaired: 'decoded'" in done.stderr


def test_cutting_at_a_second_output_of_a_graph_that_we_cannot_run(cnn, tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        x = v1.placeholder(tf.float32, [4], name="x")
        left, right = tf.split(x, 2, name="halves")
        with v1.colocate_with(tf.square(x, name="unused")):
            tf.add(tf.math.lgamma(left), right, name="y")
    out = tmp_path / "cut.pb"
    done = cnn("export", tmp_path / "m.pb", "--input", "halves:1", "--output", "y", "--out", out)
    assert "'halves/fed'" in done.stderr
    assert "unused" not in {node.name for node in read_graph_def(out).node}
    result = run_graph(out, "y:0", {"x:0": [1, 2, 0, 0], "halves/fed:0": [5, 6]})
    np.testing.assert_allclose(result, [5, 6])
