"""`cnn train --from` as a user meets it."""

import http.server
import os
import threading

import numpy as np
import pytest
from PIL import Image
from resnet_weights import make_resnet, write_safetensors


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Noise with stripes that run across or down."""
    folder = tmp_path_factory.mktemp("stripes")
    generator = np.random.default_rng(0)
    for name in ("across", "down"):
        (folder / name).mkdir()
        for index in range(30):
            pixels = generator.integers(0, 120, (48, 48, 3), np.uint8)
            pixels[np.arange(48) % 12 < 6] += 120
            turned = pixels if name == "across" else pixels.transpose(1, 0, 2)
            Image.fromarray(turned).save(folder / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_safetensors(tmp_path_factory.mktemp("weights") / "w.safetensors", make_resnet())


@pytest.fixture
def hub():
    """A server that answers every request with the wrong bytes, and keeps the paths."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"not the weights")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def environment(cache, **variables):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith("HF_")
    }
    return kept | {"XDG_CACHE_HOME": str(cache)} | variables


WEIGHTS_PATH = "/timm/resnet18.a1_in1k/resolve/main/model.safetensors"


def test_a_download_goes_to_the_endpoint_and_must_have_the_checksum(cnn, photos, hub, tmp_path):
    address, asked = hub
    variables = environment(tmp_path, HF_ENDPOINT=address + "/")
    arguments = ("train", "--dataset", photos, "--from", "resnet18")
    done = cnn(*arguments, status=1, env=variables, cwd=tmp_path)
    assert asked == [WEIGHTS_PATH]
    assert "Apache-2.0" in done.stderr
    assert "wrong checksum" in done.stderr
    assert not list(tmp_path.rglob("*.safetensors*"))

    done = cnn(*arguments, status=1, env=variables | {"HF_HUB_OFFLINE": "1"}, cwd=tmp_path)
    assert len(asked) == 1
    assert "HF_HUB_OFFLINE" in done.stderr


def test_a_damaged_copy_is_fetched_again_through_the_proxy(cnn, photos, hub, tmp_path):
    address, asked = hub
    copy = tmp_path / "cnn/models/resnet18/model.safetensors"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(b"half of it")
    variables = environment(tmp_path, HF_ENDPOINT=address + "/mirror", http_proxy=address)
    arguments = ("train", "--dataset", photos, "--from", "resnet18")
    done = cnn(*arguments, status=1, env=variables, cwd=tmp_path)
    assert "damaged" in done.stderr
    # Only a proxy is asked for a whole address.
    assert asked == [f"{address}/mirror{WEIGHTS_PATH}"]


