"""Sums gcov's counts in a build folder: line_coverage.py FOLDER [FILE]...

A line counts once, however many objects hold it. Files that this machine does not compile, such as
another CPU's kernels, are named and left out.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "kernels", "datasets")
REQUIRED_PERCENT = 90
WORST_SHOWN = 15

Lines = dict[int, bool]  # whether each line that holds code was run


def read_counts(build: Path) -> dict[str, Lines]:
    files: dict[str, Lines] = defaultdict(dict)
    # From the compiler's notes and not the counts, which an object that never ran lacks.
    for notes in sorted(build.rglob("*.gcno")):
        command = ["gcov", "--json-format", "--stdout", str(notes)]
        report = subprocess.run(command, capture_output=True, check=True, cwd=build).stdout
        for file in json.loads(report)["files"]:
            name = os.path.relpath(build / file["file"], SOURCE)
            if name.split("/")[0] in FOLDERS and (SOURCE / name).exists():
                for line in file["lines"]:
                    number = line["line_number"]
                    files[name][number] = files[name].get(number, False) or line["count"] > 0
    return files


def missed(lines: Lines) -> list[int]:
    return sorted(number for number, was_run in lines.items() if not was_run)


def show(name: str, files: list[Lines]) -> float:
    total = sum(len(lines) for lines in files)
    run = total - sum(len(missed(lines)) for lines in files)
    percent = 100 * run / max(total, 1)
    print(f"{percent:6.1f}% {run:6} of {total:6}  {name}")
    return percent


def report(files: dict[str, Lines]) -> bool:
    print("The files with the most lines missed:")
    for name in sorted(files, key=lambda name: -len(missed(files[name])))[:WORST_SHOWN]:
        show(name, [files[name]])
    sources = (path for folder in FOLDERS for path in (SOURCE / folder).rglob("*.c"))
    absent = {str(path.relative_to(SOURCE)) for path in sources} - files.keys()
    print("With no code in this build:", " ".join(sorted(absent)) or "none")
    for folder in FOLDERS:
        show(folder, [lines for name, lines in files.items() if name.startswith(f"{folder}/")])
    return show(f"in all; {REQUIRED_PERCENT}% is required", [*files.values()]) >= REQUIRED_PERCENT


def main(build: str, *names: str) -> int:
    files = read_counts(Path(build).resolve())
    for name in names:
        text = (SOURCE / name).read_text().splitlines()
        for number in missed(files[name]):
            print(f"{name}:{number}: {text[number - 1].strip()}")
    return 0 if names or report(files) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
