"""The manual's commands run and its links lead somewhere. contributing.md says which are run."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

COMMAND = r"(?:build/)?cnn [a-z]"
PLACEHOLDER = r"(?<![\w$-])[A-Z]{3,}\b|\[--"

# The last of a repeated flag counts, so these keep every job short.
SHIM = """#!/bin/sh
case $1 in
train) exec {program} "$@" --threads 1 --epochs 1 ;;
bench) exec {program} "$@" --threads 1 --seconds 0.01 ;;
*) exec {program} "$@" ;;
esac
"""


def commands_of(text):
    """The commands to run, in order: lines of code blocks, and code that starts a table's cell."""
    found, fence = [], None
    for line in text.replace("\\\n", "").splitlines():
        if line.strip().startswith("```"):
            fence = line.strip() if fence is None else None
        elif line.startswith("|"):
            cells = re.findall(rf"(?<=\| )`({COMMAND}[^`]*)`(?! \(needs )", line)
            found += [cell.replace("\\|", "|") for cell in cells]
        elif fence or line.startswith("    "):
            prompt = r"\$ " if fence == "```console" else ""
            found += re.findall(rf"^\s*{prompt}({COMMAND}.*)", line)
    return [line for line in found if not re.search(rf"{PLACEHOLDER}|# needs ", line)]


def failure_of(command, home):
    """None if it works. `diff` may find differences, and anything else must succeed."""
    settings = {"HOME": str(home), "PATH": f"{home / 'build'}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=home,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    differs = command.startswith("cnn diff") and done.returncode == 1
    if done.returncode == 0 or (differs and "error:" not in done.stderr):
        return None
    return f"{command}\nexit status {done.returncode}\n{done.stdout}{done.stderr}"


@pytest.fixture(scope="module")
def files(cnn, tmp_path_factory):
    import manual_files  # here, since it imports TensorFlow

    folder = tmp_path_factory.mktemp("manual")
    manual_files.write_all(cnn, folder)
    (folder / "build").mkdir()
    (folder / "build" / "cnn").write_text(SHIM.format(program=shlex.quote(str(cnn.path))))
    (folder / "build" / "cnn").chmod(0o755)
    return folder


@pytest.fixture
def home(files, tmp_path):
    yield shutil.copytree(files, tmp_path / "home")
    shutil.rmtree(tmp_path / "home")


def is_slow(command):
    """The report card builds every built-in net."""
    return command.split("#")[0].split() == ["cnn", "bench"]


@each_page
def test_commands_run(page, home):
    commands = [command for command in commands_of(page.read_text()) if not is_slow(command)]
    failures = [failure for command in commands if (failure := failure_of(command, home))]
    assert not failures, "\n".join(failures)


@pytest.mark.slow
def test_the_report_card_runs(home):
    assert failure_of("cnn bench", home) is None


def test_commands_are_found_by_the_stated_rules():
    page = """Prose has `cnn eval --part train`.

    cnn nets a \\
      b
    cnn nets NAME
    cnn nets c  # needs a download
```console
$ build/cnn nets d
cnn prints this
```
| `cnn nets e` | by `cnn nets` | `cnn nets f` (needs a phone) |
"""
    found = [" ".join(command.split()) for command in commands_of(page)]
    assert found == ["cnn nets a b", "build/cnn nets d", "cnn nets e"]
    assert len(commands_of(PAGES[0].read_text())) >= 8


@pytest.mark.parametrize(
    "command", ["cnn nets --gone", "cnn gone", "cnn diff model.cnn gone", "cnn nets gone | cat"]
)
def test_a_broken_command_is_noticed(command, home):
    assert failure_of(command, home)


@each_page
def test_flags_exist(cnn, page):
    """Also in what is not run: prose, synopses and commands that need something."""
    commands = re.findall(r"^  (\w+)  ", cnn("--help").stdout, re.MULTILINE)
    assert "predict" in commands
    text = page.read_text().replace("\\\n", "")
    everything = set()
    for name in commands:
        known = set(re.findall(r"--[a-z-]+", cnn(name, "--help").stdout))
        everything |= known
        for line in re.findall(rf"\bcnn {name} [^`'#\n]*", text):
            assert set(re.findall(r"--[a-z-]+", line)) <= known, line
    assert set(re.findall(r"`(--[a-z-]+)", text)) - everything <= {"--ci", "--all"}


@each_page
def test_tools_and_build_options_exist(page):
    text = page.read_text()
    tools = re.findall(r"(?<![\w/])(tools/[\w/.-]*\w)", text)
    assert [tool for tool in tools if not (SOURCE / tool).exists()] == []
    options = re.findall(r"option\('(\w+)'", (SOURCE / "meson_options.txt").read_text())
    built_in = {"b_sanitize", "b_lundef", "buildtype", "optimization", "werror"}
    assert set(re.findall(r"(?<!\w)-D([a-z_]+)=", text)) <= {*options, *built_in}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_every_page_is_linked():
    linked = {name for page in PAGES for name in re.findall(r"([\w-]+\.md)[#)]", page.read_text())}
    assert {page.name for page in PAGES[1:]} <= linked
