"""Runs tests/image/probe.c, which shows what the library makes of pictures."""

import io
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


def probe(mode: str, paths: Iterable[Path], program: str = "probe") -> list[Pixels | str]:
    """For each file, its [height, width, channels] pixels, or the message that refuses it."""
    default = Path(__file__).parents[2] / "build" / "cnn"
    build = Path(os.environ.get("CNN_PROGRAM", default)).parent
    command: list[str | Path] = [build / "tests" / "image" / program, mode, *paths]
    output = io.BytesIO(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    results: list[Pixels | str] = []
    while line := output.readline().decode():
        if line.startswith("!"):
            results.append(line[2:].strip())
        else:
            height, width, channels = map(int, line.split())
            pixels = np.frombuffer(output.read(height * width * channels), np.uint8)
            results.append(pixels.reshape(height, width, channels))
    return results
