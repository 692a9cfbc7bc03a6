"""Trains LinearClassifiers into a folder, with their inputs and predictions beside them.

Runs under the last TensorFlow that has tf.estimator: make_estimators.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
COUNT = 12


def from_dataset(features, labels):
    return lambda: tf.data.Dataset.from_tensor_slices((features, labels)).batch(4)


def from_queue(features, labels):
    return tf1.estimator.inputs.numpy_input_fn(features, labels, batch_size=4, shuffle=False)


def make(folder, columns, features, classes, source, **options):
    labels = np.arange(COUNT) % classes
    kind = tf1.estimator.LinearClassifier if options else tf.estimator.LinearClassifier
    estimator = kind(columns, model_dir=str(folder / "train"), n_classes=classes, **options)
    estimator.train(source(features, labels))
    predictions = estimator.predict(source(features, labels))
    np.save(folder / "expected.npy", np.stack([row["probabilities"] for row in predictions]))
    for name, values in features.items():
        np.save(folder / f"{name}.npy", values)
    spec = tf.feature_column.make_parse_example_spec(columns)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    exported = estimator.export_saved_model(str(folder / "export"), receiver)
    Path(exported.decode()).rename(folder / "saved")


def main(root):
    random = np.random.default_rng(1)
    numeric = tf.feature_column.numeric_column
    columns = [numeric("pixels", shape=[6, 6]), numeric("age")]
    features = {
        "pixels": random.random((COUNT, 6, 6), dtype=np.float32),
        "age": random.random((COUNT, 1), dtype=np.float32),
    }
    make(root / "dataset", columns, features, 3, from_dataset)
    make(root / "binary", columns, features, 2, from_dataset)
    partitioner = tf1.fixed_size_partitioner(2)
    make(root / "queue", columns[:1], features, 4, from_queue, partitioner=partitioner)
    colour = tf.feature_column.categorical_column_with_vocabulary_list("colour", ["red", "blue"])
    features["colour"] = np.array(["red", "blue"] * (COUNT // 2))
    make(root / "categorical", [*columns, colour], features, 3, from_dataset)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