def test_a_fine_tuned_model_exports_like_any_other(cnn, photos, weights, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    model = tmp_path / "model.cnn"
    arguments = ("--from", weights, "--size", "48x48", "--freeze", "early", "--epochs", 2)
    *epochs, done = cnn.json("train", "--dataset", photos, *arguments, "--out", model)
    assert [line["epoch"] for line in epochs] == [1, 2]
    assert done["test_accuracy"] == 1
    int8 = ("--weights", "int8", "--calibrate", photos)
    for name, flags in (("m.pb", ()), ("m.tflite", ()), ("q.tflite", int8)):
        cnn("export", model, "--out", tmp_path / name, *flags)
        (result,) = cnn.json("eval", "--dataset", photos, "--model", tmp_path / name)
        assert result["accuracy"] == 1
        (ends,) = cnn.json("inspect", tmp_path / name)
        assert [end["name"] for end in ends["inputs"]] == ["input"]
        assert {"softmax", "output"} <= {node["name"] for node in ends["nodes"]}

    picture = photos / "down/0.png"
    lite = Interpreter(str(tmp_path / "m.tflite"))
    lite.allocate_tensors()
    pixels = np.asarray(Image.open(picture), np.float32)[None] / 255
    lite.set_tensor(lite.get_input_details()[0]["index"], pixels)
    lite.invoke()
    (ours,) = cnn.json("predict", picture, "--model", model)
    theirs = lite.get_tensor(lite.get_output_details()[0]["index"])[0]
    assert ours["probability"] == pytest.approx(theirs[1], abs=1e-4)


@pytest.mark.parametrize("end", ["global_pool", "layer4.0.relu_1"])
def test_a_model_without_a_head_keeps_all_its_layers(cnn, photos, weights, tmp_path, end):
    cnn("export", weights, "--output", end, "--out", tmp_path / "body.tflite")
    for name, source in (("a.cnn", weights), ("b.cnn", "body.tflite")):
        arguments = ("--from", source, "--size", "48x48", "--out", name)
        cnn("train", "--dataset", photos, *arguments, cwd=tmp_path)
    whole, headless = (cnn.json("inspect", tmp_path / name)[0] for name in ("a.cnn", "b.cnn"))
    for op in ("conv", "add"):
        assert [node["op"] for node in headless["nodes"]].count(op) == (
            [node["op"] for node in whole["nodes"]].count(op)
        )


@pytest.mark.slow
def test_all_layers_of_a_keras_net_can_be_trained(cnn, photos, tmp_path):
    import keras
    import tensorflow as tf

    net = keras.applications.MobileNetV3Small((32, 32, 3), weights=None, classes=3)
    net.export(tmp_path / "saved", verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved"))
    (tmp_path / "net.tflite").write_bytes(converter.convert())
    for source in ("saved", "net.tflite"):
        arguments = ("--from", source, "--freeze", "none", "--epochs", 2, "--std", 1)
        *epochs, _ = cnn.json("train", "--dataset", photos, *arguments, cwd=tmp_path)
        assert [line["epoch"] for line in epochs] == [1, 2]


def test_a_wrappers_prefix_changes_nothing(cnn, photos, weights, tmp_path):
    wrapped = {f"module.{name}": value for name, value in make_resnet().items()}
    other = write_safetensors(tmp_path / "wrapped.safetensors", wrapped)
    picture = photos / "down/0.png"
    assert cnn.json("predict", picture, "--model", other) == cnn.json(
        "predict", picture, "--model", weights
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer2.0.se.fc1.weight": np.ones((2, 2))}, "'layer2.0.se.fc1.weight' has no place"),
        ({"layer3.0.bn2.bias": None}, "'layer3.0.bn2.bias' is missing"),
        ({"fc.weight": np.ones(3)}, "'fc.weight' has the wrong shape"),
        ({"conv1.weight": None}, "knows only the plain ResNets"),
    ],
)
def test_weights_of_another_net_are_refused(cnn, photos, tmp_path, change, message):
    changed = {name: value for name, value in (make_resnet() | change).items() if value is not None}
    other = write_safetensors(tmp_path / "other.safetensors", changed)
    done = cnn("train", "--dataset", photos, "--from", other, status=1, cwd=tmp_path)
    assert "other.safetensors" in done.stderr
    assert message in done.stderr


def test_only_a_run_from_scratch_ends_with_the_hint(cnn, photos, weights, tmp_path):
    arguments = ("train", "--dataset", photos, "--epochs", 1, "--size", "32x32")
    assert "--from resnet18" in cnn(*arguments, cwd=tmp_path).stderr.splitlines()[-1]
    assert "hint" not in cnn(*arguments, "--from", weights, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "name",
    [
        "pb_cifar10_keep_prob",
        "pb_keras_pad_flatten",
        "pb_mnist_optimized",
        "pb_mobilenet_v1_retrained",
        "pb_squeezenet",
        "pb_tf2_mobilenet_v2",
        "tflite_mnist_float16",
        "tflite_mobilenet_v1_metadata",
        "tflite_resnet8_float",
        "tflite_traffic_signs_dynamic",
    ],
)
def test_all_layers_of_other_peoples_models_can_be_trained(cnn, shared, photos, tmp_path, name):
    arguments = ("--from", shared / "models" / name, "--freeze", "none", "--epochs", 2)
    *_, done = cnn.json("train", "--dataset", photos, *arguments, "--limit", 16, cwd=tmp_path)
    assert done["test_accuracy"] > 0.9
    cnn("export", "--out", "model.tflite", cwd=tmp_path)


def test_an_integer_model_is_refused(cnn, shared, photos, tmp_path):
    source = shared / "models/tflite_resnet8_int8"
    done = cnn("train", "--dataset", photos, "--from", source, status=1, cwd=tmp_path)
    assert "only a float one" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "limit", "accuracy"),
    [("resnet18", 100, 0.95), ("pb_mobilenet_v1_retrained", 1600, 0.88)],
)
def test_cats_and_dogs_are_learnt(cnn, shared, tmp_path, source, limit, accuracy):
    start = source if source == "resnet18" else shared / "models" / source
    arguments = ("--dataset", shared / "data/cats-dogs", "--from", start, "--limit", limit)
    *_, done = cnn.json("train", *arguments, cwd=tmp_path)
    assert done["test_accuracy"] >= accuracy
