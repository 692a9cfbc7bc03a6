"""Small files that claim to be huge are refused, with the cause, under a cap on memory."""

import gzip
import json
import random
import resource
import struct
import zlib

import pytest

MEMORY_CAP = 1 << 30
SIDE = 16000  # within the limits on a picture, yet a gigabyte of pixels
TOO_FEW_BYTES = "too few for a picture"
TOO_LARGE_CONSTANTS = "far larger than what its file stores"


def refusal(cnn, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))

    done = cnn(*arguments, status=None, preexec_fn=cap)
    assert done.returncode == 1, done.stderr
    return done.stderr


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def cnn_file(graph):
    """A .cnn with sound checksums around the given GRPH section."""
    start = 192
    body = graph.ljust(-(-len(graph) // 64) * 64, b"\0")
    table = struct.pack("<4sIQQ", b"GRPH", crc32c(graph), start, len(graph))
    for tag in (b"LABL", b"PREP", b"PROP", b"DATA"):
        table += struct.pack("<4sIQQ", tag, 0, start + len(body), 0)
    header = b"\x89CNN\r\n\x1a\n" + struct.pack("<IIQI", 1, 5, start + len(body), 0)
    return (header + struct.pack("<I", crc32c(header + table)) + table).ljust(start, b"\0") + body


def node(name, op, inputs=(), rest=""):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {rest} }}\n"


def ones(name, *dims):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    tensor = f"dtype: DT_FLOAT tensor_shape {{ {shape} }} float_val: 1"
    return node(name, "Const", rest=f"attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}")


def plus_input(constants, *names):
    text = node("x", "Placeholder") + constants + node("y", "AddN", ["x", *names])
    return text.encode()


def doubling_functions(depth):
    def call(name, level):
        function = f"attr {{ key: 'f' value {{ func {{ name: 'f{level}' }} }} }}"
        return f"{{ name: '{name}' op: 'PartitionedCall' {function} }}"

    library = "".join(
        f"function {{ signature {{ name: 'f{level}' }} "
        f"node_def {call('a', level + 1)} node_def {call('b', level + 1)} }}"
        for level in range(depth)
    )
    last = f"function {{ signature {{ name: 'f{depth}' }} }}"
    return f"node {call('y', 0)} library {{ {library} {last} }}".encode()


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def overlapping_tensors(count):
    entry = {"dtype": "F32", "shape": [25000], "data_offsets": [0, 100_000]}
    return safetensors(json.dumps({f"w{i}": entry for i in range(count)}).encode()) + bytes(100_000)


MODELS = {
    "tensors.cnn": (cnn_file(struct.pack("<I", 1_000_000)), "damaged"),
    "weights.cnn": (
        cnn_file(struct.pack("<II1sIIiqIiIII", 1, 1, b"w", 0, 1, 1, 2**31 - 1, 0, 0, 0, 0, 0)),
        "damaged",
    ),
    "length.pb": (b"\x0a\xff\xff\xff\xff\x07\x0a\x01x\x12\x05Const", "truncated"),
    "subgraphs.tflite": (
        struct.pack("<I4s6HiIII", 20, b"TFL3", 10, 12, 4, 0, 8, 0, 12, 3, 4, 2**30),
        "beyond its end",
    ),
    "header.safetensors": (struct.pack("<Q", 90_000_000) + b'{"a":{"dtype":"F32"', "truncated"),
    "weights.safetensors": (
        safetensors(b'{"a":{"dtype":"F32","shape":[500000000],"data_offsets":[0,2000000000]}}'),
        "truncated",
    ),
    "overlap.safetensors": (overlapping_tensors(12000), "overlap"),
    "elements.pbtxt": (plus_input(ones("c", 2**20, 2**20), "c"), "elements"),
    "repeated.pbtxt": (plus_input(ones("c", 2**30), "c"), TOO_LARGE_CONSTANTS),
    "repeated-often.pbtxt": (
        plus_input("".join(ones(name, 10**8) for name in "abcd"), *"abcd"),
        TOO_LARGE_CONSTANTS,
    ),
    "broadcast.pbtxt": (
        plus_input(ones("a", 40000, 1) + ones("b", 1, 40000) + node("c", "Add", "ab"), "c"),
        TOO_LARGE_CONSTANTS,
    ),
    "product.pbtxt": (
        plus_input(ones("a", 4000, 4000) + node("c", "MatMul", "aa"), "c"),
        TOO_LARGE_CONSTANTS,
    ),
    "outputs.pbtxt": (
        "".join(node(f"n{i + 1}", "Relu", [f"n{i}:65535"]) for i in range(100)).encode(),
        "too many outputs",
    ),
    "nesting.pbtxt": (node("x", "Const").encode() + b"a {" * 10000, "nested"),
    "functions.pbtxt": (doubling_functions(40), "functions"),
}


