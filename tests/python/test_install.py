"""What `meson install` leaves works with no source tree, from C and from C++."""

import os
import re
import shutil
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
    return compile_source(root, compiler, SOURCE / "examples" / f"{name}.c", folder / name, static)


def compile_source(root, compiler, source, program, static=False):
    libraries = find(root, "libcnn.a").parent
    # No other package is in sight, as for a user who has none of our dependencies' headers.
    settings = {"PKG_CONFIG_LIBDIR": str(libraries / "pkgconfig"), "PKG_CONFIG_PATH": ""}
    prefix = f"--define-variable=prefix={find(root, 'cnn.h').parents[2]}"
    query = ["pkg-config", prefix, "--cflags", "--libs", "cnn", *["--static"] * static]
    flags = output(*query, env=os.environ | settings).split()
    if static:
        flags = ["-l:libcnn.a" if flag == "-lcnn" else flag for flag in flags]
    else:
        flags.append(f"-Wl,-rpath,{libraries}")
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", program]
    output(*compiler.split(), *strict, source, *flags)
    return program


@pytest.mark.parametrize(
    ("compiler", "static"), [("cc -std=c99", False), ("c++", False), ("cc", True)]
)
def test_examples(root, tmp_path, compiler, static):
    train = compile_example(root, compiler, "train", tmp_path, static)
    assert "epoch 5" in output(train, "stripes.tflite", cwd=tmp_path)
    (tmp_path / "a.pgm").write_bytes(b"P5 16 16 255\n" + (bytes(7) + b"\xff" + bytes(8)) * 16)
    classify = compile_example(root, compiler, "classify", tmp_path, static)
    assert output(classify, "stripes.tflite", "a.pgm", cwd=tmp_path).startswith("a.pgm: column")
    for index in range(4):
        (tmp_path / "set").mkdir(exist_ok=True)
        shutil.copy(tmp_path / "a.pgm", tmp_path / f"set/column.{index}.pgm")
        (tmp_path / f"set/row.{index}.pgm").write_bytes(
            b"P5 16 16 255\n" + (bytes(48 * index + 16) + b"\xff" * 16).ljust(256, b"\0")
        )
    evaluate = compile_example(root, compiler, "evaluate", tmp_path, static)
    assert "1 pictures with copies" in output(evaluate, "stripes.tflite", "set", cwd=tmp_path)
    export = compile_example(root, compiler, "export", tmp_path, static)
    assert "0 errors" in output(export, "stripes.tflite", "set", "small.tflite", cwd=tmp_path)


def headers(root):
    return "".join(path.read_text() for path in find(root, "cnn.h").parent.iterdir())


@pytest.mark.parametrize(("name", "flag"), [("libcnn.so.0", "--dynamic"), ("libcnn.a", "-g")])
def test_only_public_symbols(root, name, flag):
    lines = output("nm", flag, "--defined-only", find(root, name)).splitlines()
    symbols = [line.split()[2] for line in lines if len(line.split()) == 3]
    declared = re.findall(r"^CNN_API [^(]*\b(cnn_\w+)\(", headers(root), re.MULTILINE)
    assert "cnn_model_load" in symbols
    assert sorted(symbols) == sorted(declared)


def test_every_function_is_documented(root):
    assert re.findall(r"(?<!\*/)\nCNN_API .*", headers(root)) == []


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11"])
def test_each_header_stands_alone(root, compiler):
    folder = find(root, "cnn.h").parent
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-I", folder.parent]
    language = "c++" if "++" in compiler else "c"
    for header in folder.iterdir():
        text = f"#include <cnn/{header.name}>\n"
        output(*compiler.split(), *flags, "-x", language, "-", input=text)


def test_the_manuals_c_works(root, tmp_path):
    (snippet,) = re.findall(r"```c\n(.*?)```", (SOURCE / "docs/deploying.md").read_text(), re.S)
    includes, body = snippet.split("\n\n", 1)
    (tmp_path / "app.c").write_text(f"{includes}\nint main(void) {{\n{body}}}\n")
    (tmp_path / "model.cnn").symlink_to(STORED / "v1-f32.cnn")
    (tmp_path / "digit.jpg").symlink_to(SOURCE / "examples" / "seven.png")
    app = compile_source(root, "cc", tmp_path / "app.c", tmp_path / "app")
    predicted = output(find(root, "cnn"), "predict", "digit.jpg", cwd=tmp_path)
    assert predicted.startswith(f"digit.jpg: {output(app, cwd=tmp_path).strip()} (")


