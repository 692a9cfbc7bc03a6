"""Builds and runs TensorFlow 1 graphs for the tests of inspect, check and the repair."""

import contextlib

import tensorflow as tf

v1 = tf.compat.v1


@contextlib.contextmanager
def saved_graph(path):
    """Writes what is built inside the block, with TensorFlow 1's control flow, to `path`."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()
    path.write_bytes(graph.as_graph_def().SerializeToString())


def read_graph_def(path):
    return v1.GraphDef.FromString(path.read_bytes())


def import_graph(path):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(read_graph_def(path), name="")
    return graph


def run_graph(path, outputs, feeds):
    """Without TensorFlow's optimiser, so that the file's own nodes are what runs."""
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(graph=import_graph(path), config=config) as session:
        return session.run(outputs, feeds)


def image_loop(path):
    """The graph that users report: a map_fn that ends in convert_image_dtype."""
    with saved_graph(path):
        images = v1.placeholder(tf.float32, [None, 6, 5, 3], name="input")
        converted = tf.map_fn(
            lambda image: tf.image.convert_image_dtype(image * image, tf.uint8),
            images,
            fn_output_signature=tf.uint8,
        )
        tf.slice(converted, [0, 1, 1, 0], [-1, 4, 3, 3], name="output")
    return path


def jpeg_classifier(path):
    with saved_graph(path):
        pixels = tf.io.decode_jpeg(v1.placeholder(tf.string, [], name="file"), 3, name="decoded")
        means = tf.reduce_mean(tf.cast(pixels[None], tf.float32), [1, 2])
        tf.nn.softmax(means / 100, name="output")
    return path
