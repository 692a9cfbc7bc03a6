"""Small hand-written graphs on which a shortcut of the importer or of export would go wrong."""

import numpy as np
import pytest

FLOAT, INT = "DT_FLOAT", "DT_INT32"


def node(name, op, *inputs, **attributes):
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {text} }} }}' for key, text in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def op(name, kind, *inputs, dtype=FLOAT, **attributes):
    return node(name, kind, *inputs, T=f"type: {dtype}", **attributes)


def dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def placeholder(name, shape, dtype=FLOAT):
    form = "unknown_rank: true" if shape is None else dims(shape)
    return node(name, "Placeholder", dtype=f"type: {dtype}", shape=f"shape {{ {form} }}")


def constant(name, values):
    array = np.asarray(values)
    dtype, field = (FLOAT, "float_val") if array.dtype.kind == "f" else (INT, "int_val")
    numbers = " ".join(f"{field}: {value}" for value in array.flat)
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(array.shape)} }} {numbers} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def cast(name, source, before, after):
    return node(name, "Cast", source, SrcT=f"type: {before}", DstT=f"type: {after}")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*nodes):
    with open("g.pbtxt", "w") as file:
        file.writelines(nodes)
    return "g.pbtxt"


def run(cnn, model, values):
    np.save("x.npy", np.asarray(values, np.float32))
    cnn("run", model, "--input", "x.npy", "--out", "y.npy", "--threads", 1)
    return np.load("y.npy").tolist()


def classifier(shape=(-1, 2, 2, 1), first=None):
    return save(
        placeholder("x", shape),
        first or op("image", "Relu", "x"),
        constant("form", [-1, 4]),
        op("flat", "Reshape", "image", "form"),
        constant("weights", [[1.0, -1.0]] * 4),
        op("logits", "MatMul", "flat", "weights"),
        op("y", "Softmax", "logits"),
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [("inference/phase", 1), ("retrieval/keras_learning_phase", 1), ("net/is_test", 100)],
)
def test_scope_does_not_decide_the_phase(cnn, name, expected):
    model = save(
        placeholder("x", [1, 2]),
        placeholder(name, [], "DT_BOOL"),
        op("switch", "Switch", "x", name),
        constant("factor", 100.0),
        op("if_true", "Mul", "switch:1", "factor"),
        op("y", "Merge", "switch", "if_true", N="i: 2"),
    )
    assert run(cnn, model, [[1, 1]]) == [[expected] * 2]


def test_data_is_not_a_phase(cnn):
    model = save(
        placeholder("x_train", [1, 2]),
        constant("zero", 0.0),
        op("positive", "Greater", "x_train", "zero"),
        op("negated", "Neg", "x_train"),
        op("y", "Select", "positive", "x_train", "negated"),
    )
    assert "Select" in cnn("export", model, "--out", "m.cnn", status=1).stderr


def test_clamped_size_is_not_frozen(cnn):
    model = save(
        placeholder("x", [1, -1]),
        op("shape", "Shape", "x"),
        constant("limit", [1, 64]),
        op("clamped", "Minimum", "shape", "limit", dtype=INT),
        cast("sizes", "clamped", INT, FLOAT),
        constant("axes", [0, 1]),
        op("largest", "Max", "x", "axes"),
        op("y", "Mul", "largest", "sizes"),
    )
    assert run(cnn, model, np.ones((1, 40))) == [1, 40]


@pytest.mark.parametrize("divisor", [2, -2])
def test_integer_division_floors(cnn, divisor):
    model = save(
        placeholder("x", [1, 7]),
        cast("whole", "x", FLOAT, INT),
        constant("divisor", divisor),
        op("y", "FloorDiv", "whole", "divisor", dtype=INT),
    )
    assert run(cnn, model, [range(-3, 4)]) == [[x // divisor for x in range(-3, 4)]]


def test_pictures_do_not_affect_each_other(cnn, tmp_path):
    centred = constant("axes", [0]) + op("mean", "Mean", "x", "axes")
    model = classifier(first=centred + op("image", "Sub", "x", "mean"))
    for label, level in enumerate([255, 0]):
        (tmp_path / "set" / str(label)).mkdir(parents=True)
        for number in range(10):
            picture = b"P5 2 2 255\n" + bytes([level] * 4)
            (tmp_path / "set" / str(label) / f"{number}.pgm").write_bytes(picture)
    # Alone, every picture is centred to zeros, so all get the same class.
    assert cnn.json("eval", "--model", model, "--dataset", "set")[-1]["accuracy"] == 0.5


@pytest.mark.parametrize(("source", "out"), [("s/saved_model.pb", "s/"), ("s", "s/saved_model.pb")])
def test_saved_model_is_not_overwritten(cnn, source, out):
    cnn("export", classifier(), "--out", "s/")
    assert "the model itself" in cnn("export", source, "--out", out, status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--target", "tf-mobile"]])
def test_impossible_input_shape_is_refused(cnn, tmp_path, flags):
    done = cnn(
        "export", classifier(None), "--input-shape", "1,5", "--out", "m.pb", *flags, status=1
    )
    assert "does not run with the input shape" in done.stderr
    assert not (tmp_path / "m.pb").exists()


@pytest.fixture
def described(cnn, tmp_path):
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    cnn("export", classifier(), "--labels", "names.txt", "--mean", 77, "--out", "m.cnn")
    return "m.cnn"


@pytest.mark.parametrize(
    ("flag", "tensor", "has_range", "has_labels"),
    [
        ("--input", "x", True, True),
        ("--input", "image", False, True),
        ("--output", "logits", True, True),
        ("--output", "image", True, False),
    ],
)
def test_cut_keeps_what_still_applies(
    cnn, tmp_path, described, flag, tensor, has_range, has_labels
):
    cnn("export", described, flag, tensor, "--out", "cut.pb")
    assert (" 77" in (tmp_path / "cut.pb.preprocessing.txt").read_text()) == has_range
    assert (tmp_path / "labels.txt").exists() == has_labels


def test_replacing_a_known_range_warns(cnn, described):
    assert "replace" in cnn("export", described, "--mean", 5, "--out", "n.cnn").stderr
    assert "replace" not in cnn("export", described, "--mean", 77, "--out", "n.cnn").stderr


def test_quantised_model_cannot_be_widened(cnn, request):
    model = request.path.parents[1] / "formats/cnn/stored/v1-int8.cnn"
    done = cnn("export", model, "--weights", "f16", "--out", "m.cnn", status=1)
    assert "fully quantised" in done.stderr