IN_GERMAN = r"""
#include <cnn/cnn.h>
#include <locale.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    const float mean[] = {127.5F, 127.5F, 127.5F};
    cnn_load_options options = CNN_OPTIONS(cnn_load_options);
    options.mean = options.std = mean;
    cnn_model *model;
    if (argc != 2 || !setlocale(LC_ALL, "de") || cnn_model_load(argv[1], &options, &model, NULL) ||
        cnn_export(model, "first.tflite", NULL, NULL) ||
        cnn_model_load("first.tflite", NULL, &model, NULL) ||
        cnn_export(model, "second.tflite", NULL, NULL))
        return 1;
    printf("%.1f", 0.5);
}
"""


def test_a_programs_locale_stays_out_of_the_files(root, tmp_path):
    output("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de")
    (tmp_path / "app.c").write_text(IN_GERMAN)
    app = compile_source(root, "cc", tmp_path / "app.c", tmp_path / "app")
    german = os.environ | {"LOCPATH": str(tmp_path)}
    assert output(app, STORED / "v1-f32.cnn", cwd=tmp_path, env=german) == "0,5"
    assert "mean: 127.5" in (tmp_path / "second.tflite.preprocessing.txt").read_text()


def test_program_and_manual(root, tmp_path):
    picture = SOURCE / "examples" / "seven.png"
    assert "%" in output(find(root, "cnn"), "predict", picture, "--model", STORED / "v1-f32.cnn")
    assert r"\-\-calibrate" in find(root, "cnn.1").read_text()
    output("bash", "-n", find(root, "cnn.bash"))


@pytest.mark.slow
@pytest.mark.skipif(not (SOURCE / ".git").exists(), reason="this is not a git checkout")
def test_inference_only_library_as_a_subproject_from_git(tmp_path):
    """Takes the last commit, and not the working tree."""
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects" / "cnn.wrap").write_text(
        f"[wrap-git]\nurl = {SOURCE.as_uri()}\nrevision = head\n[provide]\ndependency_names = cnn\n"
    )
    (tmp_path / "classify.c").write_text((SOURCE / "examples" / "classify.c").read_text())
    (tmp_path / "meson.build").write_text(
        "project('app', 'c', default_options: ['optimization=1'])\n"
        "options = ['inference_only=true', 'jpeg=disabled', 'webp=disabled']\n"
        "shared = dependency('cnn', default_options: options)\n"
        "executable('shared', 'classify.c', dependencies: shared)\n"
        "executable('static', 'classify.c', dependencies: dependency('cnn', static: true))\n"
    )
    output("meson", "setup", "build", "--force-fallback-for=cnn", cwd=tmp_path)
    output("ninja", "-C", "build", cwd=tmp_path)
    picture = SOURCE / "examples" / "seven.png"
    for name in ("shared", "static"):
        program = tmp_path / "build" / name
        assert "%" in output(program, STORED / "v1-int8.cnn", picture)
        assert ("libcnn" in output("readelf", "--dynamic", program)) == (name == "shared")


@pytest.mark.slow
def test_the_library_without_avx512_is_under_600_kb_and_answers_alike(root, tmp_path):
    options = ["-Dinference_only=true", "-Djpeg=disabled", "-Dwebp=disabled", "-Davx512=false"]
    output("meson", "setup", tmp_path / "build", SOURCE, *options)
    output("meson", "install", "-C", tmp_path / "build", "--strip", "--destdir", tmp_path / "small")
    assert find(tmp_path / "small", "libcnn.so").stat().st_size < 600_000
    small = compile_example(tmp_path / "small", "cc", "classify", tmp_path / "build")
    whole = compile_example(root, "cc", "classify", tmp_path)
    for model in ("v1-f32.cnn", "v1-int8.cnn"):
        arguments = (STORED / model, SOURCE / "examples" / "seven.png")
        assert output(small, *arguments) == output(whole, *arguments)


def test_the_folder_rules_catch_a_wrong_include(tmp_path):
    for folder in ("include", "kernels", "datasets", "src/base"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "src" / "base" / "a.c").write_text('#include "graph/graph.h"\n')
    done = subprocess.run([SOURCE / "tools" / "layers", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "src/base/a.c:1: base may not use graph/graph.h\n")

    (tmp_path / "src" / "base" / "a.c").write_text('#include "base/b.h"\n')
    (tmp_path / "src" / "base" / "b.c").write_text('#include "base/a.h"\n')
    done = subprocess.run([SOURCE / "tools" / "layers", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and "in a circle" in done.stdout and "base/b" in done.stderr
