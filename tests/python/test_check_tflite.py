"""`cnn check --target tflite` on .tflite files: a faulty model for each rule, and LiteRT's word."""

import multiprocessing
import os
import random
import resource

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tflite_support import (
    BUILTIN_NAMES,
    allocate,
    builtin_name,
    convert,
    pack,
    sample,
    schema,
    small_classifier,
    unpack,
)

TYPES = schema.TensorType


@pytest.fixture(scope="module")
def models():
    return {kind: convert(small_classifier, (None, 8, 8, 3), kind) for kind in ("float", "int8")}


@pytest.fixture
def check(cnn, tmp_path):
    """Checks a file's contents, and returns its problems."""

    def run(data, *flags):
        path = tmp_path / "model.tflite"
        path.write_bytes(data)
        (report,) = cnn.json("check", path, "--target", "tflite", *flags, status=None)
        assert all(problem["message"] and problem["fix"] for problem in report["problems"])
        assert report["ok"] == (not kinds(report["problems"]))
        return report["problems"]

    return run


def kinds(problems, severity="error"):
    return {problem["kind"] for problem in problems if problem["severity"] == severity}


def operator(model, name):
    operators = model.subgraphs[0].operators
    return next(o for o in operators if builtin_name(model.operatorCodes[o.opcodeIndex]) == name)


def tensor(model, name, which=None):
    """Input `which` of the first operator of this name, or its output."""
    item = operator(model, name)
    return model.subgraphs[0].tensors[item.outputs[0] if which is None else item.inputs[which]]


def filter_of(model):
    return tensor(model, "CONV_2D", 1)


def conv_code(model):
    return model.operatorCodes[operator(model, "CONV_2D").opcodeIndex]


# Each is the kind of problem, the model, what to change, its field and the new value.
FAULTS = [
    ("op_version", "float", conv_code, "version", 99),
    ("op_version", "float", conv_code, "builtinCode", 999),
    ("custom_op", "float", conv_code, "builtinCode", schema.BuiltinOperator.CUSTOM),
    ("damaged", "float", lambda m: m, "version", 2),
    ("bad_index", "float", lambda m: operator(m, "CONV_2D"), "inputs", [0, 999, 1]),
    ("bad_index", "float", lambda m: operator(m, "CONV_2D"), "opcodeIndex", 99),
    ("bad_index", "float", lambda m: m.subgraphs[0], "outputs", [999]),
    ("bad_index", "float", filter_of, "buffer", 999),
    ("dangling_input", "float", filter_of, "buffer", 0),
    ("buffer_size", "float", filter_of, "shape", [8, 3, 3, 4]),
    ("bad_shape", "float", lambda m: tensor(m, "CONV_2D", 0), "shape", [1, 1 << 30, 1 << 30, 3]),
    ("bad_shape", "float", lambda m: tensor(m, "CONV_2D", 0), "shape", [-1, 8, 8, 3]),
    ("zero_dimension", "float", lambda m: tensor(m, "CONV_2D", 0), "shape", [1, 0, 8, 3]),
    ("allocation", "float", lambda m: tensor(m, "CONV_2D", 0), "shape", [1, 8, 8, 4]),
    ("allocation", "float", lambda m: operator(m, "CONV_2D"), "builtinOptions", None),
    ("bad_type", "float", lambda m: tensor(m, "ADD"), "type", TYPES.INT32),
    ("bad_type", "float", filter_of, "type", 99),
    ("bad_quantisation", "int8", lambda m: filter_of(m).quantization, "zeroPoint", [0, 0]),
    ("bad_quantisation", "int8", lambda m: filter_of(m).quantization, "quantizedDimension", 1),
    ("bad_quantisation", "int8", filter_of, "quantization", None),
    ("bad_quantisation", "int8", lambda m: tensor(m, "ADD").quantization, "scale", [0.0]),
    ("bad_quantisation", "int8", lambda m: tensor(m, "ADD").quantization, "zeroPoint", [300]),
    ("bad_quantisation", "int8", lambda m: tensor(m, "SOFTMAX").quantization, "scale", [0.5]),
]


@pytest.mark.parametrize(("kind", "source", "part", "field", "value"), FAULTS)
def test_each_fault_is_named(check, models, kind, source, part, field, value):
    model = unpack(models[source])
    setattr(part(model), field, value)
    assert kind in kinds(check(pack(model)))


def test_sound_models_have_no_problems(check, models):
    assert [check(data) for data in models.values()] == [[], []]


def test_models_from_the_wild_pass(check, shared):
    paths = sorted(shared.glob("models/*/model.tflite"))
    assert paths
    assert not any(kinds(check(path.read_bytes())) for path in paths)