@pytest.mark.parametrize("name", MODELS)
def test_model(cnn, tmp_path, name):
    contents, cause = MODELS[name]
    (tmp_path / name).write_bytes(contents)
    message = refusal(cnn, "export", tmp_path / name, "--out", tmp_path / "out.cnn")
    assert name in message
    assert cause in message.replace(str(tmp_path / name), "")


@pytest.fixture(scope="module")
def model(cnn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    rows = (f"{i % 2}," + ",".join([str(i)] * 16) for i in range(8))
    (folder / "set.csv").write_text("\n".join(rows))
    flags = ["--net", "linear", "--epochs", 1, "--threads", 1, "--out", folder / "m.cnn"]
    cnn("train", "--dataset", folder / "set.csv", *flags)
    return folder / "m.cnn"


def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">II5B", side, side, 8, 6, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(99))) + chunk(b"IEND")
    )


PICTURES = {
    "beyond.png": (png(60000), "the limits are"),
    "short.png": (png(SIDE), TOO_FEW_BYTES),
    "short.ppm": (b"P6 %d %d 255\nabc" % (SIDE, SIDE), TOO_FEW_BYTES),
    "runs.bmp": (
        struct.pack("<2s8xIIiiHHI20x4xH", b"BM", 58, 40, SIDE, SIDE, 1, 8, 1, 0x100),
        TOO_FEW_BYTES,
    ),
    "screen.gif": (
        b"GIF89a" + struct.pack("<HHB8xc4xHHx", SIDE, SIDE, 0x80, b",", 1, 1) + b"\2\2\x44\1\0;",
        TOO_FEW_BYTES,
    ),
    "short.jpg": (
        b"\xff\xd8\xff\xc2"
        + struct.pack(">HBHHB3B", 11, 8, SIDE, SIDE, 1, 1, 0x11, 0)
        + b"\xff\xda\0\x08\1\1\0\0\0\0\x3f\xff\xd9",
        TOO_FEW_BYTES,
    ),
}


@pytest.mark.parametrize("name", PICTURES)
def test_picture(cnn, model, tmp_path, name):
    contents, cause = PICTURES[name]
    (tmp_path / name).write_bytes(contents)
    assert cause in refusal(cnn, "predict", "--model", model, tmp_path / name, "--threads", 1)


def test_array(cnn, model, tmp_path):
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (100000000, 4, 4, 1)}\n"
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
    message = refusal(cnn, "run", model, "--input", tmp_path / "x.npy", "--threads", 1)
    assert "x.npy" in message
    assert "truncated" in message


@pytest.mark.parametrize(
    ("count", "side", "cause"),
    [(4, SIDE, "cut short"), (4, 60000, "the limits are"), (10**8 + 1, 1, "the limit is")],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx(cnn, tmp_path, pack, count, side, cause):
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\1\0\0\0\4\0\1\0\1")
    images = struct.pack(">4I", 0x803, count, side, side) + random.Random(0).randbytes(100_000)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(pack(images))
    assert cause in refusal(cnn, "train", "--dataset", tmp_path, "--out", tmp_path / "m.cnn")


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ("dense 99999999\n", "1048576"),
        ("dense 1000000\ndense 1000000\n", "the limit is 2147483647"),
        ("dense 40000\ndense 40000\n", "memory"),
        ("dense 2\n" * 5000, "4096"),
    ],
    ids=["units", "weights", "memory", "layers"],
)
def test_net(cnn, model, tmp_path, layers, cause):
    (tmp_path / "my.net").write_text(f"input 4x4x1\n{layers}dense classes\n")
    flags = ["--net", tmp_path / "my.net", "--threads", 1, "--out", tmp_path / "m.cnn"]
    message = refusal(cnn, "train", "--dataset", model.with_name("set.csv"), *flags)
    assert cause in message.replace(str(tmp_path), "")
