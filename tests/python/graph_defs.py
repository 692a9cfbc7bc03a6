"""Builds and runs TensorFlow graphs, and runs the same models in the program."""

from pathlib import Path

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1


def random_array(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def build_graph(function, shape):
    """The GraphDef of y = function(x)."""
    with tf.Graph().as_default() as graph:
        tf.identity(function(tf1.placeholder(tf.float32, shape, "x")), "y")
    return graph.as_graph_def()


def save_graph(graph_def, path):
    Path(path).write_bytes(graph_def.SerializeToString())
    return path


def load_graph(path):
    return tf1.GraphDef.FromString(Path(path).read_bytes())


def run_graph(graph_def, fetches, feeds):
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with tf1.Session() as session:
            return session.run(fetches, feeds)


def run_program(cnn, folder, model, inputs, *options):
    """`inputs` is an array, or a dictionary of them by tensor name."""
    arguments = ["run", model, "--threads", 1, "--out", folder / "y.npy", *options]
    named = inputs if isinstance(inputs, dict) else {"": inputs}
    for number, (name, array) in enumerate(named.items()):
        path = folder / f"x{number}.npy"
        np.save(path, array)
        arguments += ["--input", f"{name}={path}" if name else path]
    cnn(*arguments)
    return np.load(folder / "y.npy")


def assert_close(actual, expected, tolerance=1e-4):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    limit = tolerance * max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, equal_nan=False)