def test_ops_that_only_we_lack_are_no_error(check):
    assert not kinds(check(convert(lambda x: tf.cumsum(tf.sin(x), 1), (1, 4))))


def test_flex_op(check):
    (problem,) = check(convert(tf.math.erf, (1, 4), "flex"))
    assert (problem["kind"], problem["severity"]) == ("flex_op", "error")
    assert "FlexErf" in problem["message"]


def test_runtime_older_than_an_operator(check):
    grouped = convert(lambda x: tf.nn.conv2d(x, sample((1, 1, 2, 4)), 1, "SAME"), (1, 4, 4, 4))
    (problem,) = check(grouped, "--runtime", "2.8.4")
    assert "CONV_2D version 6" in problem["message"] and "2.9.0" in problem["fix"]
    assert check(grouped, "--runtime", "2.9") == []


def test_dynamic_size_is_a_warning(check):
    problems = check(convert(lambda x: tf.reduce_mean(x, [1, 2]), (1, None, None, 3)))
    assert kinds(problems, "warning") == {"dynamic_dimension"} and not kinds(problems)


@pytest.mark.parametrize("element", [TYPES.INT64, TYPES.UINT8])
def test_input_types_that_apps_get_wrong(check, element):
    model = unpack(convert(lambda x: tf.reshape(x, [4]), (2, 2)))
    tensor(model, "RESHAPE", 0).type = tensor(model, "RESHAPE").type = element
    problems = check(pack(model))
    assert kinds(problems, "warning") == {"input_type"} and not kinds(problems)


def loads(interpreter, data):
    try:
        interpreter(model_content=data)
    except ValueError:
        return False
    return True


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
@pytest.mark.parametrize(
    ("interpreter", "flags"), [(Interpreter, []), (tf.lite.Interpreter, ["--runtime", "2.19"])]
)
def test_table_of_versions_agrees_with_the_interpreters(check, interpreter, flags):
    model = unpack(convert(tf.abs, (1,)))
    used = list(model.operatorCodes)
    refused, codes = set(), []
    for builtin in set(BUILTIN_NAMES) - {schema.BuiltinOperator.CUSTOM}:
        for version in range(1, 20):
            code = schema.OperatorCodeT()
            code.builtinCode, code.version = builtin, version
            codes.append(code)
            model.operatorCodes = [*used, code]
            if not loads(interpreter, pack(model)):
                refused.add(f"{BUILTIN_NAMES[builtin]} version {version}")
                if version > 1:
                    break
    model.operatorCodes = used + codes
    messages = [f" {problem['message']}" for problem in check(pack(model), *flags)]
    assert len(messages) == len(refused)
    assert all(any(f" {name}" in message for message in messages) for name in refused)


def damage_a_field(data, generator):
    model = unpack(data)
    graph = model.subgraphs[0]
    item, node = generator.choice(graph.tensors), generator.choice(graph.operators)
    parts = [item, item.quantization, node, node.builtinOptions]
    parts = [*filter(None, parts), generator.choice(model.operatorCodes)]
    fields = [(part, name) for part in parts for name, v in vars(part).items() if v is not None]
    part, field = generator.choice(fields)
    value = getattr(part, field)
    if isinstance(value, np.ndarray) and value.size and generator.random() < 0.7:
        value = value.copy()
        value[generator.randrange(value.size)] = generator.randrange(-1, 20)
    elif isinstance(value, np.ndarray):
        value = value[:-1]
    elif isinstance(value, int | float):
        value = type(value)(generator.randrange(12))
    else:
        value = None
    setattr(part, field, value)
    return pack(model)


def damage_bytes(data, generator):
    at = generator.randrange(len(data))
    if generator.random() < 0.1:
        return data[:at]
    return data[:at] + bytes([data[at] ^ 1 << generator.randrange(8)]) + data[at + 1 :]


def try_allocating(data):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        allocate(data)
    except (RuntimeError, ValueError):
        os._exit(1)
    os._exit(0)


def litert_allocates(data):
    """In a process of its own, since LiteRT aborts on some faults."""
    child = multiprocessing.get_context("fork").Process(target=try_allocating, args=(data,))
    child.start()
    child.join()
    return child.exitcode == 0


@pytest.mark.slow
@pytest.mark.parametrize("source", ["float", "int8"])
@pytest.mark.parametrize("damage", [damage_a_field, damage_bytes])
def test_what_litert_refuses_is_an_error(check, models, source, damage):
    assert litert_allocates(models[source])
    files = {seed: damage(models[source], random.Random(seed)) for seed in range(150)}
    passed = [seed for seed, data in files.items() if not kinds(check(data))]
    assert 0 < len(passed) < len(files)
    assert [seed for seed in passed if not litert_allocates(files[seed])] == []
