"""Making, changing and running .tflite files with the real TensorFlow and LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

BUILTIN_NAMES = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


def unpack(data):
    """The file as objects that can be changed."""
    return schema.ModelT.InitFromPackedBuf(bytearray(data), 0)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def builtin_name(code):
    return BUILTIN_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]


def versions(data):
    """The operators in a file, each with its highest version."""
    return dict(sorted((builtin_name(code), code.version) for code in unpack(data).operatorCodes))


def allocate(data, plain=False):
    """An interpreter that is ready to run; `plain` leaves XNNPACK out."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if plain else OpResolverType.AUTO
    interpreter = Interpreter(
        model_content=data, num_threads=1, experimental_op_resolver_type=kernels
    )
    interpreter.allocate_tensors()
    return interpreter


def run_litert(data, x, plain=False):
    """The first output for one input, of any batch size."""
    interpreter = allocate(data, plain)
    given = interpreter.get_input_details()[0]
    if tuple(given["shape"]) != x.shape:
        interpreter.resize_tensor_input(given["index"], x.shape, strict=True)
        interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def run_cnn(cnn, path, x, *flags):
    np.save(path.with_name("x.npy"), x)
    result = path.with_name("y.npy")
    cnn("run", path, "--input", path.with_name("x.npy"), "--out", result, "--threads", 1, *flags)
    return np.load(result)


def sample(shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def convert(function, shape, kind="float"):
    """Converts a function of one tensor. `kind` is float, float16, dynamic, int8, uint8 or flex."""
    import tensorflow as tf

    traced = tf.function(function, autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec(shape, name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    if kind == "flex":
        converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
    elif kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "uint8"):
        size = [length or 1 for length in shape]
        converter.representative_dataset = lambda: ([sample(size, seed)] for seed in range(8))
    if kind == "uint8":
        converter.inference_input_type = converter.inference_output_type = tf.uint8
    return converter.convert()


def small_classifier(x):
    """A net for [batch, 8, 8, 3] with the commonest operators."""
    import tensorflow as tf

    x = tf.nn.relu(tf.nn.conv2d(x, sample((3, 3, 3, 8)), 1, "SAME") + sample(8, 1))
    y = tf.nn.depthwise_conv2d(x, sample((3, 3, 8, 1), 2), [1, 1, 1, 1], "SAME") + sample(8, 3)
    x = tf.nn.max_pool2d(tf.concat([x + tf.nn.relu6(y), x], 3), 2, 2, "VALID")
    x = tf.reduce_mean(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), [1, 2], keepdims=True)
    x = tf.reshape(x, [-1, 16]) @ (sample((16, 80), 4) / 4) + sample(80, 5)
    return tf.nn.softmax(x)
