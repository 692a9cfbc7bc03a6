"""Makes the files that the manual's commands name, all of them tiny."""

import shutil
import struct
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

tf1 = tf.compat.v1
SOURCE = Path(__file__).resolve().parents[2]
SIDE = 28


def write_photos(folder: Path, count: int) -> None:
    random = np.random.default_rng(count)
    for name, colour in {"cat": (200, 60, 60), "dog": (60, 60, 200)}.items():
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = np.array(colour) + random.integers(-50, 50, (60, 80, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{i}.jpg")


def write_idx(folder: Path) -> None:
    """Stands in for MNIST: class k is a bar in row 4 + 2k."""
    folder.mkdir(parents=True)
    for part, count in {"train": 40, "t10k": 20}.items():
        labels = np.arange(count, dtype=np.uint8) % 10
        images = np.zeros((count, SIDE, SIDE), np.uint8)
        images[np.arange(count), 4 + 2 * labels, 4:24] = 255
        header = struct.pack(">4I", 0x803, count, SIDE, SIDE)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2I", 0x801, count)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())


def add_layers(images: tf.Tensor, keep_prob: tf.Tensor | float) -> None:
    filters = tf1.get_variable("filters", [3, 3, 1, 2], use_resource=False)
    weights = tf1.get_variable("weights", [2, 10], use_resource=False)
    features = tf.nn.relu(tf.nn.conv2d(images, filters, 1, "SAME"), "conv2/Relu")
    kept = tf.nn.dropout(tf.reduce_mean(features, [1, 2]), 1 - keep_prob)
    tf.nn.softmax(tf.matmul(kept, weights, name="logits"), name="softmax")


def write_checkpoint(prefix: Path) -> None:
    with tf.Graph().as_default(), tf1.Session() as session:
        add_layers(tf1.placeholder(tf.float32, [None, SIDE, SIDE, 1], "images"), 1.0)
        session.run(tf1.global_variables_initializer())
        tf1.train.Saver().save(session, str(prefix))


def write_old_graph(path: Path) -> None:
    """As old tutorials froze them: it decodes a JPEG, and still has its dropout."""
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        decoded = tf.io.decode_jpeg(tf1.placeholder(tf.string, [], "contents"), 1)
        resized = tf1.image.resize_bilinear(tf.cast(decoded, tf.float32)[None], [SIDE, SIDE])
        add_layers(tf.identity(resized, "images"), tf1.placeholder(tf.float32, [], "keep_prob"))
        session.run(tf1.global_variables_initializer())
        frozen = tf1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["softmax"]
        )
    path.write_bytes(frozen.SerializeToString())


def write_models(cnn, home: Path) -> None:
    (home / "tiny.net").write_text("conv 3x3 4\npool 4x4\ndense classes\n")
    for dataset, out in {"mnist": "model.cnn", "pets": "pets.cnn"}.items():
        flags = ["--net", "tiny.net", "--epochs", 1, "--threads", 1]
        cnn("train", "--dataset", dataset, "--out", out, *flags, cwd=home)
    (home / "pets.ckpt").unlink()  # the manual resumes only a run of its own
    for out in ("model.pb", "model.tflite", "old.tflite"):
        cnn("export", "--out", out, cwd=home)
    cnn("export", "--out", "new.tflite", "--weights", "f16", cwd=home)
    for out in ("pets.tflite", "mobilenet.pb", "mobilenet.tflite"):
        cnn("export", "pets.cnn", "--out", out, cwd=home)
    write_old_graph(home / "old.pb")
    write_checkpoint(home / "model.ckpt-1000")
    write_checkpoint(home / "logs" / "model.ckpt-1000")


def write_all(cnn, home: Path) -> None:
    """`home` serves as the home folder and as the working folder."""
    for name, count in {"pets": 5, "more-pets": 2, "new-pets": 3, "holiday": 1}.items():
        write_photos(home / name, count)
    write_idx(home / "data" / "mnist")
    shutil.copytree(SOURCE / "examples", home / "examples")
    shutil.copy(home / "pets" / "cat" / "0.jpg", home / "cat.jpg")
    Image.open(home / "examples" / "seven.png").convert("RGB").save(home / "my-digit.jpg")
    np.save(home / "x.npy", np.zeros((1, SIDE, SIDE, 1), np.float32))
    write_models(cnn, home)
