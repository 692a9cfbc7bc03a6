"""Frozen graphs, checkpoints and SavedModels from the real TensorFlow, whole and damaged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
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

HERE = Path(__file__).resolve().parent
X = random_array(3, 8, 8, 1)
SHAPE = [None, 8, 8, 1]


def refusal(cnn, tmp_path, model, *options):
    """The message of a run that fails."""
    np.save(tmp_path / "x.npy", X)
    arguments = ("--input", tmp_path / "x.npy", "--out", tmp_path / "y.npy", *options)
    return cnn("run", model, *arguments, status=1).stderr


def variable(name, *shape, **options):
    initializer = tf1.random_uniform_initializer(-0.5, 0.5, seed=len(name))
    return tf1.get_variable(name, shape, initializer=initializer, **options)


def training_graph(x, labels, resource):
    """A tutorial's CNN with all that surrounds it. Returns its softmax, logits and training op."""
    keep_prob = tf1.placeholder_with_default(1.0, [], "keep_prob")
    hidden = tf.nn.conv2d(x, variable("filter", 3, 3, 1, 4, use_resource=resource), 1, "SAME")
    hidden = tf.nn.max_pool2d(tf.nn.relu(hidden + variable("b", 4)), 2, 2, "SAME")
    tf1.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
    hidden = tf.nn.dropout(tf.reshape(hidden, [-1, 64]), 1 - keep_prob)
    halves = tf1.fixed_size_partitioner(2, axis=1)
    weights = variable("weights", 64, 70, use_resource=resource, partitioner=halves)
    logits = tf.add(tf.matmul(hidden, weights), variable("bias", 70), "logits")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32), name="accuracy")
    return logits, tf1.train.AdamOptimizer(0.1).minimize(loss)


def train_and_save(folder, resource=False, softmax=True, pipeline=False):
    """Leaves two checkpoints, graph.pbtxt and a SavedModel; returns the scores of the last."""
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        if pipeline:
            dataset = tf.data.Dataset.from_tensors((X, np.arange(3))).repeat()
            x, labels = tf1.data.make_one_shot_iterator(dataset).get_next()
        else:
            x, labels = tf1.placeholder(tf.float32, SHAPE, "x"), tf1.placeholder(tf.int64, [None])
        scores, step = training_graph(x, labels, resource)
        if softmax:
            scores = tf.nn.softmax(scores, name="scores")
        saver = tf1.train.Saver(sharded=True)
        tf1.train.write_graph(graph, str(folder), "graph.pbtxt")
        session.run(tf1.global_variables_initializer())
        for number in (9, 10):
            session.run(step, {x: X, labels: [0, 1, 2]})
            saver.save(session, str(folder / "model.ckpt"), number)
        tf1.saved_model.simple_save(session, str(folder / "saved"), {"image": x}, {"p": scores})
        return session.run(scores, {x: X})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return folder, train_and_save(folder)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "copy")


@pytest.mark.parametrize(
    "name",
    [
        *(".", "model.ckpt-10", "model.ckpt-10.meta", "model.ckpt-10.index", "graph.pbtxt"),
        *("model.ckpt-10.data-00000-of-00001", "saved", "saved/saved_model.pb"),
    ],
)
def test_every_way_to_name_a_trained_model(cnn, trained, tmp_path, name):
    folder, expected = trained
    assert_close(run_program(cnn, tmp_path, folder / name, X), expected)


@pytest.mark.parametrize("option", [{"resource": True}, {"softmax": False}, {"pipeline": True}])
def test_checkpoint_freezes_with_no_names_given(cnn, tmp_path, option):
    expected = train_and_save(tmp_path, **option)
    cnn("export", tmp_path / "model.ckpt-10", "--out", tmp_path / "frozen.pb")
    graph_def = load_graph(tmp_path / "frozen.pb")
    (source,) = (node.name for node in graph_def.node if node.op == "Placeholder")
    output = "scores:0" if option.get("softmax", True) else "logits:0"
    assert_close(run_graph(graph_def, output, {f"{source}:0": X[:2]}), expected[:2])


def test_latest_step_counts_without_a_record(cnn, trained, copy, tmp_path):
    (copy / "checkpoint").unlink()
    assert_close(run_program(cnn, tmp_path, copy, X), trained[1])
    assert "still has 5 variables" in refusal(cnn, tmp_path, copy / "graph.pbtxt")


def test_graph_written_before_its_saver(cnn, tmp_path):
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        x = tf1.placeholder(tf.float32, SHAPE)
        y = x * variable("scale", 8, 1)
        tf1.train.write_graph(graph, str(tmp_path), "graph.pbtxt")
        session.run(tf1.global_variables_initializer())
        tf1.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
        expected = session.run(y, {x: X})
    assert_close(run_program(cnn, tmp_path, tmp_path / "model", X), expected)


def test_signature_keys_name_tensors(cnn, trained, tmp_path):
    folder, expected = trained
    assert_close(
        run_program(cnn, tmp_path, folder / "saved", {"image": X}, "--output", "p"), expected
    )


