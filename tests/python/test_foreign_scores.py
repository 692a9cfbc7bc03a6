"""How `predict` reads the scores and the input of a model that does not describe itself."""

import numpy as np
import pytest
import tensorflow as tf
from graph_defs import build_graph, save_graph
from PIL import Image

COLOUR = np.array([51, 102, 204])
X = COLOUR / 255  # what the model gets for each pixel
SHAPE = [None, 4, 4, 3]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def mean(x):
    return tf.reduce_mean(x, [1, 2])


def lone_logit(x):
    return tf.matmul(mean(x), [[1.0], [2.0], [-3.0]])


def probabilities(cnn, folder, graph_def, picture, *flags):
    model = save_graph(graph_def, folder / "m.pb")
    Image.fromarray(np.asarray(picture, np.uint8)).save(folder / "a.png")
    (line,) = cnn.json("predict", folder / "a.png", "--model", model, *flags)
    return [entry["probability"] for entry in sorted(line["top"], key=lambda entry: entry["label"])]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: mean(x) / X.sum(), X / X.sum()),
        (mean, softmax(X)),
        (lambda x: tf.nn.log_softmax(mean(x)), softmax(X)),
        (lone_logit, [sigmoid(1.4), sigmoid(-1.4)]),
        (lambda x: tf.sigmoid(lone_logit(x)), [sigmoid(1.4), sigmoid(-1.4)]),
    ],
    ids=["shares", "other scores", "log-probabilities", "one logit", "one probability"],
)
def test_scores_become_probabilities(cnn, tmp_path, function, expected):
    found = probabilities(cnn, tmp_path, build_graph(function, SHAPE), np.tile(COLOUR, (4, 4, 1)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("mode", "share"), [("stretch", 1), ("crop", 1), ("pad", 0.5)])
def test_padding_is_black(cnn, tmp_path, mode, share):
    graph_def = build_graph(lambda x: tf.nn.softmax(mean(x)), SHAPE)
    found = probabilities(cnn, tmp_path, graph_def, np.tile(COLOUR, (2, 4, 1)), "--resize", mode)
    np.testing.assert_allclose(found, softmax(X * share), atol=1e-5)


def test_a_second_input_is_named(cnn, tmp_path):
    def with_age(x):
        return mean(x) * tf.compat.v1.placeholder(tf.float32, [None, 3], "age")

    model = save_graph(build_graph(with_age, SHAPE), tmp_path / "m.pb")
    message = cnn("predict", "a.png", "--model", model, status=1).stderr
    assert "'age'" in message
    assert "cnn run" in message


def test_a_batch_runs_on_a_model_saved_for_one(cnn, tmp_path):
    model = save_graph(build_graph(mean, [1, 4, 4, 3]), tmp_path / "m.pb")
    batch = np.random.default_rng(1).random((5, 4, 4, 3), np.float32)
    np.save(tmp_path / "x.npy", batch)
    (line,) = cnn.json("run", model, "--input", tmp_path / "x.npy")
    np.testing.assert_allclose(line["values"], batch.mean((1, 2)).ravel(), atol=1e-6)
