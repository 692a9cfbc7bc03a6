"""What `meson install` leaves works with no source tree, from C and from C++."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
STORED = SOURCE / "tests" / "formats" / "cnn" / "stored"


def output(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.fixture(scope="module")
def root(cnn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    output("meson", "install", "-C", cnn.path.parent, "--no-rebuild", "--destdir", folder)
    return folder


def find(root, name):
    (path,) = (path for path in root.rglob(name) if not path.is_dir())
    return path


def compile_example(root, compiler, name, folder, static=False):
    libraries = find(root, "libcnn.a").parent
    settings = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    prefix = f"--define-variable=prefix={find(root, 'cnn.h').parents[2]}"
    query = ["pkg-config", prefix, "--cflags", "--libs", "cnn", *["--static"] * static]
    flags = output(*query, env=os.environ | settings).split()
    if static:
        flags = ["-l:libcnn.a" if flag == "-lcnn" else flag for flag in flags]
    else:
        flags.append(f"-Wl,-rpath,{libraries}")
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", folder / name]
    output(*compiler.split(), *strict, SOURCE / "examples" / f"{name}.c", *flags)
    return folder / name


@pytest.mark.parametrize(
    ("compiler", "static"), [("cc -std=c99", False), ("c++", False), ("cc", True)]
)
def test_examples(root, tmp_path, compiler, static):
    train = compile_example(root, compiler, "train", tmp_path, static)
    assert "epoch 5" in output(train, "stripes.tflite", cwd=tmp_path)
    (tmp_path / "a.pgm").write_bytes(b"P5 16 16 255\n" + (bytes(7) + b"\xff" + bytes(8)) * 16)
    classify = compile_example(root, compiler, "classify", tmp_path, static)
    assert output(classify, "stripes.tflite", "a.pgm", cwd=tmp_path).startswith("a.pgm: column")


@pytest.mark.parametrize(("name", "flag"), [("libcnn.so.0", "--dynamic"), ("libcnn.a", "-g")])
def test_only_public_symbols(root, name, flag):
    lines = output("nm", flag, "--defined-only", find(root, name)).splitlines()
    symbols = [line.split()[2] for line in lines if len(line.split()) == 3]
    assert "cnn_model_load" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("cnn_")] == []


def test_program_and_manual(root, tmp_path):
    picture = SOURCE / "examples" / "seven.png"
    assert "%" in output(find(root, "cnn"), "predict", picture, "--model", STORED / "v1-f32.cnn")
    assert r"\-\-calibrate" in find(root, "cnn.1").read_text()
    output("bash", "-n", find(root, "cnn.bash"))


@pytest.mark.slow
def test_inference_only_library_as_a_subproject(tmp_path):
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects" / "cnn").symlink_to(SOURCE)
    (tmp_path / "classify.c").write_text((SOURCE / "examples" / "classify.c").read_text())
    (tmp_path / "meson.build").write_text(
        "project('app', 'c', default_options: ['optimization=1'])\n"
        "options = ['inference_only=true', 'jpeg=disabled', 'webp=disabled']\n"
        "cnn = subproject('cnn', default_options: options).get_variable('cnn_dependency')\n"
        "executable('classify', 'classify.c', dependencies: cnn)\n"
    )
    output("meson", "setup", "build", cwd=tmp_path)
    output("ninja", "-C", "build", cwd=tmp_path)
    picture = SOURCE / "examples" / "seven.png"
    assert "%" in output(tmp_path / "build" / "classify", STORED / "v1-int8.cnn", picture)


def test_the_folder_rules_catch_a_wrong_include(tmp_path):
    for folder in ("include", "kernels", "datasets", "src/base"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "src" / "base" / "a.c").write_text('#include "graph/graph.h"\n')
    done = subprocess.run([SOURCE / "tools" / "layers", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "src/base/a.c:1: base may not use graph/graph.h\n")
