"""The whole program on emulated CPUs. tools/test --all builds the ARM ones first."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from conftest import SOURCE
from PIL import Image

pytestmark = pytest.mark.slow

NET = """input 16x16x3
conv 3x3 16 bn
pool 2x2
conv 3x3 24 bn
conv 1x1 20
pool 2x2
dense 12
dense classes
"""


@pytest.fixture(
    params=[
        ("qemu-aarch64", "cortex-a53", "build-aarch64", "neon"),
        ("qemu-aarch64", "cortex-a76", "build-aarch64", "neon"),
        ("qemu-arm", "cortex-a7", "build-armv7", "neon"),
        ("qemu-x86_64", "Nehalem", "build", "auto"),
    ],
    ids=lambda machine: machine[1],
)
def emulated(request):
    emulator, cpu, folder, backend = request.param
    program = SOURCE / folder / "cnn"
    if not shutil.which(emulator) or not program.exists():
        pytest.skip(f"needs {emulator} and {folder}/cnn")

    def run(*arguments):
        command = [emulator, "-cpu", cpu, program, *arguments, "--backend", backend]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def work(cnn, tmp_path_factory):
    """Noisy stripes in two directions, and a model of them from this machine in float and int8."""
    folder = tmp_path_factory.mktemp("emulated")
    random = np.random.default_rng(0)
    stripes = np.indices((16, 16))[0] // 2 % 2 * 120
    for label, pattern in {"across": stripes, "down": stripes.T}.items():
        (folder / "data" / label).mkdir(parents=True)
        for index in range(30):
            pixels = pattern[..., None] + random.integers(0, 130, (16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / "data" / label / f"{index}.png")
    (folder / "small.net").write_text(NET)
    np.save(folder / "x.npy", random.random((3, 16, 16, 3), dtype=np.float32))
    cnn(*training(folder), "--out", folder / "f32.cnn")
    quantise = ("--weights", "int8", "--calibrate", folder / "data")
    cnn("export", folder / "f32.cnn", "--out", folder / "int8.cnn", *quantise)
    return folder


def training(folder):
    return "train", "--dataset", folder / "data", "--net", folder / "small.net", "--epochs", 12


@pytest.mark.parametrize(("weights", "tolerance"), [("f32", 1e-4), ("int8", 0)])
def test_a_model_gives_the_same_answers(cnn, emulated, work, tmp_path, weights, tolerance):
    run = ("run", work / f"{weights}.cnn", "--input", work / "x.npy", "--out")
    cnn(*run, tmp_path / "here.npy")
    emulated(*run, tmp_path / "there.npy")
    here, there = np.load(tmp_path / "here.npy"), np.load(tmp_path / "there.npy")
    assert np.ptp(here[:, 0]) > 0
    np.testing.assert_allclose(there, here, rtol=0, atol=tolerance)


def test_training_learns(emulated, work, tmp_path):
    output = emulated(*training(work), "--out", tmp_path / "model.cnn", "--json")
    *epochs, done = map(json.loads, output.splitlines())
    assert epochs[-1]["train_loss"] < epochs[0]["train_loss"] / 2
    assert done["test_accuracy"] > 0.9
