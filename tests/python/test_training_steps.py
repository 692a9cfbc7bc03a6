"""Ten training steps from the same weights give TensorFlow's losses."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

STEPS = 10
CLASSES = 3
RESIDUAL = """
conv 3x3 8 bn
residual
  conv 3x3 12 stride 2 padding 1 bn
  conv 3x3 12 bn
shortcut
  conv 1x1 12 stride 2
end
avgpool
globalpool
dense classes
"""


def lenet(x, weights):
    for name in "conv1", "conv2":
        x = tf.nn.conv2d(x, weights[f"{name}/weights"], 1, "SAME") + weights[f"{name}/bias"]
        x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "SAME")
    x = tf.nn.relu(tf.reshape(x, [len(x), -1]) @ weights["dense1/weights"] + weights["dense1/bias"])
    return x @ weights["logits/weights"] + weights["logits/bias"]


def residual(x, weights):
    def normalised(x, name, stride=1):
        padding = [[0, 0], [1, 1], [1, 1], [0, 0]]
        x = tf.nn.conv2d(tf.pad(x, padding), weights[f"{name}/weights"], stride, "VALID")
        offset, scale = weights[f"{name}/offset"], weights[f"{name}/scale"]
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), offset, scale, 1e-5)

    x = tf.nn.relu(normalised(tf.image.per_image_standardization(x * 255), "conv1"))
    main = normalised(tf.nn.relu(normalised(x, "conv2", 2)), "conv3")
    shortcut = tf.nn.conv2d(x, weights["conv4/weights"], 2, "SAME") + weights["conv4/bias"]
    x = tf.reduce_mean(tf.nn.avg_pool2d(tf.nn.relu(main + shortcut), 2, 2, "SAME"), [1, 2])
    return x @ weights["logits/weights"] + weights["logits/bias"]


def write_batch(folder, channels):
    """One batch as the whole training split, so that an epoch is a step."""
    images = np.random.default_rng(0).integers(0, 256, (12, 14, 10, channels), np.uint8)
    labels = np.arange(len(images)) % CLASSES
    for index, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        for part, picture in ("train", pixels), ("test", 255 - pixels):
            (folder / part / f"class{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture.squeeze()).save(folder / part / f"class{label}/{index}.png")
    return tf.constant(images / 255, tf.float32), tf.one_hot(labels, CLASSES)


def read_weights(cnn, model, folder):
    (listing,) = cnn.json("inspect", model)
    names = {name for node in listing["nodes"] for name in node["inputs"]}
    weights = {}
    for name in sorted(names):
        if name.split("/")[-1] in ("weights", "bias", "scale", "offset"):
            cnn("inspect", model, "--tensor", name, "--out", folder / "tensor.npy")
            weights[name] = tf.Variable(np.load(folder / "tensor.npy"))
    return weights


def keras_losses(forward, weights, batch, optimiser, smoothing, rates):
    images, targets = batch
    variables = list(weights.values())
    losses = []
    for rate in rates:
        with tf.GradientTape() as tape:
            logits = forward(images, weights)
            smooth = targets * (1 - smoothing) + smoothing / CLASSES
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(smooth, logits))
        losses.append(np.mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits)))
        optimiser.learning_rate = rate
        optimiser.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    return losses


def compare(cnn, folder, flags, forward, batch, optimiser, smoothing, rates, precision="f32"):
    command = [
        "train",
        "--dataset",
        folder,
        "--out",
        folder / "model.cnn",
        "--digits",
        "no",
        "--precision",
        precision,
        *flags,
    ]
    cnn(*command, "--epochs", 0)
    weights = read_weights(cnn, folder / "model.cnn", folder)
    ours = [line["train_loss"] for line in cnn.json(*command, "--epochs", STEPS)[:-1]]
    theirs = keras_losses(forward, weights, batch, optimiser, smoothing, rates)
    assert ours[-1] < ours[0]
    np.testing.assert_allclose(ours, theirs, rtol=1e-3 if precision == "f32" else 2e-2, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "precision"), [("auto", "f32"), ("auto", "auto"), ("reference", "f32")]
)
def test_lenet_under_the_tutorial_recipe(cnn, tmp_path, backend, precision):
    flags = ["--net", "lenet", "--recipe", "tutorial", "--backend", backend]
    optimiser = tf.keras.optimizers.Adam(epsilon=1e-9)
    batch = write_batch(tmp_path, 1)
    compare(cnn, tmp_path, flags, lenet, batch, optimiser, 0, [1e-4] * STEPS, precision)


def test_a_residual_net_under_sgd_with_label_smoothing(cnn, tmp_path):
    (tmp_path / "residual.net").write_text(RESIDUAL)
    flags = ["--net", tmp_path / "residual.net", "--augment", "none", "--standardise", "image"]
    flags += ["--optimizer", "sgd", "--lr", 0.05, "--weight-decay", 0, "--label-smoothing", 0.2]
    flags += ["--schedule", "constant"]
    optimiser = tf.keras.optimizers.SGD(momentum=0.9)
    compare(
        cnn, tmp_path, flags, residual, write_batch(tmp_path, 3), optimiser, 0.2, [0.05] * STEPS
    )


def test_a_residual_net_under_adam_with_cosine_decay(cnn, tmp_path):
    (tmp_path / "residual.net").write_text(RESIDUAL)
    flags = ["--net", tmp_path / "residual.net", "--augment", "none", "--standardise", "image"]
    flags += ["--optimizer", "adam", "--lr", 0.003, "--label-smoothing", 0]
    flags += ["--schedule", "cosine", "--warmup", 0]
    decay = tf.keras.optimizers.schedules.CosineDecay(0.003, STEPS)
    rates = [float(decay(step + 0.5)) for step in range(STEPS)]
    optimiser = tf.keras.optimizers.Adam(epsilon=1e-9)
    compare(cnn, tmp_path, flags, residual, write_batch(tmp_path, 3), optimiser, 0, rates)
