"""Fixtures for the tests that drive the program from outside."""

import json
import os
import subprocess
from pathlib import Path

import pytest

# TensorFlow reads these when it is imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

SOURCE = Path(__file__).resolve().parents[2]


class Program:
    """Runs the program: `cnn("run", model, "--out", path)`."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *arguments, status=0, **options):
        """Asserts the exit status, unless it is None, and returns the finished process."""
        command = [str(word) for word in (self.path, *arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=1200, **options
        )
        assert status in (None, done.returncode), f"{command}: {done.returncode}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        """Adds --json and returns the list of lines, parsed."""
        output = self(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(scope="session")
def cnn():
    return Program(Path(os.environ.get("CNN_PROGRAM", SOURCE / "build" / "cnn")).resolve())


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and models beside the checkout; skips the test without it."""
    folder = SOURCE.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the program out of the user's own cache folder, and off the network."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CNN_DATA_MIRROR", "none")
        yield
