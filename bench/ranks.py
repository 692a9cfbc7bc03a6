#!/usr/bin/env python3
"""Times `cnn train` on one rank and on two, each of one thread, with made-up pictures."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build-mpi/cnn"
SIDE = 32
STEPS = 4
MPIRUN = ["mpirun", "--allow-run-as-root", "-np", "2"]


def make_pictures(folder: Path, count: int) -> None:
    generator = random.Random(0)
    for part, size in (("train", count), ("test", 2)):
        for index in range(size):
            path = folder / part / str(index % 2) / f"{index}.ppm"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                b"P6 %d %d 255\n" % (SIDE, SIDE) + generator.randbytes(3 * SIDE * SIDE)
            )


def images_per_second(commands: list[list[str]]) -> float:
    """Runs them side by side, and adds up their rates in the second epoch."""
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    outputs = [job.communicate()[0] for job in jobs]
    if any(job.returncode for job in jobs):
        raise SystemExit("training failed")
    return sum(json.loads(output.splitlines()[1])["images_per_second"] for output in outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--net", default="vgg-small")
    parser.add_argument("--size", default="150x200")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if not PROGRAM.exists():
        raise SystemExit(f"there is no {PROGRAM}; docs/clusters.md says how to build it")

    with tempfile.TemporaryDirectory() as folder:
        make_pictures(Path(folder), STEPS * options.batch)
        train = [str(PROGRAM), "train", "--dataset", folder, "--out", "/dev/null", "--json"]
        train += ["--net", options.net, "--size", options.size, "--batch", str(options.batch)]
        train += ["--epochs", "2", "--threads", "1", "--quiet"]
        cases = {
            "1 process": [train],
            "2 ranks": [MPIRUN + train],
            # What the machine gives two cores that never have to talk.
            "2 separate runs": [train, train],
        }
        rates: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(options.turns):
            for name, commands in cases.items():
                rates[name].append(images_per_second(commands))

    print("| | images/s | against 1 process in the same turn |\n|---|--:|--:|")
    for name, turns in rates.items():
        gains = [rate / alone for rate, alone in zip(turns, rates["1 process"], strict=True)]
        print(
            f"| {name} | {statistics.median(turns):.2f} "
            f"| {statistics.median(gains):.2f} ({min(gains):.2f} to {max(gains):.2f}) |"
        )


if __name__ == "__main__":
    main()
