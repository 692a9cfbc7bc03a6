"""Measures cnn beside its peers, in turns on the same cores, and writes a table and a chart."""

import argparse
import datetime
import hashlib
import importlib.metadata
import json
import os
import re
import struct
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import contenders
import report
import rows
from contenders import HERE, BenchError, Contender, Setup, run
from rows import Row

PACKAGES = ["torch", "tensorflow-cpu", "onnxruntime", "ai-edge-litert", "ncnn"]
# The most by which answers may differ, as a share of the largest. Rounding to int8 differs between
# correct kernels, and adds up over the layers.
FLOAT_TOLERANCE = 1e-3
INT8_TOLERANCE = 0.15
# Lets the threads of the program before stop spinning.
PAUSE_SECONDS = 0.05


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", metavar="TEXT", help="measure the rows whose names hold one of these")
    add("--list", action="store_true", help="print the rows' names")
    add("--threads", type=int, default=2, help="threads and cores for each program (default 2)")
    add("--rounds", type=int, default=5, help="turns for each program (default 5)")
    add("--seconds", type=float, default=1, help="of a turn at training; half at inference")
    add("--program", type=Path, default=HERE.parent / "build" / "cnn", help="default build/cnn")
    add("--out", type=Path, default=HERE.parent / "build" / "comparison", help="folder for results")
    arguments = parser.parse_args()
    if not 1 <= arguments.threads <= len(os.sched_getaffinity(0)):
        parser.error(f"--threads must be from 1 to {len(os.sched_getaffinity(0))} on this machine")
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    arguments.rows = [
        row
        for row in rows.all_rows(arguments.threads)
        if not arguments.only or any(text in row.name for text in arguments.only)
    ]
    if not arguments.rows:
        parser.error("no row has such a name; --list prints them")
    return arguments


def cache_folder() -> Path:
    """Named after all that the models depend on, so that a stale one is never used."""
    sources = ["make_model.py", "nets.py", "peer_tensorflow.py", "../tools/requirements/peers.txt"]
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in sources)).hexdigest()
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "cnn" / "bench" / digest[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_floats(path: Path) -> list[float]:
    """A float32 .npy file. NumPy stays out of this process, whose size its children inherit."""
    data = path.read_bytes()
    body = data[10 + struct.unpack_from("<H", data, 8)[0] :]
    return [value for (value,) in struct.iter_unpack("<f", body)]


def same_work_check(row: Row, setup: Setup) -> Callable[[dict[str, Any]], None]:
    """A check that a peer trains as many parameters as cnn, or gives the same answer."""
    if row.job == "train":
        count = json.loads(run(setup.program, "nets", row.net, "--json"))["parameters"]

        def same_size(reply: dict[str, Any]) -> None:
            if reply["parameters"] != count:
                raise BenchError(f"a peer has {reply['parameters']} parameters, and cnn {count}")

        return same_size

    model, answer = setup.cache / f"{row.net}.tflite", setup.cache / "answer.npy"
    run(setup.program, "run", model, "--input", model.with_suffix(".npy"), "--out", answer)
    expected = read_floats(answer)
    tolerance = INT8_TOLERANCE if row.net.endswith("int8") else FLOAT_TOLERANCE
    limit = tolerance * max(map(abs, expected))

    def same_answer(reply: dict[str, Any]) -> None:
        if not all(abs(a - b) < limit for a, b in zip(reply["output"], expected, strict=True)):
            raise BenchError("a peer's answer differs from cnn's")

    return same_answer


def line_up(row: Row, setup: Setup, stack: ExitStack) -> list[Contender]:
    """cnn, and then the row's peers."""
    if row.job != "train" and not (setup.cache / f"{row.net}.npy").exists():
        run(sys.executable, HERE / "make_model.py", row.net, setup.cache)
    if row.job == "predict":
        model, picture = setup.cache / f"{row.net}.tflite", setup.cache / "digit.png"
        own = model.with_suffix(".cnn")
        run(setup.program, "export", model, "--digit", "--out", own)
        script = [sys.executable, HERE / "litert_predict.py", model, picture]
        return [
            contenders.whole_process("cnn", setup.program, "predict", picture, "--model", own),
            contenders.whole_process(rows.LITERT_SCRIPT, *script),
        ]
    verify = same_work_check(row, setup)
    return [contenders.ours("cnn", row, row.threads, setup)] + [
        contenders.ours(peer, row, 1, setup)
        if peer == rows.ONE_THREAD
        else contenders.fastest(peer, row, setup, verify, stack)
        for peer in row.peers
    ]


def measure_row(row: Row, arguments: argparse.Namespace, cache: Path) -> dict[str, Any]:
    seconds = arguments.seconds if row.job == "train" else arguments.seconds / 2
    with ExitStack() as stack:
        field = line_up(row, Setup(arguments.program.resolve(), cache, seconds), stack)
        rates: dict[str, list[float]] = {contender.name: [] for contender in field}
        for turn in range(arguments.rounds):
            first = turn % len(field)
            for contender in field[first:] + field[:first]:
                time.sleep(PAUSE_SECONDS)
                rates[contender.name].append(contender.measure(seconds))
    programs = {
        item.name: {
            "rates": rates[item.name],
            "setting": item.setting,
            "memory": item.memory,
            "import_memory": item.import_memory,
            "trials": item.trials,
        }
        for item in field
    }
    return {
        "title": row.title,
        "date": datetime.date.today().isoformat(),
        "goals": [asdict(goal) for goal in row.goals],
        "programs": programs,
    }


def describe_machine() -> dict[str, Any]:
    names = re.findall(r"(?m)^(?:model name|Model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": names[0] if names else "an unnamed CPU",
        "cores": len(os.sched_getaffinity(0)),
        "versions": {name: importlib.metadata.version(name) for name in PACKAGES},
    }


def earlier_rows(path: Path, machine: dict[str, Any]) -> dict[str, Any]:
    """What an earlier run measured with the same machine and peers."""
    earlier = json.loads(path.read_text()) if path.exists() else {}
    return dict(earlier["rows"]) if earlier.get("machine") == machine else {}


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        print("\n".join(row.name for row in arguments.rows))
        return 0
    if not arguments.program.is_file():
        sys.exit(f"{arguments.program} is missing: build it first, or give --program")
    cores, cache, machine = sorted(os.sched_getaffinity(0)), cache_folder(), describe_machine()
    (cache / "peers.log").write_text("")
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = earlier_rows(arguments.out / report.RESULTS, machine)
    order = [row.name for row in rows.all_rows(arguments.threads)]
    failed = []
    for row in arguments.rows:
        print(f"{row.name} ...", file=sys.stderr)
        start = time.monotonic()
        os.sched_setaffinity(0, cores[: row.threads])
        try:
            results[row.name] = measure_row(row, arguments, cache)
            for outcome in report.outcomes(results[row.name]):
                print(report.sentence(outcome), flush=True)
        except BenchError as failure:
            print(f"  {failure}", file=sys.stderr)
            failed.append(row.name)
            results.pop(row.name, None)
        print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr)
        ordered = {name: results[name] for name in order if name in results}
        report.write(arguments.out, {"machine": machine, "rows": ordered})
    print(f"Wrote {arguments.out / report.TABLE}, its chart and its data.", file=sys.stderr)
    if failed:
        print(f"Not measured: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