@pytest.mark.parametrize("suffix", ["meta", "index", "data-00000-of-00001"])
def test_damaged_checkpoint_is_named(cnn, copy, tmp_path, suffix):
    path = copy / f"model.ckpt-10.{suffix}"
    whole = path.read_bytes()
    damages = [whole[: len(whole) // 2]]
    if suffix != "meta":
        damages.append(whole[:40] + bytes([whole[40] ^ 1]) + whole[41:])
    for damaged in damages:
        path.write_bytes(damaged)
        message = refusal(cnn, tmp_path, copy)
        assert path.name in message
        assert "truncated" in message or "damaged" in message


def small_net(x):
    x = tf.nn.relu(tf.nn.conv2d(x, random_array(3, 3, 1, 2), 1, "SAME"), "hidden")
    return tf.nn.softmax(tf.matmul(tf.reshape(x, [-1, 128]), random_array(128, 5)))


@pytest.mark.parametrize(
    "style",
    [{}, {"as_one_line": True}, {"pointy_brackets": True, "use_short_repeated_primitives": True}],
)
def test_text_form(cnn, tmp_path, style):
    graph_def = build_graph(small_net, SHAPE)
    path = tmp_path / "model.pbtxt"
    path.write_text(text_format.MessageToString(graph_def, **style), "utf-8-sig", newline="\r\n")
    assert_close(run_program(cnn, tmp_path, path, X), run_graph(graph_def, "y:0", {"x:0": X}))


def test_any_order_and_any_tensor(cnn, tmp_path):
    graph_def = build_graph(small_net, None)
    backwards = tf1.GraphDef(node=graph_def.node[::-1], versions=graph_def.versions)
    model = save_graph(backwards, tmp_path / "model.pb")
    y, hidden = run_graph(graph_def, ["y:0", "hidden:0"], {"x:0": X})
    assert_close(run_program(cnn, tmp_path, model, X, "--output", "hidden:0"), hidden)
    assert_close(run_program(cnn, tmp_path, model, {"hidden": hidden}), y)


@pytest.mark.parametrize("functional", [False, True])
def test_learning_phase(cnn, tmp_path, functional):
    def net(x):
        training = tf1.placeholder(tf.bool, [], "is_training")
        return tf.cond(training, lambda: x + tf.random.normal(tf.shape(x)), lambda: x * 2)

    (tf1.enable_control_flow_v2 if functional else tf1.disable_control_flow_v2)()
    try:
        graph_def = build_graph(net, SHAPE)
    finally:
        tf1.enable_control_flow_v2()
    assert any(node.op == ("If" if functional else "Switch") for node in graph_def.node)
    model = save_graph(graph_def, tmp_path / "model.pb")
    assert_close(run_program(cnn, tmp_path, model, X), X * 2)
    assert_close(run_program(cnn, tmp_path, model, X, "--feed", "is_training=0"), X * 2)
    assert "is_training" in refusal(cnn, tmp_path, model, "--feed", "is_training=1")


def test_several_outputs_are_listed(cnn, tmp_path):
    def net(x):
        tf.tanh(x, "features")
        return small_net(x)

    model = save_graph(build_graph(net, SHAPE), tmp_path / "model.pb")
    assert "'y', 'features'" in cnn("export", model, "--out", tmp_path / "model.cnn").stderr


@pytest.mark.parametrize(
    "ending", [lambda y: tf.argmax(y, 1), lambda y: tf.nn.top_k(y, 2)[1], lambda y: y[4]]
)
def test_scores_are_the_first_output(cnn, tmp_path, ending):
    graph_def = build_graph(lambda x: ending(small_net(x)), SHAPE)
    actual = run_program(cnn, tmp_path, save_graph(graph_def, tmp_path / "model.pb"), X)
    assert_close(actual, run_graph(graph_def, "Softmax:0", {"x:0": X}))


def test_first_row_of_a_softmax_stays_an_output(cnn, tmp_path):
    graph_def = build_graph(lambda x: small_net(x)[0], SHAPE)
    cnn("export", save_graph(graph_def, tmp_path / "model.pb"), "--out", tmp_path / "model.cnn")
    actual = run_program(cnn, tmp_path, tmp_path / "model.cnn", X, "--output", "y")
    assert_close(actual, run_graph(graph_def, "y:0", {"x:0": X}))


def test_all_missing_ops_are_named_once(cnn, tmp_path):
    graph_def = build_graph(lambda x: tf.cumsum(tf.sin(tf.sin(x)) + tf.math.lgamma(x)), SHAPE)
    message = refusal(cnn, tmp_path, save_graph(graph_def, tmp_path / "model.pb"))
    assert "Sin, Lgamma, Cumsum" in message


def node_named(graph_def, name):
    return next(node for node in graph_def.node if node.name == name)


def make_cycle(graph_def):
    node_named(graph_def, "hidden").input[0] = "y"


def dangle(graph_def):
    node_named(graph_def, "hidden").input[0] = "nowhere"


def overflow(graph_def):
    for dim in node_named(graph_def, "Conv2D/filter").attr["value"].tensor.tensor_shape.dim:
        dim.size = 1 << 32


def shorten(graph_def):
    node_named(graph_def, "Conv2D/filter").attr["value"].tensor.tensor_content = b"1234"


def recurse(graph_def):
    function = graph_def.library.function.add()
    function.signature.name = node_named(graph_def, "hidden").op = "again"
    function.signature.input_arg.add(name="value")
    function.node_def.add(name="call", op="again", input=["value"])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (make_cycle, "cycle"),
        (dangle, "'nowhere', which is not in the graph"),
        (overflow, "4294967296"),
        (shorten, "has 4 bytes"),
        (recurse, "recursive"),
    ],
)
def test_faulty_graph(cnn, tmp_path, damage, words):
    graph_def = build_graph(small_net, SHAPE)
    damage(graph_def)
    assert words in refusal(cnn, tmp_path, save_graph(graph_def, tmp_path / "model.pb"))


def test_truncation_and_wrong_name(cnn, tmp_path):
    model = save_graph(build_graph(small_net, SHAPE), tmp_path / "model.pb")
    message = cnn(
        "export", model, "--output", "hiden", "--out", tmp_path / "a.cnn", status=1
    ).stderr
    assert "'hidden'" in message
    model.write_bytes(model.read_bytes()[:1500])
    assert "truncated" in refusal(cnn, tmp_path, model)


def check_keras_model(cnn, tmp_path, model):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    x = (random_array(2, *model.input_shape[1:]) + 1) * 20
    model.export(str(tmp_path / "saved"), verbose=False)
    function = tf.function(lambda x: model(x, training=False))
    frozen = convert_variables_to_constants_v2(
        function.get_concrete_function(tf.TensorSpec(model.input_shape))
    )
    expected = frozen(tf.constant(x))[0].numpy()
    assert np.abs(expected[0] - expected[1]).max() > 1e-3, "the result should depend on the input"
    save_graph(frozen.graph.as_graph_def(), tmp_path / "model.pb")
    for name in ("saved", "model.pb"):
        assert_close(run_program(cnn, tmp_path, tmp_path / name, x), expected)


def test_keras_export(cnn, tmp_path):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(1)
    model = tf.keras.Sequential(
        [
            *(layers.Input((12, 12, 3)), layers.Rescaling(1 / 40)),
            *(layers.Conv2D(6, 3, activation="swish"), layers.BatchNormalization()),
            *(layers.Conv2D(6, 3, groups=2, activation="hard_swish"), layers.PReLU("ones")),
            *(layers.SeparableConv2D(4, 3, dilation_rate=2), layers.LayerNormalization()),
            *(layers.Dropout(0.5), layers.Flatten(), layers.Dense(5, "softmax")),
        ]
    )
    check_keras_model(cnn, tmp_path, model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["MobileNetV2", "MobileNetV3Small", "ResNet50", "EfficientNetB0", "VGG16"]
)
def test_keras_application(cnn, tmp_path, name):
    tf.keras.utils.set_random_seed(1)
    model = getattr(tf.keras.applications, name)(
        weights=None, input_shape=(32, 32, 3), classes=10, classifier_activation=None
    )
    # With the initial statistics the signal dies out, and any input gives the same result.
    for layer in model.layers:
        layer.momentum = 0.0
    model((random_array(16, 32, 32, 3) + 1) * 20, training=True)
    check_keras_model(cnn, tmp_path, model)


@pytest.fixture(scope="module")
def estimators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimators")
    # The environment lives in the user's real cache, beside the one that runs these tests.
    cache = Path(sys.prefix).parents[2]
    venv = subprocess.check_output(
        [HERE.parents[1] / "tools" / "venv", "estimator"],
        env={**os.environ, "XDG_CACHE_HOME": str(cache)},
        text=True,
    )
    python = Path(venv.strip()) / "bin" / "python"
    subprocess.run([python, HERE / "make_estimators.py", folder], check=True, capture_output=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("form", ["train", "saved"])
@pytest.mark.parametrize("name", ["dataset", "binary", "queue"])
def test_linear_classifier(cnn, estimators, tmp_path, name, form):
    folder = estimators / name
    columns = ["pixels"] if name == "queue" else ["pixels", "age"]
    inputs = {column: np.load(folder / f"{column}.npy") for column in columns}
    expected = np.load(folder / "expected.npy")
    assert_close(run_program(cnn, tmp_path, folder / form, inputs), expected)
    cnn("export", folder / form, "--out", tmp_path / "frozen.pb")
    graph_def = load_graph(tmp_path / "frozen.pb")
    (output,) = (node.name for node in graph_def.node if node.name.endswith("probabilities"))
    feeds = {f"{column}:0": values for column, values in inputs.items()}
    assert_close(run_graph(graph_def, f"{output}:0", feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["train", "saved"])
def test_categorical_column_is_refused_by_name(cnn, estimators, tmp_path, form):
    done = cnn("export", estimators / "categorical" / form, "--out", tmp_path / "a.pb", status=1)
    assert "categorical: 'colour'" in done.stderr
